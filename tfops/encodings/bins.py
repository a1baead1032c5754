"""The columns of LearnedBins."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np

from tfops.encodings.edges import as_edges
from tfops.encodings.encoding import Encoding, Rows
from tfops.encodings.table import Table, through

# The two smooth terms start within this of zero. Every other weight starts at zero, so the model
# begins smooth, and adds detail only where the data asks for it.
SPREAD = 0.1
# The steps share this height, so that their number does not change the pace of learning.
_STEPS_HEIGHT = 16


@dataclasses.dataclass(frozen=True, eq=False)
class Bins(Encoding):
    """A learned row at each distinct edge, a straight line between rows, and a row for NaN.

    `edges` are quantiles at equal steps from the least value to the greatest. The weights are not
    the rows themselves but a map of the rank, of z, and of a step across each bin.

    `outer_edges` were added later, each beyond all before it. The old terms are level out there,
    and each new bin has a step of its own, so the old weights keep their meaning.
    """

    edges: np.ndarray
    dim: int
    most_bins: int
    members: int = 1
    outer_edges: Sequence[float] = ()

    @property
    def inner_bins(self) -> int:
        return len(np.unique(self.edges)) - 1

    @functools.cached_property
    def knots(self) -> np.ndarray:
        if not self.outer_edges:
            return self.edges
        return as_edges(np.sort(np.r_[self.edges, self.outer_edges]))

    def tabulate(self) -> list[Table]:
        knots = np.unique(self.knots)
        last_row = np.array([len(knots)], np.float32)
        return [through(("position",), knots, np.arange(len(knots)), missing=last_row)]

    @functools.cached_property
    def rows(self) -> Rows:
        knots, repeats = np.unique(self.edges, return_counts=True)
        count, shares = len(knots), repeats / len(self.edges)
        below = shares.cumsum()
        # The extremes are left out of z's scale, unless they are all that differs.
        unit = (knots / 2 - knots[0] / 2) / (knots[-1] / 2 - knots[0] / 2 or 1)
        points = unit.repeat(repeats)
        points = points[1:-1] if len(points) > 3 and points[1] < points[-2] else points
        z = (unit - points.mean()) / max(points.std(), 1e-100)
        steps = np.tri(count, count - 1, -1) - (1 - below[:-1])
        basis = np.zeros((count + 1, self.most_bins + 3), np.float32)
        basis[:-1, 0] = (below - shares / 2 - 0.5) * math.sqrt(12)
        basis[:-1, 1] = z / np.hypot(1, z / 3)
        basis[-1, 2] = 1
        height = _STEPS_HEIGHT / max(count - 1, 4)
        basis[:-1, 3 : count + 2] = steps * height
        every = np.unique(self.knots)
        basis = basis[np.r_[knots.searchsorted(every).clip(max=count - 1), count]]
        for column, edge in enumerate(self.outer_edges, count + 2):
            basis[:-1, column] = (every >= edge if edge > knots[-1] else every <= edge) * height
        spread = np.r_[SPREAD, SPREAD, np.zeros(self.most_bins + 1)]
        names = [f"learned{at}" for at in range(self.dim)] * self.members
        return Rows(names, len(basis), spread, basis, members=self.members)
