"""Every public layer, in every setting where a Keras layer is expected to work."""

import copy
import json
import pathlib
import tempfile

import numpy as np
import pytest
import tensorflow as tf

from tests.layers import runtimes
from tfops import layers

pytestmark = pytest.mark.both_keras

X = np.array([[1], [3]])
HALF = 0.5**0.5
TABLE = {
    "Discard": (lambda: layers.Discard(width=2), X, [[[0, 0]], [[0, 0]]]),
    "Identity": (layers.Identity, X, [[[1]], [[3]]]),
    "QuantileNormalize": (
        lambda: layers.QuantileNormalize([1, 3]),
        X,
        [[[0.5, 0.25, HALF, -1]], [[1, 1, 1, 1]]],
    ),
    "PiecewiseLinear": (lambda: layers.PiecewiseLinear([0, 2, 6]), X, [[[0.5, 0]], [[1, 0.25]]]),
    "FeatureEncoder": (
        lambda: layers.FeatureEncoder(
            {"c": [1, 3], "a": [0.5, 1.5]},
            ops={
                "b": layers.Identity(),
                "d": layers.Discard(),
                "e": layers.PiecewiseLinear([0, 4]),
            },
        ),
        {"c": X, "a": np.float32([0.5, 2]), "b": X[:, 0], "d": X, "e": X},
        [[0.5, 0.25, HALF, -1, 1, 0.5, 0.25, HALF, -1, 0.25], [1, 1, 1, 2, 3, 1, 1, 1, 1, 0.75]],
    ),
}


def config(layer, inputs):
    text = json.dumps(tf.keras.layers.serialize(layer))
    return tf.keras.layers.deserialize(json.loads(text))(inputs).numpy()


def save(layer, inputs):
    with tempfile.TemporaryDirectory() as folder:
        path = str(pathlib.Path(folder, "model.keras"))
        runtimes.model_of(layer, inputs).save(path)
        return tf.keras.models.load_model(path)(inputs).numpy()


def deep_copy(layer, inputs):
    layer(inputs)
    return copy.deepcopy(layer)(inputs).numpy()


@pytest.mark.parametrize("name", TABLE)
@pytest.mark.parametrize("run", [*runtimes.ALL, config, save, deep_copy])
def test_gives_its_columns(name, run):
    make, inputs, expected = TABLE[name]
    output = run(make(), inputs)
    assert (output.dtype, output.shape) == (np.float32, np.shape(expected))
    np.testing.assert_allclose(output, expected, rtol=1e-6)


@pytest.mark.parametrize("name", TABLE)
def test_takes_a_batch_of_no_rows(name):
    make, inputs, expected = TABLE[name]
    output = make()(tf.nest.map_structure(lambda x: x[:0], inputs))
    assert output.shape == (0, *np.shape(expected)[1:])


@pytest.mark.parametrize("name", TABLE)
def test_a_model_knows_its_shape_and_can_set_its_weights(name):
    make, inputs, expected = TABLE[name]
    model = runtimes.model_of(make(), inputs, tf.keras.layers.Dense(1, use_bias=False))
    model.set_weights([np.ones((np.shape(expected)[-1], 1))])
    np.testing.assert_allclose(model(inputs)[..., 0], np.sum(expected, -1), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", TABLE)
def test_refuses_a_newer_config(name):
    layer = TABLE[name][0]()
    with pytest.raises(ValueError, match="has format version 3, and this tfops reads up to 2"):
        type(layer).from_config({**layer.get_config(), "version": 3})


def test_the_table_holds_every_public_layer():
    assert sorted(TABLE) == sorted(layers.__all__)
