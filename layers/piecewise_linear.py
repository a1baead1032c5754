"""The PiecewiseLinear layer."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfops.encodings import Piecewise
from tfops.encodings.edges import as_edges, with_extremes
from tfops.layers.backend.framework import keras
from tfops.layers.base.fitted import Entry, FittedLayer


@keras.utils.register_keras_serializable(package="tfops")
class PiecewiseLinear(FittedLayer):
    """Gives each bin a column: 0 below the bin, 1 above it, and a straight line across it.

    >>> from tfops.layers import PiecewiseLinear
    >>> PiecewiseLinear([0, 10, 100, 1000])([55]).numpy()
    array([[1. , 0.5, 0. ]], dtype=float32)

    Args:
        edges: The bins' sorted bounds, both ends included, or one such list for each column.
            Repeats count once. A lone edge e makes the bin from e to e + 1.
        num_quantiles: `adapt` fits this many bins from the least value to the greatest, and
            fewer where ties merge them. A vocabulary's edges are thinned to as many.
        with_missing: Adds a column that is 1 for NaN. NaN gives 0 in every bin.
        distinct: `adapt` counts each distinct value once.
        axis: -1 makes `adapt` fit each column of a matrix apart; None pools all values.
        flatten: Merges the new axis into the input's last one, ready for a Dense layer.
            Without it, zeros pad each column's bins to the longest.
    """

    setting_names = (*FittedLayer.setting_names, "with_missing")

    def __init__(
        self,
        edges: Entry | None = None,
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

    def _define(self, parts: Sequence[np.ndarray]) -> list[Piecewise]:
        encodings = [Piecewise(edges, self.with_missing) for edges in parts]
        if self.flatten or len(parts) == 1:
            return encodings
        longest = max(len(each.names) for each in encodings) - self.with_missing
        return [Piecewise(edges, self.with_missing, longest) for edges in parts]

    def _part_of(self, feature: Entry) -> np.ndarray:
        return as_edges(np.unique(with_extremes(feature, self.num_quantiles)))
