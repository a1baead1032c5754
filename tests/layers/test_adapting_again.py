"""A trained model answers as before when its layer is adapted again, and can learn what is new."""

import numpy as np
import pytest
import tensorflow as tf

from tests.layers import runtimes
from tfops import layers

pytestmark = pytest.mark.both_keras

WORDS, NEW_WORDS = np.array([*"aaabbc"], object), np.array([*"cccddb"], object)
NUMBERS, NEW_NUMBERS = np.float32([0, 1, 2, 3, 4, 5]), np.float32([3, 4, 5, 6, 8, 9])


def encoder(dim):
    ops = {"w": layers.Category(dim=dim), "q": layers.QuantileNormalize()}
    return layers.FeatureEncoder(ops=ops, default=layers.LearnedBins(None, 4, 2))


BOTH = (
    {"w": WORDS, "x": NUMBERS, "q": NUMBERS},
    {"w": NEW_WORDS, "x": NEW_NUMBERS, "q": NEW_NUMBERS},
)


def trained(layer, rows):
    layer.adapt(rows)
    model = runtimes.model_of(layer, rows, tf.keras.layers.Dense(1))
    model.compile(tf.keras.optimizers.Adam(0.05), "mse")
    model.train_on_batch(rows, NUMBERS)
    return model


@pytest.mark.parametrize(
    ("make", "old", "new"),
    [
        (lambda: encoder(dim=2), *BOTH),
        (lambda: layers.Category(dim=2), WORDS, NEW_WORDS),
        (lambda: layers.LearnedBins(None, 4, 2), NUMBERS, NEW_NUMBERS),
    ],
)
def test_learned_rows_keep_their_meaning_and_new_ones_are_added(make, old, new):
    layer = make()
    model = trained(layer, old)
    before, count = model.predict_on_batch(old), model.count_params()
    layer.adapt(new)
    np.testing.assert_allclose(model.predict_on_batch(old), before, atol=1e-5)
    assert model.count_params() > count
    model.train_on_batch(new, NUMBERS)
    assert (model.predict_on_batch(old) != before).any()


def test_one_hot_columns_keep_their_order_in_a_model():
    layer = layers.Category()
    trained(layer, WORDS)
    with pytest.warns(UserWarning, match="new words .'d'."):
        layer.adapt(NEW_WORDS)
    assert layer.values == ["a", "b", "c"]


def test_a_trained_encoder_refuses_other_features():
    layer = encoder(dim=2)
    trained(layer, BOTH[0])
    with pytest.raises(ValueError, match="Only one of the old and the new data has 'z'"):
        layer.adapt({**BOTH[1], "z": NUMBERS})
