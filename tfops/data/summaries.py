"""Finds the rows of a spreadsheet that sum up its other rows, and so are not data.

A label alone may be a name or a category. So a row is left out only where little else could be
meant, and a doubtful row is kept with a notice.
"""

import contextlib
import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfops.data import cells, kinds, typed
from tfops.data.options import Options, Selection

_SUMS = r"total[es]?|totaal|sum|summe|suma|somme|gesamt\w*|итого|合计|合計"
_MEANS = r"averages?|avg|mean|mittelwert|durchschnitt|moyenne|promedio|media"
_OTHERS = r"median|min(imum)?|max(imum)?|count|std|stdev|deviation|variance"
_TOTAL = re.compile(rf"(grand |sub[- ]?)?({_SUMS}):?", re.IGNORECASE)
_MEAN = re.compile(rf"({_MEANS})[.:]?", re.IGNORECASE)
_LABEL = re.compile(rf"\b(sub)?({_SUMS}|{_MEANS}|{_OTHERS})\b", re.IGNORECASE)
# A label that none of this many rows has is no category.
_MANY_ROWS = 1000


class Finder:
    """Judges one file's rows, block by block."""

    def __init__(self, notice: Callable[[str], None]) -> None:
        self._notice = notice
        self._said: set[str] = set()

    def data_rows(self, columns: Sequence[pa.Array], is_last: bool, at: cells.Where) -> np.ndarray:
        """The rows to keep: all but the subtotals, and the summaries that end the table."""
        kept = np.arange(len(columns[0]))
        if len(columns) < 2:
            return kept
        for column in columns[:2]:
            if column.type == pa.string() and b"otal" in bytes(column.buffers()[2] or b"").lower():
                found = np.flatnonzero(typed.matches(column, r"(?i)^\s*sub[- ]?total:?\s*$"))
                self._say("Skipped the subtotals, from {} on.", found, at)
                kept = np.setdiff1d(kept, found)
        labels: list[str] = []
        while is_last and len(kept) - len(labels) > 2:
            if not (label := _label(columns, kept[-1 - len(labels)])):
                break
            labels.insert(0, label)
        doubtful = []
        for index, label in enumerate(labels, len(kept) - len(labels)):
            is_sure = _TOTAL.fullmatch(label) or (_MEAN.fullmatch(label) and index > _MANY_ROWS)
            if is_sure or _sums_up(columns, kept[: index + 1]):
                self._say("Skipped the totals or averages, from {} on.", kept[index:], at)
                kept = kept[:index]
                break
            doubtful += [kept[index]] * bool(re.search(rf"(?i)\b({_SUMS}|{_MEANS})\b", label))
        if (first := columns[0]).type == pa.string() and not doubtful:
            totals = typed.matches(first, r"(?i)^\s*(grand )?total|\stotal:?\s*$")
            doubtful = list(kept[totals[kept]])
        self._say(
            "Read {} as data, despite its label. Delete rows that sum up others.", doubtful, at
        )
        return kept

    def _say(self, message: str, rows: np.ndarray | list[int], at: cells.Where) -> None:
        if len(rows) and message not in self._said:
            self._said.add(message)
            self._notice(message.format(at(int(rows[0]))))


def _label(columns: Sequence[pa.Array], row: int) -> str | None:
    """A row's only words, if they may name a summary and no other row has them."""
    words = [
        (column, cell)
        for column in columns
        if column.type == pa.string()
        and (cell := (column[row].as_py() or "").strip()).lower() not in (*cells.MISSING, "-")
        and not cells.is_value(cell)
    ]
    if len(words) != 1 or not _LABEL.search(label := words[0][1]):
        return None
    is_alone = pc.sum(pc.equal(pc.utf8_trim_whitespace(words[0][0]), label)).as_py() == 1
    return str(label) if is_alone else None


def _sums_up(columns: Sequence[pa.Array], rows: np.ndarray) -> bool:
    """Whether each number in the last of these rows is the sum or the mean of those above it."""
    converter = kinds.Converter(Selection(Options(notice=lambda message: None)), "", loose=True)
    agreed = []
    for position, column in enumerate(columns):
        with contextlib.suppress(ValueError):
            (numbers,) = converter.convert({str(position): column.take(rows)}, str).values()
            if isinstance(numbers, np.ndarray):
                numbers = np.ma.masked_invalid(numbers.astype(np.float64))
                above, last = numbers[:-1].compressed(), numbers[-1]
                if len(above) and last is not np.ma.masked:
                    # A spreadsheet saves a mean as it shows it, rounded.
                    digits = len(np.format_float_positional(last).split(".")[1])
                    error = min(abs(above.sum() - last), abs(above.mean() - last))
                    agreed.append(error <= 0.5 * 10.0**-digits + 1e-9 * abs(last))
    return bool(agreed) and all(agreed)
