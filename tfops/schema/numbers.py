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
    def has_two_readings(self) -> bool:
        return len(set(self.values.values())) > 1


def parse(text: str) -> Written | None:
    """What a cell would mean as a number, or None if it is none."""
    text, unit = text.strip() if text.isascii() else text.strip().translate(_TO_ASCII), ""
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


def plain(column: Column, marks: frozenset[str]) -> np.ndarray | None:
    """The numbers in a column of Arrow's text, if they are all as programs write them."""
    if not column.is_arrow:
        return None

    def parse_all() -> np.ndarray | None:
        from tfops.schema import arrow

        return arrow.plain_numbers(column.flat, list(marks))

    return column.keep(("plain", marks), parse_all)


class NumberReader:
    """Applies a rule for numbers."""

    def __init__(self, rule: "Rule") -> None:
        self._rule, self._marks = rule, rule.marks
        spelled = [parse(mark) for mark in rule.missing if mark.lower() not in BOOLEANS]
        # A mark is typed by the user, who may not use the data's decimal mark.
        readings = [each.values for each in spelled if each]
        self.missing_numbers = tuple(
            dict.fromkeys(
                each.get(rule.decimal or ".", *list(each.values())[:1]) for each in readings
            )
        )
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
            number = next(iter(written.values.values()))
        elif self._rule.decimal is None and "," in text:
            raise Unreadable(
                "That may be a decimal mark or a thousands mark. Give the decimal mark with "
                "`decimal` (--decimal . or --decimal ,)."
            )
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
        if column.stored == "numbers":
            values = column.flat.astype(np.int64) if column.flat.dtype == bool else column.flat
        elif column.stored == "durations":
            values = column.flat / np.timedelta64(1, "s")
        elif (values := self._quickly(column)) is None:
            values = _as_array(column.each(self.value))[column.coded[1]]
        values = self._without_marks(values)
        # float32 is what the graphs take, so such an array has been read already.
        if self._refuses_fractions and values.dtype != np.float32:
            self._refuse_bare_fractions(values, column)
        return values

    def _refuse_bare_fractions(self, values: np.ndarray, column: Column) -> None:
        """Other text has been through `value`, cell by cell or for each spelling."""
        is_bare = column.stored == "numbers" or plain(column, self._marks) is not None
        if is_bare and (fractions := are_fractions(values)).any():
            raise Unreadable(LIKE_FRACTIONS, int(fractions.argmax()))

    def _quickly(self, column: Column) -> np.ndarray | None:
        """Text read by Arrow, or None if the cells need a look one by one."""
        values = plain(column, self._marks)
        if values is not None and (values.dtype.kind == "i" or self._rule.decimal != ","):
            return values
        if not column.is_arrow:
            return None
        from tfops.schema import arrow

        examples = {index: column.cell(index) for index in column.examples}
        thousands = "." if self._rule.decimal == "," else ","
        dropped = dict.fromkeys([self._rule.unit or thousands, thousands, *_GROUP_MARKS], "")
        used = "".join(map(str, examples.values()))
        replacements = {old: new for old, new in dropped.items() if old in used}
        if self._rule.decimal == ",":
            replacements[","] = "."
        values = arrow.respelt_numbers(column.flat, list(self._marks), replacements)
        if values is None:
            return None
        # Replacing does the same to all cells of one spelling, so one of each shows it to be right.
        try:
            expected = np.array([self.value(cell) for cell in examples.values()], np.float64)
        except Unreadable:
            return None
        found = np.ma.filled(self._without_marks(values[list(examples)]).astype(float), np.nan)
        return values if np.array_equal(found, expected, equal_nan=True) else None

    def _without_marks(self, values: np.ndarray) -> np.ndarray:
        is_float = values.dtype.kind == "f"
        if is_float and isinstance(values, np.ma.MaskedArray):
            values = values.filled(np.nan)
        for mark in self.missing_numbers:
            with np.errstate(over="ignore"):
                is_mark = np.ma.filled(values == mark, False)
            if is_mark.any() and is_float:
                values = np.where(is_mark, np.nan, values)
            elif is_mark.any():
                values = np.ma.masked_where(is_mark, values)
        return values


def _in_range(number: float) -> float:
    """An integer that int64 cannot hold becomes a float."""
    if isinstance(number, float) or -(2**63) <= number < 2**63:
        return number
    return float(decimal.Decimal(number))


def _as_array(values: list[float]) -> np.ndarray:
    """int64, masked where values are missing, if all the others are integers; or else float64."""
    present = [value for value in values if value == value]
    if not all(isinstance(value, int) for value in present):
        return np.array(values, np.float64)
    return cells.scatter(
        np.array(present, np.int64), np.array([each == each for each in values], bool)
    )
