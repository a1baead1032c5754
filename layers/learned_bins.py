"""The LearnedBins layer."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfops.arguments import require_counts
from tfops.encodings.bins import Bins
from tfops.encodings.edges import as_edges, with_extremes
from tfops.layers.backend.framework import Shape, keras
from tfops.layers.base.fitted import Entry, FittedLayer
from tfops.layers.base.stateful import State

MAX_BINS = 1024


@keras.utils.register_keras_serializable(package="tfops")
class LearnedBins(FittedLayer):
    """Gives each number `dim` trainable columns, which run in a straight line across each bin.

    The columns start as a smooth function of the value, and training adds detail where the data
    asks for it. They are level beyond the end edges. NaN has trainable columns of its own.

    >>> from tfops.layers import LearnedBins
    >>> layer = LearnedBins([0, 10, 100], dim=3)
    >>> at_10, at_55, at_100 = layer([10, 55, 100]).numpy()
    >>> at_55.shape, bool(abs(at_55 - (at_10 + at_100) / 2).max() < 1e-6)
    ((3,), True)

    Args:
        edges: The bins' sorted bounds, both ends included, or one such list for each column.
            Leave them out to `adapt` them.
        num_quantiles: `adapt` fits this many bins, and fewer where ties merge them. The limit
            is 1,024.
        dim: The number of columns for each value.
        members: Gives `dim` columns this many times over, with weights apart, for an ensemble.
        distinct: `adapt` counts each distinct value once.
        axis: -1 makes `adapt` fit each column of a matrix apart; None pools all values.
        flatten: Merges the new axis into the input's last one, ready for a Dense layer.
        outer_edges: More bounds outside `edges`, in the order in which they were added. A trained
            TableEncoder sets them when it is adapted again.
    """

    setting_names = (*FittedLayer.setting_names, "dim", "members")

    def __init__(
        self,
        edges: Entry | None = None,
        num_quantiles: int = 32,
        dim: int = 8,
        *,
        members: int = 1,
        distinct: bool = False,
        axis: int | None = -1,
        flatten: bool = False,
        outer_edges: Sequence[float] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(num_quantiles, distinct=distinct, axis=axis, flatten=flatten, **kwargs)
        require_counts(1, dim=dim, members=members)
        if num_quantiles > MAX_BINS:
            raise ValueError(
                f"`num_quantiles` must be {MAX_BINS:,} or less. Received {num_quantiles}."
            )
        self.dim, self.members = int(dim), int(members)
        self._outer_edges = np.array(outer_edges)
        self._accept(edges)

    @property
    def outer_edges(self) -> list[float]:
        return self._outer_edges.tolist()

    def build(self, input_shape: Shape | None) -> None:
        self.encodings()  # The weights depend on the number of columns.
        super().build(input_shape)

    def _state(self) -> State:
        outer = {"outer_edges": self.outer_edges} if self.outer_edges else {}
        return super()._state() | outer

    def _restore(self, state: State) -> None:
        self._outer_edges = np.array(state.get("outer_edges", ()))
        super()._restore(state)

    def _learn(self, features: Sequence[Entry]) -> None:
        self._outer_edges = np.zeros(0)
        super()._learn(features)

    def _part_of(self, feature: Entry) -> np.ndarray:
        edges = with_extremes(feature, self.num_quantiles)
        # Between large integers, a bin narrower than 1 would need float64 ops, which TFLite lacks.
        is_large = edges.dtype.kind == "f" and np.abs(edges).max() > 2**24
        return as_edges(edges.round()) if is_large and getattr(feature, "integer", False) else edges

    def _define(self, parts: Sequence[np.ndarray]) -> list[Bins]:
        outer = self.outer_edges
        most = max(self.num_quantiles, *(len(np.unique(e)) - 1 + len(outer) for e in parts))
        if any(edges[0] <= edge <= edges[-1] for edges in parts for edge in outer):
            raise ValueError(f"`outer_edges` must lie outside `edges`. Received {outer!r:.100}.")
        if most > MAX_BINS or not all(np.isfinite(edges).all() for edges in parts):
            raise ValueError(
                f"`edges` must be finite, and make at most {MAX_BINS:,} bins. Received {most:,} "
                f"bins from {min(e[0] for e in parts)} to {max(e[-1] for e in parts)}."
            )
        return [Bins(edges, self.dim, most, self.members, outer) for edges in parts]
