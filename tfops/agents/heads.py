"""The networks that TF-Agents' agents train: an actor and a critic, on encoded observations.

Agents see the encoder's columns in place of the features, and train the layers that they share
with the policy. An encoder that has weights runs again on each minibatch, so that it learns too.
"""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import TypeAlias

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from tf_agents import networks, policies, specs, trajectories
from tf_agents.distributions import utils as distributions

from tfops.agents import encoders
from tfops.agents import networks as policy_networks
from tfops.envs import actions as kinds
from tfops.export.type_names import Nest

_ROWS_AT_ONCE = 16_384

Features = Mapping[str, np.ndarray]
# Arrays or tensors under the names that `Observer` describes.
Encoded = dict[str, Nest]
# For one part of an action: a distribution over its choices, or the one continuous choice.
Prediction: TypeAlias = tfp.distributions.Distribution | tf.Tensor

# AutoGraph would spend seconds on TF-Agents' Python, which is written to do without it.
graph = functools.partial(tf.function, autograph=False)


class Observer:
    """Turns rows of features into what an agent observes.

    That is `columns`; `allowed`, with a flag for each score, if there is a mask; and the
    `features` themselves if the encoder runs in the agent's graph.

    Args:
        refitted: The features whose edges change after the graphs are built, so that only
            `columns` has them right.
        in_graph: Runs the encoder on each minibatch even if it has no weights.
        clock: Adds `clock`, the episode's steps and return so far, which the caller supplies.
    """

    def __init__(
        self,
        policy: policies.TFPolicy,
        refitted: Collection[str] = (),
        in_graph: bool = False,
        clock: bool = False,
    ) -> None:
        self.network = policy_networks.network_of(policy)
        self.form, self.encoder = self.network.form, self.network.layers[0]
        self.in_graph = in_graph or bool(self.encoder.trainable_weights)
        self._inputs = dict(policy.time_step_spec.observation)
        signature = tf.nest.map_structure(policy_networks.with_rows, self._inputs)
        self._encode = graph(lambda rows: self.encoder(rows), input_signature=[signature])
        spec: Encoded = {}
        if refitted or not self.in_graph:
            spec["columns"] = tf.TensorSpec([self.form.width], tf.float32)
        if self.in_graph:
            spec["features"] = self._inputs
        if refitted and self.in_graph:
            widths = encoders.columns_of(self.encoder)
            self._is_refitted = np.repeat([n in refitted for n in widths], [*widths.values()])
        if self.form.mask is not None:
            spec["allowed"] = tf.TensorSpec([self.form.actions.outputs], tf.bool)
        if clock:
            spec["clock"] = tf.TensorSpec([2], tf.float32)
        self.time_step_spec = trajectories.time_step_spec(spec)
        self.action_spec = _choice_spec(self.form.actions)

    def __call__(
        self, features: Features, encode: Callable[[Features], np.ndarray] | None = None
    ) -> Encoded:
        """`encode` stands in for the encoder."""
        rows = len(next(iter(features.values())))
        wanted = self.time_step_spec.observation
        columns = np.empty((rows if "columns" in wanted else 0, self.form.width), np.float32)
        for start in range(0, rows, _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            block = self._checked({n: features[n][part] for n in self._inputs}, encode)
            if len(columns):
                columns[part] = block
        encoded: Encoded = {"columns": columns, "features": {n: features[n] for n in self._inputs}}
        if self.form.mask is not None:
            encoded["allowed"] = self.form.actions.allowed(features[self.form.mask])
        return {name: encoded[name] for name in encoded if name in wanted}

    def _checked(
        self, rows: Features, encode: Callable[[Features], np.ndarray] | None
    ) -> np.ndarray:
        try:
            block = np.asarray((encode or self._encode)(rows))
        except tf.errors.InvalidArgumentError as error:
            raise ValueError(self._refusal(rows) or error.message) from error
        if not np.isfinite(block).all():
            name = next((n for n, values in rows.items() if not np.isfinite(values).all()), None)
            raise ValueError(
                f"{f'Feature {name!r}' if name else 'A feature'} has values that are missing or "
                "too large for float32, and its encoding passes them on. Use QuantileNormalize."
            )
        return block

    def _refusal(self, rows: Features) -> str | None:
        """Names the feature that has an index which its Embedding or CategoryEncoding lacks."""
        for name, layer in getattr(self.encoder, "feature_layers", {}).items():
            count = getattr(layer, "input_dim", None) or getattr(layer, "num_tokens", None)
            if count and (outside := rows[name][~((rows[name] >= 0) & (rows[name] < count))]).size:
                return (
                    f"Feature {name!r} must be from 0 to {count - 1}, as its "
                    f"{type(layer).__name__} says. Received {outside[0]}."
                )
        return None

    def columns(self, observation: Encoded, training: bool) -> tf.Tensor:
        """What the layers after the encoder take, in a graph."""
        if not self.in_graph:
            return observation["columns"]
        columns = self.encoder(observation["features"], training=training)
        if "columns" in observation:
            return tf.where(self._is_refitted, observation["columns"], columns)
        return columns


def _choice_spec(actions: kinds.AnyActions) -> Nest:
    """The spec of a choice, which is an action in the network's own units."""
    if isinstance(actions, kinds.NestedActions):
        return {path: _choice_spec(part) for path, part in actions.parts.items()}
    if isinstance(actions, kinds.BoxActions):
        return specs.BoundedTensorSpec([actions.outputs], tf.float32, -1, 1)
    elements, count = actions.padding.shape
    shape = [] if isinstance(actions, kinds.Actions) else [elements]
    return specs.BoundedTensorSpec(shape, tf.int64, 0, count - 1)


def as_specified(actions: kinds.AnyActions, choices: np.ndarray) -> Nest:
    """Rows of choices, nested as the agent's action spec is."""
    return actions.split_choices(choices) if isinstance(actions, kinds.NestedActions) else choices


class _Head(networks.Network):
    _network_output_spec: Nest

    def __init__(self, observer: Observer) -> None:
        super().__init__(observer.time_step_spec.observation, name=type(self).__name__.lower())
        self._observer = observer
        self._encoder = observer.encoder if observer.in_graph else None

    def _of_rows(self, columns: tf.Tensor, rows: Encoded, training: bool) -> tf.Tensor:
        raise NotImplementedError

    def outputs(self, observation: Encoded, training: bool = False) -> tf.Tensor:
        """Takes any batch axes. Dense's own way with a time axis adds dozens of ops."""
        spec = self._observer.time_step_spec.observation
        squash = networks.utils.BatchSquash(
            tf.nest.flatten(observation)[0].shape.rank - tf.nest.flatten(spec)[0].shape.rank
        )
        rows = tf.nest.map_structure(squash.flatten, observation)
        columns = self._observer.columns(rows, training)
        return squash.unflatten(self._of_rows(columns, rows, training))

    def create_variables(self, input_tensor_spec: Nest = None, **kwargs: object) -> Nest:
        """TF-Agents would call the network on random features, which an Embedding refuses."""
        if self._network_output_spec is None:
            outputs, _ = self(specs.zero_spec_nest(self.input_tensor_spec, [1]))
            self._network_output_spec = tf.nest.map_structure(_spec_of, outputs)
        return self._network_output_spec


def _spec_of(value: Nest) -> Nest:
    """The spec of one row of a tensor, a distribution or a distribution's parameters."""
    if isinstance(value, tfp.distributions.Distribution):
        parameters = _spec_of(distributions.get_parameters(value))
        return distributions.DistributionSpecV2(value.event_shape, value.dtype, parameters)
    if isinstance(value, distributions.Params):
        return distributions.Params(value.type_, tf.nest.map_structure(_spec_of, value.params))
    return tf.TensorSpec(value.shape[1:], value.dtype) if tf.is_tensor(value) else value


class Actor(_Head):
    """A distribution over the allowed choices.

    One that `explores` is PPO's. Its continuous choices have a spread, and its layers are never
    told that they train, because PPO must know the probabilities with which it played.
    Otherwise a continuous choice is a point.
    """

    def __init__(self, observer: Observer, explores: bool = False) -> None:
        super().__init__(observer)
        self._body, self._explores = observer.network.layers[1:], explores
        actions = observer.form.actions
        parts = actions.parts.values() if isinstance(actions, kinds.NestedActions) else [actions]
        self._log_spread = None
        if explores and any(isinstance(part, kinds.BoxActions) for part in parts):
            # The spread starts at 1, which reaches both bounds. For a discrete part it stays 1.
            self._log_spread = tf.Variable(np.zeros(actions.outputs, "f4"), name="log_spread")

    @property
    def spread(self) -> np.ndarray | float:
        """What the noise on each score is multiplied by."""
        return 1.0 if self._log_spread is None else np.exp(self._log_spread.numpy())

    def _of_rows(self, columns: tf.Tensor, rows: Encoded, training: bool) -> tf.Tensor:
        allowed = rows.get("allowed")
        scores = self._observer.network.scores(columns, allowed, training)
        return scores if allowed is None else tf.where(allowed, scores, kinds.FORBIDDEN)

    def call(self, observation: Encoded, network_state: Nest = (), training: bool = False) -> Nest:
        scores = self.outputs(observation, training and not self._explores)
        spread = None if self._log_spread is None else tf.exp(self._log_spread)
        return _distribution(self._observer.form.actions, scores, spread), network_state


def _distribution(actions: kinds.AnyActions, scores: tf.Tensor, spread: tf.Tensor | None) -> Nest:
    tfd = tfp.distributions
    if isinstance(actions, kinds.NestedActions):
        split, spreads = actions.split_scores(scores), {}
        if spread is not None:
            spreads = actions.split_scores(spread)
        return {p: _distribution(a, split[p], spreads.get(p)) for p, a in actions.parts.items()}
    if isinstance(actions, kinds.BoxActions):
        if spread is None:
            return scores
        return tfd.Independent(tfd.Normal(scores, spread + tf.zeros_like(scores)), 1)
    if isinstance(actions, kinds.Actions):
        return tfd.Categorical(logits=scores, dtype=tf.int64)
    shape = tf.concat([tf.shape(scores)[:-1], actions.padding.shape], 0)
    logits = tf.reshape(scores, shape) + actions.padding
    return tfd.Independent(tfd.Categorical(logits, dtype=tf.int64), 1)


class Critic(_Head):
    """The return expected from an observation.

    Where there are candidates, its first layer is shared by them, and the rest read a pool of the
    allowed ones: their mean, and their sum, since a longer queue costs more. They also read a
    clock. Simulators often end at a set time that they do not show, and a critic without a clock
    takes counters and ages for one, and so rewards the actions that reset them.
    """

    def __init__(self, observer: Observer, seed: int) -> None:
        super().__init__(observer)
        form = observer.form
        hidden = form.hidden
        if form.selection is not None and len(hidden) < 2:  # A layer on each side of the pool.
            hidden = (hidden or (32,)) * 2
        self.dense = policy_networks.dense_layers(hidden, 1, [seed, 1], "value", form.activation)

    def _of_rows(self, columns: tf.Tensor, rows: Encoded, training: bool) -> tf.Tensor:
        selection, (first, *others) = self._observer.form.selection, self.dense
        if selection is None:
            values = first(columns)
        else:
            count, fan_in = selection.shape
            each = first(tf.reshape(tf.gather(columns, selection, axis=1), [-1, fan_in]))
            each = tf.reshape(each, [-1, count, first.units])
            weights = tf.cast(rows.get("allowed", tf.ones([1, count])), tf.float32)
            total = tf.reduce_sum(each * weights[..., None], axis=1)
            present = tf.maximum(tf.reduce_sum(weights, axis=1, keepdims=True), 1)
            values = tf.concat([total / present, total / count, rows["clock"]], axis=1)
        for layer in others:
            values = layer(values)
        return values

    def call(self, observation: Encoded, network_state: Nest = (), training: bool = False) -> Nest:
        return tf.squeeze(self.outputs(observation), -1), network_state
