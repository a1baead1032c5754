"""The PiecewiseLinear layer."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.encodings import Piecewise
from tfops.encodings.edges import as_edges
from tfops.layers.fitted import FittedLayer


@tf.keras.utils.register_keras_serializable(package="tfops")
class PiecewiseLinear(FittedLayer):
    """Gives each bin a column: 0 below the bin, 1 above it, and a straight line across it.

    >>> PiecewiseLinear([0, 10, 100, 1000])([55]).numpy()
    array([[1. , 0.5, 0. ]], dtype=float32)

    Args:
        edges: The bins' sorted bounds, both ends included, or one such list for each column.
            Repeats count once. A lone edge e makes the bin from e to e + 1.
        num_quantiles: `adapt` fits this many bins from the least value to the greatest, and
            fewer where ties merge them.
        with_missing: Adds a column that is 1 for NaN. NaN gives 0 in every bin.
        distinct: `adapt` counts each distinct value once.
        axis: -1 makes `adapt` fit each column of a matrix apart; None pools all values.
        flatten: Merges the new axis into the input's last one, ready for a Dense layer.
            Without it, zeros pad each column's bins to the longest.
    """

    def __init__(
        self,
        edges: Any = None,
        num_quantiles: int = 32,
        *,
        with_missing: bool = False,
        distinct: bool = False,
        axis: int | None = -1,
        flatten: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_quantiles, distinct=distinct, axis=axis, flatten=flatten, **kwargs)
        self.with_missing = bool(with_missing)
        self._accept(edges)

    def _settings(self) -> dict[str, Any]:
        return {**super()._settings(), "with_missing": self.with_missing}

    def _define(self, lists: Sequence[np.ndarray]) -> list[Piecewise]:
        definitions = [Piecewise(edges, self.with_missing) for edges in lists]
        if self.flatten or len(lists) == 1:
            return definitions
        longest = max(len(each.ramps) for each in definitions)
        return [Piecewise(edges, self.with_missing, longest) for edges in lists]

    def _edges_from(self, feature: Any) -> np.ndarray:
        """The feature's extremes, and the edges that lie nearest to k / `num_quantiles`."""
        edges = super()._edges_from(feature)
        ends = [getattr(feature, end, None) for end in ("min", "max")]
        least, most = (
            edges.dtype.type(end) if end is not None and math.isfinite(end) else edge
            for end, edge in zip(ends, edges[[0, -1]], strict=True)
        )
        if len(edges) >= self.num_quantiles:
            shares = np.arange(1, self.num_quantiles) / self.num_quantiles
            edges = edges[np.rint(shares * (len(edges) + 1)).astype(int) - 1]
        return as_edges(np.unique(np.r_[least, edges, most]))
