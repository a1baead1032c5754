"""A model with an encoder trains as Keras trains the same network on encoded arrays."""

import numpy as np
import pytest
import tensorflow as tf

from tfops import data, layers
from tfops.layers.hooks import named_arrays

keras = tf.keras
pytestmark = pytest.mark.both_keras

X = {name: np.linspace(0, 1, 250) ** power for power, name in enumerate("abcdefgh", 1)}
Y = np.linspace(0, 1, 250)


@pytest.fixture(scope="module")
def encoder():
    """These tests are about the feeding, so the encoding is the quickest to compile."""
    layer = layers.FeatureEncoder(default=layers.Identity())
    layer.adapt(X)
    return layer


def trained(inputs, encoded, *given, compiling=None, **options):
    model = keras.Model(inputs, keras.layers.Dense(1, kernel_initializer="ones")(encoded))
    model.compile(keras.optimizers.SGD(0.01), "mse", **compiling or {})
    steps = []
    count = keras.callbacks.LambdaCallback(on_train_batch_end=lambda at, logs: steps.append(at))
    history = model.fit(*given, epochs=2, shuffle=False, callbacks=[count], verbose=0, **options)
    return steps, history.history, model.get_weights()[0]


def assert_trains_as_the_plain_network(encoder, given, **options):
    named, matrix = {name: keras.Input([], name=name) for name in X}, keras.Input([8])
    steps, losses, kernel = trained(named, encoder(named), *given(X), **options)
    their_steps, their_losses, their_kernel = trained(
        matrix, matrix, *given(encoder(dict(X)).numpy()), **options
    )
    assert steps == their_steps
    for name in their_losses:
        np.testing.assert_allclose(losses[name], their_losses[name], rtol=1e-4)
    np.testing.assert_allclose(kernel, their_kernel, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:Your input ran out of data")
@pytest.mark.parametrize(
    ("rows", "compiling"),
    [
        (250, {}),
        (None, {}),
        (250, {"steps_per_execution": 2}),
        (250, {"run_eagerly": True}),
        (250, {"jit_compile": True}),
    ],
)
def test_from_our_dataset(encoder, rows, compiling):
    def given(x):
        if isinstance(x, dict):
            return [data.from_batches([(x, Y)], 70, rows=rows)]
        batches = tf.data.Dataset.from_tensor_slices((x, Y)).batch(70)
        return [batches if rows else batches.filter(lambda *_: True)]

    assert_trains_as_the_plain_network(encoder, given, compiling=compiling)


def test_from_many_named_arrays(encoder, monkeypatch):
    options = {"batch_size": 20, "validation_split": 0.1, "sample_weight": 1 + Y}
    monkeypatch.setattr(named_arrays, "_LEAST_BATCHES", 10)
    assert_trains_as_the_plain_network(encoder, lambda x: (x, Y), **options)


def test_a_graph_gives_the_gradients_of_learned_bins_that_eager_mode_does():
    layer, x = layers.LearnedBins([0, 1, 4], dim=2), tf.constant([[-1, 0.5], [2, 4], [np.nan, 3]])
    layer.build(None)
    random = np.random.default_rng(0)
    layer.set_weights([random.normal(size=each.shape) for each in layer.get_weights()])

    def gradients(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(layer(x) ** 2)
        return tape.gradient(loss, [x, *layer.trainable_weights])

    for found, expected in zip(tf.function(gradients)(x), gradients(x), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4)


def mixed(**settings):
    ops = {"b": layers.Category(dim=2), "c": layers.Identity(), "d": keras.layers.Rescaling(2.0)}
    encoder = layers.FeatureEncoder(ops=ops, default=layers.LearnedBins(None, 2, 3), **settings)
    rows = {name: np.float32([1, 2, 5]) for name in "acde"} | {"b": np.array([*"xyx"], object)}
    encoder.adapt(rows)
    return encoder, rows


def test_positions_hold_all_that_needs_no_weight():
    encoder, rows = mixed()
    positions = encoder.positions(rows)
    # The bins of a and e, the row of b's word, and then c and d as they are.
    assert positions.numpy().tolist() == [[0, 0, 2, 1, 2], [1, 1, 3, 2, 4], [2, 2, 2, 5, 10]]
    compiled = tf.function(encoder.from_positions, jit_compile=True)
    np.testing.assert_allclose(compiled(positions), encoder(rows), atol=1e-6)


def test_a_seed_fixes_the_starting_weights():
    first, same, other = (encoder(rows) for encoder, rows in (mixed(seed=s) for s in (1, 1, 2)))
    assert np.array_equal(first, same) and not np.array_equal(first, other)
