"""The columns of PiecewiseLinear."""

import dataclasses
import functools
import itertools
from fractions import Fraction

import numpy as np

from tfops.encodings.scale import Scale


@dataclasses.dataclass(frozen=True, eq=False)
class Piecewise:
    """One feature's edges, as `as_edges` returns them. Zeros pad the bins to `min_bins`."""

    edges: np.ndarray
    with_missing: bool = False
    min_bins: int = 0

    @functools.cached_property
    def ramps(self) -> tuple[Scale, ...]:
        """For each bin, the line that is 0 at its lower edge and 1 at its upper edge."""
        finite = np.unique(self.edges[np.isfinite(self.edges)]).tolist()
        bounds = [Fraction(edge) for edge in finite or [0]]
        if len(bounds) == 1:
            bounds.append(bounds[0] + 1)
        ramps = [
            Scale(lower, float(min(1 / (upper - lower), Fraction(1e300))))
            for lower, upper in itertools.pairwise(bounds)
        ]
        return (*ramps, *[Scale(Fraction(0), 0.0)] * (self.min_bins - len(ramps)))

    @property
    def names(self) -> tuple[str, ...]:
        """The columns, in order."""
        bins = tuple(f"bin{index}" for index in range(len(self.ramps)))
        return (*bins, "missing") if self.with_missing else bins

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """The columns of `x`, on a new last axis."""
        with np.errstate(all="ignore"):
            columns = [np.clip(ramp.distance(x) * ramp.factor, 0, 1) for ramp in self.ramps]
        if self.with_missing:
            columns.append(np.isnan(x))
        return np.nan_to_num(np.stack(columns, axis=-1)).astype(np.float32)
