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
from tfops.formats.arguments import nearest
from tfops.layers.base import layers_in, plain_python
from tfops.layers.fused import backends, other_ops


def columns_of(batch: Any) -> dict[Any, Any]:
    """The columns of a dict or a frame."""
    if isinstance(batch, Mapping):
        return dict(batch)
    names = list(getattr(batch, "column_names", None) or batch.columns)
    for name in names if len(set(names)) < len(names) else ():
        if names.count(name) > 1:
            raise ValueError(
                f"A frame's columns must have different names. Received {name!r} twice."
            )
    return {name: batch[name] for name in names}


def names_of(value: Any) -> tuple[str, ...]:
    """A frame's names. There are none for an array, or for columns that are only numbered."""
    if not frames.is_table(value):
        return ()
    names = list(getattr(value, "column_names", None) or value.columns)
    return () if names == list(range(len(names))) else tuple(map(str, names))


def as_matrix(frame: Any, order: Sequence[str]) -> np.ndarray:
    """A frame's columns side by side: in `order`, if both have names."""
    columns = [frame] if hasattr(frame, "iloc") and not order else columns_of(frame).values()
    if order and (names := names_of(frame)):
        for name in sorted({*names} ^ {*order}):
            given, others = (
                name in names,
                {*order} - {*names} if name in names else {*names} - {*order},
            )
            raise ValueError(
                f"The layer takes the columns {list(order)!r:.200}. Received a frame with"
                f"{'' if given else 'out'} {name!r}.{nearest(name, others)}"
            )
        columns = [*map(dict(zip(names, columns, strict=True)).get, order)]
    return np.column_stack([backends.as_array(np.asarray(c) if c is frame else c) for c in columns])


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
    if backends.FOREIGN and not frames.is_table(x) and any(layers_in(model)):
        for array in (each for each in tf.nest.flatten(x) if isinstance(each, np.ndarray)):
            other_ops.check_fits(array)
    if not frames.is_table(x) or not (ours := [e for e in layers_in(model) if e.input_names]):
        return x
    if isinstance(_input_of(model), Mapping):
        if tables := [layer for layer in ours if hasattr(layer, "arrays")]:
            return _arranged(model, tables[0].arrays(x))
        return _arranged(model, {n: backends.as_array(c) for n, c in columns_of(x).items()})
    names = names_of(x)
    orders = {tuple(layer.input_names) for layer in _fed_by_input(model) if layer in ours}
    if len(orders) == 1:
        return as_matrix(x, *orders) if names and names not in orders else x
    for layer in ours:
        takes_dict = model.built and isinstance(layer.last_inputs, Mapping)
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
    return x


def _input_of(layer: Any) -> Any:
    try:
        return layer.input
    except (AttributeError, ValueError):  # It has not been called in a functional model.
        return None


def _fed_by_input(model: Any) -> Iterator[Any]:
    """The layers that are known to get the model's input as it is."""
    first = model.layers[:1]
    if not isinstance(model, tf.keras.Sequential):
        given = _input_of(model)
        first = [each for each in model.layers if given is not None and _input_of(each) is given]
    for layer in first:
        yield from _fed_by_input(layer) if isinstance(layer, tf.keras.Model) else [layer]
