"""The NumberHead layer."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfops.layers.backend import precision
from tfops.layers.backend.framework import Array, keras, name_scope, ops
from tfops.layers.heads.base import FEATURES, SCORES, Head
from tfops.layers.heads.losses import ScaledSquaredError

# float32 serves a label if it has at least this many steps within one `scale`.
_STEPS_IN_A_SCALE = 128
# Beyond these sizes, float32 would overflow or lose its digits.
_SMALLEST, _LARGEST = 1e-30, 1e30
# By this name the export finds the one float64 op that a label with a large offset needs.
OFFSET_SCOPE = "add_label_offset"


@keras.utils.register_keras_serializable(package="tfops")
class NumberHead(Head):
    """Ends a model that predicts a number, and answers in the label's own units.

    The network below it works with numbers of size 1, whatever the size of the label. Trained with
    its `loss`, the model estimates the label's mean. `TableEncoder.head` makes one from the data.

    >>> from tfops.layers import NumberHead
    >>> head = NumberHead(mean=250_000, scale=80_000, takes="scores")
    >>> prices = head(np.array([[0.0], [1.5]]))
    >>> np.asarray(prices).tolist(), float(head.loss(np.array([250_000, 290_000]), prices))
    ([[250000.0], [370000.0]], 0.5)

    Args:
        mean: The label's mean.
        scale: The label's standard deviation.
        label: The label's name, for the export.
        takes: With "features", the head has a dense layer of its own. With "scores" it takes one
            finished column, in standard deviations from the mean.
    """

    def __init__(
        self,
        mean: float,
        scale: float,
        *,
        label: str | None = None,
        takes: str = FEATURES,
        **kwargs: Any,
    ) -> None:
        super().__init__(1, label, takes, (FEATURES, SCORES), **kwargs)
        if not all(isinstance(x, numbers.Real) and math.isfinite(x) for x in (mean, scale)):
            raise ValueError(
                f"`mean` and `scale` must be finite numbers. Received {mean!r} and {scale!r}."
            )
        if scale <= 0:
            raise ValueError(f"`scale` must be above zero. Received {scale}.")
        self.mean, self.scale = float(mean), float(scale)
        if self.output_type == "float64" and precision.is_narrow():
            raise ValueError(
                f"float32 cannot resolve a label with mean {mean:g} and scale {scale:g}. Bring "
                f"the label nearer to size 1, or use 64 bits. {precision.X64_REMEDY}"
            )

    @property
    def output_type(self) -> str:
        """The output's type: "float32", or "float64" where that would blur the label."""
        return type_for(self.mean, self.scale)

    @property
    def loss(self) -> ScaledSquaredError:
        """For `model.compile`: the mean squared error in units of `scale`, so 1 for a constant."""
        return ScaledSquaredError(self.scale, self.output_type)

    def call(self, inputs: Array) -> Array:
        scores = self._scores(inputs)
        if not (_is_of_usual_size(self.mean, self.scale) and self.output_type == "float64"):
            return ops.cast(scores, self.output_type) * self.scale + self.mean
        deviations = ops.cast(scores * self.scale, "float64")
        with name_scope(OFFSET_SCOPE):
            return deviations + self.mean

    def compute_output_spec(self, inputs: Array) -> Array:
        return keras.KerasTensor(self.compute_output_shape(inputs.shape), self.output_type)

    def _state(self) -> dict[str, float]:
        return {"mean": self.mean, "scale": self.scale}

    def _restore(self, state: Mapping[str, float]) -> None:
        if "mean" not in state or type_for(state["mean"], state["scale"]) != self.output_type:
            raise ValueError(f"The saved head is for another label: {dict(state)!r:.200}.")
        self.mean, self.scale = state["mean"], state["scale"]


def type_for(mean: float, scale: float) -> str:
    """The narrowest float type that holds a label with this mean and standard deviation."""
    if not _is_of_usual_size(mean, scale):
        return "float64"
    step = float(np.spacing(np.float32(abs(mean))))
    return "float64" if 0 < scale < step * _STEPS_IN_A_SCALE else "float32"


def _is_of_usual_size(mean: float, scale: float) -> bool:
    return abs(mean) + scale < _LARGEST and not 0 < scale < _SMALLEST
