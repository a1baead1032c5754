"""Every way to run a layer. Each takes the layer and its inputs, and returns an array."""

import importlib.util

import numpy as np

from tfops import layers
from tfops.layers.backend.framework import BACKEND, keras, tf, tree

HAS_TENSORFLOW = importlib.util.find_spec("tensorflow") is not None


def to_numpy(tensor):
    return tensor.numpy() if BACKEND == "tensorflow" else keras.ops.convert_to_numpy(tensor)


def has_words(inputs):
    return any(np.asarray(x).dtype == object for x in tree.flatten(inputs))


def without_words(layer, inputs):
    if isinstance(layer, layers.TableEncoder):
        return layer.arrays(inputs)
    return layer.positions(inputs) if has_words(inputs) else inputs


def tensors(layer, inputs):
    """What a model takes. JAX and PyTorch have no strings."""
    if BACKEND == "tensorflow":
        return tree.map_structure(tf.constant, inputs)
    return tree.map_structure(keras.ops.convert_to_tensor, without_words(layer, inputs))


def why_not(run, layer, inputs):
    if run is xla and has_words(inputs):
        return "XLA has no strings"
    if run is dataset and not HAS_TENSORFLOW:
        return "tf.data needs TensorFlow"
    if run is dataset and layer.weights and BACKEND != "tensorflow":
        return "tf.data cannot read another back end's weights"
    return None


def specs(inputs, batch=None):
    def spec(x, name):
        return tf.TensorSpec([batch, *x.shape[1:]], tf.constant(x).dtype, name)

    if isinstance(inputs, dict):
        return {name: spec(x, name) for name, x in inputs.items()}
    return spec(inputs, "x")


def model_of(layer, inputs, head=lambda x: x):
    if BACKEND != "tensorflow":
        inputs = without_words(layer, inputs)

    def placeholder(x, name):
        dtype = str(getattr(x.dtype, "name", x.dtype))
        dtype = "string" if dtype.startswith(("object", "str")) else dtype
        return keras.Input(tuple(x.shape[1:]), dtype=dtype, name=name)

    if isinstance(inputs, dict):
        placeholders = {name: placeholder(x, name) for name, x in inputs.items()}
    else:
        placeholders = placeholder(inputs, "x")
    return keras.Model(placeholders, head(layer(placeholders)))


def eager(layer, inputs):
    output = layer(inputs)
    return to_numpy(output)


def native(layer, inputs):
    return eager(layer, tensors(layer, inputs))


def jit(layer, inputs):
    """Keras compiles with `jax.jit`, or with Dynamo."""
    model = model_of(layer, inputs)
    model.compile(jit_compile=True)
    return model.predict_on_batch(tensors(layer, inputs))


def function(layer, inputs):
    return tf.function(layer, input_signature=[specs(inputs)])(inputs).numpy()


def xla(layer, inputs):
    return tf.function(layer, jit_compile=True)(inputs).numpy()


def dataset(layer, inputs):
    rows = tf.data.Dataset.from_tensor_slices(inputs)
    return next(iter(rows.batch(10_000).map(layer))).numpy()


def predict(layer, inputs):
    batches = tf.data.Dataset.from_tensors(inputs)  # Keras casts float64 arrays, not datasets.
    return model_of(layer, inputs).predict(batches, verbose=0)


def tflite(layer, inputs):
    """The converter's default allows built-in ops only."""
    from ai_edge_litert.interpreter import Interpreter

    graph = tf.function(layer).get_concrete_function(specs(inputs))
    kept = tf.Module() if has_words(inputs) else None
    if kept is not None:
        kept.lookups = list(getattr(layer, "lookups", None) or [layer.lookup])
    model = tf.lite.TFLiteConverter.from_concrete_functions([graph], kept).convert()
    interpreter = Interpreter(model_content=model)
    named = inputs if isinstance(inputs, dict) else {"x": inputs}
    if kept is not None:  # The model then has a signature.
        (output,) = interpreter.get_signature_runner()(**named).values()
        return output
    for detail in interpreter.get_input_details():
        interpreter.resize_tensor_input(detail["index"], named[detail["name"]].shape)
    interpreter.allocate_tensors()
    for detail in interpreter.get_input_details():
        interpreter.set_tensor(detail["index"], named[detail["name"]])
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def numpy(layer, inputs):
    from tfops import export

    return export.to_runtime(model_of(layer, inputs))(inputs)


ALL = [eager, function, xla, dataset, predict, tflite, numpy]
AVAILABLE = ALL if BACKEND == "tensorflow" else [eager, native, jit, dataset]
