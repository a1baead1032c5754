"""Reads typed tables into blocks: Parquet files, pandas frames and pyarrow tables."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from tfops.data import blocks, cells
from tfops.data.options import Selection

_FRAME = "the frame"


def read(source: Any, selection: Selection) -> Iterator[blocks.Block]:
    """One row for each row of a Parquet file or a frame."""
    if isinstance(source, Path):
        return _parquet(source, selection)
    return _frame(source, selection)


def _block_rows(columns: int) -> int:
    return max(256, blocks.BLOCK_BYTES // (8 * max(columns, 1)))


def _parquet(path: Path, selection: Selection) -> Iterator[blocks.Block]:
    with path.open("rb") as file:
        if not file.peek(1):
            raise ValueError(f"{path} is empty.")
        try:
            parquet = pyarrow.parquet.ParquetFile(
                file, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
            )
            schema = parquet.schema_arrow
            # pandas stores a frame's row labels as columns.
            labels = {name for name in schema.names if name.startswith("__index_level_")}
            names = [name for name in schema.names if name not in labels]
            chosen = {names[i]: name for i, name in selection.choose(names, str(path)).items()}
            first = 1
            for batch in parquet.iter_batches(
                _block_rows(len(chosen)), columns=list(chosen), use_threads=False
            ):
                named = {name: batch[stored] for stored, name in chosen.items()}
                where = _numbered(first, f"{path}, row")
                yield blocks.Block(str(path), convert(named, selection, where), len(batch))
                first += len(batch)
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise ValueError(f"{path} is cut off, corrupt or not Parquet: {error}") from error


def _numbered(first: int, prefix: str) -> Callable[[int], str]:
    return lambda row: f"{prefix} {first + row}"


def _frame(frame: Any, selection: Selection) -> Iterator[blocks.Block]:
    is_pandas = hasattr(frame, "iloc")
    table = frame if is_pandas else pa.table(frame)
    names = [str(name) for name in (frame.columns if is_pandas else table.column_names)]
    parser, step = cells.CellParser(selection, _FRAME), _block_rows(len(names))
    for first in range(0, len(table), step):
        part = table.iloc[first : first + step] if is_pandas else table.slice(first, step)
        named = {
            name: from_objects(part.iloc[:, i]) if is_pandas else part.column(i).combine_chunks()
            for i, name in selection.choose(names, _FRAME).items()
        }
        # pandas leaves a column as text if one stray word is in it, so its text is parsed.
        loose = {name: c for name, c in named.items() if is_pandas and is_text(c.type)}
        typed = {name: c for name, c in named.items() if name not in loose}
        columns = convert(typed, selection, _numbered(first, f"{_FRAME}, row"))
        columns |= parser.parse(loose, _numbered(first, "row"))
        yield blocks.Block(_FRAME, {name: columns[name] for name in named}, len(part))


def is_text(kind: pa.DataType) -> bool:
    """Whether an Arrow type is a string of any size."""
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def from_objects(values: Any) -> pa.Array:
    """Python values as one Arrow array. Values of mixed types become text, to be parsed."""
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeError):
        text = (None if v is None else str(v).encode(errors="backslashreplace") for v in values)
        return pa.array(text, pa.string())
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def convert(
    columns: Mapping[str, pa.Array], selection: Selection, where: Callable[[int], str]
) -> dict[str, blocks.Column]:
    """Typed columns as NumPy arrays. `where` names a row with its source."""
    return {name: _column(name, array, selection, where) for name, array in columns.items()}


def _column(
    name: str, array: pa.Array, selection: Selection, where: Callable[[int], str]
) -> blocks.Column:
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    kind = array.type
    if name in selection.text and not pa.types.is_nested(kind):
        return cells.to_text(array)
    if pa.types.is_null(kind):
        return None
    if is_text(kind) or pa.types.is_string_view(kind):
        return cells.to_text(array) if selection.keeps_text(name) else blocks.Unusable("text")
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return _vectors(name, array, selection, where)
    if pa.types.is_boolean(kind):
        return cells.to_numpy(array.cast(pa.int64()))
    if pa.types.is_decimal(kind):
        whole = kind.scale == 0 and (pc.max(pc.abs(array)).as_py() or 0) < 2**63
        # Going through text gives the nearest float, which a direct cast does not always.
        return cells.to_numpy(array.cast(pa.string()).cast(pa.int64() if whole else pa.float64()))
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return cells.to_numpy(array)
    return blocks.Unusable("dates or times" if pa.types.is_temporal(kind) else f"{kind} values")


def _vectors(
    name: str, array: pa.Array, selection: Selection, where: Callable[[int], str]
) -> blocks.Column:
    lengths = pc.list_value_length(array).fill_null(0).to_numpy()
    present = lengths > 0
    if not present.any():
        return None
    width = lengths[present][0]
    ends = np.cumsum(lengths)
    values = _column(
        name, array.flatten(), selection, lambda i: where(int(np.searchsorted(ends, i, "right")))
    )
    if not isinstance(values, np.ndarray):
        return values
    for row in np.flatnonzero(present & (lengths != width))[:1]:
        raise ValueError(
            f"{where(int(row))}: column {name!r} has {lengths[row]} values, after rows of {width}. "
            "A vector must keep its length; leave this one out with `exclude` (--exclude)."
        )
    values = values.reshape(present.sum(), -1)
    return blocks.scatter(values[:, 0] if values.shape[1] == 1 else values, present)
