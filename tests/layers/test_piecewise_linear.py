"""PiecewiseLinear's bins."""

import numpy as np
import pytest

from tests.layers import runtimes
from tfops import vocab
from tfops.layers import FeatureEncoder, PiecewiseLinear


@pytest.mark.parametrize("run", [runtimes.eager, runtimes.numpy])
@pytest.mark.parametrize(
    ("edges", "values", "expected"),
    [
        ([0, 10, 10, 100], [-5, 0, 10, 55, 200], [[0, 0], [0, 0], [1, 0], [1, 0.5], [1, 1]]),
        ([3, 3], [3, 3.5, 9], [[0], [0.5], [1]]),
        ([2**60, 2**60 + 4], [2**60 + 1, -(2**63), 2**63 - 1], [[0.25], [0], [1]]),
        ([1.7e9, 1.7e9 + 10], [1.7e9 + 2.5, -np.inf, np.inf], [[0.25], [0], [1]]),
    ],
)
def test_each_bin_rises_from_zero_to_one(run, edges, values, expected):
    np.testing.assert_allclose(run(PiecewiseLinear(edges), np.array(values)), expected, rtol=1e-6)


@pytest.mark.parametrize("run", [runtimes.eager, runtimes.tflite, runtimes.numpy])
def test_nan_fills_no_bin_and_is_flagged(run):
    output = run(PiecewiseLinear([0, 2, 4], with_missing=True), np.float32([np.nan, 3]))
    assert output.tolist() == [[0, 0, 1], [1, 0.5, 0]]


def test_float64_converts_to_tflite():
    output = runtimes.tflite(PiecewiseLinear([1.7e9, 1.7e9 + 2, 1.7e9 + 6]), np.array([1.7e9 + 3]))
    assert output.tolist() == [[1, 0.25]]


def test_adapt_spans_the_data():
    layer = PiecewiseLinear(num_quantiles=4)
    layer.adapt(np.arange(1, 9))
    assert layer.edges.tolist() == [1, 2.75, 4.5, 6.25, 8]


def test_a_vocabulary_is_thinned_to_the_number_of_bins():
    fitted = vocab.fit({"x": np.arange(1001)})
    encoder = FeatureEncoder(fitted, default=PiecewiseLinear(num_quantiles=4))
    np.testing.assert_allclose(encoder.feature_layers["x"].edges, [0, 250, 500, 750, 1000])


@pytest.mark.parametrize(
    ("flatten", "expected"), [(False, [[[1, 0], [1, 0.5]]]), (True, [[1, 1, 0.5]])]
)
@pytest.mark.both_keras
def test_columns_with_fewer_bins_are_padded_unless_flattened(flatten, expected):
    layer = PiecewiseLinear(num_quantiles=2, flatten=flatten)
    layer.adapt([[0, 0], [0, 2], [1, 4]])
    layer = PiecewiseLinear.from_config(layer.get_config())
    assert layer([[1, 3]]).numpy().tolist() == expected
    assert layer.compute_output_shape((1, 2)) == np.shape(expected)
