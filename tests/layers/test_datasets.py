"""A model with an encoder trains as Keras trains the same network on encoded arrays."""

import numpy as np
import pytest
import tensorflow as tf

from tfops import layers

keras = tf.keras
pytestmark = [
    pytest.mark.both_keras,
    pytest.mark.skipif(not hasattr(keras, "ops"), reason="Legacy Keras' steps are left alone."),
]


def _trained(inputs, encoded, batches, **options):
    model = keras.Model(inputs, keras.layers.Dense(1, kernel_initializer="ones")(encoded))
    model.compile(keras.optimizers.Adam(0.1), "mse", **options)
    steps = []
    count = keras.callbacks.LambdaCallback(on_train_batch_end=lambda at, logs: steps.append(at))
    history = model.fit(
        batches, validation_data=batches, epochs=3, shuffle=False, callbacks=[count], verbose=0
    )
    return model, steps, history.history


@pytest.mark.filterwarnings("ignore:Your input ran out of data")
@pytest.mark.parametrize(
    ("length_is_known", "options"),
    [(True, {}), (False, {}), (True, {"steps_per_execution": 2}), (True, {"run_eagerly": True})],
)
def test_steps_callbacks_and_weights_are_those_of_the_plain_network(length_is_known, options):
    x = {"a": np.arange(10, dtype="f4"), "b": np.arange(10, dtype="f4") ** 2}
    y, encoder = np.linspace(0, 1, 10, dtype="f4"), layers.FeatureEncoder()
    encoder.adapt(x)

    def batches(features):
        rows = tf.data.Dataset.from_tensor_slices((features, y)).batch(3)
        return rows if length_is_known else rows.filter(lambda *_: True)

    named, matrix = {name: keras.Input([], name=name) for name in x}, keras.Input([8])
    model, steps, losses = _trained(named, encoder(named), batches(x), **options)
    peer, their_steps, their_losses = _trained(matrix, matrix, batches(encoder(x)), **options)
    assert int(model.optimizer.iterations.numpy()) == 12
    assert steps == their_steps
    for name in "loss", "val_loss":
        np.testing.assert_allclose(losses[name], their_losses[name], rtol=1e-4)
    np.testing.assert_allclose(model.get_weights()[-2], peer.get_weights()[0], rtol=1e-4)
    assert model.test_on_batch(x, y) == pytest.approx(peer.test_on_batch(encoder(x), y), rel=1e-4)
