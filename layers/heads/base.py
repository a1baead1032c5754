"""The base of the layers that end a model and say what its output means."""

from collections.abc import Sequence
from typing import Any

from tfops.arguments import require_choice
from tfops.layers.backend.framework import Array, Shape, ops
from tfops.layers.base.exact import ExactLayer
from tfops.layers.hooks import model_hooks

FEATURES, SCORES, PROBABILITIES = "features", "scores", "probabilities"


class Head(ExactLayer):
    """Turns features into `width` scores with weights of its own, unless it is given scores."""

    setting_names = ("label", "takes")

    def __init__(
        self, width: int, label: str | None, takes: str, choices: Sequence[str], **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        require_choice("takes", takes, choices)
        self.width, self.label, self.takes = width, label, takes
        model_hooks.install()

    def export_meaning(self) -> dict[str, Any]:
        """The label's name, and its classes if it has any."""
        return {"label": self.label, "classes": None}

    def build(self, input_shape: Shape) -> None:
        if self.takes == FEATURES:
            self.kernel = self.add_weight(
                name="kernel", shape=(input_shape[-1], self.width), initializer="glorot_uniform"
            )
            self.bias = self.add_weight(name="bias", shape=(self.width,), initializer="zeros")
        elif input_shape[-1] != self.width:
            raise ValueError(
                f"Layer {self.name!r} takes {self.takes} of shape [rows, {self.width}]. "
                f"Received shape {tuple(input_shape)}."
            )
        self.built = True

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.width)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | self._state()

    def _scores(self, inputs: Array) -> Array:
        inputs = ops.cast(inputs, "float32")
        if self.takes != FEATURES:
            return inputs
        return ops.matmul(inputs, self.kernel) + self.bias
