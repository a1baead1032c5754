"""Arrow's arrays and the frames' columns, and quick ways to read them. Loaded on first use."""

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfops.schema import cells
from tfops.schema.cells import Cells, Column, Marks

if TYPE_CHECKING:
    import pandas as pd

# A cast goes on past a bad cell, slowly, so this many of a long column are tried alone first.
_TRIAL_CELLS = 32
_Parser = Callable[[pa.Array], np.ndarray | None]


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
    if len(array) and (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        return Column(_to_numpy(array), shape)
    if pa.types.is_dictionary(kind):
        values = array.dictionary
        if pa.types.is_string_view(values.type):  # Arrow cannot take from these.
            values = values.cast(pa.large_string())
        column = _from_array(values.take(array.indices))
        column.is_category = True
        return column
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        lengths = pc.list_value_length(array).fill_null(0).to_numpy()
        inner = _from_array(array.flatten())
        if inner.lengths is not None:
            ends = np.append(0, np.cumsum(inner.lengths))[np.cumsum(lengths)]
            lengths = np.diff(ends, prepend=0)
        return type(inner)(inner.flat, shape, lengths)
    if not len(array):
        return cells.as_column([])
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return Text(array, shape)
    if pa.types.is_string_view(kind) or "binary" in str(kind) or pa.types.is_null(kind):
        with contextlib.suppress(pa.ArrowException):
            return Text(array.cast(pa.large_string()), shape)
    if pa.types.is_decimal(kind) and kind.scale:
        # Going through text gives the nearest float, which a direct cast does not always.
        return Column(_to_numpy(array.cast(pa.string()).cast(pa.float64())), shape)
    is_time = pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_duration(kind)
    if is_time or pa.types.is_boolean(kind):
        return Column(_to_numpy(array), shape)
    return cells.as_column(array.to_pylist())


def _to_numpy(array: pa.Array) -> np.ndarray:
    """Numbers or times. A null is NaN or NaT, or is masked among integers and booleans."""
    if array.null_count and (pa.types.is_integer(array.type) or pa.types.is_boolean(array.type)):
        values = array.fill_null(pa.scalar(0).cast(array.type)).to_numpy(False, writable=True)
        return np.ma.MaskedArray(values, array.is_null().to_numpy(False))
    return np.asarray(array.to_numpy(False))


class Text(Column):
    """A column of Arrow's text, which Arrow's kernels read far faster than Python could."""

    is_arrow = True

    def is_all_null(self) -> bool:
        return bool(self.flat.null_count == len(self.flat))

    def cell(self, index: int) -> object:
        return self.flat[index].as_py()

    def take(self, indices: np.ndarray) -> list[object]:
        return list(self.flat.take(indices).to_pylist())

    @functools.cached_property
    def coded(self) -> tuple[list[object], np.ndarray]:
        encoded = self.flat.dictionary_encode(null_encoding="encode")
        return encoded.dictionary.to_numpy(False).tolist(), encoded.indices.to_numpy()

    @functools.cached_property
    def examples(self) -> list[int]:
        text = self.flat
        offsets = _offsets(self.flat)
        shapes = _bytes_of(text).translate(bytes.maketrans(b"23456789", b"11111111"))
        buffers = [None, pa.py_buffer(offsets - offsets[0]), pa.py_buffer(shapes)]
        respelt = pa.Array.from_buffers(text.type, len(text), buffers)
        if text.null_count:
            respelt = pc.if_else(text.is_null(), None, respelt)
        codes = respelt.dictionary_encode(null_encoding="encode").indices.to_numpy()
        # Codes are numbered as they first appear, so each new spelling raises the largest code.
        return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1)).tolist()

    def plain_numbers(self, marks: Marks) -> np.ndarray | None:
        return self._read_by(_numbers, marks)

    def iso_dates(self, marks: Marks) -> np.ndarray | None:
        return self._read_by(_times, marks)

    def _read_by(self, parse: _Parser, marks: Marks) -> np.ndarray | None:
        def read() -> np.ndarray | None:
            values = parse(self.flat)
            return parse(self._without(marks)) if values is None else values

        return self.keep((parse, marks), read)

    def respelt_numbers(self, marks: Marks, replacements: Mapping[str, str]) -> np.ndarray | None:
        text = self._without(marks)
        used = "".join(str(self.cell(at)) for at in self.examples)
        for old, new in replacements.items():
            if old in used:
                text = pc.replace_substring(text, old, new)
        return _numbers(text)

    def may_hold_codes(self, marks: Marks) -> bool:
        values = self.plain_numbers(marks)
        return values is None or (values.dtype.kind == "i" and self._has_leading_zero)

    @functools.cached_property
    def _has_leading_zero(self) -> bool:
        """Whether a cell other than "0" starts with a zero or a space."""
        offsets = _offsets(self.flat)
        content = np.frombuffer(self.flat.buffers()[2] or b"", "u1")
        firsts = content[offsets[:-1][offsets[1:] - offsets[:-1] > 1]]
        return bool(((firsts == ord("0")) | (firsts <= ord(" "))).any())

    def _without(self, marks: Marks) -> pa.Array:
        """Trimmed cells, in which each mark for missing is a null."""
        trimmed = pc.utf8_trim_whitespace(self.flat)
        is_mark = pc.is_in(pc.utf8_lower(trimmed), pa.array(marks, trimmed.type))
        return pc.if_else(is_mark, None, trimmed)


def _offsets(text: pa.Array) -> np.ndarray:
    """Where each cell starts in the array's bytes, and where the last one ends."""
    kind = np.int64 if pa.types.is_large_string(text.type) else np.int32
    return np.frombuffer(text.buffers()[1], kind)[text.offset : text.offset + len(text) + 1]


def _bytes_of(text: pa.Array) -> bytes:
    """The bytes of the cells. A slice shares its buffer with other cells, which are left out."""
    offsets = _offsets(text)
    return bytes(memoryview(text.buffers()[2] or b"")[offsets[0] : offsets[-1]])


def _cast(text: pa.Array, to: pa.DataType) -> np.ndarray | None:
    try:
        if len(text) > 32 * _TRIAL_CELLS:
            text[:_TRIAL_CELLS].cast(to)
        return _to_numpy(text.cast(to))
    except pa.ArrowInvalid:
        return None


def _numbers(text: pa.Array) -> np.ndarray | None:
    content = _bytes_of(text)
    # Without a point, floats could be integers such as +5, or too large for int64.
    if b"." in content:
        return _cast(text, pa.float64())
    # Arrow would also read hexadecimal, and wrap it around.
    return None if b"x" in content or b"X" in content else _cast(text, pa.int64())


def _times(text: pa.Array) -> np.ndarray | None:
    times = _cast(text, pa.timestamp("us"))
    return _cast(text, pa.timestamp("us", "UTC")) if times is None else times
