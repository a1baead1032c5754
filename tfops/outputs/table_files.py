"""Writes a stream of rows as one CSV, TSV or Parquet file."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tfops.outputs import atomic

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".csv.gz": ",", ".tsv.gz": "\t"}
_ENDINGS = (*_SEPARATORS, ".parquet")
# What a spreadsheet takes for the start of a formula, in East Asian widths too.
_FORMULA = r"^(?:[\t\r\n]|[\s\p{Z}\p{C}]*[=+\-@＝＋－＠])"
_NEGATIVE_NUMBER = r"^-[0-9]*\.?[0-9]+(?:[eE][+-]?[0-9]+)?$"


def ending(path: atomic.StrPath) -> str:
    """The end of a file's name that tells its format."""
    for each in _ENDINGS:
        if Path(path).name.lower().endswith(each):
            return each
    raise ValueError(f"The output's name must end in {', '.join(_ENDINGS)}. Received {path}.")


def as_text(cells: pa.Array) -> pa.Array:
    """Puts an apostrophe before each cell that a spreadsheet would run as a formula."""
    if not pa.types.is_string(cells.type):
        return cells
    risky = pc.match_substring_regex(cells, _FORMULA)
    if not risky.true_count:
        return cells
    risky = pc.and_not(risky, pc.match_substring_regex(cells, _NEGATIVE_NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", cells, ""), cells)


@contextlib.contextmanager
def writing(path: atomic.StrPath) -> Iterator[Callable[[pa.Table], None]]:
    """Yields `write(rows)`. The file replaces `path` if the block ends without an error."""
    kind, writer = ending(path), None
    with atomic.new_file(path) as staged, contextlib.ExitStack() as stack:
        codec = "gzip" if kind.endswith(".gz") else None
        sink = stack.enter_context(pa.output_stream(stack.enter_context(staged.open("wb")), codec))

        def write(rows: pa.Table) -> None:
            nonlocal writer
            if kind == ".parquet":
                from pyarrow import parquet  # It is slow to import.

                writer = writer or stack.enter_context(parquet.ParquetWriter(sink, rows.schema))
            else:
                names = as_text(pa.array(rows.column_names)).to_pylist()
                rows = pa.table([as_text(c.combine_chunks()) for c in rows.columns], names)
                options = pyarrow.csv.WriteOptions(delimiter=_SEPARATORS[kind], batch_size=16_384)
                writer = writer or stack.enter_context(
                    pyarrow.csv.CSVWriter(sink, rows.schema, write_options=options)
                )
            writer.write_table(rows)

        yield write
