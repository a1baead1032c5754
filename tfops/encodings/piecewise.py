"""The columns of PiecewiseLinear."""

import dataclasses
import itertools
from fractions import Fraction

import numpy as np

from tfops.encodings import scale
from tfops.encodings.encoding import Encoding
from tfops.encodings.table import Table, flag


@dataclasses.dataclass(frozen=True, eq=False)
class Piecewise(Encoding):
    """One feature's edges, as `as_edges` returns them. Zeros pad the bins to `min_bins`."""

    kind = "piecewise"
    edges: np.ndarray
    with_missing: bool = False
    min_bins: int = 0

    def tabulate(self) -> list[Table]:
        """For each bin, the line that is 0 at its lower edge and 1 at its upper edge."""
        finite = np.unique(self.edges[np.isfinite(self.edges)]).tolist()
        bounds = [Fraction(edge) for edge in finite or [0]]
        if len(bounds) == 1:
            bounds.append(bounds[0] + 1)
        ramps = [
            scale.Scale(lower, float(min(1 / (upper - lower), Fraction(1e300))))
            for lower, upper in itertools.pairwise(bounds)
        ]
        ramps += [scale.Scale(Fraction(0), 0.0)] * (self.min_bins - len(ramps))
        names = [f"bin{index}" for index in range(len(ramps))]
        bins = scale.lines(names, ramps, bounds=(0, 1))
        return [bins, flag()] if self.with_missing else [bins]
