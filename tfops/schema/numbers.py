"""Reads numbers, as programs, spreadsheets and people write them."""

import decimal
import math
import numbers
import re
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tfops.schema import cells
from tfops.schema.cells import Column, Percent
from tfops.schema.errors import Unreadable

if TYPE_CHECKING:
    from tfops.schema.rule import Rule

BOOLEANS = {"false": 0, "true": 1}
_GROUP_MARKS = " '\u00a0\u202f\u2009\u2019"
_CURRENCY = "[$€£¥₹₩]"
_DIGITS = rf"[0-9.,](?:[0-9.,{_GROUP_MARKS}]*[0-9.,])?"
# A currency sign before the digits, or a sign or a spaced word after them.
_UNIT = re.compile(
    rf"[-+(]?(?P<before>{_CURRENCY}\s?)[-(]?{_DIGITS}\)?"
    rf"|[-+(]?{_DIGITS}(?P<after>\s?(?:%|{_CURRENCY})|\s(?:[^\W\d]|°)[\w/°]{{0,11}})\)?"
)
# Accountants' negatives: (5) and 5-.
_NEGATIVE = re.compile(r"\(([0-9][^()]*)\)|([0-9][^-]*)-")
# The typographic minus, and the full-width characters of East Asian keyboards.
_TO_ASCII = {0x2212: "-"} | {ord(each) + 0xFEE0: each for each in "0123456789.,+-%"}
_LONGEST_CELL = 400
ASK_DECIMAL = "Give the decimal mark with `decimal` (--decimal . or --decimal ,)."
LIKE_FRACTIONS = (
    "Training had percentages, and such numbers look like fractions. Multiply them by 100, or "
    "write them with their % sign."
)


def _grammar(mark: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands}{_GROUP_MARKS}][0-9]{{3}})+"
    lakhs = r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if mark == "." else grouped
    digits = rf"(?:[0-9]+|{grouped}|{lakhs})(?:[{mark}][0-9]*)?|[{mark}][0-9]+"
    return re.compile(rf"[-+]?(?:(?:{digits})(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))")


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_TO_PYTHON = {
    ".": str.maketrans("", "", "," + _GROUP_MARKS),
    ",": str.maketrans(",", ".", "." + _GROUP_MARKS),
}
# Numbers that are the same whatever the decimal mark: 1.234 is not among them.
_PLAIN = re.compile(r"-?[0-9]{1,18}(\.(?:[0-9]{1,2}|[0-9]{4,}))?")


class Written(NamedTuple):
    """A number in text: its unit or "", and its value under each decimal mark that fits it."""

    unit: str
    values: dict[str, float]

    @property
    def value(self) -> float:
        """The only reading, or else the one with a decimal point."""
        return next(iter(self.values.values()))

    @property
    def has_two_readings(self) -> bool:
        return len(set(self.values.values())) > 1


def parse(text: str) -> Written | None:
    """What a cell would mean as a number, or None if it is none."""
    text = text.strip() if text.isascii() else text.strip().translate(_TO_ASCII)
    unit = ""
    if len(text) > _LONGEST_CELL:
        return None
    if text.lower() in BOOLEANS:
        return Written("", dict.fromkeys(".,", BOOLEANS[text.lower()]))
    if match := _UNIT.fullmatch(text):
        start, end = match.span("before" if match["before"] else "after")
        text, unit = text[:start] + text[end:], text[start:end].strip()
    if match := _NEGATIVE.fullmatch(text):
        text = "-" + (match[1] or match[2])
    values = {
        mark: _from_python(text.translate(_TO_PYTHON[mark]))
        for mark, grammar in _GRAMMARS.items()
        if grammar.fullmatch(text)
    }
    return Written(unit, values) if values else None


def _from_python(text: str) -> float:
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def is_number(text: str) -> bool:
    """Whether a cell could be a number, with either decimal mark or with a unit."""
    return parse(text) is not None


def unit_of(text: str) -> str:
    """The unit of a cell such as "$5" or "5 kg", or else ""."""
    written = parse(text)
    return written.unit if written else ""


def are_fractions(values: np.ndarray) -> np.ndarray:
    """Which numbers lie between -1 and 1, and are not zero."""
    return np.ma.filled((np.abs(values) < 1) & (values != 0), False)


