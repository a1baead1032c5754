"""Reads CSV and TSV files into blocks.

pyarrow splits each chunk into cells. A chunk with uneven rows goes through Python's `csv`
instead, which can pass over blank lines and tell the line of a bad one.
"""

import itertools
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tfops.data import blocks, cells, headers, kinds, lines, paths
from tfops.data.options import Selection

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum):?", re.IGNORECASE)
_HEADER_CHARACTERS = 1 << 16


def read(path: paths.File, selection: Selection) -> Iterator[blocks.Block]:
    """One row for each row of the table that is not blank."""
    options = selection.options
    chunks = lines.chunks(path, options.encoding)
    start = ""
    for _, text in chunks:
        start += text
        if len(start) >= _HEADER_CHARACTERS:
            break
    if not start.strip():
        return
    header = headers.find(start, str(path), options)
    if header.has_title:
        options.notice(f"Took line {header.line} of {path} for the column names.")
    table = _Table(str(path), header, selection)
    below = header.last_line + 1, start.split("\n", header.last_line)[-1]
    whole = _whole_rows(itertools.chain([below], chunks), header.separator, path)
    for (line, text), following in itertools.pairwise(itertools.chain(whole, [None])):  # type: ignore[misc]
        yield table.block(line, text, is_last=following is None)


def _whole_rows(
    chunks: Iterable[tuple[int, str]], separator: str, path: paths.File
) -> Iterator[tuple[int, str]]:
    """Moves a row that a chunk leaves open, inside a quoted cell, to the next chunk."""
    # A quote opens a cell only at the cell's start; elsewhere it is an ordinary character.
    ends = re.escape(separator) + "\n"
    opens = f"(?:(?<![^{ends}])|(?<=[{ends}] ))"
    closed_rows = re.compile(f'(?:(?:[^"\n]++|{opens}"(?:[^"]++|"")*+"|(?!{opens})")*+\n)*+')
    held, first = "", 0
    for line, text in chunks:
        held, first = held + text, first if held else line
        end = match.end() if '"' in held and (match := closed_rows.match(held)) else len(held)
        whole, held = held[:end], held[end:]
        if whole and not whole.isspace():
            yield first, whole
        first += whole.count("\n") if held else 0
        if len(held) > lines.MAX_LINE_CHARACTERS:
            raise ValueError(
                f"{path}, line {first}: a quote is not closed within the limit of "
                f"{lines.MAX_LINE_CHARACTERS:,} characters."
            )
    if held:
        raise ValueError(f"{path}, line {first}: a quote is never closed. Is the file cut off?")


class _Table:
    """One file's header and parsing state."""

    def __init__(self, source: str, header: headers.Header, selection: Selection) -> None:
        self._source, self._header, self._selection = source, header, selection
        self._width = len(header.names)
        self._unnamed = [i for i, name in enumerate(header.names) if not name]
        self._parser = kinds.Converter(
            selection, source, separator=header.separator, is_text_file=True
        )
        self._parser.numbers.first_row_hint = (
            " If that line holds the column names, say so with `header_line` (--header-line); "
            "if it holds units, delete it."
        )

    def block(self, first_line: int, text: str, is_last: bool) -> blocks.Block:
        if self._width == 1:
            # Only quotes tell an empty cell from an empty line.
            text = re.sub(r'(?m)^""$', "NA", text)
        columns = self._split_evenly(text) or self._split_by_hand(text, first_line)

        def where(row: int) -> str:
            found = headers.rows(text, self._header.separator, first_line)
            return f"{self._source}, line {next(itertools.islice(found, row, None)).line}"

        if is_last and self._ends_with_totals(columns):
            self._notice(f"Skipped the totals in {where(len(columns[0]) - 1)}.")
            columns = [column[:-1] for column in columns]
        for position in [i for i in self._unnamed if columns[i].null_count < len(columns[i])]:
            self._unnamed.remove(position)
            if self._selection.options.columns is None:
                self._notice(f"Skipped column {position + 1} of {self._source}: it has no name.")
        chosen = self._selection.choose(self._header.names, self._source)
        named = {name: columns[position] for position, name in chosen.items()}
        return blocks.Block(self._source, self._parser.convert(named, where), len(columns[0]))

    def _notice(self, message: str) -> None:
        self._selection.options.notice(message)

    def _split_evenly(self, text: str) -> list[pa.Array] | None:
        separator = self._header.separator
        # pyarrow does not see a quote that follows a space.
        if '"' in text and (f'{separator} "' in text or '\n "' in text):
            return None
        content, names = text.encode(), [str(i) for i in range(self._width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(content) + 1, column_names=names
                ),
                pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = [column.combine_chunks() for column in table.columns]
        blank = np.arange(len(table))
        for column in columns:
            empty = pc.utf8_is_space(column.take(blank)).fill_null(True)
            if not len(blank := blank[empty.to_numpy(zero_copy_only=False)]):
                return columns
        kept = np.delete(np.arange(len(table)), blank)
        return [column.take(kept) for column in columns]

    def _split_by_hand(self, text: str, first_line: int) -> list[pa.Array]:
        width = self._width
        named = max((i + 1 for i, name in enumerate(self._header.names) if name), default=width)
        table = []
        for row, line, _ in headers.rows(text, self._header.separator, first_line):
            if len(row) < named or any(map(str.strip, row[width:])):
                shown = self._header.separator.join(row)[:60]
                raise ValueError(
                    f"{self._source}, line {line}: a row must have {named} cells, like the header, "
                    f"but {shown!r} has {len(row)}. Correct or delete it, or check `separator` "
                    "(--separator) and `header_line` (--header-line)."
                )
            table.append([cell or None for cell in row[:width]] + [None] * (width - len(row)))
        columns = zip(*table, strict=True) if table else [()] * width
        return [pa.array(column, pa.string()) for column in columns]

    def _ends_with_totals(self, columns: list[pa.Array]) -> bool:
        """Whether the last row, and no other, is labelled as a total and has no other words."""
        if len(columns) < 2 or len(columns[0]) < 3:
            return False
        label, *others = ((column[-1].as_py() or "").strip() for column in columns)
        return bool(
            _TOTAL.fullmatch(label)
            and all(cells.is_value(cell) for cell in others if cell)
            and pc.sum(pc.equal(pc.utf8_trim_whitespace(columns[0]), label)).as_py() == 1
        )
