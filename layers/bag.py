"""The Bag layer."""

from typing import Any

import numpy as np

from tfops.arguments import require_counts
from tfops.layers.backend import tensors
from tfops.layers.backend.framework import Array, Shape, keras, ops
from tfops.layers.base.exact import ExactLayer, optional_count

# The rows start this near zero, so an ID that training never met counts for almost nothing.
_SPREAD = 0.002
# Factors on the rows, which set how fast they learn. A text has thousands of rare IDs, by which a
# network would memorise its rows if they learned as fast as the few tags of a list may.
_PACE_IF_NORMALIZED, _PACE = 0.125, 4.0


@keras.utils.register_keras_serializable(package="tfops")
class Bag(ExactLayer):
    """Gives each ID `dim` trainable columns, and adds up those of the IDs in a row.

    It takes integers of shape [rows, length], padded with 0. A `TableEncoder` makes them from free
    text and from lists of tags.

    >>> from tfops.layers import Bag
    >>> one, same, empty = np.asarray(Bag(size=10, dim=3)(np.array([[4, 7], [7, 4], [0, 0]])))
    >>> bool((one == same).all()), bool(empty.any())
    (True, False)

    Args:
        size: The IDs lie below this. In a TableEncoder's `ops`, leave it out.
        dim: The number of columns.
        normalize: Divides the sum by the square root of the number of IDs, so that a long text
            weighs no more than a short one. A TableEncoder reads the column as free text if this
            is true, and as tags if not.
        members: Gives `dim` columns this many times over, with weights apart, for an ensemble.
        seed: Fixes the starting weights.
    """

    setting_names = ("size", "dim", "normalize", "members", "seed")

    def __init__(
        self,
        size: int | None = None,
        dim: int = 4,
        *,
        normalize: bool = True,
        members: int = 1,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require_counts(1, dim=dim, members=members)
        self.size = optional_count("size", size)
        self.dim = int(dim)
        self.members = int(members)
        self.normalize, self.seed = bool(normalize), seed

    def build(self, input_shape: Shape | None) -> None:
        if self.size is None:
            raise ValueError(f"Layer {self.name!r} needs a `size`, or a TableEncoder to give one.")
        self.rows = self.add_weight(
            name="rows",
            shape=(self.size, self.members * self.dim),
            initializer=keras.initializers.RandomUniform(-_SPREAD, _SPREAD, self.seed),
        )
        self.built = True

    def call(self, inputs: Array) -> Array:
        return self.from_positions(self.to_positions(inputs))

    def to_positions(self, inputs: Array) -> Array:
        """The step that needs no weight, for an encoder's `positions`. It only checks the IDs."""
        if tensors.dtype_of(inputs).kind not in "iu":
            raise ValueError(
                f"Layer {self.name!r} takes integer IDs. Received {tensors.type_name(inputs)}. "
                "`TableEncoder.arrays` makes them from text."
            )
        return inputs

    def from_positions(self, positions: Array) -> Array:
        """The columns for IDs of any type."""
        ids = ops.cast(positions, "int32")
        present = ops.cast(ids > 0, "float32")
        found = ops.take(self.rows, ids, axis=0)
        total = ops.sum(found * present[..., None], axis=-2)
        if not self.normalize:
            return total * _PACE
        count = ops.maximum(ops.sum(present, axis=-1, keepdims=True), np.float32(1))
        return total * (ops.rsqrt(count) * _PACE_IF_NORMALIZED)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.members * self.dim)
