"""Evaluates an encoding's table for one number, in plain Python.

`tfops.encodings.Table` defines the fields. Here each of its arrays is a flat sequence. The compiler
wrapper loads this module, so it does not import NumPy.
"""

from __future__ import annotations

import bisect
import math

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any

    Columns = Callable[[Any], Sequence[float]]

ARRAYS = {"rows", "cuts", "slopes", "strict", "origins", "missing"}
_SETTINGS = {"names", "bounds", "warp", "period", "round_cuts", "least_is_missing"}
_USUAL_BOUNDS = (-1e30, 1e30)


def evaluator(table: Mapping[str, Any], least: int | None) -> Columns:
    """The function from a number to its columns. `least` is the least integer of its type.

    Raises:
        NotImplementedError: The table needs more than the number itself.
    """
    if table.keys() - ARRAYS - _SETTINGS or table.get("warp") == "given":
        raise NotImplementedError
    if table.get("bounds", _USUAL_BOUNDS) is None:
        return lambda x: (x,)
    known = _segments(table) if len(table.get("cuts", ())) else _lines(table)
    missing = table.get("missing", [0.0] * len(table["names"]))
    mark = least if table.get("least_is_missing") else None
    period = table.get("period")

    def columns(x: float) -> Sequence[float]:
        if x != x or x == mark:  # Only NaN differs from itself.
            return missing
        return known(x % period if period else x)

    return columns


def _segments(table: Mapping[str, Any]) -> Columns:
    """A table with cuts."""
    width = len(table["names"])
    rows = table["rows"]
    slopes = table.get("slopes")
    cuts, strict = table["cuts"], table.get("strict")
    low, high = table.get("bounds", _USUAL_BOUNDS)
    open_ended = slopes is not None and (any(slopes[:width]) or any(slopes[-width:]))

    def columns(x: float) -> Sequence[float]:
        segment = bisect.bisect_right(cuts, x)
        while strict and segment and strict[segment - 1] and cuts[segment - 1] == x:
            segment -= 1
        start = segment * width
        if slopes is None:
            return rows[start : start + width]
        change = distance(x, cuts[segment - 1 if segment else 0])
        found = []
        for at in range(start, start + width):
            rise = slopes[at] * change if slopes[at] else 0.0
            found.append(rows[at] + (min(max(rise, low), high) if open_ended else rise))
        return found

    return columns


def _lines(table: Mapping[str, Any]) -> Columns:
    """A table with no cuts, whose columns each have an origin."""
    width = len(table["names"])
    heights = table["rows"]
    warp = table.get("warp")
    if "slopes" not in table:
        return lambda x: heights
    origins = table.get("origins", [0.0] * 2 * width)
    lines = list(zip(heights, table["slopes"], origins[:width], origins[width:], strict=True))
    low, high = table.get("bounds", _USUAL_BOUNDS)

    def columns(x: float) -> Sequence[float]:
        found = []
        for height, slope, origin, low_bits in lines:
            change = distance(x, origin) - low_bits
            if warp == "log1p":
                change = _log1p_change(x, origin, change)
            elif warp == "square":
                change *= x + origin
            found.append(min(max(height + slope * change, low), high) if slope else height)
        return found

    return columns


def distance(x: float, origin: float) -> float:
    """x - origin. Python would round a large integer before it subtracts a float."""
    if type(x) is int and math.isfinite(origin):
        whole = int(origin)
        return (x - whole) - (origin - whole)
    return x - origin


def _log1p_change(x: float, origin: float, change: float) -> float:
    """log1p(x) - log1p(origin), and 0 where x is -1 or less."""
    if x <= -1:
        return 0.0
    step = change / (1 + origin)
    return math.log1p(step) if abs(step) < 0.5 else math.log((1 + x) / (1 + origin))
