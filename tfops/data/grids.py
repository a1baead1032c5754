"""Finds the rows of data in a text table or a sheet, among blank rows, notes and totals."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfops import schema
from tfops.data import blocks, totals
from tfops.data.headers import Header
from tfops.data.options import Options
from tfops.schema.errors import Where

# Notes, and the cells that they are compared with, lie within this many rows of the end.
_LAST_ROWS = 130
_NOTE = re.compile(
    r"(?i)[*#†©].*\s|\(\d+ rows?\b|(sources?|(foot)?notes?|quelle|fuente|hinweis|nota)\b.*:"
)


class Grid(NamedTuple):
    """Consecutive rows below the header, by column. An empty cell is null.

    Attributes:
        blank: The rows with no cell filled. Those in `bare` may be rows of missing values.
        misfits: Why each row with too few or too many cells is refused, unless it is a note.
    """

    columns: Sequence[pa.Array]
    where: Where
    is_last: bool
    blank: list[int]
    bare: list[int]
    misfits: Mapping[int, str]


def blank_rows(columns: Sequence[pa.Array]) -> np.ndarray:
    """The rows that hold nothing but nulls and spaces."""
    blank = np.arange(len(columns[0]))
    for column in columns:
        some = column.take(blank) if len(blank) < len(column) else column
        empty = pc.utf8_is_space(some) if some.type == pa.string() else some.is_null()
        if not len(blank := blank[empty.fill_null(True).to_numpy(zero_copy_only=False)]):
            break
    return blank


def _is_value(text: str) -> bool:
    return schema.is_number(text) or schema.is_date(text)


class Trimmer:
    """Chooses the rows to read from one table's grids, in order.

    `again` gives the table's columns once more, grid by grid, should a total need checking.
    """

    def __init__(
        self, source: str, header: Header, options: Options, again: Iterable[Sequence[pa.Array]]
    ) -> None:
        self._source = source
        self._separator = header.separator
        self._options = options
        self._unnamed = [position for position, name in enumerate(header.names) if not name]
        self._totals = totals.Finder(again, options.notice, options.every_row)
        self._skipped_blanks = 0

    def data_rows(self, grid: Grid) -> np.ndarray:
        options = self._options
        is_end = grid.is_last and len(grid.columns) > 1
        filled = np.delete(np.arange(len(grid.columns[0])), grid.blank)
        if is_end:
            filled = self._without_notes(grid, filled)
        if grid.misfits and len(misfits := np.intersect1d(filled, list(grid.misfits))):
            raise ValueError(f"{grid.where(misfits[0])}: {grid.misfits[misfits[0]]}.")
        rows = self._totals.without_totals(grid.columns, filled, grid.is_last, grid.where)
        between = []
        if options.every_row:
            # Spreadsheets save blank rows below a table for no reason.
            end = filled.max(initial=-1) if grid.is_last else np.inf
            between = [row for row in grid.bare if row < end]
            rows = np.union1d(filled, between) if between else filled
        self._skipped_blanks += len(grid.bare) - len(between)
        if is_end and self._skipped_blanks:
            place = "at the end of" if options.every_row else "in"
            skipped = f"Skipped the rows with no cell filled {place} {self._source}"
            options.notice(f"{skipped}: {self._skipped_blanks:,}.")
        if options.columns is None:
            self._tell_of_unnamed_columns(grid, rows)
        return rows

    def _tell_of_unnamed_columns(self, grid: Grid, rows: np.ndarray) -> None:
        for at in list(self._unnamed):
            if grid.columns[at].take(rows).null_count < len(rows):
                self._unnamed.remove(at)
                self._options.notice(f"Skipped column {at + 1} of {self._source}: it has no name.")

    def block(self, grid: Grid, rows: np.ndarray, columns: dict[str, pa.Array]) -> blocks.Block:
        """The block of `columns`, which hold these `rows` of the grid."""

        def where(row: int) -> str:
            return grid.where(rows[row])

        source = self._source
        separator = self._separator
        return blocks.Block(source, where, columns, len(rows), origin="text", separator=separator)

    def _without_notes(self, grid: Grid, rows: np.ndarray) -> np.ndarray:
        last = rows[-_LAST_ROWS:]
        # The rows at the end that could be notes, each with the column and text of its first cell.
        lines: list[tuple[int, int, str]] = []
        for row in last[::-1]:
            texts = {i: text for i, c in enumerate(grid.columns) if (text := totals.cell(c, row))}
            position, text = next(iter(texts.items()), (0, ""))
            is_full = len(texts) > 1 and row not in grid.misfits
            if (_is_value(text) or is_full) and not _NOTE.match(text):
                break
            lines.insert(0, (row, position, text))
        data = last[: len(last) - len(lines)]
        if not len(data):
            return rows
        for row, position, text in lines:
            above = [totals.cell(grid.columns[position], each) for each in data]
            if self._starts_notes(grid, row, text, list(filter(None, above)), data[-1]):
                self._options.notice(
                    f"Skipped the notes under the table, from {grid.where(row)} on: {text!r:.60}."
                )
                return rows[rows < row]
        return rows

    def _starts_notes(
        self, grid: Grid, row: int, text: str, above: Sequence[str], last_data: int
    ) -> bool:
        """Whether `text` is a note, and not a name in a row whose other cells are missing."""
        if _NOTE.match(text):
            return not any(map(_NOTE.match, above))
        words = len(text.split())
        most_words_above = max((len(cell.split()) for cell in above), default=0)
        is_set_apart = row - 1 in grid.blank and last_data - 1 not in grid.blank
        if all(map(_is_value, above)) and words >= 3 and not totals.LABEL.search(text):
            return True
        if row in grid.misfits:
            return is_set_apart or words > max(most_words_above, 2)
        if is_set_apart:
            return words > most_words_above
        return words > max(2 * most_words_above, 3) and not self._options.every_row
