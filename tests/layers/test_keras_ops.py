"""Keras' own layers beside the fused ones."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from tests.layers import runtimes
from tfops.layers import FeatureEncoder, Identity

pytestmark = pytest.mark.both_keras

keras_layers = tf.keras.layers
TABLE = {"city": np.array(["Oslo", "Lima", "Oslo"], object), "rooms": np.array([1, 2, 3])}
NEW = {"city": np.array(["Lima", "Rome"], object), "rooms": np.array([4, 5])}
ENCODED = [[0, 0, 1, 4], [1, 0, 0, 5]]


@pytest.fixture
def encoder():
    ops = {"city": keras_layers.StringLookup(output_mode="one_hot"), "rooms": Identity()}
    encoder = FeatureEncoder(ops=ops)
    encoder.adapt(pd.DataFrame(TABLE))
    return encoder


@pytest.mark.parametrize("run", [runtimes.eager, runtimes.dataset, runtimes.predict])
def test_a_lookup_is_adapted_with_the_rest(encoder, run):
    assert encoder.column_names == ["city/[UNK]", "city/Oslo", "city/Lima", "rooms/value"]
    assert run(encoder, NEW).tolist() == ENCODED


def test_a_lookup_is_saved_with_the_model(encoder, tmp_path):
    runtimes.model_of(encoder, NEW).save(str(tmp_path / "model.keras"))
    loaded = tf.keras.models.load_model(str(tmp_path / "model.keras"))
    assert loaded(tf.nest.map_structure(tf.constant, NEW)).numpy().tolist() == ENCODED


def test_adapt_fits_only_layers_that_were_given_no_state():
    encoder = FeatureEncoder(
        ops={
            "a": keras_layers.IntegerLookup(vocabulary=[9, 3]),
            "b": keras_layers.Normalization(),
            "c": keras_layers.Normalization(mean=0.0, variance=1.0),
            "d": keras_layers.Discretization([0.0, 2.0]),
        }
    )
    table = dict.fromkeys("abcd", np.array([1, 3]))
    encoder.adapt(tf.data.Dataset.from_tensor_slices(table).batch(1))
    np.testing.assert_allclose(encoder(table), [[0, -1, 1, 1], [2, 1, 3, 2]], rtol=1e-6)


def test_an_embedding_is_trained_and_saved(tmp_path):
    inputs = {"id": np.array([0, 2])}
    embedding = keras_layers.Embedding(3, 2, embeddings_initializer="zeros")
    model = runtimes.model_of(FeatureEncoder(ops={"id": embedding}), inputs)
    model.compile(tf.keras.optimizers.SGD(1.0), "mse")
    model.train_on_batch(inputs, np.full((2, 2), 2.0))
    model.save(str(tmp_path / "model.keras"))
    loaded = tf.keras.models.load_model(str(tmp_path / "model.keras"))
    assert loaded({"id": np.array([0, 1])}).numpy().tolist() == [[1, 1], [0, 0]]


def test_a_layer_that_returns_text_is_refused():
    encoder = FeatureEncoder(ops={"a": keras_layers.StringLookup(vocabulary=["x"], invert=True)})
    with pytest.raises(ValueError, match="'a' must return one tensor of numbers"):
        encoder({"a": [1]})
