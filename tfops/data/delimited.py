"""Reads CSV and TSV files into blocks.

pyarrow splits chunks into cells, several at once. A chunk that it cannot take goes through
Python's `csv`, which passes over blank lines and can tell the line of a bad row.
"""

import itertools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tfops.data import ahead, blocks, headers, kinds, lines, paths, summaries
from tfops.data.options import Options, Selection

_HEADER_CHARACTERS = 1 << 16

_Columns = list[pa.Array]


def read(
    path: paths.File, selection: Selection, options: Options | None = None
) -> Iterator[blocks.Block]:
    """One row for each row of the table that is not blank."""
    options, header = options or selection.options, None
    chunks = lines.chunks(path, options.encoding, lambda: len(header.names) if header else 0)
    with lines.decoding(path, options.encoding):
        start, is_last = b"", True
        for content, _, is_last in chunks:  # noqa: B007
            if len(start := start + content) >= _HEADER_CHARACTERS:
                break
        if not (text := start.decode("utf-8-sig")).strip():
            return
        header = headers.find(text, str(path), options)
        if header.has_title:
            options.notice(f"Took line {header.line} of {path} for the column names.")
        below = text.split("\n", header.last_line)[-1].encode()
        chunks = itertools.chain([lines.Chunk(below, header.last_line + 1, is_last)], chunks)
        del start, content, text, below
        yield from _Table(str(path), header, selection).read(chunks)


