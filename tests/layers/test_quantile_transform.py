import numpy as np
import pytest
import tensorflow as tf
from sklearn.preprocessing import QuantileTransformer

from tfops import export, layers

RANDOM = np.random.default_rng(0)
DATA = np.c_[RANDOM.lognormal(0, 2, 8000), RANDOM.poisson(2, 8000), RANDOM.normal(1e9, 1, 8000)]


@pytest.mark.parametrize("output", ["uniform", "normal"])
def test_agrees_with_scikit_learn_away_from_the_end_bins(output):
    layer = layers.QuantileTransform(output=output)
    layer.adapt(DATA)
    peer = QuantileTransformer(n_quantiles=1001, output_distribution=output).fit(DATA)
    x = np.r_[DATA[:500], DATA[:500] + 0.25]
    inside = (x > np.quantile(DATA, 0.002, axis=0)) & (x < np.quantile(DATA, 0.998, axis=0))
    np.testing.assert_allclose(layer(x).numpy()[inside], peer.transform(x)[inside], atol=0.005)


@pytest.mark.parametrize("output", ["uniform", "normal", "centred"])
def test_the_inverse_gives_the_values_back(output):
    layer = layers.QuantileTransform(output=output)
    layer.adapt(DATA[:, :2])
    np.testing.assert_allclose(layer.inverse()(layer(DATA[:, :2])), DATA[:, :2], 2e-3, 1e-4)


def test_nan_gets_the_middle_and_the_ends_are_level():
    layer = layers.QuantileTransform(edges=[1, 2, 4])
    assert layer([np.nan, -np.inf, 0, 9]).numpy().tolist() == [0.5, 0, 0, 1]


@pytest.mark.both_keras
def test_the_inverse_ends_a_model_that_trains_and_exports():
    head = tf.keras.layers.Dense(1, kernel_initializer="ones")
    inverse = layers.QuantileTransform(edges=[0, 10, 110]).inverse()
    model = tf.keras.Sequential([tf.keras.Input((1,)), head, inverse])
    x = np.float32([[0.25], [0.75]])
    with tf.GradientTape() as tape:
        total = tf.reduce_sum(model(x))
    # The two halves rise by 20 and by 200 for each unit of rank.
    assert tape.gradient(total, head.trainable_weights)[1].numpy().tolist() == [220]
    assert export.to_runtime(model)(x).tolist() == [[5], [60]]
