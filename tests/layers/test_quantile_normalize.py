"""QuantileNormalize's settings, and `adapt`, which PiecewiseLinear shares."""

import warnings

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from tests.layers import exact, runtimes
from tfops.layers import QuantileNormalize

pytestmark = pytest.mark.both_keras

ONE_TO_EIGHT = np.arange(1, 9)
MATRIX = np.stack([ONE_TO_EIGHT, 100 * ONE_TO_EIGHT], axis=1)
rows_of = tf.data.Dataset.from_tensor_slices


def adapted(data, **settings):
    layer = QuantileNormalize(**{"num_quantiles": 4, **settings})
    layer.adapt(data)
    return layer


@tf.keras.utils.register_keras_serializable(package="tests")
def cube(x):
    return x * x * x


@pytest.mark.parametrize(
    "make",
    [
        lambda: ONE_TO_EIGHT,
        lambda: ONE_TO_EIGHT.tolist(),
        lambda: ONE_TO_EIGHT[:, None],
        lambda: tf.constant(ONE_TO_EIGHT),
        lambda: pd.Series(ONE_TO_EIGHT),
        lambda: np.append(ONE_TO_EIGHT, np.nan),
        lambda: iter([ONE_TO_EIGHT[:3], ONE_TO_EIGHT[3:]]),
        lambda: rows_of(ONE_TO_EIGHT),
        lambda: rows_of(ONE_TO_EIGHT).batch(3),
        lambda: rows_of(ONE_TO_EIGHT).batch(2, drop_remainder=True).prefetch(1),
        lambda: rows_of((ONE_TO_EIGHT, -ONE_TO_EIGHT)).batch(3),
    ],
)
def test_adapts_to_one_feature(make):
    assert adapted(make()).edges.tolist() == [2.75, 4.5, 6.25]


@pytest.mark.parametrize(
    "make",
    [
        lambda: MATRIX,
        lambda: MATRIX.reshape(2, 4, 2),
        lambda: pd.DataFrame(MATRIX),
        lambda: rows_of(MATRIX),
        lambda: rows_of(MATRIX).batch(3),
    ],
)
def test_adapts_to_each_column_of_a_matrix(make):
    assert adapted(make()).edges.tolist() == [[2.75, 4.5, 6.25], [275, 450, 625]]


def test_each_column_meets_its_own_edges():
    layer = QuantileNormalize.from_config(adapted(MATRIX).get_config())
    output = layer([[5, 5], [500, 500]])
    assert output.shape == (2, 2, 4)
    np.testing.assert_allclose(output[..., 0], [[2 / 3, 0], [1, 2 / 3]])
    with pytest.raises(ValueError, match="edges for 2 columns"):
        layer([[5, 5, 5]])


def test_columns_keep_their_order_past_ten():
    layer = adapted(np.arange(12) + np.zeros((3, 1)), num_quantiles=2)
    assert layer.edges[:, 0].tolist() == list(range(12))


def test_axis_none_pools_the_columns():
    assert adapted(ONE_TO_EIGHT.reshape(4, 2), axis=None).edges.tolist() == [2.75, 4.5, 6.25]


def test_distinct_gives_rare_values_their_own_q():
    layer = adapted([0] * 97 + [1, 2, 3], distinct=True)
    np.testing.assert_allclose(layer([0, 1, 2, 3])[:, 0], [0, 1 / 3, 2 / 3, 1])


def test_mid_ties_take_the_middle_of_a_run():
    output = QuantileNormalize(exact.EDGES, ties="mid")([1, 2, 2.5, 51])
    np.testing.assert_allclose(output[:, 0], [0, 1.5 / 9, 3 / 9, 8.5 / 9])


@pytest.mark.parametrize("shape", [(), (3,), (3, 5), (3, 5, 2)])
def test_keeps_any_axes(shape):
    output = QuantileNormalize(exact.EDGES)(np.full(shape, 8))
    expected = np.broadcast_to([0.777778, 0.604938, 0.881917, -0.155671], (*shape, 4))
    np.testing.assert_allclose(output.numpy(), expected, atol=1e-6, strict=False)
    assert output.shape == expected.shape


def test_traces_with_axes_of_unknown_size():
    encode = tf.function(QuantileNormalize([1]), input_signature=[tf.TensorSpec([None, None])])
    assert encode(tf.ones([2, 3]))[..., 0].numpy().tolist() == [[1, 1, 1]] * 2


