"""(p(x) - mean) / std, arranged so that no step subtracts two rounded, nearly equal numbers."""

import dataclasses
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

# Far beyond any real z, and far enough below float32's largest for a network to stay finite.
Z_LIMIT = 1e30
FLOAT32_MAX = float(np.finfo(np.float32).max)
NAMED_PREPROCESSING = ("log1p", "square")

Preprocessing = str | Callable[[Any], Any] | None


@dataclasses.dataclass(frozen=True)
class Scale:
    """The line (x - centre) * factor. The centre is exact, so that int64 values keep every bit."""

    centre: Fraction
    factor: float

    @property
    def needs_float64(self) -> bool:
        """Whether the constants lie outside float32's range."""
        return abs(self.centre) > 1e30 or not (self.factor == 0 or 1e-30 < self.factor < 1e30)

    @property
    def reach(self) -> float:
        """The distance from the centre at which the line stops rising."""
        largest = float(np.finfo(np.float64).max) if self.needs_float64 else FLOAT32_MAX
        return min(Z_LIMIT / self.factor, largest) if self.factor else largest

    def distance(self, x: np.ndarray) -> np.ndarray:
        """x - centre, in float64."""
        high = float(self.centre)
        low = float(self.centre - Fraction(high))
        if x.dtype.kind in "iu" and x.dtype.itemsize == 8:
            last_bits = x % 4096
            return ((x - last_bits).astype(np.float64) - high) + (last_bits - low)
        return (x.astype(np.float64) - high) - low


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
            half = Scale(pivot, 1.0).distance(points) / 2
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


def z_score(x: np.ndarray, scale: Scale, preprocessing: Preprocessing) -> np.ndarray:
    """z in float64. It is 0 where x or p(x) is undefined."""
    with np.errstate(all="ignore"):
        if callable(preprocessing):
            x = np.asarray(preprocessing(x.astype(np.float32)))
        change, centre = scale.distance(x), float(scale.centre)
        if preprocessing == "square":
            change = change * (x.astype(np.float64) + centre)
        elif preprocessing == "log1p":
            x = np.minimum(x.astype(np.float64), FLOAT32_MAX)
            change = np.minimum(_log1p_change(x, change, centre), math.log(FLOAT32_MAX))
        else:
            change = np.clip(change, -scale.reach, scale.reach)
        z = np.clip(change * scale.factor, -Z_LIMIT, Z_LIMIT)
    return np.where(np.isnan(z), 0.0, z)


def _log1p_change(x: np.ndarray, distance: np.ndarray, centre: float) -> np.ndarray:
    """log1p(x) - log1p(centre), and NaN where x is -1 or less."""
    step = distance / np.float64(1 + centre)
    change = np.where(np.abs(step) < 0.5, np.log1p(step), np.log((1.0 + x) / (1 + centre)))
    return np.where(x > -1, change, np.nan)
