"""Finds the rows of a table that sum up its other rows, and so are not data.

A label such as "Total" may be a name or a category. So a row is left out only if its numbers are
the sums or the means of the rows above it. Any other is read, with a notice.
"""

import collections
import contextlib
import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfops.schema.errors import Notice, Where

_SUMS = r"(sub-?)?total[es]?|totaal|sum|summe|suma|somme|gesamt\w*|insgesamt|итого|合计|合計"
_MEANS = r"averages?|avg|mean|mittelwert|durchschnitt|moyenne|promedio|media"
_OTHERS = r"median|min(imum)?|max(imum)?|count|std|stdev|deviation|variance"
_SUM = re.compile(rf"(?i)\b({_SUMS})\b")
_MEAN = re.compile(rf"(?i)\b({_MEANS})\b")
LABEL = re.compile(rf"(?i)\b({_SUMS}|{_MEANS}|{_OTHERS})\b")
# Above a table's last rows only such labels are looked for, in the first two columns.
_SUBTOTAL = r"(?i)^\s*(grand |sub[- ]?)?total\b.{0,20}$|^.{0,30}\s(sub)?total:?\s*$"
_MOST_FALSE_LABELS = 20
_MOST_GROUPS = 100


def cell(column: pa.Array, row: int) -> str:
    """One cell as trimmed text, which is empty if the cell is."""
    value = column[row].as_py()
    return "" if value is None else str(value).strip()


class Finder:
    """Judges one table's rows, block by block.

    Few tables have totals, so nothing is added up until a label is met. `again` then gives the
    blocks that were passed over. `keeps` words the notices for a caller that reads totals too.
    """

    def __init__(self, again: Iterable[Sequence[pa.Array]], notice: Notice, keeps: bool) -> None:
        self._again = enumerate(again, 1)
        self._notice = notice
        self._keeps = keeps
        self._blocks_seen = self._blocks_added = 0
        # The sum and the count of each column's numbers so far, as `_tally` gives them.
        self._tally: np.ndarray | float = 0.0
        # The same at each of the last subtotals. A group of rows may start at any of them.
        self._starts: collections.deque[np.ndarray] = collections.deque(maxlen=_MOST_GROUPS)
        self._false_labels: set[str] = set()

    def without_totals(
        self, columns: Sequence[pa.Array], rows: np.ndarray, is_last: bool, where: Where
    ) -> np.ndarray:
        """`rows` but for the subtotals, and for the summaries that end the table."""
        self._blocks_seen += 1
        if len(columns) < 2:
            return rows
        closing = _closing_labels(columns, rows) if is_last else {}
        labels = self._inner_labels(columns, rows) | closing
        if not labels:
            return rows
        self._catch_up()
        numbers, added = _numbers(columns), 0
        skipped: list[int] = []
        for row, label in sorted(labels.items()):
            if label in self._false_labels and row not in closing:
                continue
            self._tally = self._tally + _tally(numbers[added:row])
            added = row
            # The lowest and the highest value may stand between the data and its total.
            judged = {r: each for r, each in closing.items() if r >= row} if row in closing else {}
            if any(self._sums_up(numbers[r], each) for r, each in (judged or {row: label}).items()):
                if not self._starts or judged:
                    what = "totals or averages" if judged else "subtotals"
                    done = "Kept what look like" if self._keeps else "Skipped the"
                    self._notice(f"{done} {what}, from {where(row)} on.")
                skipped += judged or [row]
                if judged:
                    break
                added = row + 1
                self._starts.append(np.asarray(self._tally))
            elif _SUM.search(label) or _MEAN.search(label):
                if not (self._false_labels or self._keeps):
                    self._notice(
                        f"Read {where(row)} as data despite its label, {label!r:.40}: its numbers "
                        "do not sum up the rows above it."
                    )
                if not self._starts:
                    self._false_labels.add(label)
        self._tally = self._tally + _tally(numbers[added:])
        self._blocks_added = self._blocks_seen
        return np.setdiff1d(rows, skipped)

    def _inner_labels(self, columns: Sequence[pa.Array], rows: np.ndarray) -> dict[int, str]:
        labels: dict[int, str] = {}
        if len(self._false_labels) >= _MOST_FALSE_LABELS:
            return labels
        for column in columns[:2]:
            if column.type == pa.string() and b"otal" in bytes(column.buffers()[2] or b"").lower():
                matches = pc.indices_nonzero(pc.match_substring_regex(column, _SUBTOTAL))
                found = np.intersect1d(rows, matches.cast(pa.int64())).tolist()
                labels |= {row: cell(column, row) for row in found}
        return {row: label for row, label in labels.items() if label not in self._false_labels}

    def _catch_up(self) -> None:
        while self._blocks_added < self._blocks_seen - 1:
            number, columns = next(self._again)
            if number > self._blocks_added:
                self._tally = self._tally + _tally(_numbers(columns))
                self._blocks_added = number

    def _sums_up(self, numbers: np.ndarray, label: str) -> bool:
        """Whether each of a row's numbers is the sum or the mean of a group that ends above it."""
        if not (_SUM.search(label) or _MEAN.search(label)):
            return False
        groups = np.array([self._tally, *(self._tally - start for start in self._starts)])
        sums, counts = groups[:, 0], groups[:, 1]
        # A spreadsheet saves numbers as it shows them: a mean is rounded, and so are amounts.
        rounding = np.minimum(0.005 * np.sqrt(counts), 0.001 * abs(sums)) * (sums % 1 != 0)
        is_sum = abs(sums - numbers) <= rounding + 1e-9 * abs(numbers)
        decimals = np.argmax([numbers.round(places) == numbers for places in range(16)], axis=0)
        slack = 0.5 * 10.0**-decimals + 1e-9 * abs(numbers)
        is_mean = abs(sums / np.maximum(counts, 1) - numbers) <= slack
        compared = (counts > 0) & ~np.isnan(numbers)
        # Beside its sums, a row of totals may give the mean of a price or a rate.
        named = (is_sum if _SUM.search(label) else is_mean) & compared & (numbers != 0)
        return bool((named.any(axis=-1) & (is_sum | is_mean | ~compared).all(axis=-1)).any())


