"""Reads dates of any type as seconds since 1970, in UTC."""

import contextlib
import datetime
import decimal
import functools
import numbers
import re
from typing import TYPE_CHECKING

import numpy as np

from tfops.schema import cells, date_spellings
from tfops.schema.cells import Column, Marks
from tfops.schema.date_spellings import DAY, MISSING_DATE, Fields, Readings
from tfops.schema.errors import Unreadable

if TYPE_CHECKING:
    from tfops.schema.rule import Rule

DTYPE = np.dtype("datetime64[s]")
# A number smaller than this may be a year, a spreadsheet's day or digits such as 01032024.
NEAR_1970 = 10**8
# Seconds are the only likely reading up to this size, which is the year 2286.
_LIKELY_SECONDS = 10**10
_FIRST_DAY, _LAST_DAY = (np.array(["0001-01-01", "9999-12-31"], "M8[D]").view(np.int64)).tolist()
_FIRST_OF_1970 = datetime.date(1970, 1, 1).toordinal()
_SECOND = datetime.timedelta(seconds=1)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d:[0-5]\d)?)?")
_NUMERAL = re.compile(r"-?(?:0|[1-9][0-9]{0,18})(?:\.[0-9]*)?")
# A two-digit year that lies further ahead than this is as likely to be a century earlier.
_YEARS_AHEAD = 5

ASK_DAY = (
    "may have the day or the month first. Say which with `day_first=True` or `day_first=False` "
    "(--day-first or --month-first)."
)
ASK_YEAR = (
    "may have the year first or last. Say which with `year_first=True` or `year_first=False` "
    "(--year-first or --year-last)."
)
_ASK_CENTURY = (
    "Its year may be in this century or the last. Give the latest year that two digits can stand "
    "for with `last_year` (--last-year)."
)
_ASK_NUMBER = (
    "That may count a spreadsheet's days, a fraction of a second or something else. Write it as "
    "2024-03-01, or declare it a missing value with `missing` (--missing)."
)


def year_of(seconds: np.ndarray) -> np.ndarray:
    return seconds.astype(DTYPE).astype("datetime64[Y]").view(np.int64) + 1970


def texts_and_fields(column: Column, marks: Marks) -> tuple[list[str], Fields]:
    """The different cells as trimmed text, with their parts. A mark, number or time is ""."""

    def as_text(cell: object) -> str:
        cell = cells.builtin(cell)
        is_typed = isinstance(cell, datetime.date | numbers.Real | decimal.Decimal | None)
        # Other objects, such as pandas' periods, are read as they print.
        return "" if is_typed else str(cell).strip()

    def parse() -> tuple[list[str], Fields]:
        texts = [cell.strip() if type(cell) is str else as_text(cell) for cell in column.coded[0]]
        fields = date_spellings.fields(["" if text.isdigit() else text for text in texts])
        for index in np.flatnonzero(np.maximum(fields["month"], fields["first"]) < 0).tolist():
            if texts[index].lower() in marks or _NUMERAL.fullmatch(texts[index]):
                texts[index] = ""
        return texts, fields

    return column.keep(("fields", marks), parse)


def _seconds_of(moment: datetime.date) -> int:
    midnight = (moment.toordinal() - _FIRST_OF_1970) * DAY
    if not isinstance(moment, datetime.datetime):
        return midnight
    offset = moment.utcoffset() or datetime.timedelta()
    clock = 3600 * moment.hour + 60 * moment.minute + moment.second
    return midnight + clock - offset // _SECOND