class NumberReader:
    def __init__(self, rule: "Rule") -> None:
        self._rule, self._marks = rule, rule.marks
        spelled = [parse(mark) for mark in rule.missing if mark.lower() not in BOOLEANS]
        # A mark is typed by the user, who may not use the data's decimal mark.
        marked = [each.values.get(rule.decimal or ".", each.value) for each in spelled if each]
        self.missing_numbers = tuple(dict.fromkeys(marked))
        self._missing = frozenset(self.missing_numbers)
        self._takes_booleans = not rule.seen or (
            (rule.seen.low or 0) >= 0 and (rule.seen.high or 0) <= 1
        )
        self._refuses_fractions = rule.unit == "%" and rule.settled and not rule.under_one_percent

    def value(self, cell: object) -> float:
        """One cell's number, or NaN."""
        if type(cell) is float or (type(cell) is int and -(2**63) <= cell < 2**63):
            number = cell
        elif cell is None:
            return math.nan
        elif isinstance(cell, str):
            number = self._from_text(cell)
        elif isinstance(cell, np.floating) and self._missing:
            return float(self._without_marks(np.array([cell]))[0])
        else:
            number = self._from_other(cells.builtin(cell))
        if number in self._missing:
            return math.nan
        if self._refuses_fractions and 0 < abs(number) < 1 and not unit_of(str(cell)):
            raise Unreadable(LIKE_FRACTIONS)
        return number

    def _from_other(self, cell: object) -> float:
        if cell is None or isinstance(cell, str):
            return self.value(cell)
        if isinstance(cell, Percent):
            # Models of earlier releases that know no unit were trained on the stored fraction.
            is_old = self._rule.unit == "" and not self._rule.settled
            return float(cell) if is_old else self._with_unit("%", _from_python(str(cell)[:-1]))
        if not isinstance(cell, numbers.Real | decimal.Decimal):
            raise Unreadable
        is_whole = isinstance(cell, numbers.Integral) or str(cell).lstrip("-").isdigit()
        return _in_range(int(cell)) if is_whole else float(cell)  # type: ignore[arg-type]

    def _from_text(self, text: str) -> float:
        if match := _PLAIN.fullmatch(text):
            return float(text) if match[1] else int(text)
        lower = text.strip().lower()
        if lower in self._marks:
            return math.nan
        written = parse(text)
        if written is None or (lower in BOOLEANS and not self._takes_booleans):
            raise Unreadable
        if not written.has_two_readings:
            number = written.value
        elif self._rule.decimal is None and "," in text:
            raise Unreadable(f"That may be a decimal mark or a thousands mark. {ASK_DECIMAL}")
        else:
            number = written.values[self._rule.decimal or "."]
        return self._with_unit(written.unit, _in_range(number))

    def _with_unit(self, unit: str, number: float) -> float:
        """A number with no unit is in the column's. Zero is zero in any."""
        known = self._rule.unit
        if not unit or unit == known or not number or not (known or self._rule.settled):
            return number
        had = f"the unit {known!r}" if known else "no unit"
        raise Unreadable(f"The column had {had} before, and the two may not be on one scale.")

    def column(self, column: Column) -> np.ndarray:
        """A flat array in the stored type; from text, int64 or float64."""
        plain = column.plain_numbers(self._marks)
        has_points = column.is_arrow and plain is not None and plain.dtype.kind == "f"
        if column.stored == "durations":
            values = column.flat / np.timedelta64(1, "s")
        elif plain is not None and not (has_points and self._rule.decimal == ","):
            values = plain.astype(np.int64) if plain.dtype == bool else plain
        elif (values := self._respelt(column)) is None:
            values = _as_array(column.each(self.value))[column.coded[1]]
        values = self._without_marks(values)
        # Other text has been through `value`. float32 is what the graphs take, so such an array
        # has been read already.
        is_unchecked = plain is not None and values.dtype != np.float32
        if self._refuses_fractions and is_unchecked and (fractions := are_fractions(values)).any():
            raise Unreadable(LIKE_FRACTIONS, int(fractions.argmax()))
        return values

    def _respelt(self, column: Column) -> np.ndarray | None:
        """Text that Arrow can read once its unit and marks are replaced, and otherwise None."""
        thousands = "." if self._rule.decimal == "," else ","
        replacements = dict.fromkeys([self._rule.unit or thousands, thousands, *_GROUP_MARKS], "")
        if self._rule.decimal == ",":
            replacements[","] = "."
        values = column.respelt_numbers(self._marks, replacements)
        if values is None:
            return None
        # Replacing does the same to all cells of one spelling, so one of each shows it to be right.
        try:
            expected = np.array([self.value(column.cell(at)) for at in column.examples], float)
        except Unreadable:
            return None
        found = np.ma.filled(self._without_marks(values[column.examples]).astype(float), np.nan)
        return values if np.array_equal(found, expected, equal_nan=True) else None

    def _without_marks(self, values: np.ndarray) -> np.ndarray:
        if values.dtype.kind == "f" and isinstance(values, np.ma.MaskedArray):
            values = values.filled(np.nan)
        for mark in self.missing_numbers:
            with np.errstate(over="ignore"):
                is_mark = np.ma.filled(values == mark, False)
            if is_mark.any():
                values = cells.scatter(values[~is_mark], ~is_mark)
        return values


def _in_range(number: float) -> float:
    """An integer that int64 cannot hold becomes a float."""
    if isinstance(number, float) or -(2**63) <= number < 2**63:
        return number
    return float(decimal.Decimal(number))


def _as_array(values: list[float]) -> np.ndarray:
    """int64, masked where values are missing, if all the others are integers; or else float64."""
    floats = np.array(values, np.float64)
    present = [value for value in values if value == value]
    if not all(isinstance(value, int) for value in present):
        return floats
    return cells.scatter(np.array(present, np.int64), ~np.isnan(floats))
