"""The QuantileNormalize layer."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfops.arguments import require_choice
from tfops.encodings import Quantile
from tfops.encodings.edges import has_wide_tie
from tfops.encodings.scale import Preprocessing
from tfops.layers.backend.framework import Shape, keras
from tfops.layers.base.exact import Config
from tfops.layers.base.fitted import Entry, FittedLayer
from tfops.layers.base.stateful import State
from tfops.layers.saving import preprocessing

# The settings that the encoding takes as they are.
_FOR_COLUMNS = ("with_sqrt", "with_z_score", "ties", "with_missing", "with_quantile", "eps")


@keras.utils.register_keras_serializable(package="tfops")
class QuantileNormalize(FittedLayer):
    """Replaces each value by its rank among the edges: q, q², √q and z, on a new last axis.

    >>> from tfops.layers import QuantileNormalize
    >>> layer = QuantileNormalize([2, 2, 2, 3, 4, 5, 8, 16, 51])
    >>> [round(float(column), 3) for column in layer([8])[0]]
    [0.778, 0.605, 0.882, -0.156]

    Infinities take the end buckets, and z stops at ±10³⁰. z is 0 where p is undefined, as log1p is
    from -1 down. Gradients reach a float32 input through z; q is a step function.

    Args:
        edges: Sorted numbers with repeats kept, or one such list for each column. Leave
            them out to `adapt` them.
        num_quantiles: `adapt` fits `num_quantiles - 1` edges.
        with_sqrt: Adds √q.
        with_z_score: Adds z = (p(x) - mean(p(edges))) / (std(p(edges)) + eps).
        ties: With "upper", q is the share of edges ≤ x. With "mid", it is the mean of that
            and the share of edges < x.
        with_missing: Adds a column that is 1 for NaN. NaN always gives q = 0.5 and z = 0.
        with_quantile: False leaves out q, q² and √q.
        eps: Added to the standard deviation, unless that is 0; the divisor is then 1.
        preprocessing_fn: p. "log1p", "square", or an elementwise function of a float32
            tensor, which must be registered with Keras for the layer to be saved.
        round_edges: Rounds the edges to a float input's type, so that float32 0.7 is on the
            edge 0.7 and not just below it. By default they are rounded only if `adapt` finds
            a tie that float32 cannot hold.
        distinct: `adapt` counts each distinct value once.
        axis: -1 makes `adapt` fit each column of a matrix apart; None pools all values.
        flatten: Merges the new axis into the input's last one, ready for a Dense layer.
    """

    setting_names = (*FittedLayer.setting_names, *_FOR_COLUMNS, "preprocessing_fn", "round_edges")

    def __init__(
        self,
        edges: Entry | None = None,
        num_quantiles: int = 1000,
        with_sqrt: bool = True,
        with_z_score: bool = True,
        ties: str = "upper",
        *,
        with_missing: bool = False,
        with_quantile: bool = True,
        eps: float = 1e-8,
        preprocessing_fn: Preprocessing = None,
        round_edges: bool | None = None,
        distinct: bool = False,
        axis: int | None = -1,
        flatten: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_quantiles, distinct=distinct, axis=axis, flatten=flatten, **kwargs)
        require_choice("ties", ties, ("upper", "mid"))
        if not (math.isfinite(eps) and eps >= 0):
            raise ValueError(f"`eps` must be zero or more. Received {eps!r}.")
        if not (with_quantile or with_z_score):
            raise ValueError("`with_quantile` or `with_z_score` must be true. Received neither.")
        self.with_sqrt = bool(with_sqrt)
        self.with_z_score = bool(with_z_score)
        self.ties = ties
        self.with_missing = bool(with_missing)
        self.with_quantile = bool(with_quantile)
        self.eps = float(eps)
        self.preprocessing_fn = preprocessing_fn
        self.round_edges = round_edges
        self._preprocessing = preprocessing.resolve(preprocessing_fn)
        self._accept(edges)

    def get_config(self) -> Config:
        name = preprocessing.name_of(self._preprocessing)
        return super().get_config() | {"preprocessing_fn": name}

    def _state(self) -> State:
        return {**super()._state(), "round_edges": self.round_edges}

    def _restore(self, state: State) -> None:
        self._restorable(state)
        self.round_edges = state.get("round_edges")
        super()._restore(state)

    def _learn(self, features: Sequence[Entry]) -> None:
        # `fit` and `predict` cast float64 arrays to float32, which would move such a tie.
        if self.round_edges is None and any(has_wide_tie(each.edges) for each in features):
            self.round_edges = True
        super()._learn(features)

    def _define(self, parts: Sequence[np.ndarray]) -> list[Quantile]:
        encodings = [self._encoding(edges) for edges in parts]
        if self.with_z_score:
            for encoding in encodings:
                _ = encoding.scale  # Refuses a preprocessing that does not suit the edges.
        return encodings

    def _encoding(self, edges: np.ndarray) -> Quantile:
        settings = {name: getattr(self, name) for name in _FOR_COLUMNS}
        rounds = bool(self.round_edges)
        return Quantile(edges, **settings, preprocessing=self._preprocessing, round_edges=rounds)

    def _widths(self, shape: Shape) -> list[int]:
        if not self.is_fitted:  # The width is known, so a model can be built before `adapt`.
            return [len(self._encoding(np.zeros(1)).names)]
        return super()._widths(shape)
