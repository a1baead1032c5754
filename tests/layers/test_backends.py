"""What is particular to Keras on JAX and PyTorch. The conformance table runs there too."""

import contextlib
import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from tests.layers import runtimes
from tfops import layers, runtime

pytestmark = pytest.mark.backends
if runtimes.BACKEND == "tensorflow":
    pytest.skip("run by `make test-jax` and `make test-torch`", allow_module_level=True)

LARGE = 2**60 + np.arange(3)
HOMES = {
    "area": [50, 80, None, 120],
    "city": ["Oslo", "Lima", "Oslo", None],
    "sold": ["2024-01-13", "2024-02-01", None, "2024-03-20"],
    "price": [3, 1, 4, 2],
}
ON_TENSORFLOW = """
import keras, tfops.layers
from tfops import export
assert export.save(keras.models.load_model("model.keras"), "export").ok
"""


@pytest.mark.parametrize("run", [runtimes.eager, runtimes.dataset])
def test_64_bit_arrays_and_datasets_stay_exact(run):
    output = run(layers.Tabulated([2**60 + 1], [0, 1], [0, 1]), LARGE)
    assert output.tolist() == [[0], [1], [2]]


@pytest.mark.parametrize(
    "call",
    [
        lambda: runtimes.model_of(layers.Identity(), LARGE).predict(LARGE),
        lambda: runtimes.model_of(layers.Identity(), np.zeros(1, np.float64)),
        lambda: runtimes.model_of(layers.QuantileNormalize([2**40]), LARGE),
        lambda: runtimes.native(layers.QuantileNormalize([2**40]), np.int32([1])),
        lambda: runtimes.native(layers.QuantileNormalize([2**24 + 1]), np.float32([1])),
    ],
)
def test_what_keras_would_narrow_is_refused_with_the_remedy(call):
    with pytest.raises(ValueError, match="Set (JAX_ENABLE_X64=1|KERAS_X64_MODE=explicit_x64) "):
        call()


def test_a_model_with_64_bit_types_is_exact():
    layer = layers.Tabulated([2**60 + 1], [0, 1], [0, 1])
    with contextlib.ExitStack() as stack:
        if runtimes.BACKEND == "jax":
            stack.enter_context(sys.modules["jax"].enable_x64())
        else:
            stack.callback(tf.keras.config.set_x64_mode, "off")
            tf.keras.config.set_x64_mode("explicit_x64")
        output = runtimes.model_of(layer, LARGE).predict(LARGE, verbose=0)
    assert output.tolist() == [[0], [1], [2]]


def test_time_steps_and_one_of_keras_layers():
    embedding = tf.keras.layers.Embedding(3, 1, embeddings_initializer="ones")
    encoder = layers.FeatureEncoder(
        {"a": [0, 4]}, {"b": embedding}, default=layers.PiecewiseLinear()
    )
    inputs = {"a": tf.keras.Input((None,)), "b": tf.keras.Input((None,), dtype="int32")}
    model = tf.keras.Model(inputs, encoder(inputs))
    batch = {"a": np.float32([[1, 2]]), "b": np.int32([[0, 2]])}
    assert model.predict(batch, verbose=0).tolist() == [[[0.25, 1], [0.5, 1]]]


def test_a_table_model_trains_here_and_exports_from_tensorflow(tmp_path):
    encoder = layers.TableEncoder(exclude="price")
    encoder.adapt(HOMES)
    inputs = encoder.inputs()
    model = tf.keras.Model(inputs, tf.keras.layers.Dense(1)(encoder(inputs)))
    model.compile(tf.keras.optimizers.Adam(0.02), "mse")
    model.fit(encoder.dataset(HOMES, label="price").repeat(150), verbose=0)
    arrays = encoder.arrays(HOMES)
    expected = model.predict(arrays, verbose=0)
    np.testing.assert_allclose(expected[:, 0], HOMES["price"], atol=0.2)
    model.save(tmp_path / "model.keras")
    environment = {**os.environ, "KERAS_BACKEND": "tensorflow"}
    command = [sys.executable, "-c", ON_TENSORFLOW]
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-3000:]
    np.testing.assert_allclose(runtime.load(tmp_path / "export")(arrays), expected, atol=1e-5)
