"""Reads typed tables into blocks: Parquet files, frames and dicts of arrays."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tfops.data import ahead, blocks, frames, paths
from tfops.data.options import Selection
from tfops.schema.errors import Where

# The bytes in a row are judged from this many rows, in each of this many row groups of a file.
_SAMPLE_ROWS = 64
_SAMPLE_GROUPS = 8
_Types = dict[str, pa.DataType]


def read(source: paths.File | frames.Stream, selection: Selection) -> Iterator[blocks.Block]:
    if isinstance(source, paths.File):
        return _parquet(source, selection)
    return _in_memory(source, selection)


def _block_rows(columns: int, row_bytes: float) -> int:
    """The rows in a block, which has about 8 MB of text, or more if it holds only numbers."""
    by_numbers = max(6 * blocks.BLOCK_BYTES // (8 * max(columns, 3)), 512)
    by_text = max(2 * blocks.BLOCK_BYTES, 512 * 8 * columns) / max(row_bytes, 1)
    # With a power of two, the usual batches need no rows from two blocks, and so no copy.
    return 2 ** int(math.log2(max(min(by_numbers, by_text), 1)))


def _numbered(first: int, source: object) -> Where:
    return lambda row: f"{source}, row {first + row}"


def _skip_index(index: Iterable[str], source: str, selection: Selection) -> list[str]:
    """The levels of a pandas index that are no columns: those that the caller did not name."""
    skipped = [n for n in index if n not in selection.named and n not in selection.options.exclude]
    if selection.options.columns is None:
        for name in skipped:
            selection.notice(
                f"Skipped {name!r}, the index of {source}. `reset_index()` makes it a column."
            )
    return skipped


def _parquet(file: paths.File, selection: Selection) -> Iterator[blocks.Block]:
    source, first = str(file), 1
    with file.open_seekable() as stream:
        if not stream.size():
            raise ValueError(f"{file} is empty.")
        try:
            parquet = pq.ParquetFile(
                stream,
                buffer_size=1 << 16,
                pre_buffer=False,
                page_checksum_verification=True,
                # Spark's times would overflow as nanoseconds, outside the years 1677 to 2262.
                coerce_int96_timestamp_unit="us",
            )
            schema = parquet.schema_arrow
            names = _column_names(schema, source, selection)
            chosen = {names[i]: name for i, name in selection.choose(names, source).items()}
            types = {field.name: field.type for field in schema if field.name in chosen}
            rows = _block_rows(len(chosen), _row_bytes(stream, parquet, types))
            for batch in ahead.fetched(parquet.iter_batches(rows, columns=list(chosen))):
                stored = dict(zip(batch.schema.names, batch.columns, strict=True))
                columns = {name: stored[key] for key, name in chosen.items()}
                yield blocks.Block(source, _numbered(first, source), columns, len(batch))
                first += len(batch)
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise ValueError(f"{file} is cut off, corrupt or not Parquet: {error}") from error


def _column_names(schema: pa.Schema, source: str, selection: Selection) -> list[str]:
    """A table's columns. pandas stores a frame's row labels among them."""
    names = [name for name in schema.names if not name.startswith("__index_level_")]
    index = (schema.pandas_metadata or {}).get("index_columns", ())
    skipped = _skip_index([name for name in index if name in names], source, selection)
    return [name for name in names if name not in skipped]


def _row_bytes(stream: pa.NativeFile, parquet: pq.ParquetFile, types: _Types) -> float:
    """How large a row may be once it is decoded, as far as text and lists decide that.

    A file's own figure counts a repeated text once. So a few rows are read with their
    dictionaries, which show the longest text in the row group.
    """
    varying = [name for name, kind in types.items() if not pa.types.is_primitive(kind)]
    if not varying:
        return 0
    sampler = pq.ParquetFile(
        stream,
        metadata=parquet.metadata,
        buffer_size=1 << 16,
        pre_buffer=False,
        read_dictionary=[name for name in varying if not pa.types.is_nested(types[name])],
    )
    sizes = [0.0]
    for group in range(0, parquet.num_row_groups, 1 + parquet.num_row_groups // _SAMPLE_GROUPS):
        if sample := next(sampler.iter_batches(_SAMPLE_ROWS, [group], varying), None):
            stored = parquet.metadata.row_group(group)
            sizes += [stored.total_byte_size / stored.num_rows, sum(map(_cell_bytes, sample))]
    return max(sizes)


def _cell_bytes(cells: frames.Column) -> float:
    """About how many bytes each of a column's cells takes."""
    if isinstance(cells, pa.DictionaryArray) and not pa.types.is_primitive(cells.type.value_type):
        return float(pc.max(pc.binary_length(cells.dictionary)).as_py() or 0)
    if getattr(cells, "dtype", None) == object:  # noqa: E721
        sample = np.asarray(cells)[:: 1 + len(cells) // _SAMPLE_ROWS].ravel()
        return float(np.mean([len(c) if isinstance(c, str | bytes) else 8 for c in sample]))
    return float(cells.nbytes / len(cells))


def _in_memory(stream: frames.Stream, selection: Selection) -> Iterator[blocks.Block]:
    source, first = str(stream), 0
    is_looking_ahead = selection.only is not None
    for part in stream.kept() if is_looking_ahead else stream:
        is_pandas = frames.is_pandas(part)
        named = frames.named_columns(part)
        if is_pandas:
            index = [n for n in part.index.names if isinstance(n, str) and n not in part.columns]
            skipped = _skip_index(index, source, selection)
            named += [(name, part.index.to_frame()[name]) for name in index if name not in skipped]
        elif isinstance(part, pa.Table):
            kept = set(_column_names(part.schema, source, selection))
            named = [(name, column) for name, column in named if name in kept]
        names = [name for name, _ in named]
        if not named or not (rows := len(named[0][1])):
            continue
        step = rows
        if rows > _SAMPLE_ROWS:
            chosen = [named[position][1] for position in selection.choose(names, source)]
            step = _block_rows(len(names), sum(map(_cell_bytes, chosen)))
        for start in range(0, rows, step):
            columns = {
                name: (named[i][1].iloc if is_pandas else named[i][1])[start : start + step]
                for i, name in selection.choose(names, source).items()
            }
            where = _numbered(first + start, source)
            size = min(step, rows - start)
            yield blocks.Block(
                source, where, columns, size, origin="pandas" if is_pandas else "typed"
            )
        first += rows
