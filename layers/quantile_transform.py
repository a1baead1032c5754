"""The QuantileTransform layer."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfops.arguments import require_choice
from tfops.encodings import Encoding, Transform
from tfops.encodings.edges import with_extremes
from tfops.encodings.transform import OUTPUTS
from tfops.layers.backend.framework import Array, Shape, keras
from tfops.layers.base.exact import Config
from tfops.layers.base.fitted import Entry, FittedLayer
from tfops.layers.fused import graph


@keras.utils.register_keras_serializable(package="tfops")
class QuantileTransform(FittedLayer):
    """Replaces each value by its rank, interpolated as scikit-learn's `QuantileTransformer` does.

    The output has the input's shape. NaN gets the middle rank. A repeated value gets the middle of
    its ranks, but the least value always gets rank 0 and the greatest rank 1.

    >>> from tfops.layers import QuantileTransform
    >>> layer = QuantileTransform(num_quantiles=2)
    >>> layer.adapt([0, 10, 1000])
    >>> layer([5, 505]).numpy().tolist(), layer.inverse()([0.25]).numpy().tolist()
    ([0.25, 0.75], [5.0])

    Args:
        num_quantiles: `adapt` cuts the values into this many equal shares.
        output: "uniform" gives the rank from 0 to 1. "normal" gives the standard normal value with
            that rank. "centred" gives the rank with a mean of 0 and a variance of 1.
        edges: The quantiles from the least value to the greatest, or one such list for each
            column. Leave them out to `adapt` them.
        inverted: Maps ranks to values, as the layer from `inverse` does.
        distinct: `adapt` counts each distinct value once.
        axis: -1 makes `adapt` fit each column of a matrix apart; None pools all values.
    """

    setting_names = ("num_quantiles", "inverted", "distinct", "axis")

    def __init__(
        self,
        num_quantiles: int = 1000,
        output: str = "uniform",
        *,
        edges: Entry | None = None,
        inverted: bool = False,
        distinct: bool = False,
        axis: int | None = -1,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_quantiles, distinct=distinct, axis=axis, flatten=False, **kwargs)
        require_choice("output", output, OUTPUTS)
        # `output` is a property of every Keras layer.
        self.distribution, self.inverted = output, bool(inverted)
        self._accept(edges)

    def inverse(self) -> "QuantileTransform":
        """A layer that maps this one's output back to values, for the end of a model.

        It keeps the present edges, and stays within the least and the greatest of them, so it
        passes no gradient for a rank outside that range.
        """
        self.encodings()
        settings: Config = {**self._settings(), "inverted": not self.inverted}
        return QuantileTransform(**settings, **self._state())

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        if self.is_fitted:
            self._encodings_for(input_shape)
        return tuple(input_shape)

    def _settings(self) -> Config:
        return super()._settings() | {"output": self.distribution}

    def _part_of(self, feature: Entry) -> np.ndarray:
        return with_extremes(feature)

    def _define(self, parts: Sequence[np.ndarray]) -> list[Transform]:
        for edges in parts:
            if np.isinf(edges).any():
                raise ValueError(f"`edges` must be finite. Received {edges[np.isinf(edges)][0]}.")
        return [Transform(edges, self.distribution, self.inverted) for edges in parts]

    def _shaped(self, encoded: Array, x: Array, encodings: Sequence[Encoding]) -> Array:
        return graph.restore_axes(encoded, x, None)
