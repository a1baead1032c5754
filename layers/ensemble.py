"""The Ensemble layer."""

import itertools
import math
from collections.abc import Sequence

from tfops.arguments import require_counts, widths
from tfops.layers.backend.framework import Array, Shape, keras, ops
from tfops.layers.base.exact import Config, ExactLayer


@keras.utils.register_keras_serializable(package="tfops")
class Ensemble(ExactLayer):
    """Several ReLU networks of one shape, evaluated together, and the mean of their outputs.

    It takes [rows, width], which all members share, or [rows, members, width], as a `TableEncoder`
    with `members` gives it. Members gain most from being trained apart: call the layer with
    `average=False` to get each one's scores, before the activation, as [rows, members, units].

    >>> import numpy as np
    >>> from tfops.layers import Ensemble
    >>> ensemble, rows = Ensemble(2, members=3), np.ones((4, 6), "float32")
    >>> each = np.asarray(ensemble(rows, average=False))
    >>> each.shape, bool(np.allclose(ensemble(rows), each.mean(axis=1), atol=1e-6))
    ((4, 3, 2), True)

    Args:
        units: The number of outputs.
        hidden: The width of each hidden layer.
        members: The number of networks.
        activation: The name of the activation that ends each member, such as "softmax".
        seed: Fixes the starting weights.
    """

    setting_names = ("units", "members", "activation", "seed")

    def __init__(
        self,
        units: int,
        hidden: Sequence[int] = (64, 64),
        members: int = 5,
        *,
        activation: str | None = None,
        seed: int | None = None,
        **kwargs: object,
    ) -> None:
        super().__init__(**kwargs)
        require_counts(1, units=units, members=members)
        self.units = int(units)
        self.hidden = widths(list(hidden))
        self.members = int(members)
        self.activation, self.seed = activation, seed
        self._activate = keras.activations.get(activation)

    def build(self, input_shape: Shape) -> None:
        if tuple(input_shape[1:-1]) not in ((), (self.members,)) or len(input_shape) < 2:
            raise ValueError(
                f"Layer {self.name!r} takes [rows, width] or [rows, {self.members}, width]. "
                f"Received shape {tuple(input_shape)}."
            )
        sizes = [input_shape[-1] or 0, *self.hidden, self.units]
        self.kernels, self.biases = [], []
        for at, (width, units) in enumerate(itertools.pairwise(sizes)):
            # Glorot's range. Keras' own initializer would count the members among the inputs.
            limit = math.sqrt(6 / (width + units))
            seed = None if self.seed is None else self.seed + at
            uniform = keras.initializers.RandomUniform(-limit, limit, seed)
            shape = (self.members, width, units)
            kernel = self.add_weight(name=f"kernel{at}", shape=shape, initializer=uniform)
            self.kernels.append(kernel)
            shape = (self.members, 1, units)
            self.biases.append(self.add_weight(name=f"bias{at}", shape=shape, initializer="zeros"))
        self.built = True

    def call(self, inputs: Array, average: bool = True) -> Array:
        x = ops.cast(inputs, "float32")
        # With the members first, each layer is one batched matrix product.
        x = x[None] if len(x.shape) == 2 else ops.transpose(x, (1, 0, 2))
        for at, (kernel, bias) in enumerate(zip(self.kernels, self.biases, strict=True)):
            x = ops.matmul(keras.activations.relu(x) if at else x, kernel) + bias
        scores = ops.transpose(x, (1, 0, 2))
        return ops.sum(self._activate(scores), axis=1) / self.members if average else scores

    def compute_output_spec(self, inputs: Array, average: bool = True) -> Array:
        members = () if average else (self.members,)
        return keras.KerasTensor((inputs.shape[0], *members, self.units), "float32")

    def get_config(self) -> Config:
        return super().get_config() | {"hidden": list(self.hidden)}
