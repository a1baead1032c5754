"""The names under which a layer's `preprocessing_fn` is saved."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tfops.encodings.scale import NAMED_PREPROCESSING, Preprocessing
from tfops.layers.backend import tensors, tracing
from tfops.layers.backend.framework import Array, keras, tensorflow_is_loaded, tf

_ALIASES = {math.log1p: "log1p", np.log1p: "log1p", np.square: "square"}


@dataclasses.dataclass(frozen=True)
class TensorFunction:
    """A user's function. It gets a float32 tensor, even when NumPy code calls it."""

    function: Callable[[Array], Array]

    def __call__(self, x: Array) -> Array:
        if not isinstance(x, np.ndarray):
            return self.function(x)
        with tracing.outside_graphs():
            return np.asarray(self.function(tensors.native(x)))

    def __repr__(self) -> str:
        return getattr(self.function, "__name__", repr(self.function))


def resolve(given: Any) -> Preprocessing:
    """None, a built-in name, or the function that `given` is or names."""
    if given is None or (isinstance(given, str) and given in NAMED_PREPROCESSING):
        return given
    aliases = dict(_ALIASES)
    if tensorflow_is_loaded():
        aliases |= {tf.math.log1p: "log1p", tf.math.square: "square"}
    for alias, name in aliases.items():
        if given is alias:
            return name
    function = keras.utils.get_registered_object(given) if isinstance(given, str) else given
    if not callable(function):
        raise ValueError(
            '`preprocessing_fn` must be "log1p", "square", a function, or the name of one that '
            f"was registered with `keras.utils.register_keras_serializable`. Received {given!r}."
        )
    return TensorFunction(function)


def name_of(preprocessing: Any) -> str | None:
    """The name that `resolve` turns back into `preprocessing`."""
    if not isinstance(preprocessing, TensorFunction):
        return preprocessing
    function = preprocessing.function
    name = keras.utils.get_registered_name(function) if hasattr(function, "__name__") else ""
    if keras.utils.get_registered_object(name) is not function:
        raise ValueError(
            'A layer saves its `preprocessing_fn` by name. Use "log1p" or "square", or decorate '
            f"the function with `keras.utils.register_keras_serializable()`. Received "
            f"{preprocessing!r}, which is not registered."
        )
    return name
