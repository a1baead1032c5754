"""Arrow's arrays and the frames' columns, and quick ways to read them. Loaded on first use."""

import contextlib
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfops.schema import cells
from tfops.schema.cells import Cells, Column

if TYPE_CHECKING:
    import pandas as pd

# A cast goes on past a bad cell, slowly, so this many cells are tried alone first.
_TRIAL_CELLS = 32


def as_column(given: Cells) -> Column:
    """An Arrow array, a Polars series, or a pandas series of one of pandas' own types."""
    if isinstance(given, pa.Array):
        return _from_array(given)
    if hasattr(given, "isna"):
        return _from_pandas(given)
    if str(getattr(given, "dtype", "")) in ("Object", "Int128", "UInt128"):  # Arrow lacks these.
        return cells.as_column(list(given))
    chunks = given if isinstance(given, pa.ChunkedArray) else pa.chunked_array(given)
    return _from_array(chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks())


def _from_pandas(series: "pd.Series") -> Column:
    dtype = str(series.dtype)
    if dtype.startswith("Sparse"):
        return cells.as_column(np.asarray(series))
    with contextlib.suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):
        array = pa.array(series, from_pandas=True)
        # Periods and intervals, as from `cut`, mean something only as pandas spells them.
        if "extension<pandas." not in str(array.type):
            return as_column(array)
    if dtype != "category":
        return cells.as_column(list(series))
    categorical = getattr(series, "cat", series)
    categories = np.array([*categorical.categories, None], object)
    column = cells.as_column(categories[np.asarray(categorical.codes)])
    column.is_category = True
    return column


def _from_array(array: pa.Array) -> Column:
    kind, shape = array.type, (len(array),)
    if pa.types.is_dictionary(kind):
        column = _from_array(_takeable(array.dictionary).take(array.indices))
        column.is_category = True
        return column
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        lengths = pc.list_value_length(array).fill_null(0).to_numpy()
        inner = _from_array(array.flatten())
        if inner.lengths is not None:
            ends = np.append(0, np.cumsum(inner.lengths))[np.cumsum(lengths)]
            lengths = np.diff(ends, prepend=0)
        return Column(inner.flat, shape, lengths)
    if not len(array):
        return cells.as_column([])
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return Column(array, shape)
    if pa.types.is_string_view(kind) or "binary" in str(kind) or pa.types.is_null(kind):
        with contextlib.suppress(pa.ArrowException):
            return Column(array.cast(pa.large_string()), shape)
    if pa.types.is_decimal(kind) and kind.scale:
        # Going through text gives the nearest float, which a direct cast does not always.
        return Column(to_numpy(array.cast(pa.string()).cast(pa.float64())), shape)
    if pa.types.is_primitive(kind) and not (pa.types.is_time(kind) or pa.types.is_interval(kind)):
        return Column(to_numpy(array), shape)
    return cells.as_column(array.to_pylist())


def _takeable(array: pa.Array) -> pa.Array:
    return array.cast(pa.large_string()) if pa.types.is_string_view(array.type) else array


def to_numpy(array: pa.Array) -> np.ndarray:
    """Numbers or times. A null is NaN or NaT, or is masked among integers and booleans."""
    if array.null_count and (pa.types.is_integer(array.type) or pa.types.is_boolean(array.type)):
        values = array.fill_null(pa.scalar(0).cast(array.type)).to_numpy(False, writable=True)
        return np.ma.MaskedArray(values, array.is_null().to_numpy(False))
    return np.asarray(array.to_numpy(False))


def coded(text: pa.Array) -> tuple[list[object], np.ndarray]:
    """The different cells, and each cell's position among them."""
    encoded = text.dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_numpy(False).tolist(), encoded.indices.to_numpy()


def examples(text: pa.Array) -> list[int]:
    """The first index of each spelling, once the digits 2 to 9 are taken for 1."""
    shapes = _bytes_of(text).tobytes().translate(bytes.maketrans(b"23456789", b"11111111"))
    offsets = _offsets(text)
    buffers = [None, pa.py_buffer(offsets - offsets[0]), pa.py_buffer(shapes)]
    respelt = pa.Array.from_buffers(text.type, len(text), buffers)
    if text.null_count:
        respelt = pc.if_else(text.is_null(), None, respelt)
    codes = respelt.dictionary_encode(null_encoding="encode").indices.to_numpy()
    # Codes are numbered as they first appear, so each new spelling raises the largest code.
    return list(np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1)).tolist())


def _offsets(text: pa.Array) -> np.ndarray:
    """Where each cell starts in the array's bytes, and where the last one ends."""
    kind = np.int64 if pa.types.is_large_string(text.type) else np.int32
    return np.frombuffer(text.buffers()[1], kind)[text.offset : text.offset + len(text) + 1]


def _bytes_of(text: pa.Array) -> np.ndarray:
    """The bytes of the cells. A slice shares its buffer with other cells, which are left out."""
    offsets = _offsets(text)
    return np.frombuffer(text.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]


def _cast(text: pa.Array, to: pa.DataType) -> pa.Array | None:
    try:
        text[:_TRIAL_CELLS].cast(to)
        return text.cast(to)
    except pa.ArrowInvalid:
        return None


def _without(text: pa.Array, marks: Collection[str]) -> pa.Array:
    """Trimmed cells, in which each mark for missing is a null."""
    trimmed = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(pc.utf8_lower(trimmed), pa.array(marks, text.type)), None, trimmed)


def _numbers(text: pa.Array) -> np.ndarray | None:
    # Arrow would also read hexadecimal, and wrap it around.
    may_be_integers = _bytes_of(text).max(initial=0) <= ord("9")
    if may_be_integers and (integers := _cast(text, pa.int64())) is not None:
        return to_numpy(integers)
    # Without a point these may be integers such as +5, or too large for int64.
    floats = _cast(text, pa.float64())
    has_point = floats is not None and (_bytes_of(text) == ord(".")).any()
    return to_numpy(floats) if has_point else None


def plain_numbers(text: pa.Array, marks: Collection[str]) -> np.ndarray | None:
    """The numbers, if every cell is a mark for missing or is written as programs write them."""
    numbers = _numbers(text)
    return _numbers(_without(text, marks)) if numbers is None else numbers


def respelt_numbers(
    text: pa.Array, marks: Collection[str], replacements: Mapping[str, str]
) -> np.ndarray | None:
    """The numbers, if these replacements, made in order, leave them all plain."""
    text = _without(text, marks)
    for old, new in replacements.items():
        text = pc.replace_substring(text, old, new)
    return _numbers(text)


def has_leading_zero(text: pa.Array) -> bool:
    """Whether a cell other than "0" starts with a zero or a space. This is quick to rule out."""
    offsets = _offsets(text)
    firsts = _bytes_of(text)[offsets[:-1][np.diff(offsets) > 1] - offsets[0]]
    return bool(((firsts == ord("0")) | (firsts <= ord(" "))).any())


def iso_dates(text: pa.Array, marks: Collection[str]) -> np.ndarray | None:
    """The times, if every cell is a mark for missing or is written in ISO 8601."""
    for without_marks in False, True:
        tried = _without(text, marks) if without_marks else text
        for zone in None, "UTC":
            if (times := _cast(tried, pa.timestamp("us", zone))) is not None:
                return to_numpy(times)
    return None
