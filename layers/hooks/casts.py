"""Stops the two casts by which Keras rounds values before they reach a layer.

A Sequential or subclassed model casts its inputs to its own type, which is float32 or, under mixed
precision, 16 bits wide. And `fit`, `evaluate` and `predict` round float64 arrays to float32,
whatever the model's inputs say.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfops.layers.backend import precision
from tfops.layers.backend.framework import IS_LEGACY_KERAS, Array, is_tf_tensor, keras, tf, tree
from tfops.layers.backend.tracing import is_eager
from tfops.layers.base.exact import ExactLayer, layers_in
from tfops.layers.hooks.by_name import Data, input_of
from tfops.layers.inputs import host

_AUTOCAST = "_autocast" if IS_LEGACY_KERAS else "autocast"


class Unrounded(np.ndarray):
    """A float64 array that ignores Keras 3's request for float32, and keeps doing so if sliced."""

    def astype(self, dtype: Any, *args: Any, **kwargs: Any) -> Any:
        return self if dtype == "float32" else np.asarray(self).astype(dtype, *args, **kwargs)


def stop_outer_casts(model: keras.Model, ours: Sequence[ExactLayer]) -> None:
    """Turns off the cast of each layer that holds one of ours, where that cast would do harm."""
    for layer in ours:
        layer.join_model(model)
    for outer in model._flatten_layers():
        if not getattr(outer, _AUTOCAST, False) or outer.compute_dtype == "float64":
            continue
        is_16_bits = outer.compute_dtype in ("float16", "bfloat16")
        if any(is_16_bits or layer.needs_float64 for layer in layers_in(outer)):
            setattr(outer, _AUTOCAST, False)


def keep_float64(model: keras.Model, ours: Sequence[ExactLayer], x: Data, in_batches: bool) -> Data:
    """`x`, with each float64 array that the model needs whole in a form that Keras leaves so."""
    if precision.is_narrow() or not (in_batches or IS_LEGACY_KERAS):
        return x
    declared = input_of(model)
    if isinstance(x, Mapping):
        wide = _wide_names(ours, x, declared)
        if not wide:
            return x
        return {name: unrounded(each) if name in wide else each for name, each in x.items()}
    if declared is None:
        is_wide = any(layer.needs_float64 for layer in ours)
    else:
        is_wide = any(each.dtype == "float64" for each in tree.flatten(declared))
    return tree.map_structure(unrounded, x) if is_wide else x


def unrounded(values: Array) -> Array:
    """One array, column or tensor in a form that Keras' data adapters do not round."""
    if is_tf_tensor(values) and (IS_LEGACY_KERAS or not is_eager(values)):
        return values
    is_float64 = "float64" in str(getattr(values, "dtype", "")).lower()
    if not (is_float64 and hasattr(values, "__array__")):
        return values
    array = host.as_array(values)
    return tf.constant(array) if IS_LEGACY_KERAS else array.view(Unrounded)


def _wide_names(ours: Sequence[ExactLayer], x: Mapping[str, Array], declared: Data) -> set[str]:
    """The inputs that are declared as float64, or else those that may need it."""
    if isinstance(declared, Mapping):
        return {name for name, each in declared.items() if getattr(each, "dtype", "") == "float64"}
    if declared is not None:
        return {each.name for each in tree.flatten(declared) if each.dtype == "float64"}
    wide: set[str] = set()
    for layer in ours:
        types = getattr(layer, "input_types", {})
        wide |= {name for name, dtype in types.items() if dtype == "float64"}
        if layer.needs_float64:
            features = getattr(layer, "feature_layers", {})
            narrow = {n for n in features if not getattr(features[n], "needs_float64", False)}
            wide |= x.keys() - narrow
    return wide
