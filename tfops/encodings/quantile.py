"""The columns of QuantileNormalize."""

import dataclasses
import functools

import numpy as np
from numpy.typing import DTypeLike

from tfops.encodings.edges import comparison_dtype, thresholds
from tfops.encodings.scale import Preprocessing, Scale, z_scale, z_score

MISSING_Q = 0.5


@dataclasses.dataclass(frozen=True, eq=False)
class Quantile:
    """One feature's edges, as `as_edges` returns them, and the layer's settings."""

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
    def names(self) -> tuple[str, ...]:
        """The columns, in order."""
        present = {
            "q": self.with_quantile,
            "q2": self.with_quantile,
            "sqrt_q": self.with_quantile and self.with_sqrt,
            "z": self.with_z_score,
            "missing": self.with_missing,
        }
        return tuple(name for name, wanted in present.items() if wanted)

    @functools.cached_property
    def scale(self) -> Scale:
        """The constants of z."""
        return z_scale(self.edges, self.eps, self.preprocessing)

    def steps(self, dtype: DTypeLike) -> tuple[np.ndarray, np.ndarray]:
        """q as a step function of values of `dtype`: `q[np.searchsorted(cuts, x, "right")]`.

        Returns `cuts`, which are distinct and of `comparison_dtype(dtype)`, and `q`.
        """
        edges, compared = self.edges, comparison_dtype(dtype)
        if self.round_edges and compared.kind == "f":
            with np.errstate(over="ignore", under="ignore"):
                edges = edges.astype(dtype).astype(np.float64)
        sides = (False, True) if self.ties == "mid" else (False,)
        every = np.concatenate([thresholds(edges, compared, strict=side) for side in sides])
        cuts, repeats = np.unique(every, return_counts=True)
        return cuts, np.append(0, np.cumsum(repeats)) / (len(edges) * len(sides))

    def rows(self, q: np.ndarray, *, missing: bool | np.ndarray = False) -> np.ndarray:
        """The float32 columns for each q, with zero in place of z."""
        q = np.where(missing, MISSING_Q, q)
        columns = {"q": q, "q2": q * q, "sqrt_q": np.sqrt(q), "z": 0, "missing": missing}
        stacked = [np.broadcast_to(np.asarray(columns[name]), q.shape) for name in self.names]
        return np.stack(stacked, axis=-1).astype(np.float32)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """The columns of `x`, on a new last axis."""
        cuts, q = self.steps(x.dtype)
        x = x.astype(cuts.dtype)
        columns = self.rows(q[np.searchsorted(cuts, x, "right")], missing=np.isnan(x))
        if self.with_z_score:
            columns[..., self.names.index("z")] = z_score(x, self.scale, self.preprocessing)
        return columns
