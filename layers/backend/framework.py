"""Picks Keras 3 or legacy Keras, as `tf.keras` would. Nothing here needs TensorFlow."""

import importlib
import os
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

from tfops.encodings.evaluation.arrays import Array as Array

# A size is None if it is not known until the graph runs.
Shape = tuple[int | None, ...]


def _wants_legacy_keras() -> bool:
    if "tensorflow" in sys.modules:  # `tf.keras` may have chosen already, and does so only once.
        return not hasattr(sys.modules["tensorflow"].keras, "ops")
    return os.environ.get("TF_USE_LEGACY_KERAS") in ("1", "true", "True")


class _LoadedOnUse(ModuleType):
    """Stands for a module, which is imported when one of its names is first read."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # Tools such as doctest probe every global for these.
            raise AttributeError(name)
        value = getattr(importlib.import_module(self.__name__), name)
        setattr(self, name, value)
        return value


IS_LEGACY_KERAS = _wants_legacy_keras()

if TYPE_CHECKING:
    import keras
    import tensorflow as tf
else:
    keras = importlib.import_module("tf_keras" if IS_LEGACY_KERAS else "keras")
    tf = _LoadedOnUse("tensorflow")

Layer: TypeAlias = keras.layers.Layer
Layers: TypeAlias = Mapping[str, Layer]

BACKEND: str = keras.backend.backend()
NOT_TENSORFLOW = BACKEND != "tensorflow"

# Has `flatten` and `map_structure`, for nested dicts, lists and tuples.
tree = tf.nest if IS_LEGACY_KERAS else keras.tree
name_scope = tf.name_scope if IS_LEGACY_KERAS else keras.name_scope
ops: Any = _LoadedOnUse("tensorflow") if IS_LEGACY_KERAS else keras.ops
if IS_LEGACY_KERAS:  # It has no `keras.ops`, but most of TensorFlow's functions have those names.
    ops.concatenate, ops.take, ops.rsqrt = tf.concat, tf.gather, tf.math.rsqrt
    ops.mean, ops.sum = tf.reduce_mean, tf.reduce_sum


def tensorflow_is_loaded() -> bool:
    """Whether a value could be TensorFlow's. Ask this first, so that `tf` stays unloaded."""
    return "tensorflow" in sys.modules


def is_tf_tensor(value: object) -> bool:
    """Whether `value` is a dense TensorFlow tensor, in a graph or outside."""
    return "tensorflow" in sys.modules and isinstance(value, tf.Tensor)


def is_tf_dataset(value: object) -> bool:
    return "tensorflow" in sys.modules and isinstance(value, tf.data.Dataset)
