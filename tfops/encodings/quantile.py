"""The columns of QuantileNormalize."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tfops.encodings.encoding import Encoding
from tfops.encodings.scale import Preprocessing, Scale, lines, z_scale
from tfops.encodings.table import Table, flag

MISSING_Q = 0.5


@dataclasses.dataclass(frozen=True, eq=False)
class Quantile(Encoding):
    """One feature's edges, as `as_edges` returns them, and the layer's settings."""

    kind = "quantile"
    edges: np.ndarray
    with_quantile: bool = True
    with_sqrt: bool = True
    with_z_score: bool = True
    with_missing: bool = False
    ties: str = "upper"
    eps: float = 1e-8
    preprocessing: Preprocessing = None
    round_edges: bool = False

    @property
    def function(self) -> Callable[[Any], Any] | None:
        return self.preprocessing if callable(self.preprocessing) and self.with_z_score else None

    @functools.cached_property
    def scale(self) -> Scale:
        """The constants of z."""
        return z_scale(self.edges, self.eps, self.preprocessing)

    def tabulate(self, scale: Scale | None = None) -> list[Table]:
        """`scale` stands in for a function that is not at hand."""
        tables = [self._ranks()] if self.with_quantile else []
        if self.with_z_score:
            warp = "given" if callable(self.preprocessing) else self.preprocessing
            tables.append(lines(("z",), [scale or self.scale], warp=warp))
        return [*tables, flag()] if self.with_missing else tables

    def _ranks(self) -> Table:
        cuts, strict = self.edges, None
        if self.ties == "mid":  # Each edge counts a half when it is reached, and when passed.
            order = np.argsort(np.r_[cuts, cuts], kind="stable")
            cuts, strict = np.r_[cuts, cuts][order], order >= len(cuts)
        names = ("q", "q2", "sqrt_q")[: 2 + self.with_sqrt]
        rows, missing = _rows(len(cuts), len(names))
        return Table(names, rows, cuts, missing=missing, strict=strict, round_cuts=self.round_edges)


@functools.lru_cache(64)
def _rows(cuts: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Features with as many edges get the same array, and so share it in a graph."""
    q = np.append(np.arange(cuts + 1) / cuts, MISSING_Q)
    rows = np.stack([q, q * q, np.sqrt(q)][:width], axis=1).astype(np.float32)
    return rows[:-1], rows[-1]
