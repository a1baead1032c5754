"""Reads CSV and TSV files into blocks.

The file is cut into chunks of lines, and pyarrow splits several at once. Its own streaming reader
keeps to one core, and fixes each column's type from the first rows.
"""

import codecs
import dataclasses
import functools
import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfops.data import ahead, blocks, grids, headers, lines, paths, splitting
from tfops.data.options import Options, Selection

_HEADER_BYTES = 1 << 16


def read(path: paths.File, selection: Selection) -> Iterator[blocks.Block]:
    """One row for each of the table's rows of data."""
    options, source = selection.options, str(path)

    def again() -> Iterator[list[pa.Array]]:
        silent = Selection(dataclasses.replace(options, notice=lambda message: None))
        yield from (list(grid.columns) for grid in _Table(path, silent).parts())

    with lines.decoding(path, options.encoding):
        table = _Table(path, selection)
        trimmer = grids.Trimmer(source, table.header.names, selection, again)
        for grid in table.parts():
            rows = trimmer.data_rows(grid)
            table.chosen = selection.choose(table.header.names, source)
            columns = {name: grid.columns[position] for position, name in table.chosen.items()}
            if len(rows) < len(grid.columns[0]):
                columns = {name: column.take(rows) for name, column in columns.items()}
            yield grid.block(source, columns, rows, table.header.separator)


class _Table:
    """One pass over a file. Making it reads the header."""

    def __init__(self, path: paths.File, selection: Selection) -> None:
        self._source, self._selection = str(path), selection
        # The columns that are read, by position.
        self.chosen: dict[int, str] = {}
        self.header = headers.Header(",", [], 0)
        self._chunks = self._below_header(path, selection.options)

    def _below_header(self, path: paths.File, options: Options) -> Iterator[lines.Chunk]:
        chunks = lines.chunks(path, options.encoding, lambda: len(self.header.names))
        start, is_last = b"", True
        for chunk in chunks:
            start, is_last = start + chunk.content, chunk.is_last
            if len(start) >= _HEADER_BYTES:
                break
        start = start.removeprefix(codecs.BOM_UTF8)
        if not start.strip():
            return iter(())
        self.header = headers.of_text(start, self._source, options)
        below = start.split(b"\n", self.header.last_line)[-1]
        return itertools.chain([lines.Chunk(below, self.header.last_line + 1, is_last)], chunks)

    def parts(self) -> Iterator[grids.Grid]:
        # The start of a row that a chunk left open, inside a quoted cell.
        held = None
        jobs = ((chunk, self._plain_types()) for chunk in self._chunks)
        for chunk, types, grid in ahead.mapped(lambda job: self._split_if_regular(*job), jobs):
            if held:
                chunk = lines.Chunk(held.content + chunk.content, held.line, chunk.is_last)
            if held or grid is None:
                chunk, held = self._requote(chunk)
                grid = self._split(chunk, types) or self._split_ragged(chunk)
            yield grid

    def _plain_types(self) -> dict[int, str]:
        plain = self._selection.plain
        return {position: plain[name] for position, name in self.chosen.items() if name in plain}

    def _split_if_regular(
        self, chunk: lines.Chunk, types: dict[int, str]
    ) -> tuple[lines.Chunk, dict[int, str], grids.Grid | None]:
        is_regular = splitting.is_well_quoted(chunk.content, self.header.separator)
        return chunk, types, self._split(chunk, types) if is_regular else None

    def _requote(self, chunk: lines.Chunk) -> tuple[lines.Chunk, lines.Chunk | None]:
        """A chunk's whole rows, and the start of a row that goes on in the next chunk."""
        separator = self.header.separator
        # Many programs write tabs with no quoting at all, so there an open quote is only text.
        never_closed_is_text = chunk.is_last and separator == "\t"
        content, rest = splitting.requote(
            chunk.content, separator, len(self.header.names), never_closed_is_text
        )
        held = lines.Chunk(rest, chunk.line + content.count(b"\n"), False)
        if rest and chunk.is_last:
            raise ValueError(
                f"{self._source}, line {held.line}: a quote is never closed. Is the file cut off?"
            )
        if len(rest.decode(errors="ignore")) > lines.MAX_LINE_CHARACTERS:
            raise ValueError(
                f"{self._source}, line {held.line}: a quote is not closed within the limit of "
                f"{lines.MAX_LINE_CHARACTERS:,} characters."
            )
        return chunk._replace(content=content), held if rest else None

    def _split(self, chunk: lines.Chunk, types: dict[int, str]) -> grids.Grid | None:
        """A chunk's cells: as numbers of these `types` if they all are, and otherwise as text."""
        content, separator, width = chunk.content, self.header.separator, len(self.header.names)
        # pyarrow reads 0x1F as 31 and 007 as 7, where the text would show a code.
        may_be_codes = self._selection.seeks_codes or b"x" in content or b"X" in content
        if may_be_codes and "int64" in types.values() and _has_leading_zero(content, separator):
            types = {position: kind for position, kind in types.items() if kind != "int64"}
        columns = None
        if types:
            gaps = self._selection.plain_gaps
            columns = splitting.columns(content, separator, width, types, gaps)
        columns = columns or splitting.columns(content, separator, width)
        return self._grid(chunk, columns, {}) if columns else None

    def _split_ragged(self, chunk: lines.Chunk) -> grids.Grid:
        """The cells as text, with each row filled up or cut to the header's length."""
        separator, names = self.header.separator, self.header.names
        width = len(names)
        named = max((position + 1 for position, name in enumerate(names) if name), default=width)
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

    def _grid(
        self, chunk: lines.Chunk, columns: list[pa.Array], misfits: dict[int, str]
    ) -> grids.Grid:
        @functools.cache
        def first_lines() -> np.ndarray:
            """Each row's first line in the chunk. A quoted cell may have several lines."""
            heights = np.ones(len(columns[0]), np.int64)
            for column in columns:
                if column.type == pa.string():
                    heights += pc.count_substring(column, "\n").fill_null(0).to_numpy()
            return np.cumsum(heights) - heights

        # Only its line tells `,,` from an empty line, or from `NA,NA,NA` among numbers.
        blank, empty_lines = [], []
        if len(nulls := grids.blank_rows(columns)):
            texts = chunk.content.split(b"\n")
            filler = b' "' + self.header.separator.encode() if len(columns) > 1 else b" "
            for row, line in zip(nulls, first_lines()[nulls], strict=True):
                if not texts[line].translate(None, filler).decode().strip():
                    blank.append(row)
                if not texts[line].strip(b" "):
                    empty_lines.append(row)
        return grids.Grid(
            columns,
            lambda row: f"{self._source}, line {chunk.line + first_lines()[row]}",
            chunk.is_last,
            np.array(blank, np.int64),
            np.array(empty_lines, np.int64),
            misfits,
        )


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
