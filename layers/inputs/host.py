"""Makes NumPy arrays of values on the host: lists, frames and their columns."""

import datetime
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfops.arguments import nearest
from tfops.data import frames
from tfops.layers.backend.framework import is_tf_tensor, tree

# A list, an array, a frame or one of its columns, from any library.
Values = Any


class Ordered(np.ndarray):
    """A matrix whose columns are known to be in the order that a layer takes."""


def is_on_host(value: object) -> bool:
    """Whether `value` is an array, a list or a frame's column, with no tensor in it."""
    if isinstance(value, list | tuple):
        return not any(map(is_tf_tensor, tree.flatten(value)))
    return isinstance(value, np.ndarray | str) or hasattr(value, "to_numpy")


def columns_of(batch: frames.Frame) -> dict[str, Values]:
    """The columns of a dict or a frame."""
    if isinstance(batch, Mapping):
        return dict(batch)
    batch = batch.collect() if hasattr(type(batch), "collect") else batch  # A lazy frame.
    names = column_names(batch)
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ValueError(
            f"A frame's columns must have different names. Received {repeated!r} twice."
        )
    return {name: batch[name] for name in names}  # type: ignore[misc]


def column_names(frame: frames.Frame) -> list[str | int]:
    """An Arrow table that was made from a pandas frame also has that frame's row labels."""
    names = frame.column_names if hasattr(type(frame), "column_names") else frame.columns
    return [name for name in names if not str(name).startswith("__index_level_")]


def as_array(value: Values) -> np.ndarray:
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


def gaps_as_words(value: Values) -> Values:
    """Values on the host that are all None or NaN, as missing words. Any others as they are."""
    if not is_on_host(value):
        return value
    array = as_array(value)
    return (
        np.full(array.shape, "", object)
        if array.dtype.kind == "f" and np.isnan(array).all()
        else array
    )


def names_of(value: Values) -> tuple[str, ...]:
    """A frame's names. There are none for an array, or for columns that are only numbered."""
    if not frames.is_table(value):
        return ()
    names = column_names(value)
    return () if names == list(range(len(names))) else tuple(map(str, names))


def as_matrix(frame: frames.Frame, order: Sequence[str]) -> np.ndarray:
    """A frame's columns side by side: in `order`, if both have names."""
    columns = [frame] if frames.is_pandas(frame) and not order else columns_of(frame).values()
    if order and (names := names_of(frame)):
        extra, lacking = {*names} - {*order}, {*order} - {*names}
        if extra or lacking:
            name = min(extra | lacking)
            which, others = ("with", lacking) if name in extra else ("without", extra)
            raise ValueError(
                f"The layer takes the columns {list(order)!r:.200}. Received a frame {which} "
                f"{name!r}.{nearest(name, others)}"
            )
        columns = [*map(dict(zip(names, columns, strict=True)).get, order)]
    return np.column_stack([as_array(np.asarray(c) if c is frame else c) for c in columns])
