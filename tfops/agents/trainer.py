"""Runs a TF-Agents agent over minibatches, on observations that are encoded once.

An encoder has no trainable weights, so agents see its columns in place of the features, and
train the dense layers that they share with the policy.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from tf_agents import agents, networks, policies, specs, trajectories

from tfops.agents import networks as policy_networks

# Finite, so that the entropy's 0 * log(0) and its gradient are 0.
_FORBIDDEN = -1e30
_ROWS_AT_ONCE = 16_384

Encoded = dict[str, Any]

# AutoGraph would spend seconds on TF-Agents' Python, which is written to do without it.
graph = functools.partial(tf.function, autograph=False)


def with_rows(spec: tf.TensorSpec) -> tf.TensorSpec:
    return tf.TensorSpec([None, *spec.shape], spec.dtype)


class Encoding:
    """Turns rows of features into `columns`, and `allowed`, which has a flag for each action."""

    def __init__(self, policy: policies.TFPolicy) -> None:
        encoder, *self.dense = policy_networks.network_of(policy).layers
        self._inputs = policy.time_step_spec.observation
        self._mask = policy_networks.mask_of(policy)
        self._count = self.dense[-1].units
        signature = tf.nest.map_structure(with_rows, self._inputs)
        self._encode = graph(lambda rows: encoder(rows), input_signature=[signature])
        self._width = self.dense[0].kernel.shape[0]
        self.time_step_spec = trajectories.time_step_spec(
            {
                "columns": tf.TensorSpec([self._width], tf.float32),
                "allowed": tf.TensorSpec([self._count], tf.bool),
            }
        )
        self.action_spec = specs.BoundedTensorSpec((), tf.int64, 0, self._count - 1)

    def __call__(self, features: Mapping[str, np.ndarray]) -> Encoded:
        rows = len(next(iter(features.values())))
        columns = np.empty((rows, self._width), np.float32)
        for start in range(0, rows, _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            columns[part] = self._encode({name: features[name][part] for name in self._inputs})
        if not np.isfinite(columns).all():
            name = next((n for n in self._inputs if not np.isfinite(features[n]).all()), None)
            raise ValueError(
                f"{f'Feature {name!r}' if name else 'A feature'} has values that are missing or "
                "too large for float32, and its encoding passes them on. Use QuantileNormalize."
            )
        if self._mask is None:
            return {"columns": columns, "allowed": np.ones((rows, self._count), bool)}
        return {"columns": columns, "allowed": features[self._mask].reshape(rows, -1) != 0}


class _Head(networks.Network):
    def __init__(self, input_spec: Encoded, dense: Sequence[Any]) -> None:
        super().__init__(input_spec, name=type(self).__name__.lower())
        self._dense = list(dense)

    def outputs(self, observation: Encoded) -> tf.Tensor:
        values = observation["columns"]
        for layer in self._dense:
            values = layer(values)
        return values


class Actor(_Head):
    """A distribution over the allowed actions."""

    def call(self, observation: Encoded, network_state: Any = (), training: bool = False) -> Any:
        logits = tf.where(observation["allowed"], self.outputs(observation), _FORBIDDEN)
        return tfp.distributions.Categorical(logits=logits, dtype=tf.int64), network_state


class Critic(_Head):
    """The return expected from an observation."""

    def call(self, observation: Encoded, network_state: Any = (), training: bool = False) -> Any:
        return self.outputs(observation)[..., 0], network_state


class Trainer:
    """Owns what a checkpoint must hold: the weights and the optimizer's moments."""

    def __init__(self, agent: agents.TFAgent, optimizer: Any, weights: Sequence[Any]) -> None:
        agent.initialize()
        optimizer.build(weights)
        self._agent = agent
        self._weights = list(weights)
        self._variables = [*weights, *optimizer.variables]
        self._train: Any = None

    def train(
        self,
        experience: trajectories.Trajectory,
        random: np.random.Generator,
        *,
        epochs: int,
        batch_size: int,
    ) -> float:
        """Makes shuffled passes over the first axis of `experience`. Returns the mean loss."""
        if self._train is None:
            # One graph runs all the minibatches, which spares a Python call for each.
            signature = tf.nest.map_structure(
                lambda x: tf.TensorSpec([None, *x.shape[1:]], x.dtype), experience
            )
            rows_spec = tf.TensorSpec([None, None], tf.int64)
            self._train = graph(self._minibatches, input_signature=[signature, rows_spec])
        rows = len(experience.action)
        size = min(batch_size, rows)
        # The last minibatch of a pass is filled up from the first.
        shape = (-(-rows // size), size)
        batches = np.concatenate(
            [np.resize(random.permutation(rows), shape) for _ in range(epochs)]
        )
        loss = float(self._train(experience, batches))
        if not all(np.isfinite(weight.numpy()).all() for weight in self._weights):
            raise RuntimeError(
                "Training diverged: the weights are no longer finite. Lower `learning_rate`, "
                "or use an encoding that bounds the features."
            )
        return loss

    def _minibatches(self, experience: trajectories.Trajectory, batches: tf.Tensor) -> tf.Tensor:
        def step(index: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            rows = batches[index]
            batch = tf.nest.map_structure(lambda x: tf.gather(x, rows), experience)
            with tf.summary.record_if(False):
                return index + 1, total + self._agent.train(batch).loss

        count = tf.shape(batches)[0]
        _, total = tf.while_loop(lambda i, _: i < count, step, (0, 0.0), parallel_iterations=1)
        return total / tf.cast(count, tf.float32)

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
