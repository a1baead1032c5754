"""Reads CSV and TSV files into blocks.

The file is cut into chunks of lines, and pyarrow splits several at once. Its own streaming reader
keeps to one core, and fixes each column's type from the first rows.
"""

import codecs
import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfops.data import ahead, blocks, grids, headers, lines, paths, splitting
from tfops.data.lines import Chunk
from tfops.data.options import Selection

_HEADER_BYTES = 1 << 16
# The type that pyarrow may parse some columns as, by position.
_Types = dict[int, str]


def read(path: paths.File, selection: Selection) -> Iterator[blocks.Block]:

    def again() -> Iterator[Sequence[pa.Array]]:
        for grid in _Table(path, Selection(selection.options, only=())).parts():
            yield grid.columns

    with lines.decoding(path, selection.options.encoding):
        table = _Table(path, selection)
        trimmer = grids.Trimmer(str(path), table.header, selection.options, again())
        for grid in table.parts():
            rows = trimmer.data_rows(grid)
            table.chosen = selection.choose(table.header.names, str(path))
            columns = {name: grid.columns[position] for position, name in table.chosen.items()}
            if len(rows) < len(grid.columns[0]):
                columns = {name: column.take(rows) for name, column in columns.items()}
            yield trimmer.block(grid, rows, columns)


