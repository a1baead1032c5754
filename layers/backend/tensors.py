"""Tells which back end holds a value, and brings a caller's values to one.

Under JAX and PyTorch there are three: NumPy for arrays on the host, since Keras would narrow
them to 32 bits; TensorFlow inside tf.data; and the back end itself.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.encodings.evaluation.arrays import NUMPY, Array
from tfops.layers.backend.framework import BACKEND, NOT_TENSORFLOW, keras
from tfops.layers.backend.tensorflow import TENSORFLOW
from tfops.layers.inputs.host import as_array


def ops_of(x: Array) -> Any:
    """The `Ops` of the library that `x` belongs to."""
    if isinstance(x, np.ndarray | np.generic):
        return NUMPY
    if not NOT_TENSORFLOW or isinstance(x, tf.Tensor):
        return TENSORFLOW
    if BACKEND == "jax":
        from tfops.layers.backend.jax import JAX

        return JAX
    from tfops.layers.backend import torch

    return torch.on_device(x.device)


def native(x: Array) -> Array:
    """`x`, as a tensor of Keras' back end if it is NumPy's."""
    if not isinstance(x, np.ndarray):
        return x
    if not NOT_TENSORFLOW or not tf.executing_eagerly():
        return tf.constant(x)
    return ops_of(keras.ops.zeros(0)).accept(x)


def goes_around_keras(tensors: Sequence[Any]) -> bool:
    """Whether Keras' `__call__` would harm these, by making them tensors of its own back end."""
    return NOT_TENSORFLOW and any(isinstance(x, np.ndarray | tf.Tensor) for x in tensors)


def is_keras_tensor(value: object) -> bool:
    """Whether `value` is a placeholder of a functional model, in either Keras."""
    return type(value).__name__.endswith("KerasTensor")


def is_text(x: Array) -> bool:
    return ops_of(x).dtype(x).kind in "OSUT"


def shape_of(x: Array) -> tf.TensorShape:
    """The sizes that are known while a graph is built."""
    if isinstance(x.shape, tf.TensorShape):
        return x.shape
    return tf.TensorShape([size if isinstance(size, int) else None for size in x.shape])


def reshape(x: Array, shape: Sequence[Any]) -> Array:
    return ops_of(x).xp.reshape(x, tuple(shape))


def as_tensor(value: Any, name: str = "The input") -> Any:
    """A tensor of the value's own type. TensorFlow would read Python floats as float32."""
    on_host = NOT_TENSORFLOW and tf.executing_eagerly()
    if isinstance(value, tf.RaggedTensor | tf.SparseTensor):
        raise ValueError(f"{name} must be a dense tensor. Received a {type(value).__name__}.")
    if is_keras_tensor(value) or (isinstance(value, tf.Tensor) and not on_host):
        return value
    if on_host and not isinstance(value, np.ndarray) and keras.ops.is_tensor(value):
        return value
    if not on_host and any(tf.is_tensor(each) for each in tf.nest.flatten(value)):
        return tf.convert_to_tensor(value)
    try:
        array = as_array(value)
        return array if on_host else tf.convert_to_tensor(array)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of one type. Received {value!r:.60}.") from error
