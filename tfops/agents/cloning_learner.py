"""Fits a policy to a teacher's decisions, and scores it on those that were kept back."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf
from tf_agents import policies, trajectories

from tfops.agents import heads, networks, trainer
from tfops.agents.decisions import Decisions
from tfops.envs import actions as kinds
from tfops.training import runs


class Learner:
    """Improves `policy` in place. `metric` names its score on validation."""

    def __init__(
        self, policy: policies.TFPolicy, training: Decisions, validation: Decisions
    ) -> None:
        self._policy = policy
        self.trainer = trainer.Supervised(policy, tf.keras.optimizers.Adam(), _loss)
        observer = self.trainer.observer
        self._actions = actions = observer.form.actions
        self._parts = getattr(actions, "parts", {"": actions})
        self._is_continuous = any(isinstance(x, kinds.BoxActions) for x in self._parts.values())
        self.metric = "validation_r2" if self._is_continuous else "validation_agreement"
        choices = training.choices(actions)
        self._examples = self.trainer.examples(observer(training.features), choices)
        self._validation = tf.nest.map_structure(tf.constant, observer(validation.features))
        self._expected = validation.choices(actions)

    def train(
        self, run: runs.Run, epochs: int, batch_size: int, learning_rate: float, seed: int
    ) -> Iterator[dict[str, float]]:
        """Goes on from the run's checkpoint, and yields a row of the curve after each epoch."""
        if run.checkpoint:
            self.trainer.restore(run.checkpoint.arrays)
        else:
            self._validate(run)
        while run.step < epochs:
            rate = learning_rate * (1 + np.cos(np.pi * run.step / epochs)) / 2
            self.trainer.optimizer.learning_rate = rate
            run.step += 1
            random = np.random.default_rng([seed, run.step])
            loss = self.trainer.train(self._examples, random, epochs=1, batch_size=batch_size)
            yield {"epoch": run.step, "loss": loss, self.metric: self._validate(run)}

    def _validate(self, run: runs.Run) -> float:
        """Scores the policy, and offers it to the run."""
        choices = self._actions.choose(self.trainer.actor.outputs(self._validation).numpy())
        pairs = (heads.as_specified(self._actions, x) for x in (choices, self._expected))
        by_part = list(map(_marks, self._parts.values(), *map(tf.nest.flatten, pairs)))
        marks = np.mean(by_part, 0) if self._is_continuous else np.all(by_part, 0)
        score = float(marks.mean())
        error = float(marks.std() / len(marks) ** 0.5)
        run.offer(score, networks.snapshot(self._policy), error=error, ties=True)
        return score


def _marks(actions: kinds.Part, choices: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """For each row, whether it agrees; or for a continuous action, its share of R²."""
    if not isinstance(actions, kinds.BoxActions):
        return (choices == expected).reshape(len(expected), -1).all(1)
    clipped = actions.to_choices(actions.from_choices(choices))
    return 1 - np.square(clipped - expected).mean(1) / (expected.var(0).mean() or 1)


def _loss(actor: heads.Actor, examples: trajectories.Trajectory, training: bool) -> tf.Tensor:
    def of_part(predicted: heads.Prediction, taught: tf.Tensor) -> tf.Tensor:
        if tf.is_tensor(predicted):
            return tf.reduce_mean(tf.square(predicted - taught), -1)
        return -predicted.log_prob(taught)

    predicted, _ = actor(examples.observation, training=training)
    return tf.add_n(tf.nest.flatten(tf.nest.map_structure(of_part, predicted, examples.action)))
