"""Turns a column into what a tally takes: flat values, and how many were missing."""

import numbers
from decimal import Decimal
from typing import Any

import numpy as np

from tfops.data import frames
from tfops.schema.cells import builtin


def words(name: str, column: np.ndarray) -> tuple[list[str], int]:
    """A column of strings. Empty ones, None and NaN are missing."""
    cells = column.ravel().tolist()
    if not set(map(type, cells)) <= {str}:
        cells = [_word(name, cell) for cell in cells]
    present = cells if all(cells) else list(filter(None, cells))
    return present, len(cells) - len(present)


def _word(name: str, cell: object) -> str:
    word = builtin(cell)
    if not isinstance(word, str | None):
        raise ValueError(f"Feature {name!r} must hold words. Received {cell!r:.60}.")
    return word or ""


def dates(column: np.ndarray) -> tuple[np.ndarray, int]:
    """A column of `datetime64`, as seconds."""
    seconds = column[~np.isnat(column)].astype("datetime64[s]", copy=False).view(np.int64)
    return seconds, column.size - seconds.size


def flatten(name: str, column: np.ndarray) -> tuple[np.ndarray, int]:
    """A column of numbers, as int32, int64, float32 or float64. NaN stays in, uncounted."""
    values = column.compressed() if isinstance(column, np.ma.MaskedArray) else np.ravel(column)
    missing = column.size - values.size
    if values.dtype.kind == "O":
        values, absent = _from_objects(name, values)
        missing += absent
    kind = values.dtype.kind
    if kind in "bi" or (kind == "u" and int(values.max(initial=0)) < 2**63):
        whole = np.int32 if np.can_cast(values.dtype, np.int32) else np.int64
        return values.astype(whole, copy=False), missing
    if kind not in "uf" and not np.can_cast(values.dtype, np.float32):  # bfloat16 can.
        if not values.size:
            return np.empty(0, np.int64), missing
        raise _not_a_number(name, values[:1].tolist()[0])
    return values.astype(np.float32 if values.itemsize <= 4 else np.float64, copy=False), missing


def numbers_present(name: str, column: np.ndarray) -> tuple[np.ndarray, int]:
    """The same, with NaN taken out and counted as missing."""
    values, missing = flatten(name, column)
    if values.dtype.kind == "f" and values.size and np.isnan(values.min()):
        present = values[~np.isnan(values)]
        return present, missing + values.size - present.size
    return values, missing


def _from_objects(name: str, cells: np.ndarray) -> tuple[np.ndarray, int]:
    found: list[Any] = []
    missing = 0
    for cell in cells:
        if isinstance(cell, list | tuple | np.ndarray):
            values, absent = numbers_present(name, frames.as_array(cell))
            found += values.tolist()
            missing += absent
        elif builtin(cell) is None:
            missing += 1
        elif isinstance(cell, numbers.Real | Decimal | np.bool_):
            found.append(cell)
        else:
            raise _not_a_number(name, cell)
    whole = all(isinstance(x, numbers.Integral) and -(2**63) <= int(x) < 2**63 for x in found)
    try:
        return np.array(found, np.int64 if whole else np.float64), missing
    except OverflowError as error:
        raise ValueError(f"Feature {name!r} holds an integer too large for float64.") from error


def _not_a_number(name: str, value: object) -> ValueError:
    return ValueError(f"Feature {name!r} must hold real numbers. Received {value!r:.60}.")
