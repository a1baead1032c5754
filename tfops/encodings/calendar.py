"""The columns of Calendar."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from tfops.encodings import scale
from tfops.encodings.encoding import Encoding
from tfops.encodings.piecewise import Piecewise
from tfops.encodings.table import Table, flag

DAY = 86_400
# Each cycle's shortest length, and the span of dates that it takes to tell it from the trend.
CYCLES = {
    "year": (365 * DAY, 360 * DAY),
    "month": (28 * DAY, 90 * DAY),
    "week": (7 * DAY, 13 * DAY),
    "day": (DAY, 2 * DAY - 3600),
}
# The calendar repeats after this many days, from 1901 to 2099.
_LEAP_CYCLE = 1461
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def supported(span: float, resolution: float) -> list[str]:
    """The cycles that dates can show, if they cover `span` seconds in steps of `resolution`."""
    found = [
        n for n, (length, least) in CYCLES.items() if 0 < 2 * resolution < length and span >= least
    ]
    # A step of whole months or weeks would only drift through the shorter cycles.
    return [name for name in found if name != "month" or resolution <= DAY]


@dataclasses.dataclass(frozen=True, eq=False)
class Calendar(Encoding):
    """Seconds since 1970 as a trend, a ramp for each bin if there are several, cycles, and a flag.

    `day_first` only notes how the dates were spelled.
    """

    edges: np.ndarray
    cycles: Sequence[str] = ()
    day_first: bool | None = None
    with_trend: bool = True

    def tabulate(self) -> list[Table]:
        tables = [scale.trend(*self.edges[[0, -1]].tolist())] if self.with_trend else []
        tables += Piecewise(self.edges).tables if len(self.edges) > 2 else ()
        tables = [dataclasses.replace(each, least_is_missing=True) for each in (*tables, flag())]
        return [*tables[:-1], *map(_cycle, self.cycles), tables[-1]]


def waves(cycle: str, turns: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The names and columns of a cycle's sines and cosines, at these fractions of it."""
    names, columns = [], []
    speeds = [1] if cycle == "month" else [1, 2]
    for speed in speeds:
        for wave in np.sin, np.cos:
            names.append(f"{cycle}_{wave.__name__}{speed if speed > 1 else ''}")
            columns.append(wave(2 * np.pi * speed * turns))
    return names, np.stack(columns, axis=1)


@functools.cache
def _cycle(name: str) -> Table:
    """A row for each day of the cycle, or for each quarter of an hour of the day."""
    step, steps = (900, 96) if name == "day" else (DAY, 7 if name == "week" else _LEAP_CYCLE)
    at = np.arange(steps)
    if name == "week":
        names, rows = list(_WEEKDAYS), np.eye(7)[(at + 3) % 7]  # 1970 began on a Thursday.
    else:
        turns = at / steps
        if name != "day":
            days = at.astype("datetime64[D]")
            own = days.astype("datetime64[Y]" if name == "year" else "datetime64[M]")
            start, end = (each.astype(days.dtype) for each in (own, own + 1))
            turns = (days - start) / (end - start)
        names, rows = waves(name, turns)
    cuts = at[1:] * float(step)
    return Table(names, rows.astype(np.float32), cuts, period=step * steps, least_is_missing=True)
