"""Parses dates and times in text, in each order of day, month and year that a cell allows.

A time with an offset or a zone is converted to UTC, and one without is taken to be in UTC.
"""

import collections
import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

MISSING_DATE = int(np.iinfo(np.int64).min)
DAY = 86_400
# Two-digit years lie in the hundred years up to this one, as POSIX has it, unless a rule says.
USUAL_LAST_YEAR = 2068

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:end]: i for i, name in enumerate(_MONTHS.split(), 1) for end in (3, None)}
_MONTH_NUMBERS["sept"] = 9
# Hours east of Greenwich. Names with several meanings, such as CST and IST, are left out.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3}
_ZONES |= {"jst": 9, "edt": -4, "est": -5, "cdt": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}
_SYMBOLS = {**_MONTH_NUMBERS, **_ZONES, "a": 0, "p": 12, "+": 1, "-": -1}

_NAME = rf"(?P<month>{'|'.join(_MONTH_NUMBERS)})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:(?P<year>\d{4})|(?P<short_year>\d\d))"
_CLOCK = (
    r"(?P<hour>\d\d?)(?::?(?P<minute>\d\d)(?::?(?P<second>\d\d)(?:[.,]\d+)?)?)? ?"
    rf"(?:(?P<half>[ap])\.?m\.?)? ?(?P<zone>{'|'.join(_ZONES)})? ?"
    r"(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?: ?(?:\[.*\]|\(.*\)|[a-z]+))?)?"
)
_TIME = rf"(?:(?:t|:|,? +(?:at )?){_CLOCK})?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
# `first` and `other` are a day and a month, in an order that the cell alone may not tell.
_FORMS = (
    rf"(?P<year>\d{{4}})[-/.年] ?(?P<month>\d\d?)[-/.月] ?(?P<day>\d\d?)日?{_TIME}",
    rf"(?P<first>\d\d?)[-/.] ?(?P<other>\d\d?)[-/.] ?(?P<year>\d{{4}}){_TIME}",
    rf"(?P<first>\d\d?)/(?P<other>\d\d?)/(?P<short_year>\d\d){_TIME}",
    # Shorter parts than these are likelier a version, as in 1.2.10.
    rf"(?P<first>\d\d)[-.](?P<other>\d\d)[-.](?P<short_year>\d\d){_TIME}",
    rf"{_DAY}[-/ ]?(?:of )?{_NAME},?[-/ ]?{_YEAR}{_TIME}",
    rf"{_NAME}[-/ ]+{_DAY}[-/, ]+{_YEAR}{_TIME}",
    rf"(?P<year>\d{{4}})[-/ ]{_NAME}(?:[-/ ]{_DAY}{_TIME})?",
    rf"{_NAME} +{_DAY} {_CLOCK} (?P<year>\d{{4}})",
    rf"(?P<year>\d{{4}})(?P<month>\d\d)(?P<day>\d\d){_TIME}",
    rf"{_NAME}[-, ]+(?P<year>\d{{4}})",
    # With no day and no name, only a recent year tells a date from a code.
    r"(?P<recent_year>\d{4})-(?P<month>\d\d)",
    r"(?P<month>\d\d?)/(?P<recent_year>\d{4})",
)
_ABSENT = -99
_FIELDS = ["leading", *sorted(set(re.findall(r"<(\w+)>", "".join(_FORMS))))]
_SHAPE = str.maketrans("123456789\u00a0\u202f", "000000000  ")
_LONGEST_CELL = 100
# Two digits at the start of a date that ends in a two-digit year may be the year themselves.
_LEADING = re.compile(r"\d\d(?!st|nd|rd|th|\d)", re.IGNORECASE)

# Each part of each cell as a number, or `_ABSENT` where the cell has no such part.
Fields = dict[str, np.ndarray]


class Readings(NamedTuple):
    """Each cell's seconds since 1970 in each order, or `MISSING_DATE` where it is no date so."""

    day_first: np.ndarray
    month_first: np.ndarray
    year_first: np.ndarray
    has_short_year: np.ndarray


@functools.cache
def _patterns() -> list[re.Pattern[str]]:
    return [re.compile(_WEEKDAY + form, re.IGNORECASE | re.ASCII) for form in _FORMS]