def test_a_sequential_model_is_built_then_adapted_then_trained():
    layer = QuantileNormalize(num_quantiles=4, flatten=True)
    dense = tf.keras.layers.Dense(1, kernel_initializer="zeros")
    model = tf.keras.Sequential([tf.keras.Input((2,)), layer, dense])
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        layer.adapt(MATRIX)
    model.compile(tf.keras.optimizers.SGD(0.1), "mse")
    losses = model.fit(MATRIX, ONE_TO_EIGHT, epochs=10, verbose=0).history["loss"]
    assert tuple(dense.kernel.shape) == (8, 1)
    assert losses[-1] < losses[0] / 10


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_gradient_flows_through_z(dtype):
    x = tf.constant([1, 9, np.nan], dtype)
    with tf.GradientTape() as tape:
        tape.watch(x)
        output = QuantileNormalize([0, 4])(x)
    np.testing.assert_allclose(tape.gradient(output, x), [0.5, 0.5, 0])


def test_passes_a_mask_on():
    masked = tf.keras.layers.Masking()(np.float32([[[1], [0]]]))
    output = QuantileNormalize([1], flatten=True)(masked)
    assert output._keras_mask.numpy().tolist() == [[True, False]]


def test_adapting_again_replaces_the_edges_and_warns_of_old_graphs():
    layer = adapted(ONE_TO_EIGHT)
    traced = tf.function(layer)
    assert layer([50])[0, 0] == traced(tf.constant([50]))[0, 0] == 1
    with pytest.warns(RuntimeWarning, match="keep the old edges"):
        layer.adapt(100 * ONE_TO_EIGHT)
    assert layer([50])[0, 0] == 0


@pytest.mark.parametrize(
    ("given", "name"), [(tf.math.log1p, "log1p"), (np.square, "square"), (cube, "tests>cube")]
)
def test_preprocessing_is_saved_by_name(given, name):
    assert QuantileNormalize([1], preprocessing_fn=given).get_config()["preprocessing_fn"] == name


@pytest.mark.parametrize("run", [runtimes.eager, runtimes.numpy])
def test_a_registered_function_touches_z_only(run):
    output = run(QuantileNormalize([0, 2], preprocessing_fn="tests>cube"), np.array([1]))
    np.testing.assert_allclose(output[0, [0, 3]], [0.5, (1 - 4) / 4])


def test_an_unregistered_function_cannot_be_saved():
    with pytest.raises(ValueError, match="<lambda>, which is not registered"):
        QuantileNormalize([1], preprocessing_fn=lambda x: x).get_config()


def test_a_call_without_edges_says_what_to_do():
    with pytest.raises(ValueError, match=r"Call `adapt\(data\)` first, or pass `edges`"):
        QuantileNormalize()([1.0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"edges": [8, 5]}, "must be sorted. Received 5.0 after 8.0"),
        ({"edges": [[1, 2], [2, 1]]}, r"`edges\[1\]` must be sorted"),
        ({"edges": []}, "one or more numbers"),
        ({"edges": 3}, "one or more numbers"),
        ({"edges": [1, np.nan]}, "must not be NaN"),
        ({"edges": ["1"]}, "must be numbers"),
        ({"edges": [-2, 1], "preprocessing_fn": "log1p"}, "'log1p', which is not at -2.0"),
        ({"preprocessing_fn": "sqrt"}, "Received 'sqrt'"),
        ({"num_quantiles": 1}, "`num_quantiles`"),
        ({"ties": "lower"}, "Received 'lower'"),
        ({"eps": -1}, "`eps`"),
        ({"axis": 0}, "`axis`"),
        ({"with_quantile": False, "with_z_score": False}, "Received neither"),
    ],
)
def test_refuses_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        QuantileNormalize(**settings)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [], "no rows"),
        (lambda: iter([]), "no rows"),
        (lambda: "data.csv", "arrays or a dataset"),
        (lambda: {"x": [1]}, "FeatureEncoder adapts to dicts"),
        (lambda: rows_of([1]).repeat(), "must end"),
        (lambda: iter([MATRIX, MATRIX.T]), "must have 2 columns"),
        (lambda: [[1, np.nan]], "column 1"),
    ],
)
def test_a_refused_adapt_keeps_the_edges(make, message):
    layer = QuantileNormalize([7])
    with pytest.raises(ValueError, match=message):
        layer.adapt(make())
    assert layer.edges.tolist() == [7]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ["a"], "real numbers. Received string"),
        (lambda: [[1], [1, 2]], "an array of one type"),
        (lambda: tf.ragged.constant([[1], []]), "Received a RaggedTensor"),
    ],
)
def test_refuses_bad_inputs(make, message):
    with pytest.raises(ValueError, match=message):
        QuantileNormalize([1])(make())
