"""The columns that a policy gets for the features of its candidates."""

import dataclasses
import math

import numpy as np

from tfops.encodings.encoding import Encoding
from tfops.encodings.table import Table, through
from tfops.encodings.transform import Transform

# Knots this far apart keep straight lines within 0.002 of the logarithm's curve.
_STEP = 0.125
_MOST_KNOTS = 256
# Columns go on this far past the values seen, in natural logarithms, and are level from there.
_MARGIN = 1.0


@dataclasses.dataclass(frozen=True, eq=False)
class Magnitude(Encoding):
    """A value's centred rank, its logarithm and the value itself, the last two standardized.

    Rules that choose among candidates compare ratios, products and sums, and the winner lies in
    a tail, where ranks are crowded. A ratio is a straight line in the logarithms, and a sum in
    the values. `edges` run from the least value to the greatest. NaN gives zeros.
    """

    edges: np.ndarray

    def tabulate(self) -> list[Table]:
        (rank,) = Transform(self.edges, "centred").tabulate()
        edges = self.edges.astype(np.float64).clip(-1e100, 1e100)
        # asinh is a logarithm above its unit, and also takes zero and negative values.
        unit = _unit(edges)
        logs = np.arcsinh(edges / unit)
        low, high = logs[0] - _MARGIN, logs[-1] + _MARGIN
        grid = np.linspace(low, high, min(math.ceil((high - low) / _STEP) + 1, _MOST_KNOTS))
        knots = np.sinh(grid) * unit
        columns = np.stack([_standardized(grid, logs), _standardized(knots, edges)], axis=1)
        return [rank, through(("log", "z"), knots, columns, round_cuts=True)]


def _unit(edges: np.ndarray) -> float:
    """Well below every value of a feature that keeps its sign, and a typical size otherwise."""
    sizes = np.abs(edges[edges != 0])
    if not sizes.size:
        return 1.0
    if edges[0] < 0 < edges[-1]:
        return float(np.median(sizes))
    return max(sizes.min() / 8, sizes.max() * 1e-30, 1e-300)


def _standardized(values: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """A constant feature gives zeros, so that nothing blows up when it starts to move."""
    if quantiles[0] == quantiles[-1]:
        return np.zeros_like(values)
    return (values - quantiles.mean()) / (quantiles.std() or 1.0)