class DateReader:
    def __init__(self, rule: "Rule") -> None:
        self._rule, self._marks = rule, rule.marks
        self._marked_numbers = [int(m) for m in rule.missing if re.fullmatch(r"-?[0-9]{1,18}", m)]
        # A mark such as 1900-01-01 or 99991231 also stands for that date in any other spelling.
        found = date_spellings.readings(date_spellings.fields(rule.missing), rule.last_year)
        earliest = self._choose(found)[0]
        self._marked_dates = earliest[earliest > MISSING_DATE].tolist()
        self.missing_numbers = (*self._marked_numbers, *self._marked_dates)
        self._from_any = functools.lru_cache(1024, typed=True)(self._as_a_column)

    def value(self, cell: object) -> int:
        """One cell's seconds, or `MISSING_DATE`."""
        if isinstance(cell, str) and _ISO.fullmatch(cell):
            with contextlib.suppress(ValueError):
                cell = datetime.datetime.fromisoformat(cell)
        elif type(cell) is not int:
            cell = cells.builtin(cell)
        if cell is None:
            return MISSING_DATE
        if isinstance(cell, datetime.date):
            seconds = _seconds_of(cell)
        elif type(cell) is int and NEAR_1970 <= abs(cell) < _LIKELY_SECONDS:
            seconds = MISSING_DATE if cell in self._marked_numbers else cell
        elif isinstance(cell, cells.SEQUENCES):
            raise Unreadable
        else:
            seconds = self._from_any(cell if isinstance(cell, str | int | float) else str(cell))
        return MISSING_DATE if seconds in self._marked_dates else seconds

    def _as_a_column(self, cell: object) -> int:
        return int(self.column(cells.as_column([cell])).view(np.int64)[0])

    def column(self, column: Column) -> np.ndarray:
        """A flat array of `datetime64[s]`."""
        if column.stored == "dates":
            moments = np.ma.filled(column.flat, np.datetime64("NaT"))
        elif column.stored == "numbers" and column.flat.dtype != bool:
            moments = self._from_numbers(column.flat).view(DTYPE)
        elif column.stored != "objects":
            raise Unreadable
        elif (quickly := column.iso_dates(self._marks)) is not None:
            moments = quickly
        else:
            codes = column.coded[1]
            try:
                moments = self._from_objects(column)[codes].view(DTYPE)
            except Unreadable as error:
                error.index = int(np.argmax(codes == error.index))
                raise
        moments = moments.astype(DTYPE, copy=False)
        if self._marked_dates:
            is_mark = np.isin(moments.view(np.int64), self._marked_dates)
            moments = np.where(is_mark, np.datetime64("NaT"), moments)
        return moments

    def _from_objects(self, column: Column) -> np.ndarray:
        """The seconds of each different cell."""
        texts, fields = texts_and_fields(column, self._marks)
        is_text = np.fromiter(map(bool, texts), bool, len(texts))
        seconds = self._from_text(date_spellings.readings(fields, self._rule.last_year), is_text)
        counts = np.full(len(texts), MISSING_DATE)
        for index in np.flatnonzero(~is_text).tolist():
            cell = cells.builtin(column.coded[0][index])
            if isinstance(cell, datetime.date):
                seconds[index] = _seconds_of(cell)
            elif cell is not None and str(cell).strip().lower() not in self._marks:
                try:
                    counts[index] = int(decimal.Decimal(str(cell)).to_integral(decimal.ROUND_FLOOR))
                except ArithmeticError:
                    raise Unreadable(index=index) from None
        return np.maximum(seconds, self._from_numbers(counts))

    def _choose(self, found: Readings) -> tuple[np.ndarray, np.ndarray]:
        """The earliest and the latest date of each cell, among the orders that the rule allows."""
        rule = self._rule
        both = [found.day_first, found.month_first]
        allowed = both if rule.day_first is None else [both[0 if rule.day_first else 1]]
        if rule.year_first:
            allowed = [np.where(found.has_short_year, found.year_first, each) for each in allowed]
        elif rule.year_first is None and rule.day_first is None:
            allowed = [*both, found.year_first]
        latest = np.maximum.reduce(allowed)
        filled = [np.where(each == MISSING_DATE, latest, each) for each in allowed]
        return np.minimum.reduce(filled), latest

    def _from_text(self, found: Readings, is_text: np.ndarray) -> np.ndarray:
        rule = self._rule
        earliest, seconds = self._choose(found)
        is_doubtful = earliest != seconds
        is_far_ahead = np.zeros(len(seconds), bool)
        if rule.last_year is None and found.has_short_year.any():
            is_far_ahead = year_of(seconds) > datetime.date.today().year + _YEARS_AHEAD
            is_far_ahead &= found.has_short_year
        refused = is_text & ((seconds == MISSING_DATE) | is_doubtful | is_far_ahead)
        if not refused.any():
            return seconds
        index = int(refused.argmax())
        is_only_far_ahead = is_far_ahead[index] and not is_doubtful[index]
        raise Unreadable(_ASK_CENTURY if is_only_far_ahead else self._remedy(found, index), index)

    def _remedy(self, found: Readings, index: int) -> str:
        """What to do about a cell that has no reading, or several, in the rule's orders."""
        rule = self._rule
        year_last = {found.day_first[index], found.month_first[index]} - {MISSING_DATE}
        may_start_with_year = found.year_first[index] != MISSING_DATE
        if not year_last and not may_start_with_year:
            return ""
        if rule.year_first and found.has_short_year[index]:
            return "The year is taken to come first; set that with `year_first`."
        if not year_last:
            return "The year is taken to come last; set that with `year_first`."
        if rule.day_first is not None:
            part = "day" if rule.day_first else "month"
            return f"The {part} is taken to come first; set that with `day_first`."
        return f"It {ASK_DAY if len(year_last) > 1 else ASK_YEAR}"

    def _from_numbers(self, given: np.ndarray) -> np.ndarray:
        """Each number by its own size: digits such as 20240301, seconds, or a finer count."""
        values = np.ma.getdata(given)
        is_missing = np.ma.getmaskarray(given) | (values != values) | (values == MISSING_DATE)
        is_missing |= np.isin(values, self._marked_numbers)
        fits_int64 = np.abs(values.astype(np.float64)) < 2**63
        counts = np.where(fits_int64, values, 0)
        counts = (np.floor(counts) if counts.dtype.kind == "f" else counts).astype(np.int64)

        seconds = np.where(self._are_seconds(counts), counts, MISSING_DATE)
        # Milli-, micro- and nanoseconds are told apart by their size from 1979 to 2286.
        for per_second in 10**3, 10**6, 10**9:
            size = np.abs(counts) // per_second
            is_this_unit = (size >= 3 * NEAR_1970) & (size < _LIKELY_SECONDS)
            seconds = np.where(is_this_unit, counts // per_second, seconds)
        for length in 8, 14:
            rows = np.flatnonzero((counts >= 10 ** (length - 1)) & (counts < 10**length))
            spelt = _from_digits(counts[rows])
            is_spelt = spelt > MISSING_DATE
            if self._rule.near_1970:  # Seconds spell a date by chance, but seldom a likely one.
                is_spelt &= np.isin(year_of(spelt) // 100, (19, 20, 99))
            seconds[rows] = np.where(is_spelt, spelt, seconds[rows])

        refused = ~is_missing & (~fits_int64 | (seconds == MISSING_DATE))
        if refused.any():
            raise Unreadable(_ASK_NUMBER, int(refused.argmax()))
        return np.where(is_missing, MISSING_DATE, seconds)

    def _are_seconds(self, counts: np.ndarray) -> np.ndarray:
        """Which integers can be little else than seconds since 1970."""
        size, seen = np.abs(counts), self._rule.seen
        are_seconds = np.where(
            size < NEAR_1970, (counts % DAY == 0) | self._rule.near_1970, size < _LIKELY_SECONDS
        )
        # Databases use the calendar's first and last day for "always" and "never".
        are_seconds |= np.isin(counts // DAY, (_FIRST_DAY, _LAST_DAY))
        if seen and seen.low is not None and seen.high is not None and seen.high < _LAST_DAY * DAY:
            # Milliseconds at midnight are no seconds, even where the fitted dates reach so far.
            is_fitted = (counts >= seen.low) & (counts <= seen.high) & (counts % (1000 * DAY) != 0)
            are_seconds |= is_fitted & (size >= NEAR_1970)
        return are_seconds


def _from_digits(counts: np.ndarray) -> np.ndarray:
    """Numbers such as 20240301 or 20240301103000, read as the dates that they spell."""
    if not counts.size:
        return counts
    different, codes = np.unique(counts, return_inverse=True)
    texts = [f"{text[:8]} {text[8:]}".strip() for text in map(str, different.tolist())]
    return date_spellings.readings(date_spellings.fields(texts)).day_first[codes]
