"""Reads dates and times, in their usual spellings, as seconds in UTC.

A time with an offset or a zone is converted to UTC, and one without is taken to be in UTC.
"""

import contextlib
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

DTYPE = np.dtype("datetime64[s]")
_NAT = np.iinfo(np.int64).min
_RANGE = np.array(["0001-01-01", "10000-01-01"], DTYPE).view(np.int64)
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:end]: i for i, name in enumerate(_MONTHS.split(), 1) for end in (3, None)}
_MONTH_NUMBERS["sept"] = 9
# Hours east of Greenwich. Names with several meanings, such as CST and IST, are left out.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3}
_ZONES |= {"jst": 9, "edt": -4, "est": -5, "cdt": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}

_NAME = rf"(?P<month>{'|'.join(_MONTH_NUMBERS)})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_CLOCK = (
    r"(?P<hour>\d\d?)(?::?(?P<minute>\d\d)(?::?(?P<second>\d\d)(?:[.,]\d+)?)?)? ?"
    rf"(?:(?P<half>[ap])\.?m\.?)? ?(?P<zone>{'|'.join(_ZONES)})? ?"
    r"(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>[0-5]\d)?(?: ?(?:\[.*\]|\(.*\)|[a-z]+))?)?"
)
_TIME = rf"(?:(?:t|:|,? +(?:at )?){_CLOCK})?"
# `first` and `other` are a day and a month, in an order that the cell alone may not tell.
_FORMS = [
    rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?{form}$"
    for form in (
        rf"(?P<year>\d{{4}})[-/.年] ?(?P<month>\d\d?)[-/.月] ?(?P<day>\d\d?)日?{_TIME}",
        rf"(?P<first>\d\d?)[-/.] ?(?P<other>\d\d?)[-/.] ?(?P<year>\d{{4}}){_TIME}",
        rf"(?P<first>\d\d?)/(?P<other>\d\d?)/(?P<year>\d\d){_TIME}",
        # Shorter parts than these are likelier a version, as in 1.2.10.
        rf"(?P<first>\d\d)[-.](?P<other>\d\d)[-.](?P<year>\d\d){_TIME}",
        rf"{_DAY}[-/ ]?(?:of )?{_NAME},?[-/ ]?{_YEAR}{_TIME}",
        rf"{_NAME}[-/ ]+{_DAY}[-/, ]+{_YEAR}{_TIME}",
        rf"(?P<year>\d{{4}})[-/ ]{_NAME}(?:[-/ ]{_DAY}{_TIME})?",
        rf"{_NAME} +{_DAY} {_CLOCK} (?P<year>\d{{4}})",
        rf"(?P<year>\d{{4}})(?P<month>\d\d)(?P<day>\d\d){_TIME}",
        rf"{_NAME}[-, ]+(?P<year>\d{{4}})",
        r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
        r"(?P<month>\d\d?)/(?P<year>(?:19|20)\d\d)",
    )
]
_FIELDS = sorted(set(re.findall(r"<(\w+)>", "".join(_FORMS))))
_SYMBOLS = {**_MONTH_NUMBERS, "a": 0, "p": 12, "+": 0, "-": 1, "": -1}


