"""Runs a TF-Agents agent over minibatches, many in one call of a graph."""

import functools
from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np
import tensorflow as tf
from tf_agents import agents, networks, policies, trajectories
from tf_agents.agents.behavioral_cloning import behavioral_cloning_agent

from tfops.agents import heads
from tfops.agents import networks as policy_networks

_ROWS_A_CALL = 10_240

Optimizer: TypeAlias = tf.keras.optimizers.Optimizer
Examples: TypeAlias = trajectories.Trajectory
# Given the actor, some examples and whether it is training, a loss for each example.
Loss = Callable[[heads.Actor, Examples, bool], tf.Tensor]


class Trainer:
    """Owns what a checkpoint must hold: the weights and the optimizer's moments.

    `compiled` uses XLA, which costs two seconds once, and then a quarter of the time a minibatch.
    """

    def __init__(
        self,
        agent: agents.TFAgent,
        optimizer: Optimizer,
        *trained: networks.Network,
        compiled: bool = False,
    ) -> None:
        agent.initialize()
        # Actor and critic share an encoder that has weights.
        self._weights = [*{id(w): w for each in trained for w in each.trainable_weights}.values()]
        optimizer.build(self._weights)
        self._agent, self.optimizer = agent, optimizer
        moving = policy_networks.moving_variables(trained[0])
        self._variables = [*self._weights, *optimizer.variables, *moving]
        self._train = heads.graph(self._minibatches, jit_compile=compiled, reduce_retracing=True)

    def train(
        self,
        experience: Examples,
        random: np.random.Generator,
        *,
        epochs: int,
        batch_size: int,
    ) -> float:
        """Makes shuffled passes over the first axis of `experience`. Returns the mean loss."""
        rows = len(experience.reward)
        size = min(batch_size, rows)
        # The last minibatch of a pass is filled up from the first.
        shape = (-(-rows // size), size)
        passes = [np.resize(random.permutation(rows), shape) for _ in range(epochs)]
        return self.train_on(experience, np.concatenate(passes))

    def train_on(self, experience: Examples, batches: np.ndarray) -> float:
        """Takes a step for each row of `batches`, which holds positions in `experience`."""
        size = batches.shape[1]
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

    def _minibatches(self, stacked: Examples, count: tf.Tensor) -> tf.Tensor:
        def step(index: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            batch = tf.nest.map_structure(lambda x: tf.gather(x, index), stacked)
            with tf.summary.record_if(False):
                return index + 1, total + self._agent.train(batch).loss

        return tf.while_loop(lambda i, _: i < count, step, (0, 0.0), parallel_iterations=1)[1]

    def restart_optimizer(self) -> None:
        for variable in self.optimizer.variables:
            variable.assign(tf.zeros_like(variable))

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


class Supervised(Trainer):
    """Fits a policy to examples with TF-Agents' cloning agent.

    `in_graph` is as for `heads.Observer`. It suits examples that are each seen only once.
    """

    def __init__(
        self,
        policy: policies.TFPolicy,
        optimizer: Optimizer,
        loss: Loss,
        *,
        in_graph: bool = False,
        compiled: bool = False,
    ) -> None:
        self.observer = heads.Observer(policy, in_graph=in_graph)
        self.actor = actor = heads.Actor(self.observer)
        agent = behavioral_cloning_agent.BehavioralCloningAgent(
            self.observer.time_step_spec,
            self.observer.action_spec,
            actor,
            optimizer,
            loss_fn=lambda examples, training=False: loss(actor, examples, training),
            train_step_counter=tf.Variable(0, dtype=tf.int64),
        )
        super().__init__(agent, optimizer, actor, compiled=compiled)

    def examples(
        self, observed: heads.Encoded, choices: np.ndarray, rewards: np.ndarray | None = None
    ) -> Examples:
        """Rows to train on. `rewards` holds any further number that the loss needs for each."""
        zeros = np.zeros(len(choices), np.float32)
        middle = np.full(len(choices), trajectories.StepType.MID)
        action = heads.as_specified(self.observer.form.actions, choices)
        rewards = zeros if rewards is None else rewards
        return trajectories.Trajectory(middle, observed, action, (), middle, rewards, zeros)