class _Table:
    """One file's header and parsing state."""

    def __init__(self, source: str, header: headers.Header, selection: Selection) -> None:
        self._source, self._selection = source, selection
        self._names, self._separator = header.names, header.separator
        self._unnamed = [i for i, name in enumerate(header.names) if not name]
        self._chosen: dict[int, str] = {}
        self._summaries = summaries.Finder(selection.options.notice)
        self._converter = kinds.Converter(
            selection, source, separator=header.separator, is_text_file=True
        )
        self._converter.numbers.first_row_hint = (
            " If that line holds the column names, say so with `header_line` (--header-line); "
            "if it holds units, delete it."
        )

    def read(self, chunks: Iterator[lines.Chunk]) -> Iterator[blocks.Block]:
        # The start of a row that a chunk left open, inside a quoted cell.
        held = None
        jobs = ((chunk, self._converter.plain_types(self._chosen)) for chunk in chunks)
        for chunk, columns in ahead.mapped(lambda job: self._split(*job), jobs):
            if held:
                chunk = lines.Chunk(held.content + chunk.content, held.line, chunk.is_last)
            if held or columns is None:
                columns, held = self._split_by_hand(chunk)
            yield self._block(chunk, columns)

    def _block(self, chunk: lines.Chunk, columns: _Columns) -> blocks.Block:
        def place(row: int) -> str:
            found = headers.rows(chunk.content.decode(), self._separator, chunk.line)
            return f"{self._source}, line {next(itertools.islice(found, row, None)).line}"

        kept = self._summaries.data_rows(columns, chunk.is_last, place)
        if len(kept) < len(columns[0]):
            columns = [column.take(kept) for column in columns]
        for position in [i for i in self._unnamed if columns[i].null_count < len(kept)]:
            self._unnamed.remove(position)
            if (options := self._selection.options).columns is None:
                options.notice(f"Skipped column {position + 1} of {self._source}: it has no name.")
        self._chosen = self._selection.choose(self._names, self._source)
        named = {name: columns[position] for position, name in self._chosen.items()}
        converted = self._converter.convert(named, lambda row: place(kept[row]))
        return blocks.Block(self._source, converted, len(kept))

    def _split(
        self, chunk: lines.Chunk, types: dict[int, pa.DataType]
    ) -> tuple[lines.Chunk, _Columns | None]:
        """A chunk's cells: as numbers of these `types` if they all are, and otherwise as text."""
        if len(self._names) == 1:
            # Only quotes tell an empty cell from an empty line.
            chunk = chunk._replace(content=re.sub(rb'(?m)^""$', b"NA", chunk.content))
        content = chunk.content
        # pyarrow reads 0x1F as 31 and 007 as 7, where the text would show a code.
        may_be_codes = self._converter.seeks_codes or b"x" in content or b"X" in content
        if may_be_codes and pa.int64() in types.values() and self._has_leading_zero(content):
            types = {i: kind for i, kind in types.items() if kind != pa.int64()}
        # A row of nulls is blank only as text: among numbers, it may have read NA,NA.
        if types and (columns := self._by_arrow(content, types)) and not len(_blank(columns)):
            return chunk, columns
        if (columns := self._by_arrow(content, {})) and len(blank := _blank(columns)):
            kept = np.delete(np.arange(len(columns[0])), blank)
            columns = [column.take(kept) for column in columns]
        return chunk, columns

    def _has_leading_zero(self, content: bytes) -> bool:
        codes, separator = np.frombuffer(b"\n" + content, np.uint8), ord(self._separator)
        for start in range(0, len(codes), 1 << 18):  # In pieces that stay in the cache.
            some = codes[start : start + (1 << 18) + 2]
            parts = some == separator
            opens = (some[1:-1] == ord("0")) & (parts[:-2] | (some[:-2] <= ord('"')))
            if (opens & (some[2:] >= ord("0")) & ~parts[2:]).any():
                return True
        return False

    def _by_arrow(self, content: bytes, types: dict[int, pa.DataType]) -> _Columns | None:
        separator, names = self._separator.encode(), list(map(str, range(len(self._names))))
        # pyarrow would end a cell at each of several spaces, and see no quote after a space.
        if separator == b" " and "" in self._names:
            return None
        if has_quotes := b'"' in content:
            if separator + b' "' in content or b'\n "' in content or content.startswith(b' "'):
                return None
            # An empty row, which a quote that is still open would swallow.
            content += b'""' + separator * (len(names) - 1) + b"\n"
        # pyarrow goes over a piece once for each column, so the piece should fit the cache.
        piece = max(1 << 19, len(names) << 12)
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=piece, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=self._separator, newlines_in_values=has_quotes),
                pyarrow.csv.ConvertOptions(
                    column_types={name: types.get(i, pa.string()) for i, name in enumerate(names)},
                    null_values=self._converter.numbers.usual_gaps if types else [""],
                    strings_can_be_null=not types,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if has_quotes and table.column(-1)[-1].as_py():
            return None
        columns = [column.combine_chunks() for column in table[: len(table) - has_quotes].columns]
        return [
            pc.if_else(pc.equal(column, ""), None, column) if types and i not in types else column
            for i, column in enumerate(columns)
        ]

    def _split_by_hand(self, chunk: lines.Chunk) -> tuple[_Columns, lines.Chunk | None]:
        text, width, held = chunk.content.decode(), len(self._names), None
        *rows, end = headers.rows(f"{text}end\n", self._separator, chunk.line)
        if end.line < end.last_line:
            rest = text.split("\n", end.line - chunk.line)[-1]
            if chunk.is_last or len(rest) > lines.MAX_LINE_CHARACTERS:
                limit = f"not closed within the limit of {lines.MAX_LINE_CHARACTERS:,} characters."
                fault = "never closed. Is the file cut off?" if chunk.is_last else limit
                raise ValueError(f"{self._source}, line {end.line}: a quote is {fault}")
            held = lines.Chunk(rest.encode(), end.line, False)
        named = max((i + 1 for i, name in enumerate(self._names) if name), default=width)
        table = []
        for row, line, _ in rows:
            if len(row) < named or any(map(str.strip, row[width:])):
                raise ValueError(
                    f"{self._source}, line {line}: a row must have {named} cells, like the header, "
                    f"but {self._separator.join(row)[:60]!r} has {len(row)}. Correct or delete it, "
                    "or check `separator` (--separator) and `header_line` (--header-line)."
                )
            table.append([cell or None for cell in row[:width]] + [None] * (width - len(row)))
        columns = zip(*table, strict=True) if table else [()] * width
        return [pa.array(column, pa.string()) for column in columns], held


def _blank(columns: _Columns) -> np.ndarray:
    """The rows that hold nothing but spaces."""
    blank = np.arange(len(columns[0]))
    for column in columns:
        cells = column.take(blank) if len(blank) < len(column) else column
        empty = pc.utf8_is_space(cells) if cells.type == pa.string() else cells.is_null()
        if not len(blank := blank[empty.fill_null(True).to_numpy(zero_copy_only=False)]):
            break
    return blank
