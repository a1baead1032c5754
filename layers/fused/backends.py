"""Tells which back end holds a value, and brings a caller's values to one.

Under JAX and PyTorch there are three: NumPy for arrays on the host, since Keras would narrow
them to 32 bits; TensorFlow inside tf.data; and the back end itself.
"""

import datetime
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.data import frames
from tfops.encodings.evaluation.arrays import NUMPY, Array
from tfops.layers.fused import other_ops
from tfops.layers.fused.tensorflow_ops import TENSORFLOW

NAME: str = tf.keras.backend.backend()
FOREIGN = NAME != "tensorflow"


def ops_of(x: Array) -> Any:
    """The `Ops` of the library that `x` belongs to."""
    if isinstance(x, np.ndarray | np.generic):
        return NUMPY
    if not FOREIGN or isinstance(x, tf.Tensor):
        return TENSORFLOW
    return other_ops.jax() if NAME == "jax" else other_ops.torch(x.device)


def native(x: Array) -> Array:
    """`x`, as a tensor of Keras' back end if it is NumPy's."""
    if not isinstance(x, np.ndarray):
        return x
    if not FOREIGN or not tf.executing_eagerly():
        return tf.constant(x)
    return ops_of(tf.keras.ops.zeros(0)).accept(x)


def goes_around_keras(tensors: Sequence[Any]) -> bool:
    """Whether Keras' `__call__` would harm these, by making them tensors of its own back end."""
    return FOREIGN and any(isinstance(x, np.ndarray | tf.Tensor) for x in tensors)


def is_keras_tensor(value: object) -> bool:
    """Whether `value` is a placeholder of a functional model, in either Keras."""
    return type(value).__name__.endswith("KerasTensor")


def is_on_host(value: Any) -> bool:
    """Whether `value` is an array, a list or a frame's column, with no tensor in it."""
    if isinstance(value, list | tuple):
        return not any(map(tf.is_tensor, tf.nest.flatten(value)))
    return isinstance(value, np.ndarray | str) or hasattr(value, "to_numpy")


def is_text(x: Array) -> bool:
    return ops_of(x).dtype(x).kind in "OSUT"


def shape_of(x: Array) -> tf.TensorShape:
    """The sizes that are known while a graph is built."""
    if isinstance(x.shape, tf.TensorShape):
        return x.shape
    return tf.TensorShape([size if isinstance(size, int) else None for size in x.shape])


def reshape(x: Array, shape: Sequence[Any]) -> Array:
    return ops_of(x).xp.reshape(x, tuple(shape))


def columns_of(batch: Any) -> dict[Any, Any]:
    """The columns of a dict or a frame."""
    if isinstance(batch, Mapping):
        return dict(batch)
    batch = batch.collect() if hasattr(type(batch), "collect") else batch  # A lazy frame.
    names = column_names(batch)
    for name in names if len(set(names)) < len(names) else ():
        if names.count(name) > 1:
            raise ValueError(
                f"A frame's columns must have different names. Received {name!r} twice."
            )
    return {name: batch[name] for name in names}


def column_names(frame: Any) -> list[Any]:
    """An Arrow table that was made from a pandas frame also has that frame's row labels."""
    names = frame.column_names if hasattr(type(frame), "column_names") else frame.columns
    return [name for name in names if not str(name).startswith("__index_level_")]


def as_array(value: Any) -> np.ndarray:
    """Values on the host. A gap is NaN, "" among words, or the least int64 among dates, which
    become seconds since 1970."""
    if frames.is_table(value):
        return np.column_stack([as_array(column) for column in columns_of(value).values()])
    array = frames.as_array(value)
    if array.dtype == object:
        cells = array.ravel().tolist()
        kinds = set(map(type, cells))
        if gaps := {kind for kind in kinds if kind.__name__ == "NAType"}:  # pandas' NA.
            cells = [None if type(cell) in gaps else cell for cell in cells]
        if any(issubclass(kind, datetime.date) for kind in kinds):
            from tfops import data

            read = data.read({"x": array.ravel()}, len(cells), kinds={"x": "date"})
            array = next(read)["x"].reshape(array.shape)
        elif not any(issubclass(kind, str | bytes) for kind in kinds):
            numbers = np.array([np.nan if cell is None else cell for cell in cells])
            array = numbers.reshape(*array.shape, *numbers.shape[1:]) if cells else array
        elif not kinds <= {str, bytes}:
            cells = ["" if cell is None or cell != cell else cell for cell in cells]
            array = np.array(cells, object).reshape(array.shape)
    if array.dtype.kind == "M":
        return array.astype("datetime64[s]").view(np.int64)
    return (
        np.ma.filled(array.astype(np.float64), np.nan)
        if np.ma.is_masked(array)
        else np.asarray(array)
    )


def gaps_as_words(value: Any) -> Any:
    """Values on the host that are all None or NaN, as missing words. Any others as they are."""
    if not is_on_host(value):
        return value
    array = as_array(value)
    return (
        np.full(array.shape, "", object)
        if array.dtype.kind == "f" and np.isnan(array).all()
        else array
    )


def as_tensor(value: Any, name: str = "The input") -> Any:
    """A tensor of the value's own type. TensorFlow would read Python floats as float32."""
    on_host = FOREIGN and tf.executing_eagerly()
    if isinstance(value, tf.RaggedTensor | tf.SparseTensor):
        raise ValueError(f"{name} must be a dense tensor. Received a {type(value).__name__}.")
    if is_keras_tensor(value) or (isinstance(value, tf.Tensor) and not on_host):
        return value
    if on_host and not isinstance(value, np.ndarray) and tf.keras.ops.is_tensor(value):
        return value
    if not on_host and any(tf.is_tensor(each) for each in tf.nest.flatten(value)):
        return tf.convert_to_tensor(value)
    try:
        array = as_array(value)
        return array if on_host else tf.convert_to_tensor(array)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of one type. Received {value!r:.60}.") from error
