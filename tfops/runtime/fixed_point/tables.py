"""Takes one integer feature through its tables and into the first dense layer.

`tfops.encodings.Table` defines the fields.
"""

from __future__ import annotations

import bisect

from tfops.runtime import scalar_tables
from tfops.runtime.fixed_point.network import VALUE_SCALE, Dense

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    Product = Callable[[int], int]
    ReadArray = Callable[[dict[str, Any]], Sequence[Any]]


class Shares(dict[int, int]):
    """A feature's value -> what it adds to the first layer's sum, beyond what 0 adds.

    A feature takes few values in one module, so each is worked out once. Most are 0.
    """

    def __init__(self, feature: dict[str, Any], read: ReadArray, layer: Dense, row: int) -> None:
        self.width, self._products = 0, []
        for stored in feature["tables"]:
            table = stored | {
                key: read(stored[key]) for key in stored.keys() & scalar_tables.ARRAYS
            }
            weights = layer.rows[row + self.width :][: len(table["names"])]
            self._products.append(_ramps(table, weights) or _product(table, weights, layer))
            self.width += len(table["names"])
        self.at_zero = sum([product(0) for product in self._products])

    def __missing__(self, value: int) -> int:
        share = self[value] = sum([product(value) for product in self._products]) - self.at_zero
        return share


def _product(table: dict[str, Any], weights: Sequence[int], layer: Dense) -> Product:
    columns = scalar_tables.evaluator(table, least=-(2**63))
    return lambda x: layer.product(weights, columns(x))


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
        part = min(max(scalar_tables.distance(x, starts[at]) * slopes[at], 0), 1)
        return below[at] * int(VALUE_SCALE) + int(part * VALUE_SCALE) * weights[at]

    return product
