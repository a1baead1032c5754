"""The CandidateScorer layer."""

from collections.abc import Sequence
from typing import Any, Self

from tfops import arguments
from tfops.layers.backend.framework import IS_LEGACY_KERAS, Array, keras, ops
from tfops.layers.base.exact import CONFIG_VERSION, Config, without_version

# The score of a candidate that the mask forbids. A softmax gives it a probability of 0.
_FORBIDDEN = -1e9


@keras.utils.register_keras_serializable(package="tfops")
class CandidateScorer(keras.layers.Layer):
    """Scores each of several candidates, such as jobs or cache lines, with one shared network.

    Call it on `candidates` of shape [batch, candidates, columns], and it gives [batch, candidates]
    logits. A `mask` of that shape is nonzero for the allowed candidates. The others score -1e9,
    and have no effect on the rest. A `context` of shape [batch, columns] holds the features that
    belong to no candidate.

    The network reads one candidate and the context. Its last hidden layer also reads the mean,
    over the allowed candidates, of its own inputs. So shuffling the candidates only shuffles their
    scores, and a rule is learned once and not again for each slot.

    >>> import numpy as np
    >>> from tfops.layers import CandidateScorer
    >>> jobs = np.float32([[[1, 5], [2, 7], [1, 5]]])
    >>> first, second, third = CandidateScorer()(jobs, mask=np.array([[1, 0, 1]])).numpy()[0]
    >>> bool(np.isclose(first, third)), float(second)
    (True, -1000000000.0)

    Args:
        hidden: The width of each hidden layer. With none, a score is linear in the columns.
        activation: The name of the hidden layers' activation.
        seed: Decides the first weights.
    """

    def __init__(
        self,
        hidden: Sequence[int] = (32, 32),
        activation: str = "relu",
        *,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.hidden = arguments.widths(hidden)
        self.activation = activation
        self.seed = seed
        self._activate = keras.activations.get(activation)

        def dense(name: str, units: int, place: int, scale: float = 1.0) -> keras.layers.Dense:
            own_seed = None if seed is None else seed + place
            initializer = keras.initializers.VarianceScaling(scale, seed=own_seed)
            return keras.layers.Dense(
                units,
                use_bias=name != "pool",
                kernel_initializer=initializer,
                dtype=self.dtype_policy,
                name=name,
            )

        depth = len(self.hidden)
        self.hidden_layers = [dense(f"hidden_{at}", n, at) for at, n in enumerate(self.hidden)]
        self.pool_layer = dense("pool", self.hidden[-1], depth, 0.1) if depth else None
        # Scores that start near 0 make a new policy try every candidate.
        self.score_layer = dense("score", 1, depth + 1, 1e-3)

    def build(
        self, candidates_shape: Sequence[int], context_shape: Sequence[int] | None = None
    ) -> None:
        if IS_LEGACY_KERAS:  # It does not tell the context's shape, so the first call builds.
            return
        width = candidates_shape[-1] + (context_shape[-1] if context_shape else 0)
        for layer in self.hidden_layers:
            layer.build((None, width))
            if self.pool_layer is not None and layer is self.hidden_layers[-1]:
                self.pool_layer.build((None, width))
            width = layer.units
        self.score_layer.build((None, width))

    def call(
        self, candidates: Array, mask: Array | None = None, context: Array | None = None
    ) -> Array:
        _check_shapes(candidates, mask, context)
        values = ops.cast(candidates, self.compute_dtype)
        allowed = None
        count = values.shape[1] or ops.shape(values)[1]
        if context is not None:
            common = ops.expand_dims(ops.cast(context, self.compute_dtype), 1)
            values = ops.concatenate([values, ops.tile(common, [1, count, 1])], -1)
        if mask is not None:
            allowed = ops.cast(mask, "bool")
            # Padding may hold NaN, which would reach the gradients even when multiplied by 0.
            values = ops.where(ops.expand_dims(allowed, -1), values, ops.cast(0, values.dtype))

        def for_each(layer: keras.layers.Dense, inputs: Array) -> Array:
            # One matrix product for all. Legacy Keras' own way adds dozens of ops.
            outputs = layer(ops.reshape(inputs, [-1, inputs.shape[-1]]))
            return ops.reshape(outputs, [-1, count, layer.units])

        for layer in self.hidden_layers:
            sums = for_each(layer, values)
            if self.pool_layer is not None and layer is self.hidden_layers[-1]:
                sums = sums + ops.expand_dims(self.pool_layer(_mean(values, allowed)), 1)
            values = self._activate(sums)
        scores = ops.squeeze(for_each(self.score_layer, values), -1)
        if allowed is None:
            return scores
        return ops.where(allowed, scores, ops.cast(_FORBIDDEN, scores.dtype))

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> None:
        """The mask ends here. A loss would otherwise take it for one over the batch."""
        return None

    def get_config(self) -> Config:
        own = {"hidden": list(self.hidden), "activation": self.activation, "seed": self.seed}
        return {**super().get_config(), **own, "version": CONFIG_VERSION}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(**without_version(config))


def _mean(values: Array, allowed: Array | None) -> Array:
    """The mean over the allowed candidates, or zeros if there are none."""
    if allowed is None:
        return ops.mean(values, axis=1)
    weights = ops.expand_dims(ops.cast(allowed, values.dtype), -1)
    return ops.sum(values * weights, axis=1) / ops.maximum(ops.sum(weights, axis=1), 1)


def _check_shapes(candidates: Array, mask: Array | None, context: Array | None) -> None:
    shape = tuple(candidates.shape)
    if len(shape) != 3:
        raise ValueError(
            f"`candidates` must have shape [batch, candidates, columns]. Received {list(shape)}."
        )
    if mask is not None and (len(mask.shape) != 2 or len({mask.shape[1], shape[1]} - {None}) > 1):
        raise ValueError(
            f"`mask` must have shape [batch, {shape[1]}], with a value for each candidate. "
            f"Received {list(mask.shape)}."
        )
    if context is not None and len(context.shape) != 2:
        raise ValueError(
            f"`context` must have shape [batch, columns]. Received {list(context.shape)}."
        )
