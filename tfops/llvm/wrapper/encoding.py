"""Takes one integer feature through its columns and into the first dense layer, in plain Python.

`tfops.encodings` defines the columns.
"""

from __future__ import annotations

import bisect
import math

from tfops.llvm.wrapper.network import VALUE_SCALE, Dense

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    Encode = Callable[[int], Sequence[float]]
    ReadArray = Callable[[dict[str, Any]], Sequence[float]]


class Shares(dict[int, int]):
    """A feature's value -> what it adds to the first layer's sum, beyond what 0 adds.

    A feature takes few values in one module, so each is worked out once. Most are 0.
    """

    def __init__(self, width: int, product: Callable[[int], int]) -> None:
        self.width, self.at_zero, self._product = width, product(0), product

    def __missing__(self, value: int) -> int:
        share = self[value] = self._product(value) - self.at_zero
        return share


def shares(feature: dict[str, Any], read_array: ReadArray, layer: Dense, first_row: int) -> Shares:
    """The shares of a feature of an `encode` node, or NotImplementedError."""
    kind, settings, rows = feature["kind"], feature["settings"], layer.rows[first_row:]
    if kind == "raw":
        return Shares(1, lambda x: layer.product(rows, (x,)))
    if kind == "piecewise":
        return _piecewise(read_array(settings["edges"]), settings, rows)
    if kind == "quantile" and feature.get("preprocessed") is None:
        z = _z_score(feature["z"], settings["preprocessing"]) if settings["with_z_score"] else None
        encode = _quantile(read_array(settings["edges"]), settings, z)
        return Shares(len(encode(0)), lambda x: layer.product(rows, encode(x)))
    raise NotImplementedError


def _quantile(
    edges: Sequence[float], settings: dict[str, Any], z: Callable[[int], float] | None
) -> Encode:
    def encode(x: int) -> list[float]:
        columns = []
        if settings["with_quantile"]:
            upper = bisect.bisect_right(edges, x)
            lower = bisect.bisect_left(edges, x) if settings["ties"] == "mid" else upper
            q = (lower + upper) / (2 * len(edges))
            columns = [q, q * q, math.sqrt(q)] if settings["with_sqrt"] else [q, q * q]
        if z:
            columns.append(z(x))
        return columns + [0.0] * settings["with_missing"]

    return encode


def _z_score(scale: dict[str, Any], preprocessing: str | None) -> Callable[[int], float]:
    (numerator, denominator), factor = scale["centre"], scale["factor"]
    centre = numerator / denominator

    def linear(x: int) -> float:
        return (x * denominator - numerator) / denominator * factor

    if preprocessing is None:
        return linear
    if preprocessing == "square":
        return lambda x: linear(x) * (x + centre)
    if preprocessing == "log1p":
        return lambda x: math.log((1 + x) / (1 + centre)) * factor if x > -1 else 0.0
    raise NotImplementedError


def _piecewise(edges: Sequence[float], settings: dict[str, Any], rows: list[int]) -> Shares:
    bounds = sorted(filter(math.isfinite, set(edges))) or [0]
    if len(bounds) == 1:
        bounds.append(bounds[0] + 1)
    # The bins below a value's own are all 1, and those above it 0.
    bins, below = len(bounds) - 1, [0]
    for row in rows[:bins]:
        below.append(below[-1] + row)

    def product(x: int) -> int:
        at = min(max(bisect.bisect_right(bounds, x) - 1, 0), bins - 1)
        part = min(max((x - bounds[at]) / (bounds[at + 1] - bounds[at]), 0), 1)
        return below[at] * int(VALUE_SCALE) + int(part * VALUE_SCALE) * rows[at]

    return Shares(max(settings["min_bins"], bins) + settings["with_missing"], product)