def readings(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Trimmed text read with the day first, and with the month first. NaT where it is no date."""
    for zone in (None, "UTC"):
        # Arrow reads ISO 8601 itself, but is slow to refuse, so a few cells go first.
        with contextlib.suppress(pa.ArrowInvalid):
            cells[:32].cast(pa.timestamp("us", zone))
            return (iso := from_typed(cells.cast(pa.timestamp("us", zone)))), iso
    coded = cells.fill_null("").dictionary_encode()
    fields, rows = _fields(coded.dictionary), coded.indices.to_numpy()
    first, other = fields["first"], fields["other"]
    day_first, month_first = (
        _assemble(fields, np.maximum(fields["month"], month), np.maximum(fields["day"], day))[rows]
        for day, month in ((first, other), (other, first))
    )
    return day_first, month_first


def _fields(cells: pa.Array) -> dict[str, np.ndarray]:
    """Each part of each cell as a number, or -1 where the cell has no such part."""
    cells = pc.replace_substring_regex(pc.utf8_lower(cells), "[\u00a0\u202f]", " ")
    fields = {name: np.full(len(cells), -1) for name in _FIELDS}
    fields["zone"][:], left = 0, np.arange(len(cells))
    for form in _FORMS:
        parts = pc.extract_regex(cells.take(left), form)
        matched = parts.is_valid().to_numpy(zero_copy_only=False)
        for field, part in zip(parts.type, parts.drop_null().flatten(), strict=True):
            coded = part.dictionary_encode()
            numbers = [_number(field.name, each) for each in coded.dictionary.to_pylist()]
            fields[field.name][left[matched]] = np.array(numbers, int)[coded.indices.to_numpy()]
        if not len(left := left[~matched]):
            break
    return fields


def _number(field: str, part: str) -> int:
    if field == "zone":
        return _ZONES.get(part, 0)
    if field == "year" and len(part) == 2:
        return int(part) + (1900 if part >= "69" else 2000)  # As POSIX has it.
    return _SYMBOLS[part] if part in _SYMBOLS else int(part)


def _assemble(fields: dict[str, np.ndarray], month: np.ndarray, day: np.ndarray) -> np.ndarray:
    hour, minute, second, hours, minutes = (
        fields[name].clip(0) for name in ("hour", "minute", "second", "hours", "minutes")
    )
    half, day = fields["half"], np.where(day < 0, 1, day)
    start = ((fields["year"] - 1970) * 12 + month - 1).astype("datetime64[M]")
    date = start.astype("datetime64[D]") + (day - 1)
    valid = (fields["year"] > 0) & (month >= 1) & (month <= 12)
    valid &= (date.astype(start.dtype) == start) & (minute < 60) & (second <= 60) & (hours < 24)
    valid &= np.where(half < 0, (hour < 24) | (hour + minute + second == 24), hour <= 12)
    hour = np.where(half < 0, hour, hour % 12 + half)
    offset = np.where(fields["sign"] == 1, -60, 60) * (60 * hours + minutes)
    offset += np.where(fields["sign"] < 0, 3600 * fields["zone"], 0)
    moment = date.astype(DTYPE) + (3600 * hour + 60 * minute + second - offset)
    return np.where(valid, moment, np.datetime64("NaT"))


def from_typed(cells: pa.Array) -> np.ndarray:
    """Arrow's dates or timestamps, less any fraction of a second."""
    return np.asarray(cells.to_numpy(zero_copy_only=False)).astype(DTYPE)


def from_numbers(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Numbers such as 20240301, or else seconds since 1970, and which can be neither."""
    values = np.ma.filled(numbers.astype(np.float64), np.nan)
    present = ~np.isnan(values) & (values != _NAT)
    bad = present & ~((values >= _RANGE[0]) & (values < _RANGE[1]))
    seconds = np.floor(np.where(present & ~bad, values, _NAT)).astype(np.int64)
    if ((seconds[present] >= 1000_01_01) & (seconds[present] <= 2999_12_31)).all():
        packed = readings(pa.array(seconds, mask=~present).cast(pa.string()))[0]
        # Seconds that fall on a whole day end in 00, which no such date does.
        if (seconds[present] % 100).any():
            return packed, present & np.isnat(packed)
    # Years, or a spreadsheet's days since 1900, would all land on the first day of 1970.
    if ((seconds[present] > 0) & (seconds[present] < 86_400)).all():
        bad = present
    return seconds.view(DTYPE), bad


def order(day_first: np.ndarray, month_first: np.ndarray) -> bool | None:
    """Whether the day comes first, by the first cell that is a date in only one of the orders."""
    telling = np.flatnonzero(np.isnat(day_first) != np.isnat(month_first))
    return bool(np.isnat(month_first[telling[0]])) if len(telling) else None
