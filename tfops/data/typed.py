"""Moves typed columns between Python objects, Arrow and NumPy."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def is_text(kind: pa.DataType) -> bool:
    """Whether an Arrow type is a string of any size."""
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def is_list(kind: pa.DataType) -> bool:
    """Whether an Arrow type is a list of any size."""
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_date(kind: pa.DataType) -> bool:
    """Whether an Arrow type is a date, with or without a time."""
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def from_objects(values: Any) -> pa.Array:
    """A column from any library as one Arrow array. Values of mixed types become text."""
    if hasattr(values, "__arrow_c_stream__") and not hasattr(values, "iloc"):
        values = values if isinstance(values, pa.ChunkedArray) else pa.chunked_array(values)
    elif not isinstance(values, pa.Array):
        if isinstance(values, np.ndarray) and values.dtype.kind == "M":
            values = values.astype("datetime64[s]")
        try:
            stored = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError, UnicodeError, TypeError):
            return pa.array(map(_spell, values), pa.string())
        # pandas' periods and intervals, as from `cut`, mean something only as it spells them.
        if "extension<pandas." in str(stored.type):
            return from_objects(np.asarray(values.map(str, na_action="ignore"), object))
        values = stored
    if isinstance(values, pa.ChunkedArray):
        return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    return values


def _spell(value: object) -> bytes | None:
    if value is None or value is np.ma.masked:
        return None
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    return text.encode(errors="backslashreplace")


def plain(array: pa.Array) -> pa.Array:
    """The same values, in a layout that all of Arrow's functions take."""
    if pa.types.is_dictionary(array.type):
        return plain(array.dictionary).take(array.indices)
    return array.cast(pa.large_string()) if pa.types.is_string_view(array.type) else array


def to_numpy(array: pa.Array) -> np.ndarray:
    """An Arrow array, with nulls as NaN or masked integers, and booleans as 0 and 1."""
    array = plain(array)
    if pa.types.is_boolean(array.type):
        array = array.cast(pa.int64())
    elif pa.types.is_decimal(array.type):
        whole = array.type.scale == 0 and (pc.max(pc.abs(array)).as_py() or 0) < 2**63
        # Going through text gives the nearest float, which a direct cast does not always.
        array = array.cast(pa.string()).cast(pa.int64() if whole else pa.float64())
    if array.null_count and pa.types.is_integer(array.type):
        mask = array.is_null().to_numpy(zero_copy_only=False)
        return np.ma.MaskedArray(array.fill_null(0).to_numpy().copy(), mask)
    return np.asarray(array.to_numpy(zero_copy_only=False))


def to_text(array: pa.Array) -> np.ndarray:
    """An Arrow array as Python strings, with nulls as empty ones."""
    return np.asarray(array.cast(pa.large_string()).fill_null("").to_numpy(zero_copy_only=False))


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    """Which cells hold the regular expression."""
    found = pc.match_substring_regex(cells, pattern).fill_null(False)
    return np.asarray(found.to_numpy(zero_copy_only=False))
