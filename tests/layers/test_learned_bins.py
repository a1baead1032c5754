import numpy as np
import pytest
import tensorflow as tf

from tests.layers import runtimes
from tfops import export, layers

pytestmark = pytest.mark.both_keras


def test_learns_a_zigzag_and_a_value_for_nan_and_exports_them():
    x = np.float32([0, 1, 2, 3, 4, np.nan])
    y, layer = np.float32([0, 1, 0, 1, 0, -1]), layers.LearnedBins(num_quantiles=4, dim=1)
    layer.adapt(x)
    model = runtimes.model_of(layer, x, tf.keras.layers.Dense(1, kernel_initializer="ones"))
    model.compile(tf.keras.optimizers.Adam(0.002), "mse")
    model.fit(tf.data.Dataset.from_tensors((x, y)).repeat(600), verbose=0)
    found = export.to_runtime(model)(np.float32([*x, 0.5, 99]))
    np.testing.assert_allclose(found[:, 0], [*y, 0.5, 0], atol=0.05)


def test_an_encoders_features_keep_their_places_and_their_own_rows():
    shared = layers.LearnedBins([0, 1], dim=1)
    ops = {"b": layers.Identity(), "d": shared}
    encoder = layers.FeatureEncoder(
        {"a": [0, 1], "c": [0, 1]}, ops, default=layers.LearnedBins(dim=2)
    )
    inputs = {"a": [0.0], "b": [7.0], "c": [0.0], "d": [1.0]}
    before = encoder(inputs).numpy()[0]
    assert encoder.column_names == [
        *("a/learned0", "a/learned1", "b/value", "c/learned0", "c/learned1", "d/learned0")
    ]
    assert before[2] == 7 and before[5] == shared([1.0]).numpy().item() and before[0] != before[3]
    changed = encoder({**inputs, "c": [1.0]}).numpy()[0] != before
    assert changed.tolist() == [False, False, False, True, True, False]
    assert len(encoder.trainable_weights) == 4


def test_adapting_again_keeps_the_weights_or_refuses():
    layer = layers.LearnedBins(num_quantiles=2)
    layer.adapt([0, 1, 2])
    before = layer([1.0]).numpy()
    layer.adapt([0, 10, 20])
    np.testing.assert_allclose(layer([10.0]), before, atol=1e-7)
    with pytest.raises(ValueError, match="Adapt a new layer"):
        layer.adapt([[0, 1], [2, 3]])
