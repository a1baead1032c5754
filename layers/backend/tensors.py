"""Tells which back end holds a value, and brings a caller's values to one.

Under JAX and PyTorch there are three: NumPy for arrays on the host, since Keras would narrow
them to 32 bits; TensorFlow inside tf.data; and the back end itself.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfops.encodings.evaluation.arrays import NUMPY, Ops
from tfops.layers.backend.framework import (
    BACKEND,
    NOT_TENSORFLOW,
    Array,
    Shape,
    is_tf_tensor,
    keras,
    tensorflow_is_loaded,
    tf,
)
from tfops.layers.backend.tracing import is_building_tf_graph
from tfops.layers.inputs.host import Values, as_array


def ops_of(x: Array) -> Ops:
    """The operations of the library that `x` belongs to."""
    if isinstance(x, np.ndarray | np.generic):
        return NUMPY
    if BACKEND == "tensorflow" or is_tf_tensor(x):
        return _ops("tensorflow")
    return _ops(BACKEND, x.device if BACKEND == "torch" else None)


@functools.cache
def _ops(library: str, device: object = None) -> Ops:
    """Imports a back end when the first of its tensors is met."""
    if library == "tensorflow":
        from tfops.layers.backend.tensorflow import TENSORFLOW

        return TENSORFLOW
    if library == "jax":
        from tfops.layers.backend.jax import JAX

        return JAX
    from tfops.layers.backend.torch import Torch

    return Torch(device)


def native(x: Array) -> Array:
    """`x`, as a tensor of Keras' back end if it is NumPy's."""
    if not isinstance(x, np.ndarray):
        return x
    if BACKEND == "tensorflow" or is_building_tf_graph():
        return tf.constant(x)
    return ops_of(keras.ops.zeros(0)).accept(x)


def is_keras_tensor(value: object) -> bool:
    """Whether `value` is a placeholder of a functional model, in either Keras."""
    return type(value).__name__.endswith("KerasTensor")


def dtype_of(x: Array) -> np.dtype:
    return ops_of(x).dtype(x)


def is_text(x: Array) -> bool:
    return dtype_of(x).kind in "OSUT"


def type_name(x: Array) -> str:
    return "string" if is_text(x) else dtype_of(x).name


def has_known_rank(x: Array) -> bool:
    """Only a tensor in a TensorFlow graph can have an unknown number of axes."""
    return getattr(x.shape, "rank", 0) is not None


def shape_of(x: Array, label: str = "The input") -> Shape:
    """The sizes that are known while a graph is built."""
    if not has_known_rank(x):
        raise ValueError(f"{label} must have a known rank. Set it with `ensure_shape`.")
    return tuple(size if isinstance(size, int) else None for size in x.shape)


def reshape(x: Array, shape: Sequence[int | Array]) -> Array:
    return ops_of(x).xp.reshape(x, tuple(shape))


def as_tensor(value: Values, name: str = "The input") -> Array:
    """A tensor of the value's own type. TensorFlow would read Python floats as float32."""
    if tensorflow_is_loaded() and isinstance(value, tf.RaggedTensor | tf.SparseTensor):
        raise ValueError(f"{name} must be a dense tensor. Received a {type(value).__name__}.")
    if is_keras_tensor(value):
        return value
    stays_on_host = NOT_TENSORFLOW and not is_building_tf_graph()
    if stays_on_host:
        if not isinstance(value, np.ndarray) and keras.ops.is_tensor(value):
            return value
    elif isinstance(value, tf.Tensor):
        return value
    elif any(map(tf.is_tensor, tf.nest.flatten(value))):
        return tf.convert_to_tensor(value)
    try:
        array = as_array(value)
        return array if stays_on_host else tf.convert_to_tensor(array)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of one type. Received {value!r:.60}.") from error


def lookup_table(texts: Sequence[str], values: Values, other: int | str) -> Any:
    with tf.init_scope():
        return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(texts, values), other)
