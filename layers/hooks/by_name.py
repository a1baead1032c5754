"""Matches a frame's columns by name, where Keras would make the frame a bare matrix."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tfops.data import frames
from tfops.layers.backend import tensors
from tfops.layers.backend.framework import keras, tree
from tfops.layers.base.exact import ExactLayer
from tfops.layers.inputs import host

# Whatever a model's methods take as `x`: an array, a frame, a dataset, or a list or dict of them.
Data = Any


def has_host_values(x: Data) -> bool:
    """Whether `x` is or holds a frame, an array or a list."""
    parts = x.values() if isinstance(x, Mapping) else x if isinstance(x, list | tuple) else [x]
    return any(frames.is_table(each) or host.is_on_host(each) for each in parts)


def arranged(model: keras.Model, ours: Sequence[ExactLayer], x: Data) -> Data:
    """`x`, with each frame as the dict or the matrix that the model's layers take."""
    declared = input_of(model)
    if frames.has_names(x) and (named := _as_dict(ours, x, declared)) is not None:
        x = named
    if isinstance(x, Mapping):
        inputs = declared if isinstance(declared, Mapping) else {}
        return {name: _as_matrix(model, ours, each, inputs.get(name)) for name, each in x.items()}
    if type(x) in (list, tuple) and any(map(frames.is_table, x)):
        listed = declared if isinstance(declared, list | tuple) else [declared]
        listed = listed if len(listed) == len(x) else [None] * len(x)
        return type(x)(_as_matrix(model, ours, *pair) for pair in zip(x, listed, strict=True))
    return _as_matrix(model, ours, x, declared)


def check_order(ours: Sequence[ExactLayer], names: Sequence[str], remedy: str) -> None:
    """Refuses a frame that is about to lose its names, if a layer has them in another order."""
    for layer in ours:
        if set(names) == set(layer.input_names) and tuple(names) != tuple(layer.input_names):
            raise ValueError(
                f"Layer {layer.name!r} takes the columns {list(layer.input_names)!r:.200}, and "
                f"Keras would drop the names of this frame, which has another order. {remedy}"
            )


def input_of(layer: keras.layers.Layer) -> Data:
    """The `keras.Input`s of a model or layer, or None if it is in no functional model."""
    try:
        return layer.input
    except (AttributeError, ValueError):
        return None


def _as_dict(ours: Sequence[ExactLayer], x: Data, declared: Data) -> dict[str, Any] | None:
    """The columns of a dict or a frame as a dict of arrays, if that is what the model takes."""
    if isinstance(declared, list | tuple) and frames.is_table(x):
        names = [each.name for each in tree.flatten(declared)]
        if set(names) <= set(host.names_of(x)):
            declared = dict.fromkeys(names)
    encoders = [layer for layer in ours if hasattr(layer, "feature_layers")]
    takes_dict = isinstance(declared, Mapping)
    if not (takes_dict or (declared is None and encoders)):
        return None
    for table in encoders:
        if not (hasattr(table, "input_types") and table.must_read(x)):
            continue
        if not takes_dict:
            return _read(table, x, wanted=list(x) if isinstance(x, Mapping) else [])
        if declared.keys() >= table.input_types.keys():
            return _read(table, x, wanted=list(declared))
    if isinstance(x, Mapping) or not any(layer.input_names for layer in ours):
        return None
    arrays = {name: host.as_array(column) for name, column in host.columns_of(x).items()}
    # A matrix has one type, which suits neither words nor integers beside fractions.
    is_mixed = len({each.dtype for each in arrays.values()}) > 1
    has_words = any(map(tensors.is_text, arrays.values()))
    is_wide = is_mixed and any(layer.needs_float64 for layer in encoders)
    return arrays if takes_dict or has_words or is_wide else None


def _read(table: ExactLayer, x: Data, wanted: Sequence[str]) -> dict[str, np.ndarray]:
    """A TableEncoder's inputs as it reads them, and the model's other inputs as they are."""
    columns = host.columns_of(x)
    others = {name for name in wanted if name in columns} - table.input_types.keys()
    own = {name: each for name, each in columns.items() if name not in others} if others else x
    return table.arrays(own) | {name: host.as_array(columns[name]) for name in others}


def _as_matrix(model: keras.Model, ours: Sequence[ExactLayer], x: Data, declared: Data) -> Data:
    """A frame as a matrix, in the order of the layer that takes the model's input `declared`."""
    if isinstance(x, np.ndarray) and x.ndim > 1:
        for layer in _fed_by(model, declared):
            if hasattr(layer, "check_matrix"):
                layer.check_matrix(x)
    if not frames.is_table(x):
        return x
    first = [layer for layer in _fed_by(model, declared) if layer in ours]
    orders = {tuple(layer.input_names) for layer in first if layer.input_names}
    if len(orders) == 1:
        return host.as_matrix(x, *orders).view(host.Ordered)
    by_position = ours
    if declared is None and model.built:  # The model's own code may make a dict of the frame.
        by_position = [layer for layer in ours if not isinstance(layer._calls.inputs, dict)]
    check_order(by_position, host.names_of(x), "Pass a dict of the columns, or that order.")
    # Keras takes a pandas frame of numbers as it is, and a model's own code may want its names.
    takes_words = any(getattr(layer, "takes_words", False) for layer in first)
    needs_array = takes_words or any(layer.needs_float64 for layer in ours)
    return host.as_matrix(x, ()) if needs_array or not frames.is_pandas(x) else x


def _fed_by(model: keras.Model, declared: Data) -> Iterator[keras.layers.Layer]:
    """The layers that are known to get the model's input `declared` as it is."""
    first = [each for each in model.layers if declared is not None and input_of(each) is declared]
    if isinstance(model, keras.Sequential):
        first = model.layers[:1]
    for layer in first:
        if isinstance(layer, keras.Model):
            yield from _fed_by(layer, input_of(layer))
        else:
            yield layer
