"""The column of QuantileTransform, and its inverse."""

import dataclasses
import functools
import math
import statistics
from typing import Any

import numpy as np

from tfops.encodings.edges import with_extremes
from tfops.encodings.encoding import Encoding
from tfops.encodings.table import Table, through

OUTPUTS = ("uniform", "normal", "centred")
_NORMAL = statistics.NormalDist()
# A normal output stops at this share from either end, as scikit-learn's does.
_TAIL = 1e-7
# Knots this far apart in z keep straight lines within 0.002 of the normal's curve.
_Z_STEP = 0.05


@dataclasses.dataclass(frozen=True, eq=False)
class Transform(Encoding):
    """A value's rank, interpolated between `edges`, the quantiles at equal steps from 0 to 1.

    A repeated quantile gets the middle of its ranks. As in scikit-learn, a uniform or normal
    output instead gives the least value rank 0 and the greatest rank 1. "centred" is the rank
    with a mean of 0 and a variance of 1. NaN gets the middle rank, and stays NaN in the inverse.
    """

    kind = "transform"
    edges: np.ndarray
    output: str = "uniform"
    inverse: bool = False

    @classmethod
    def of(cls, feature: Any, output: str = "uniform") -> "Transform":
        """From a vocabulary's entry: its least value, its edges and its greatest value."""
        return cls(with_extremes(feature), output)

    def tabulate(self) -> list[Table]:
        knots = np.resize(self.edges.astype(np.float64), max(len(self.edges), 2))
        ranks = np.linspace(0, 1, len(knots))
        first, after = (knots.searchsorted(knots, side) for side in ("left", "right"))
        middles = (ranks[first] + ranks[after - 1]) / 2
        if self.output != "centred":
            middles[after == len(knots)], middles[first == 0] = 1, 0
        if self.output == "normal":
            fine, values = _normal_grid(len(knots))
            at = ranks.searchsorted(fine, "right") - 1
            on, tied = values.copy(), (after - first)[at] > 1
            distinct, places = np.unique(middles[at][tied], return_inverse=True)
            on[tied] = _normal(distinct)[places]
            knots = np.maximum.accumulate(np.interp(fine, ranks, knots))
        else:
            shift, factor = (0.5, math.sqrt(12)) if self.output == "centred" else (0, 1)
            values, on = (ranks - shift) * factor, (middles - shift) * factor
        if self.inverse:
            return [through(("value",), values, knots, missing=np.array([np.nan], "f4"))]
        missing = np.array([0.5 if self.output == "uniform" else 0], "f4")
        return [through(("rank",), knots, values, on[:, None], missing=missing, round_cuts=True)]


def _normal(ranks: np.ndarray) -> np.ndarray:
    return np.array([_NORMAL.inv_cdf(rank) for rank in ranks.clip(_TAIL, 1 - _TAIL).tolist()])


@functools.lru_cache(8)
def _normal_grid(count: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` equal ranks with more between them where the normal's curve bends, and their z."""
    steps = [_NORMAL.cdf(z) for z in np.arange(-5.15, 5.16, _Z_STEP).tolist()]
    ranks = np.linspace(0, 1, count)
    gaps = np.diff(_normal(ranks))[ranks.searchsorted(steps, "right") - 1]
    apart = np.abs((np.array(steps) * (count - 1) + 0.5) % 1 - 0.5) > 1e-9
    fine = np.union1d(ranks, np.array(steps)[(gaps > _Z_STEP) & apart])
    return fine, _normal(fine)
