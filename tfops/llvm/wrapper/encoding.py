"""The layers' columns for one integer, in plain Python. `tfops.columns` defines them."""

from __future__ import annotations

import bisect
import math

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    Encode = Callable[[int], Sequence[float]]
    ReadArray = Callable[[dict[str, Any]], Sequence[float]]


def encoder(feature: dict[str, Any], read_array: ReadArray) -> Encode:
    """The function for a feature of an `encode` node, or NotImplementedError."""
    kind, settings = feature["kind"], feature["settings"]
    if kind == "raw":
        return lambda x: (x,)
    if kind == "piecewise":
        return _piecewise(read_array(settings["edges"]), settings)
    if kind == "quantile" and feature.get("preprocessed") is None:
        z = _z_score(feature["z"], settings["preprocessing"]) if settings["with_z_score"] else None
        return _quantile(read_array(settings["edges"]), settings, z)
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


def _piecewise(edges: Sequence[float], settings: dict[str, Any]) -> Encode:
    bounds = sorted(set(filter(math.isfinite, edges))) or [0]
    if len(bounds) == 1:
        bounds.append(bounds[0] + 1)
    bins = list(zip(bounds, bounds[1:], strict=False))
    zeros = [0.0] * (max(settings["min_bins"] - len(bins), 0) + settings["with_missing"])

    def encode(x: int) -> list[float]:
        ramps = [1.0 if x >= b else 0.0 if x <= a else (x - a) / (b - a) for a, b in bins]
        return ramps + zeros

    return encode