def _closing_labels(columns: Sequence[pa.Array], rows: np.ndarray) -> dict[int, str]:
    """The table's last rows, as far up as each has a label that may name a summary."""
    labels = {}
    for row in rows[: -_MOST_FALSE_LABELS - 1 : -1].tolist():
        texts = [cell(column, row) for column in columns if column.type == pa.string()]
        named = [text for text in texts if len(text) < 50 and LABEL.search(text)]
        if not named or named[0].lower().startswith("sub"):
            break
        labels[row] = named[0]
    return labels


def _tally(numbers: np.ndarray) -> np.ndarray:
    return np.stack([np.nansum(numbers, axis=0), np.sum(~np.isnan(numbers), axis=0)])


def _numbers(columns: Sequence[pa.Array]) -> np.ndarray:
    """The cells as `[rows, 2, columns]` floats: read with a decimal point, and with a comma."""
    by_mark = np.array([[_read_with(mark, column) for column in columns] for mark in ".,"])
    return np.where(np.isfinite(by_mark), by_mark, np.nan).transpose(2, 0, 1)


def _read_with(mark: str, column: pa.Array) -> np.ndarray:
    """The amounts in a column, whatever their unit, and NaN for other cells."""
    if column.type != pa.string() or mark == ".":
        with contextlib.suppress(pa.ArrowInvalid):
            return np.asarray(column.cast(pa.float64(), safe=False))
    signed = pc.replace_substring_regex(column, r"^\s*[(−]|^([^-]*\d)-\s*$", r"-\1")
    unitless = pc.replace_substring_regex(signed, r"\s[\pL°]\S*\s*$", "")
    digits = pc.replace_substring_regex(unitless, rf"[^-0-9\pL{mark}]", "")
    digits = pc.replace_substring(digits, ",", ".")
    is_number = pc.match_substring_regex(digits, r"^-?[0-9]*\.?[0-9]+([eE]-?[0-9]+)?$")
    return np.asarray(pc.if_else(is_number, digits, None).cast(pa.float64()))
