"""Runs a TF-Agents agent over minibatches, on observations that are encoded beforehand.

Agents see the encoder's columns in place of the features, and train the layers that they share
with the policy. An encoder that has weights runs again on each minibatch, so that it learns too.
"""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from tf_agents import agents, networks, policies, specs, trajectories
from tf_agents.distributions import utils as distributions

from tfops.agents import networks as policy_networks
from tfops.envs import actions as kinds

_ROWS_AT_ONCE, _ROWS_A_CALL = 16_384, 10_240

Encoded = dict[str, Any]

# AutoGraph would spend seconds on TF-Agents' Python, which is written to do without it.
graph = functools.partial(tf.function, autograph=False)


def with_rows(spec: tf.TensorSpec) -> tf.TensorSpec:
    return tf.TensorSpec([None, *spec.shape], spec.dtype)


class Encoding:
    """Turns rows of features into what an agent observes.

    That is `columns`; `allowed`, with a flag for each action, if there is a mask; and the
    `features` themselves if the encoder has weights. `refitted` names the features whose edges
    change after the graphs are built, so that only `columns` has them right.
    """

    def __init__(self, policy: policies.TFPolicy, refitted: Collection[str] = ()) -> None:
        self.encoder, *self.dense = policy_networks.network_of(policy).layers
        self.actions = actions = policy_networks.actions_of(policy)
        self.learns = bool(self.encoder.trainable_weights)
        self._inputs = policy.time_step_spec.observation
        self._mask = policy_networks.mask_of(policy)
        signature = tf.nest.map_structure(with_rows, self._inputs)
        self._encode = graph(lambda rows: self.encoder(rows), input_signature=[signature])
        self._width = self.dense[0].kernel.shape[0]
        spec: Encoded = {}
        if refitted or not self.learns:
            spec["columns"] = tf.TensorSpec([self._width], tf.float32)
        if self.learns:
            spec["features"] = dict(self._inputs)
            prefixes = tuple(name + mark for name in refitted for mark in "/[")
            self._refitted = prefixes and [
                n.startswith(prefixes) for n in self.encoder.column_names
            ]
        if self._mask is not None:
            spec["allowed"] = tf.TensorSpec([actions.outputs], tf.bool)
        self.time_step_spec = trajectories.time_step_spec(spec)
        if isinstance(actions, kinds.BoxActions):
            self.action_spec = specs.BoundedTensorSpec([actions.outputs], tf.float32, -1, 1)
        else:
            *shape, count = (
                actions.padding.shape
                if isinstance(actions, kinds.MultiActions)
                else [actions.outputs]
            )
            self.action_spec = specs.BoundedTensorSpec(shape, tf.int64, 0, count - 1)

    def __call__(
        self, features: Mapping[str, np.ndarray], encode: Callable[..., Any] | None = None
    ) -> Encoded:
        """`encode` stands in for the encoder."""
        rows, wanted = len(next(iter(features.values()))), self.time_step_spec.observation
        columns = np.empty((rows * ("columns" in wanted), self._width), np.float32)
        for start in range(0, rows, _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            block = self._checked({n: features[n][part] for n in self._inputs}, encode)
            if len(columns):
                columns[part] = block
        encoded: Encoded = {"columns": columns, "features": {n: features[n] for n in self._inputs}}
        if self._mask is not None:
            encoded["allowed"] = features[self._mask].reshape(rows, -1) != 0
        return {name: encoded[name] for name in wanted}

    def _checked(self, rows: Mapping[str, np.ndarray], encode: Any) -> np.ndarray:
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

    def _refusal(self, rows: Mapping[str, np.ndarray]) -> str | None:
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
        """What the first dense layer takes, in a graph."""
        if not self.learns:
            return observation["columns"]
        rows = observation["features"]
        name, spec = next(iter(self._inputs.items()))
        squash = networks.utils.BatchSquash(rows[name].shape.rank - spec.shape.rank)
        rows = {name: squash.flatten(values) for name, values in rows.items()}
        columns = squash.unflatten(self.encoder(rows, training=training))
        if "columns" in observation:
            return tf.where(self._refitted, observation["columns"], columns)
        return columns


class _Head(networks.Network):
    """With `mode`, the encoder's layers are told when they train, as Dropout needs."""

    _network_output_spec: Any

    def __init__(self, encoding: Encoding, dense: Sequence[Any], mode: bool = False) -> None:
        super().__init__(encoding.time_step_spec.observation, name=type(self).__name__.lower())
        self._encoding, self._mode = encoding, mode
        self._encoder = encoding.encoder if encoding.learns else None
        self._dense = list(dense)

    def outputs(self, observation: Encoded, training: bool = False) -> tf.Tensor:
        values = self._encoding.columns(observation, training and self._mode)
        # Dense's own way with a time axis is a tensordot, which adds dozens of ops.
        squash = networks.utils.BatchSquash(values.shape.rank - 1)
        values = squash.flatten(values)
        for layer in self._dense:
            values = layer(values)
        return squash.unflatten(values)

    def create_variables(self, input_tensor_spec: Any = None, **kwargs: Any) -> Any:
        """TF-Agents would call the network on random features, which an Embedding refuses."""
        if self._network_output_spec is None:
            outputs, _ = self(specs.zero_spec_nest(self.input_tensor_spec, [1]))
            self._network_output_spec = _spec_of(outputs)
        return self._network_output_spec


def _spec_of(value: Any) -> Any:
    """The spec of one row of a tensor, a distribution or a distribution's parameters."""
    if isinstance(value, tfp.distributions.Distribution):
        parameters = _spec_of(distributions.get_parameters(value))
        return distributions.DistributionSpecV2(value.event_shape, value.dtype, parameters)
    if isinstance(value, distributions.Params):
        return distributions.Params(value.type_, tf.nest.map_structure(_spec_of, value.params))
    return tf.TensorSpec(value.shape[1:], value.dtype) if tf.is_tensor(value) else value


class Actor(_Head):
    """A distribution over the allowed choices. A continuous one is a point unless it explores."""

    def __init__(self, encoding: Encoding, explores: bool = False, mode: bool = False) -> None:
        super().__init__(encoding, encoding.dense, mode)
        self.log_spread = None
        if explores and isinstance(encoding.actions, kinds.BoxActions):
            # It starts at 1, which reaches both bounds.
            start = np.zeros(encoding.actions.outputs, np.float32)
            self.log_spread = tf.Variable(start, name="log_spread")

    def call(self, observation: Encoded, network_state: Any = (), training: bool = False) -> Any:
        scores, actions = self.outputs(observation, training), self._encoding.actions
        tfd = tfp.distributions
        if isinstance(actions, kinds.BoxActions):
            if self.log_spread is None:
                return scores, network_state
            spread = tf.exp(self.log_spread) + tf.zeros_like(scores)
            return tfd.Independent(tfd.Normal(scores, spread), 1), network_state
        if isinstance(actions, kinds.MultiActions):
            shape = tf.concat([tf.shape(scores)[:-1], actions.padding.shape], 0)
            logits = tf.reshape(scores, shape) + actions.padding
            return tfd.Independent(tfd.Categorical(logits, dtype=tf.int64), 1), network_state
        if "allowed" in observation:
            scores = tf.where(observation["allowed"], scores, kinds.FORBIDDEN)
        return tfd.Categorical(logits=scores, dtype=tf.int64), network_state


class Critic(_Head):
    """The return expected from an observation."""

    def call(self, observation: Encoded, network_state: Any = (), training: bool = False) -> Any:
        return tf.squeeze(self.outputs(observation), -1), network_state


class Trainer:
    """Owns what a checkpoint must hold: the weights and the optimizer's moments.

    `compiled` uses XLA, which costs two seconds once, and then a quarter of the time a minibatch.
    """

    def __init__(
        self, agent: agents.TFAgent, optimizer: Any, *heads: _Head, compiled: bool = False
    ) -> None:
        agent.initialize()
        # Actor and critic share an encoder that has weights.
        self._weights = [*{id(w): w for head in heads for w in head.trainable_weights}.values()]
        optimizer.build(self._weights)
        self._agent = agent
        moving = policy_networks.moving_variables(heads[0])
        self._variables = [*self._weights, *optimizer.variables, *moving]
        self._train = graph(self._minibatches, jit_compile=compiled, reduce_retracing=True)

    def train(
        self,
        experience: trajectories.Trajectory,
        random: np.random.Generator,
        *,
        epochs: int,
        batch_size: int,
    ) -> float:
        """Makes shuffled passes over the first axis of `experience`. Returns the mean loss."""
        rows = len(experience.action)
        size = min(batch_size, rows)
        # The last minibatch of a pass is filled up from the first.
        shape = (-(-rows // size), size)
        batches = np.concatenate(
            [np.resize(random.permutation(rows), shape) for _ in range(epochs)]
        )
        # One call runs many minibatches. Its shapes never change, so XLA compiles it once.
        at_once, loss = max(_ROWS_A_CALL // size, 1), 0.0
        for start in range(0, len(batches), at_once):
            part = batches[start : start + at_once]
            take = functools.partial(np.take, indices=np.resize(part, (at_once, size)), axis=0)
            stacked = tf.nest.map_structure(take, experience)
            loss += float(self._train(stacked, np.array(len(part), np.int32))) / len(batches)
        if not all(np.isfinite(weight.numpy()).all() for weight in self._weights):
            raise RuntimeError(
                "Training diverged: the weights are no longer finite. Lower `learning_rate`, "
                "or use an encoding that bounds the features."
            )
        return loss

    def _minibatches(self, stacked: trajectories.Trajectory, count: tf.Tensor) -> tf.Tensor:
        def step(index: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            batch = tf.nest.map_structure(lambda x: tf.gather(x, index), stacked)
            with tf.summary.record_if(False):
                return index + 1, total + self._agent.train(batch).loss

        return tf.while_loop(lambda i, _: i < count, step, (0, 0.0), parallel_iterations=1)[1]

    def arrays(self) -> dict[str, np.ndarray]:
        return {f"variable_{i}": variable.numpy() for i, variable in enumerate(self._variables)}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        for i, variable in enumerate(self._variables):
            saved = arrays.get(f"variable_{i}")
            if saved is None or saved.shape != variable.shape:
                raise ValueError(
                    "The checkpoint belongs to a network of another shape. Choose another folder."
                )
            variable.assign(saved)
