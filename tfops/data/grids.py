"""Finds the rows of data in a text table or a sheet, among blank rows, notes and totals."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfops import schema
from tfops.data import blocks, totals
from tfops.data.options import Selection

# Notes, and the cells that they are compared with, lie within this many rows of the end.
_LAST_ROWS = 130
_NOTE = re.compile(
    r"(?i)[*#†©].*\s|\(\d+ rows?\b|(sources?|(foot)?notes?|quelle|fuente|hinweis|nota)\b.*:"
)


@dataclasses.dataclass(frozen=True)
class Grid:
    """Consecutive rows below the header, by column. An empty cell is null."""

    columns: Sequence[pa.Array]
    # Names a row with its source, as in "a.csv, line 7".
    where: Callable[[int], str]
    is_last: bool
    # The rows with no cell filled, and those among them that have not even separators.
    blank: np.ndarray
    empty_lines: np.ndarray
    # Why each row with too few or too many cells is refused, unless it proves to be a note.
    misfits: Mapping[int, str] = dataclasses.field(default_factory=dict)

    def block(
        self, source: str, columns: dict[str, pa.Array], rows: np.ndarray, separator: str = ""
    ) -> blocks.Block:
        """The block of `columns`, which hold these `rows` of the grid."""
        return blocks.Block(
            source,
            columns,
            len(rows),
            where=lambda row: self.where(rows[row]),
            origin="text",
            separator=separator,
        )


def blank_rows(columns: Sequence[pa.Array]) -> np.ndarray:
    """The rows that hold nothing but nulls and spaces."""
    blank = np.arange(len(columns[0]))
    for column in columns:
        some = column.take(blank) if len(blank) < len(column) else column
        empty = pc.utf8_is_space(some) if some.type == pa.string() else some.is_null()
        if not len(blank := blank[empty.fill_null(True).to_numpy(zero_copy_only=False)]):
            break
    return blank


class Trimmer:
    """Chooses the rows and columns to read from one table's grids, in order.

    `again` gives the table's columns once more, grid by grid, should a total need checking.
    """

    def __init__(
        self,
        source: str,
        names: Sequence[str],
        selection: Selection,
        again: Callable[[], Iterator[Sequence[pa.Array]]],
    ) -> None:
        self._source, self._options = source, selection.options
        self._unnamed = [position for position, name in enumerate(names) if not name]
        self._totals = totals.Finder(again, self._options.notice, self._options.every_row)
        self._skipped_blanks = 0

    def data_rows(self, grid: Grid) -> np.ndarray:
        """The positions of the rows to read."""
        filled = np.delete(np.arange(len(grid.columns[0])), grid.blank)
        if grid.is_last and len(grid.columns) > 1:
            filled = self._without_notes(grid, filled)
        if grid.misfits and len(misfits := np.intersect1d(filled, list(grid.misfits))):
            raise ValueError(f"{grid.where(misfits[0])}: {grid.misfits[misfits[0]]}.")
        # With one column, an empty line is all that a row with a missing value can be.
        bare = np.setdiff1d(grid.blank, grid.empty_lines) if grid.columns[1:] else grid.blank
        rows = self._totals.without_totals(grid.columns, filled, grid.is_last, grid.where)
        if self._options.every_row:
            # Spreadsheets save blank rows below a table for no reason.
            between = bare[bare < filled.max(initial=-1)] if grid.is_last else bare
            rows = np.union1d(filled, between) if len(between) else filled
            self._skipped_blanks += len(bare) - len(between)
        else:
            self._skipped_blanks += len(bare)
        if grid.is_last and self._skipped_blanks and len(grid.columns) > 1:
            place = "at the end of" if self._options.every_row else "in"
            self._options.notice(
                f"Skipped the rows with no cell filled {place} {self._source}: "
                f"{self._skipped_blanks:,}."
            )
        self._tell_of_unnamed_columns(grid, rows)
        return rows

    def _tell_of_unnamed_columns(self, grid: Grid, rows: np.ndarray) -> None:
        for position in list(self._unnamed):
            if grid.columns[position].take(rows).null_count < len(rows):
                self._unnamed.remove(position)
                if self._options.columns is None:
                    self._options.notice(
                        f"Skipped column {position + 1} of {self._source}: it has no name."
                    )

    def _without_notes(self, grid: Grid, rows: np.ndarray) -> np.ndarray:
        """Leaves out the lines of text under the table."""
        last = rows[-_LAST_ROWS:]
        # The rows at the end that could be notes, each with the column and text of its first cell.
        lines: list[tuple[int, int, str]] = []
        for row in last[::-1]:
            texts = {i: text for i, c in enumerate(grid.columns) if (text := totals.cell(c, row))}
            position, text = next(iter(texts.items()), (0, ""))
            is_value = schema.is_number(text) or schema.is_date(text)
            is_full = len(texts) > 1 and row not in grid.misfits
            if (is_value or is_full) and not _NOTE.match(text):
                break
            lines.insert(0, (row, position, text))
        data = last[: len(last) - len(lines)]
        for row, position, text in lines if len(data) else ():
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
        is_under_values = all(schema.is_number(cell) or schema.is_date(cell) for cell in above)
        if is_under_values and words >= 3 and not totals.LABEL.search(text):
            return True
        if row in grid.misfits:
            return is_set_apart or words > max(most_words_above, 2)
        if is_set_apart:
            return words > most_words_above
        return words > max(2 * most_words_above, 3) and not self._options.every_row
