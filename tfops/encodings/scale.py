"""(p(x) - mean) / std, arranged so that no step subtracts two rounded, nearly equal numbers."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from tfops.encodings.table import Table

NAMED_PREPROCESSING = ("log1p", "square")

Preprocessing = str | Callable[[Any], Any] | None


@dataclasses.dataclass(frozen=True)
class Scale:
    """The line (x - centre) * factor. The centre is exact, so that int64 values keep every bit."""

    centre: Fraction
    factor: float


def lines(names: Sequence[str], scales: Sequence[Scale], **fields: Any) -> Table:
    """A table with a line for each column."""
    highs = [float(each.centre) for each in scales]
    lows = [float(each.centre - Fraction(high)) for each, high in zip(scales, highs, strict=True)]
    rows = np.zeros((1, len(names)), np.float32)
    slopes = [[each.factor for each in scales]]
    return Table(names, rows, slopes=np.array(slopes), origins=np.array([highs, lows]), **fields)


def trend(low: float, high: float, reach: int = 0, **fields: Any) -> Table:
    """A line with a variance of 1 on values that are evenly spread from `low` to `high`.

    It goes on for `reach` times that range beyond either end, and is then level.
    """
    first = Fraction(low)
    last = Fraction(high)
    at_end = math.sqrt(3)
    line = Scale((first + last) / 2, 2 * at_end / (last - first) if last > first else 0.0)
    bound = at_end * (1 + 2 * reach)
    return lines(["trend"], [line], bounds=(-bound, bound), **fields)


def z_scale(edges: np.ndarray, eps: float, preprocessing: Preprocessing) -> Scale:
    """The scale of z, from the finite edges.

    With a named `p`, the centre is the x at which p(x) is the mean. With a function, it
    is the mean itself.
    """
    edges = edges[np.isfinite(edges)]
    if not edges.size:
        return Scale(Fraction(0), 1.0)
    points = edges
    if callable(preprocessing):
        points = np.asarray(preprocessing(edges.astype(np.float32)), np.float64)
    # Measured from a middle point, and halved so that no difference overflows.
    pivot = Fraction(np.nan_to_num(points[len(points) // 2]).item())
    with np.errstate(all="ignore"):
        if points.dtype.kind == "f":
            half = points / 2 - float(pivot) / 2
        else:
            half = (points.astype(object) - int(pivot)).astype(np.float64) / 2
        if preprocessing == "square":
            half = half * (points + float(pivot))
        elif preprocessing == "log1p":
            half = _log1p_change(points, 2 * half, float(pivot)) / 2
    if not np.isfinite(half).all():
        raise ValueError(
            "`preprocessing_fn` must be finite at every edge. Received "
            f"{preprocessing!r}, which is not at {edges[np.isfinite(half).argmin()]}."
        )
    unit = float(np.abs(half).max())
    if not unit:
        return Scale(pivot, 1.0)
    mean, std = (2 * float(moment(half / unit)) * unit for moment in (np.mean, np.std))
    if preprocessing == "square":
        root = math.copysign(math.sqrt(max(float(pivot) ** 2 + mean, 0)), pivot)
        mean = mean / (float(pivot) + root) if root else 0.0
    elif preprocessing == "log1p":
        mean = (1 + float(pivot)) * math.expm1(mean)
    return Scale(pivot + Fraction(mean), 1 / max(std + eps, 1e-300))


def _log1p_change(x: np.ndarray, distance: np.ndarray, centre: float) -> np.ndarray:
    """log1p(x) - log1p(centre), and NaN where x is -1 or less."""
    step = distance / np.float64(1 + centre)
    change = np.where(np.abs(step) < 0.5, np.log1p(step), np.log((1.0 + x) / (1 + centre)))
    return np.where(x > -1, change, np.nan)
