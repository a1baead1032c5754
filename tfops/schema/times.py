"""Reads a time of day as the seconds since midnight."""

import datetime
import math
import re
from typing import TYPE_CHECKING

import numpy as np

from tfops.schema import cells
from tfops.schema.cells import Column
from tfops.schema.date_spellings import DAY
from tfops.schema.errors import Unreadable
from tfops.schema.numbers import NumberReader

if TYPE_CHECKING:
    from tfops.schema.rule import Rule

_CLOCK = re.compile(
    r"(?P<hour>\d\d?)(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,]\d+)?)?)?"
    r"(?:[ \u00a0\u202f]?(?P<half>[ap])\.?m\.?)?",
    re.IGNORECASE | re.ASCII,
)


def parse(text: str) -> int | None:
    """The seconds since midnight of text such as 14:30 or 2:30 pm, or None if it is no time."""
    match = _CLOCK.fullmatch(text.strip())
    if not match or not (match["minute"] or match["half"]):
        return None
    hour, minute, second = (int(match[part] or 0) for part in ("hour", "minute", "second"))
    if match["half"]:
        if not 1 <= hour <= 12:
            return None
        hour = hour % 12 + (12 if match["half"] in "pP" else 0)
    seconds = 3600 * hour + 60 * minute + second
    return seconds % DAY if seconds <= DAY else None


class TimeReader:
    """Applies a rule for times of day. A number is taken as seconds, which is what it gives."""

    def __init__(self, rule: "Rule") -> None:
        self._marks = rule.marks
        self._marked_times = {parse(mark) for mark in rule.missing}
        self.missing_numbers = NumberReader(rule).missing_numbers

    def value(self, cell: object) -> float:
        """One cell's seconds, or NaN."""
        cell = cells.builtin(cell)
        if isinstance(cell, datetime.time | datetime.datetime):
            cell = f"{cell:%H:%M:%S}"
        if isinstance(cell, cells.SEQUENCES):
            raise Unreadable
        if cell is None or str(cell).strip().lower() in self._marks or cell in self.missing_numbers:
            return math.nan
        if isinstance(cell, str):
            seconds: float | None = parse(cell)
        else:
            # A fraction below 1 is likelier a spreadsheet's share of the day.
            is_seconds = isinstance(cell, int | float) and (cell == 0 or 1 <= cell < DAY)
            seconds = math.floor(cell) if is_seconds else None  # type: ignore[call-overload]
        if seconds is None:
            raise Unreadable
        return math.nan if seconds in self._marked_times else float(seconds)

    def column(self, column: Column) -> np.ndarray:
        """A flat array of float32."""
        return np.array(column.each(self.value), np.float32)[column.coded[1]]
