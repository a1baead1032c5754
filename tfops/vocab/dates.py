"""A column of dates: how it is fitted, and its entry in a vocabulary."""

import dataclasses
from typing import Self

import numpy as np

from tfops.schema import DATE
from tfops.schema.date_spellings import DAY
from tfops.vocab.feature import Feature
from tfops.vocab.tally import Tally

# The mean length of a month in the Gregorian calendar.
MONTH = 2_629_746


@dataclasses.dataclass(frozen=True)
class Dates:
    """A column of dates or times.

    >>> from tfops import vocab
    >>> sold = vocab.fit_table({"sold": ["13/02/2024", "20/02/2024", "05/03/2024"]}).dates["sold"]
    >>> sold.seconds.min, sold.resolution // 86_400, sold.day_first
    (1707782400, 7, True)

    Args:
        seconds: The dates as a column of numbers: seconds since 1970, in UTC.
        resolution: The most seconds that divide every gap between two dates, such as 86,400 for
            days. A month counts as 2,629,746 seconds. It is 0 if all the dates are the same.
        day_first: Whether the source wrote the day before the month, or None if that never
            mattered. It is a matter of spelling, so `==` ignores it.
    """

    seconds: Feature
    resolution: int
    day_first: bool | None = dataclasses.field(default=None, compare=False)


def spell(seconds: float) -> str:
    """A date as the reports show it: in UTC, with its time unless that is midnight."""
    moment = np.datetime64(int(np.clip(seconds, -(2.0**62), 2.0**62)), "s")
    return str(moment).removesuffix("T00:00:00").replace("T", " ")


def spell_resolution(seconds: int) -> str:
    """A resolution in the largest unit that divides it."""
    units = {"year": 12 * MONTH, "month": MONTH, "week": 7 * DAY, "day": DAY}
    units |= {"hour": 3600, "minute": 60, "second": 1}
    unit, size = next(pair for pair in units.items() if seconds % pair[1] == 0)
    if not seconds:
        return "-"
    return f"1 {unit}" if seconds == size else f"{seconds // size:,} {unit}s"


class DateTally(Tally):
    """Dates as seconds, and the greatest common divisor of the gaps between them."""

    kind = DATE
    _first: tuple[int, ...] = ()
    _step = 0

    def add(self, values: np.ndarray) -> None:
        super().add(values)
        self._divide(values)

    def merge(self, other: Self) -> None:
        super().merge(other)
        self._divide(np.array([at + step for at in other._first for step in (0, other._step)]))

    def _divide(self, seconds: np.ndarray) -> None:
        self._first = self._first or tuple(seconds[:1].tolist())
        if self._step != 1 and seconds.size:
            self._step = int(np.gcd.reduce(seconds - self._first[0], initial=self._step))

    def dates(self, seconds: Feature, day_first: bool | None) -> Dates:
        """The entry of the column, from what `finish` gave."""
        resolution = self._step
        if seconds.exact and resolution and resolution % DAY == 0:
            days = (self.distribution().values // DAY).astype("datetime64[D]")
            # The same day of each month, or else the last.
            for shifted in days, days + 1:
                months = shifted.astype("datetime64[M]")
                if np.unique(shifted - months).size == 1:
                    resolution = MONTH * int(np.gcd.reduce(np.diff(months.view(np.int64))))
        return Dates(seconds, resolution, day_first)
