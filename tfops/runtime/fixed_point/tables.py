"""Takes one integer feature through its tables and into the first dense layer.

`tfops.encodings.Table` defines the fields.
"""

from __future__ import annotations

import bisect
import math

from tfops.runtime.fixed_point.network import VALUE_SCALE, Dense

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    Encode = Callable[[int], Sequence[float]]
    Product = Callable[[int], int]
    ReadArray = Callable[[dict[str, Any]], Sequence[Any]]

_ARRAYS = {"rows", "cuts", "slopes", "strict", "origins", "missing"}


class Shares(dict[int, int]):
    """A feature's value -> what it adds to the first layer's sum, beyond what 0 adds.

    A feature takes few values in one module, so each is worked out once. Most are 0.
    """

    def __init__(self, feature: dict[str, Any], read: ReadArray, layer: Dense, row: int) -> None:
        self.width, self._products = 0, []
        for stored in feature["tables"]:
            table = {key: read(each) if key in _ARRAYS else each for key, each in stored.items()}
            weights = layer.rows[row + self.width :][: len(table["names"])]
            self._products.append(_ramps(table, weights) or _product(table, weights, layer))
            self.width += len(table["names"])
        self.at_zero = sum([product(0) for product in self._products])

    def __missing__(self, value: int) -> int:
        share = self[value] = sum([product(value) for product in self._products]) - self.at_zero
        return share


def _product(table: dict[str, Any], weights: Sequence[int], layer: Dense) -> Product:
    if table.get("period") or table.get("least_is_missing") or table.get("warp") == "given":
        raise NotImplementedError
    width, rows, slopes = len(weights), table["rows"], table.get("slopes")
    cuts, strict, warp = table.get("cuts", ()), table.get("strict"), table.get("warp")
    origins = table.get("origins") or [0.0] * 2 * width
    low, high = table.get("bounds", (-1e30, 1e30)) or (-math.inf, math.inf)

    def product(x: int) -> int:
        k = bisect.bisect_right(cuts, x)
        if strict:
            k = bisect.bisect_right(strict, False, bisect.bisect_left(cuts, x), k)
        columns = list(rows[k * width : (k + 1) * width])
        for at in range(width) if slopes else ():
            origin, rest = (cuts[max(k - 1, 0)], 0) if cuts else origins[at::width]
            if slope := slopes[k * width + at]:  # type: ignore[index]
                change = _change(x, origin, rest, warp)
                columns[at] = min(max(columns[at] + slope * change, low), high)
        return layer.product(weights, columns)

    return product


def _change(x: int, origin: float, rest: float, warp: str | None) -> float:
    change = (x - int(origin)) - (origin - int(origin)) - rest
    if warp == "log1p":
        return math.log((1 + x) / (1 + origin)) if x > -1 else 0.0
    return change * (x + origin) if warp == "square" else change


def _ramps(table: dict[str, Any], weights: Sequence[int]) -> Product | None:
    """A short cut for lines from 0 to 1 that rise one after another, so that one is under way."""
    if table.keys() != {"names", "rows", "slopes", "origins", "bounds"} or any(table["rows"]):
        return None
    slopes, origins = [slope for slope in table["slopes"] if slope], table["origins"]
    starts, rests = origins[: len(slopes)], origins[len(weights) :]
    gaps = zip(starts, starts[1:], slopes, strict=False)
    in_turn = all((after - start) * slope > 1 - 1e-9 for start, after, slope in gaps)
    if table["bounds"] != [0, 1] or any(rests) or not in_turn:
        return None
    if min(table["slopes"][: len(slopes)], default=0) <= 0:
        return None
    below = [0]
    for row in weights:
        below.append(below[-1] + row)

    def product(x: int) -> int:
        at = max(bisect.bisect_right(starts, x) - 1, 0)
        part = min(max(_change(x, starts[at], 0, None) * slopes[at], 0), 1)
        return below[at] * int(VALUE_SCALE) + int(part * VALUE_SCALE) * weights[at]

    return product
