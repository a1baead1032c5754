"""Matches a frame's columns by name, also where Keras would make the frame a bare matrix.

A model's `fit`, `evaluate` and `predict` drop the names before any layer runs, and Keras has no
hook there. So `watched` goes around those methods.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.data import frames
from tfops.layers.backend import precision, tensors
from tfops.layers.backend.framework import IS_LEGACY_KERAS, NOT_TENSORFLOW, keras
from tfops.layers.backend.tracing import plain_python
from tfops.layers.base.exact import layers_in
from tfops.layers.inputs import host
from tfops.layers.inputs.host import as_matrix, columns_of, names_of


def watched(method: Callable[..., Any]) -> Callable[..., Any]:
    """A method of a model, whose frames first meet our layers by name."""

    @functools.wraps(method)
    def call(model: Any, *args: Any, **kwargs: Any) -> Any:
        args = (_arranged(model, args[0]), *args[1:]) if args else args
        kwargs |= {key: _arranged(model, kwargs[key]) for key in kwargs.keys() & {"x", "inputs"}}
        held = kwargs.get("validation_data")  # `tf.function(model)` cannot read `:=`.
        if isinstance(held, tuple | list) and held:
            kwargs["validation_data"] = type(held)([_arranged(model, held[0]), *held[1:]])
        return method(model, *args, **kwargs)

    call.autograph_info__ = None  # type: ignore[attr-defined]  # AutoGraph leaves it alone.
    return call


@plain_python
def _arranged(model: Any, x: Any) -> Any:
    parts = x.values() if isinstance(x, Mapping) else x if isinstance(x, list | tuple) else [x]
    on_host = any(frames.is_table(each) or host.is_on_host(each) for each in parts)
    if not on_host or not (ours := list(layers_in(model))):
        return x
    given = _input_of(model)
    if frames.has_names(x) and (named := _named(ours, x, given)) is not None:
        x = named
    elif frames.is_table(x):
        x = _ordered(model, x, given)
    if isinstance(x, Mapping) and any(map(frames.is_table, x.values())):
        inputs = given if isinstance(given, Mapping) else {}
        x = {name: _ordered(model, each, inputs.get(name)) for name, each in x.items()}
    elif type(x) in (list, tuple) and any(map(frames.is_table, x)):
        listed = given if isinstance(given, list | tuple) else [given]
        listed = listed if len(listed) == len(x) else [None] * len(x)
        x = type(x)(_ordered(model, *pair) for pair in zip(x, listed, strict=True))
    arrays = [each for each in tf.nest.flatten(x) if isinstance(each, np.ndarray)]
    for array in arrays if NOT_TENSORFLOW else ():
        precision.check_fits(array)
    # Keras 3 takes words only as a flat array of objects, and never a mix of arrays and tensors.
    words = [each for each in arrays if tensors.is_text(each) and not IS_LEGACY_KERAS]
    # Legacy Keras' `predict_on_batch` and the like round a float64 array, but not a tensor.
    is_wide = any("float64" in getattr(each, "input_types", {}).values() for each in ours)
    if is_wide or any(each.dtype != object or each.ndim != 1 for each in words):
        return tf.nest.map_structure(tensors.as_tensor, x)
    return x


def _named(ours: Sequence[Any], x: Any, given: Any) -> dict[str, Any] | None:
    """The columns of a dict or a frame as a dict of arrays, if that is what the model takes."""
    if isinstance(given, list | tuple) and frames.is_table(x):
        names = [each.name for each in tf.nest.flatten(given)]
        given = dict.fromkeys(names) if {*names} <= {*names_of(x)} else given
    encoders = [layer for layer in ours if hasattr(layer, "feature_layers")]
    takes_dict = isinstance(given, Mapping)
    if not (takes_dict or (given is None and encoders)):
        return None
    for table in (each for each in encoders if hasattr(each, "input_types")):
        if table.must_read(x) and (not takes_dict or given.keys() >= table.input_types.keys()):
            columns = columns_of(x)
            wanted = given if takes_dict else x if isinstance(x, Mapping) else ()
            others = {name for name in wanted if name in columns} - table.input_types.keys()
            own = {n: c for n, c in columns.items() if n not in others} if others else x
            return table.arrays(own) | {name: host.as_array(columns[name]) for name in others}
    if isinstance(x, Mapping) or not any(layer.input_names for layer in ours):
        return None
    arrays = {name: host.as_array(column) for name, column in columns_of(x).items()}
    return arrays if takes_dict or any(map(tensors.is_text, arrays.values())) else None


def _ordered(model: Any, x: Any, given: Any) -> Any:
    """A frame as a matrix, in the order of the layer that takes the model's input `given`."""
    if not frames.is_table(x):
        return x
    names, ours = names_of(x), [layer for layer in layers_in(model) if layer.input_names]
    orders = {tuple(layer.input_names) for layer in _fed_by(model, given) if layer in ours}
    if len(orders) == 1:
        return as_matrix(x, *orders)
    for layer in ours:
        takes_dict = given is None and model.built and isinstance(layer.last_inputs, Mapping)
        if (
            {*names} == {*layer.input_names}
            and names != tuple(layer.input_names)
            and not takes_dict
        ):
            raise ValueError(
                f"Layer {layer.name!r} takes the columns {list(layer.input_names)!r:.200}, and "
                "Keras would drop the names of this frame, which has another order. Pass a dict of "
                "the columns, or the frame in that order."
            )
    is_words = any(getattr(layer, "lookup", None) is not None for layer in _fed_by(model, given))
    return as_matrix(x, ()) if is_words or not hasattr(x, "iloc") else x


def _input_of(layer: Any) -> Any:
    try:
        return layer.input
    except (AttributeError, ValueError):  # It has not been called in a functional model.
        return None


def _fed_by(model: Any, given: Any) -> Iterator[Any]:
    """The layers that are known to get the model's input `given` as it is."""
    first = model.layers[:1]
    if not isinstance(model, keras.Sequential):
        first = [each for each in model.layers if given is not None and _input_of(each) is given]
    for layer in first:
        yield from (_fed_by(layer, _input_of(layer)) if isinstance(layer, keras.Model) else [layer])
