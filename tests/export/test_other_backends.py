import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from tfops import export, layers, runtime
from tfops.layers.backend.framework import BACKEND, keras

pytestmark = [
    pytest.mark.backends,
    pytest.mark.skipif(BACKEND != "jax", reason="it needs Keras on another back end"),
]


def test_a_model_from_another_back_end_is_exported_and_takes_words(tmp_path):
    table = {"city": ["Oslo", "Lima"] * 8, "size": np.arange(16.0), "plan": ["a", "b"] * 8}
    encoder = layers.TableEncoder(exclude=["plan"])
    encoder.adapt(table)
    inputs, head = encoder.inputs(), encoder.head("plan")
    model = keras.Model(inputs, head(encoder(inputs)))
    model.compile(keras.optimizers.Adam(0.1), head.loss)
    model.fit(encoder.dataset(table, label="plan"), epochs=10, verbose=0)
    assert export.save(model, tmp_path).ok

    assert runtime.load(tmp_path).predict(table)["prediction"].tolist() == table["plan"]
    raw = {"city": np.array([b"Oslo", b"Lima"]), "size": np.float32([0, 1])}
    lite = Interpreter(str(tmp_path / "model.tflite")).get_signature_runner()
    expected = model.predict(encoder.arrays(table), verbose=0)[:2]
    for found in (lite(**raw)["output_0"], tf.saved_model.load(tmp_path).serve(raw)):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_what_cannot_be_saved_for_tensorflow_says_what_to_do(tmp_path):
    layer, rows = keras.layers.Dense(1), tf.TensorSpec([None, 1])
    with pytest.raises(ValueError, match="in a process with KERAS_BACKEND=tensorflow"):
        export.save(layer, tmp_path, inputs=rows)
    with pytest.raises(ValueError, match="in a process with KERAS_BACKEND=tensorflow"):
        export.specialize(layer, rows)