class _Table:
    """One pass over a file. Making it reads the header. `chosen` are the columns that are read."""

    def __init__(self, path: paths.File, selection: Selection) -> None:
        self._source, self._selection = str(path), selection
        self.chosen: dict[int, str] = {}
        self.header = headers.Header(",", [], 0)
        chunks = lines.chunks(path, selection.options.encoding, lambda: len(self.header.names))
        start, is_last = b"", True
        for chunk in chunks:
            start, is_last = start + chunk.content, chunk.is_last
            if len(start) >= _HEADER_BYTES:
                break
        self._chunks: Iterator[Chunk] = iter(())
        start = start.removeprefix(codecs.BOM_UTF8)
        if start.strip():
            self.header = headers.of_text(start, self._source, selection.options)
            above = self.header.last_line
            first = Chunk(start.split(b"\n", above)[-1], above + 1, is_last)
            self._chunks = itertools.chain([first], chunks)
        self._separator = self.header.separator
        self._width = len(self.header.names)

    def parts(self) -> Iterator[grids.Grid]:
        def split_if_regular(job: tuple[Chunk, _Types]) -> tuple[Chunk, grids.Grid | None]:
            is_regular = splitting.is_well_quoted(job[0].content, self._separator)
            return job[0], self._split(*job) if is_regular else None

        # The start of a row that a chunk left open, inside a quoted cell.
        held = None
        jobs = ((chunk, self._plain_types()) for chunk in self._chunks)
        for chunk, grid in ahead.mapped(split_if_regular, jobs):
            if held:
                chunk = Chunk(held.content + chunk.content, held.line, chunk.is_last)
            if held or grid is None:
                chunk, held = self._requote(chunk)
                grid = self._split(chunk, self._plain_types()) or self._split_ragged(chunk)
            yield grid

    def _plain_types(self) -> _Types:
        plain = self._selection.plain
        return {position: plain[name] for position, name in self.chosen.items() if name in plain}

    def _requote(self, chunk: Chunk) -> tuple[Chunk, Chunk | None]:
        """A chunk's whole rows, and the start of a row that goes on in the next chunk."""
        # Many programs write tabs with no quoting at all, so there an open quote is only text.
        close = chunk.is_last and self._separator == "\t"
        content, rest = splitting.requote(chunk.content, self._separator, self._width, close)
        held = Chunk(rest, chunk.line + content.count(b"\n"), False)
        fault = f"{self._source}, line {held.line}: a quote is"
        limit = lines.MAX_LINE_CHARACTERS
        if rest and chunk.is_last:
            raise ValueError(f"{fault} never closed. Is the file cut off?")
        if len(rest.decode(errors="ignore")) > limit:
            raise ValueError(f"{fault} not closed within the limit of {limit:,} characters.")
        return chunk._replace(content=content), held if rest else None

    def _split(self, chunk: Chunk, types: _Types) -> grids.Grid | None:
        """A chunk's cells: as numbers of these `types` if they all are, and otherwise as text."""
        content = chunk.content
        separator = self._separator
        gaps = self._selection.plain_gaps
        # pyarrow reads 0x1F as 31 and 007 as 7, where the text would show a code.
        may_be_codes = self._selection.seeks_codes or b"x" in content or b"X" in content
        if may_be_codes and "int64" in types.values() and _has_leading_zero(content, separator):
            types = {position: kind for position, kind in types.items() if kind != "int64"}
        if columns := splitting.columns(content, separator, self._width, types, gaps):
            return self._grid(chunk, columns, {})
        return self._split(chunk, {}) if types else None

    def _split_ragged(self, chunk: Chunk) -> grids.Grid:
        """The cells as text, with each row filled up or cut to the header's length."""
        separator = self._separator
        width = self._width
        named = max((i + 1 for i, name in enumerate(self.header.names) if name), default=width)
        table, misfits = [], {}
        for index, (cells, line, _) in enumerate(splitting.rows(chunk.content, separator)):
            if len(cells) < named or any(map(str.strip, cells[width:])):
                misfits[index] = (
                    f"a row must have {named} cells, like the header, but "
                    f"{separator.join(cells)[:60]!r} has {len(cells)}. Correct or delete it"
                )
                if chunk.line + line <= self.header.last_line + 3:
                    misfits[index] += ", or give `separator` or `header_line` (--header-line)"
            table.append([cell or None for cell in cells[:width]] + [None] * (width - len(cells)))
        by_column = zip(*table, strict=True) if table else [()] * width
        return self._grid(chunk, [pa.array(cells, pa.string()) for cells in by_column], misfits)

    def _grid(self, chunk: Chunk, columns: list[pa.Array], misfits: dict[int, str]) -> grids.Grid:
        @functools.cache
        def first_lines() -> np.ndarray:
            """Each row's first line in the chunk. A quoted cell may have several lines."""
            heights = np.ones(len(columns[0]), np.int64)
            has_quotes = b'"' in chunk.content
            for column in columns:
                if has_quotes and column.type == pa.string():
                    heights += pc.count_substring(column, "\n").fill_null(0).to_numpy()
            return np.cumsum(heights) - heights

        def where(row: int) -> str:
            return f"{self._source}, line {chunk.line + first_lines()[row]}"

        # Only its line tells `,,` from an empty line, or from `NA,NA,NA` among numbers.
        blank = []
        bare = []
        if len(nulls := grids.blank_rows(columns)):
            texts = chunk.content.split(b"\n")
            filler = b' "' + self._separator.encode() if self._width > 1 else b" "
            for row, line in zip(nulls.tolist(), first_lines()[nulls], strict=True):
                if not texts[line].translate(None, filler).decode().strip():
                    blank.append(row)
                    # With one column, an empty line is all that a row with no value can be.
                    if texts[line].strip(b" ") or self._width == 1:
                        bare.append(row)
        return grids.Grid(columns, where, chunk.is_last, blank, bare, misfits)


def _has_leading_zero(content: bytes, separator: str) -> bool:
    """Whether any cell starts with a zero that a digit or a letter follows."""
    codes = np.frombuffer(b"\n" + content, np.uint8)
    for start in range(0, len(codes), 1 << 18):  # In pieces that stay in the cache.
        some = codes[start : start + (1 << 18) + 2]
        is_separator = some == ord(separator)
        starts_a_cell = is_separator[:-2] | (some[:-2] <= ord('"'))
        goes_on = (some[2:] >= ord("0")) & ~is_separator[2:]
        if (starts_a_cell & (some[1:-1] == ord("0")) & goes_on).any():
            return True
    return False
