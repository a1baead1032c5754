"""Reads typed tables into blocks: Parquet files, frames and dicts of arrays."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from tfops.data import ahead, blocks, frames, kinds, paths
from tfops.data.cells import Where
from tfops.data.options import Selection


def read(source: Any, selection: Selection) -> Iterator[blocks.Block]:
    """One row for each row of a Parquet file, or of what is in memory."""
    if isinstance(source, paths.File):
        return _parquet(source, selection)
    return _in_memory(source, selection)


def _block_rows(columns: int) -> int:
    return max(512, 2 * blocks.BLOCK_BYTES // (8 * max(columns, 1)))


def _numbered(first: int, source: object) -> Where:
    return lambda row: f"{source}, row {first + row}"


def _parquet(file: paths.File, selection: Selection) -> Iterator[blocks.Block]:
    source, first = str(file), 1
    converter = kinds.Converter(selection, source)
    with file.open_seekable() as stream:
        if not stream.size():
            raise ValueError(f"{file} is empty.")
        try:
            parquet = pyarrow.parquet.ParquetFile(
                stream, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
            )
            # pandas stores a frame's row labels as columns.
            names = [n for n in parquet.schema_arrow.names if not n.startswith("__index_level_")]
            chosen = {names[i]: name for i, name in selection.choose(names, source).items()}
            batches = parquet.iter_batches(_block_rows(len(chosen)), columns=list(chosen))
            for batch in ahead.fetched(batches):
                stored = dict(zip(batch.schema.names, batch.columns, strict=True))
                named = {name: stored[key] for key, name in chosen.items()}
                columns = converter.convert(named, _numbered(first, source))
                yield blocks.Block(source, columns, len(batch))
                first += len(batch)
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise ValueError(f"{file} is cut off, corrupt or not Parquet: {error}") from error


def _in_memory(stream: frames.Stream, selection: Selection) -> Iterator[blocks.Block]:
    source, first, converter = str(stream), 0, None
    for part in stream.start if stream.once and selection.is_ahead else stream:
        is_pandas = hasattr(part, "iloc")
        if is_pandas or isinstance(part, dict):
            names, whole = zip(*part.items(), strict=True) if len(part.keys()) else ((), ())
        else:
            # A lazy frame has no rows until it is collected.
            table = pa.table(part.collect() if hasattr(part, "collect") else part)
            names, whole = table.column_names, table.columns
        # pandas leaves a column as text if one stray word is in it, so its text is parsed.
        if is_pandas and not converter and selection.all_kinds and not selection.options.columns:
            for name in filter(None, part.index.names):
                selection.options.notice(
                    f"Skipped {name!r}, the index of {source}. `reset_index()` makes it a column."
                )
        converter = converter or kinds.Converter(selection, source, loose=is_pandas)
        rows, step = len(whole[0]) if whole else 0, _block_rows(len(names))
        for start in range(0, rows, step):
            named = {
                name: (whole[i].iloc if is_pandas else whole[i])[start : start + step]
                for i, name in selection.choose([str(name) for name in names], source).items()
            }
            columns = converter.convert(named, _numbered(first + start, source))
            yield blocks.Block(source, columns, min(step, rows - start))
        first += rows
