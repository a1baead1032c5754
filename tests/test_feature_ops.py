"""The function forms, on the worked example."""

import numpy as np
import pytest
import tensorflow as tf

from tfops import feature_ops

pytestmark = pytest.mark.both_keras

OBS = [[2.0], [8.0]]


def test_the_quantile_map_holds_the_top_folder_only(testdata):
    assert feature_ops.build_quantile_map(testdata) == {"edge_count": [2, 2, 2, 3, 4, 5, 8, 16, 51]}


def test_discard_gives_no_columns():
    output = feature_ops.discard_fn(tf.constant(OBS))
    assert (output.shape, output.dtype) == ((2, 1, 0), tf.float32)


def test_identity_gives_one_float32_column():
    output = feature_ops.identity_fn(tf.constant([[2], [8]], tf.int64))
    assert (output.numpy().tolist(), output.dtype) == ([[[2]], [[8]]], tf.float32)


@pytest.mark.parametrize("with_sqrt", [False, True])
@pytest.mark.parametrize("with_z", [False, True])
@pytest.mark.parametrize(
    ("p", "z"), [(None, [-0.555968, -0.155671]), (lambda x: x * x, [-0.406244, -0.331805])]
)
def test_normalize_gives_the_worked_example(testdata, with_sqrt, with_z, p, z):
    edges = feature_ops.build_quantile_map(testdata)["edge_count"]
    normalize = feature_ops.get_normalize_fn(edges, with_sqrt, with_z, preprocessing_fn=p)
    columns = [[0.333333, 0.777778], [0.111111, 0.604938]]
    columns += [[0.57735, 0.881917]] * with_sqrt + [z] * with_z
    output = normalize(tf.constant(OBS))
    assert output.shape == (2, 1, len(columns))
    np.testing.assert_allclose(output[:, 0], np.transpose(columns), atol=1e-6)


def test_eps_is_added_to_the_divisor():
    assert feature_ops.get_normalize_fn([0, 2], False, True, eps=1)([5])[0, 2] == 2


def test_the_functions_run_in_a_graph_and_in_a_functional_model():
    normalize = feature_ops.get_normalize_fn([2, 8], False, False)
    x = tf.keras.Input((1,))
    parts = [normalize(x), feature_ops.discard_fn(x), feature_ops.identity_fn(x)]
    model = tf.keras.Model(x, tf.keras.layers.Concatenate()(parts))
    assert tf.function(model)(tf.constant(OBS)).numpy().tolist() == [[[0.5, 0.25, 2]], [[1, 1, 8]]]
    assert tf.function(normalize)(tf.constant(OBS)).numpy().tolist() == [[[0.5, 0.25]], [[1, 1]]]


def test_a_float32_value_is_on_the_edge_that_it_was_rounded_from_as_in_mlgo():
    normalize = feature_ops.get_normalize_fn([0.1, 0.7, 0.7, 0.7], False, False)
    assert normalize(tf.constant([0.7])).numpy().tolist() == [[1, 1]]
