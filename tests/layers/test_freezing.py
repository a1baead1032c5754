"""A feature that is not trainable keeps its columns, whatever the optimizer does."""

import numpy as np
import pytest

from tests.layers.runtimes import to_numpy
from tfops import layers
from tfops.layers.backend.framework import keras

pytestmark = [pytest.mark.both_keras, pytest.mark.backends]

ROWS = {name: np.float32([0, 1, 2, 3]) for name in "abc"}


def model_of(**settings):
    encoder = layers.FeatureEncoder(**{"default": layers.LearnedBins(dim=1), **settings})
    encoder.adapt(ROWS)
    inputs = {name: keras.Input((), name=name) for name in ROWS}
    return encoder, keras.Model(inputs, keras.layers.Dense(1)(encoder(inputs)))


def moved_by_training(encoder, model):
    """Weight decay moves every variable that the optimizer is given."""
    before = columns(encoder)
    model.compile(keras.optimizers.AdamW(0.1, weight_decay=0.5), "mse")
    model.train_on_batch(dict(ROWS), np.float32([3, 0, 2, 9]))
    return "".join(np.array([*"abc"])[(columns(encoder) != before).any(axis=0)])


def columns(encoder):
    return to_numpy(encoder(dict(ROWS)))


def test_a_template_that_is_not_trainable_freezes_its_features():
    encoder, model = model_of(
        default=layers.LearnedBins(dim=1, trainable=False), ops={"b": layers.LearnedBins(dim=1)}
    )
    assert moved_by_training(encoder, model) == "b"


def test_a_feature_is_frozen_and_thawed_after_training_and_keeps_what_it_learned(tmp_path):
    encoder, model = model_of()
    assert moved_by_training(encoder, model) == "abc"
    learned = columns(encoder)
    encoder.feature_layers["b"].trainable = False
    np.testing.assert_allclose(columns(encoder), learned, atol=1e-6)
    assert moved_by_training(encoder, model) == "ac"
    model.save(str(tmp_path / "a.keras"))
    loaded = keras.models.load_model(str(tmp_path / "a.keras"))
    np.testing.assert_array_equal(columns(loaded.layers[-2]), columns(encoder))
    assert moved_by_training(loaded.layers[-2], loaded) == "ac"
    encoder.feature_layers["b"].trainable = True
    assert moved_by_training(encoder, model) == "abc"


def test_a_feature_stays_frozen_when_it_is_adapted_again():
    encoder, model = model_of()
    encoder.feature_layers["a"].trainable = False
    encoder.adapt(ROWS)
    assert moved_by_training(encoder, model) == "bc"