def _match(shape: str) -> re.Match[str] | None:
    if len(shape) > _LONGEST_CELL or "00" not in shape:
        return None
    return next(filter(None, (pattern.fullmatch(shape) for pattern in _patterns())), None)


def fields(texts: Sequence[str]) -> Fields:
    """The parts of trimmed cells.

    Cells that differ only in their digits have their parts in the same places. So a pattern is
    matched once for each such shape, and NumPy reads the digits of all its cells.
    """
    by_shape = collections.defaultdict(list)
    for row, text in enumerate(texts):
        by_shape[text.translate(_SHAPE)].append(row)
    found = dict(zip(_FIELDS, np.full((len(_FIELDS), len(texts)), _ABSENT), strict=True))
    for shape, rows in by_shape.items():
        if (match := _match(shape)) is None:
            continue
        characters = np.array([texts[row] for row in rows]).view(np.uint32).reshape(len(rows), -1)
        parts = {name: part for name, part in match.groupdict().items() if part}
        at = np.array(rows)
        for name, part in parts.items():
            if part.isdigit():
                digits = characters[:, slice(*match.span(name))] - ord("0")
                found[name][at] = digits @ 10 ** np.arange(len(part))[::-1]
            else:
                found[name][at] = _SYMBOLS[part.lower()]
        if "short_year" in parts and _LEADING.match(shape):
            found["leading"][at] = found["first" if "first" in parts else "day"][at]
    return found


def readings(found: Fields, last_year: int | None = None) -> Readings:
    """The cells' moments. Two-digit years lie in the hundred years up to `last_year`."""
    last_year = last_year or USUAL_LAST_YEAR

    def in_full(short_year: np.ndarray) -> np.ndarray:
        return np.where(short_year < 0, _ABSENT, last_year - (last_year - short_year) % 100)

    # A cell has only one part of each of these sets, and the others are absent, so negative.
    recent = np.where(np.isin(found["recent_year"] // 100, (19, 20)), found["recent_year"], _ABSENT)
    year = np.maximum.reduce([found["year"], recent, in_full(found["short_year"])])
    first_or_day, other_or_day, first_or_month, other_or_month = (
        np.maximum(found[number], found[named])
        for named in ("day", "month")
        for number in ("first", "other")
    )
    day_first = _midnights(year, other_or_month, first_or_day)
    month_first = _midnights(year, first_or_month, other_or_day)
    year_first = _midnights(in_full(found["leading"]), other_or_month, found["short_year"])
    clock, is_valid = _clock(found)
    day_first, month_first, year_first = (
        np.where(is_valid & (midnight != MISSING_DATE), midnight + clock, MISSING_DATE)
        for midnight in (day_first, month_first, year_first)
    )
    return Readings(day_first, month_first, year_first, found["short_year"] >= 0)


def _midnights(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    start = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    date = start.astype("datetime64[D]") + np.where(day < 0, 0, day - 1)
    is_valid = (year > 0) & (month >= 1) & (month <= 12) & (date.astype(start.dtype) == start)
    return np.where(is_valid, date.view(np.int64) * DAY, MISSING_DATE)


def _clock(found: Fields) -> tuple[np.ndarray, np.ndarray]:
    """The seconds from midnight in UTC, and whether the time is a real one."""
    hour, minute, second, hours, minutes, zone = (
        np.where(found[name] == _ABSENT, 0, found[name])
        for name in ("hour", "minute", "second", "hours", "minutes", "zone")
    )
    half, sign = found["half"], found["sign"]
    is_valid = (minute < 60) & (second <= 60) & (hours < 24) & (minutes < 60)
    is_valid &= np.where(half < 0, (hour < 24) | (hour + minute + second == 24), hour <= 12)
    hour = np.where(half < 0, hour, hour % 12 + half)
    offset = np.where(sign == _ABSENT, 3600 * zone, sign * (3600 * hours + 60 * minutes))
    return 3600 * hour + 60 * minute + second - offset, is_valid


def are_dates(texts: Sequence[str]) -> np.ndarray:
    """Which trimmed cells are dates in some order."""
    found = readings(fields(texts))
    return np.maximum.reduce([found.day_first, found.month_first, found.year_first]) > MISSING_DATE


def is_date(text: str) -> bool:
    """Whether a cell is a date in some order."""
    text = text.strip()
    return _match(text.translate(_SHAPE)) is not None and bool(are_dates([text])[0])
