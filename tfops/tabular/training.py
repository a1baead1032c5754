"""Trains the members of an ensemble side by side, each on the rows outside its fold."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tfops import layers
from tfops.tabular import folds as folding
from tfops.tabular import rows
from tfops.tabular.descent import Descent
from tfops.tabular.targets import Targets

Progress = Callable[[float, str], object]

# A table of up to this many rows gets the smallest plan.
_SMALL_ROWS = 12_000
# Checks come at least this many steps apart, and thin out by this factor.
_STEPS_A_CHECK, _CHECK_GROWTH = 12, 1.15
# A run ends once it has gone on for this share of its plan, and twice as long, without a gain.
_PATIENCE = 0.3
_ROWS_A_PREDICTION = 2048
# Members gain from starting further apart than the encoder's own spread would put them.
_START_SPREAD = 2.5


@dataclasses.dataclass(frozen=True)
class Plan:
    """The size of a network and of its run. The rate falls to zero at the last step."""

    hidden: tuple[int, ...]
    batch_size: int
    steps: int

    @classmethod
    def for_rows(cls, rows: int) -> "Plan":
        """A hundred times the rows get 25 times the work, in larger batches and wider layers."""
        growth = max(rows / _SMALL_ROWS, 1)
        batch_size = min(256 * 2 ** round(math.log2(growth) / 3), 4096)
        steps = round(900 * 256 * growth**0.7 / batch_size)
        return cls((64, 64) if growth < 8 else (128, 128), min(batch_size, rows), steps)


@dataclasses.dataclass(frozen=True)
class Network:
    """An encoder with weights for each member, and the members."""

    encoder: layers.TableEncoder
    ensemble: layers.Ensemble

    def scores(self, positions: tf.Tensor) -> tf.Tensor:
        """Each member's scores, as [rows, members, outputs]."""
        return self.ensemble(self.encoder.from_positions(positions), average=False)

    def predict(self, positions: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """The mean prediction of the members that hold each row out."""
        parts = np.array_split(positions, -(-len(positions) // _ROWS_A_PREDICTION))
        each = tf.concat([self.scores(tf.constant(part)) for part in parts], axis=0)
        each = tf.nn.softmax(each) if self.ensemble.activation else each
        held = folding.held_out(folds, self.ensemble.members)[..., None]
        return (each.numpy() * held).sum(axis=1) / held.sum(axis=1)


@dataclasses.dataclass(frozen=True)
class Test:
    """A network at its best step, and its predictions for `rows` that it never trained on."""

    network: Network
    folds: np.ndarray
    step: int
    loss: float
    rows: np.ndarray
    predicted: np.ndarray
    trend: Sequence[str] = ()


class Trainer:
    """One run. Both ways to run it leave the network with the moving average of its weights."""

    def __init__(
        self, network: Network, targets: Targets, folds: np.ndarray, plan: Plan, seed: int
    ) -> None:
        self.network, self._targets = network, targets
        self._folds, self._plan, self._step = folds, plan, 0
        self._positions = rows.encode(targets.table, network.encoder)
        self._random = np.random.default_rng(seed)
        used = np.flatnonzero(targets.used & (folds != folding.EVERY_MEMBER))
        self._batches = rows.batches(self._positions, used, plan.batch_size, self._random)
        network.scores(tf.constant(self._positions[:1]))  # This makes the weights.
        for weight in network.encoder.trainable_weights:
            weight.assign(weight * _START_SPREAD)
        start = targets.constant(used)
        bias = network.ensemble.biases[-1]
        start = np.log(start) if targets.has_classes else start
        bias.assign(np.broadcast_to(start, tuple(bias.shape)).astype(np.float32))
        self._descent = Descent(network.encoder, network.ensemble, plan.steps)
        # XLA would save a tenth of each step, and take as long as 500 steps to compile it.
        self._descend = tf.function(self._take_step, autograph=False)

    def run_for(self, steps: int, progress: Progress) -> None:
        """Trains for so many steps, with no test."""
        while self._step < steps:
            self._advance(min(self._step + _STEPS_A_CHECK, steps))
            progress(self._step / steps, f"step {self._step:,}, on all rows")
        self._swap_in(self._descent.averages)

    def run_until_best(self, progress: Progress) -> Test:
        """Trains until the held-out rows stop gaining, and goes back to their best step."""
        plan, targets = self._plan, self._targets
        tested = np.flatnonzero(targets.used & (self._folds != folding.NO_MEMBER))
        most = min(max(plan.steps * plan.batch_size // 56, 4096), 100_000)
        tested = np.sort(self._random.permutation(tested)[:most])
        positions, folds = self._positions[tested], self._folds[tested]
        best, best_weights = None, []
        while self._step < plan.steps:
            following = max(self._step + _STEPS_A_CHECK, round(self._step * _CHECK_GROWTH))
            self._advance(min(following, self._step + plan.steps // 10 + 1, plan.steps))
            own = self._swap_in(self._descent.averages)
            predicted = self.network.predict(positions, folds)
            averages = self._swap_in(own)
            loss = targets.loss(tested, predicted)
            if best is None or loss < best.loss:
                best = Test(self.network, self._folds, self._step, loss, tested, predicted)
                best_weights = averages
            name, error = next(iter(targets.errors(tested, best.predicted).items()))
            progress(self._step / plan.steps, f"step {self._step:,}, best {name} {error:.5g}")
            if self._step - best.step > max(best.step, _PATIENCE * plan.steps):
                break
        assert best is not None
        self._swap_in(best_weights)
        return best

    def _advance(self, to_step: int) -> None:
        members = self.network.ensemble.members
        while self._step < to_step:
            self._step += 1
            batch, positions = next(self._batches)
            trains = ~folding.held_out(self._folds[batch], members)
            weights = self._targets.weights[batch, None] * trains
            self._descend(positions, self._targets.values[batch], weights, np.float32(self._step))

    def _take_step(
        self, positions: tf.Tensor, values: tf.Tensor, weights: tf.Tensor, step: tf.Tensor
    ) -> None:
        with tf.GradientTape() as tape:
            scores = self.network.scores(positions)
            if self._targets.has_classes:
                flags = tf.one_hot(tf.cast(values, tf.int32), scores.shape[-1])[:, None]
                losses = -tf.reduce_sum(flags * tf.nn.log_softmax(scores), axis=-1)
            else:
                losses = tf.square(tf.squeeze(scores, -1) - values[:, None])
            loss = tf.reduce_sum(losses * weights) / self._plan.batch_size
        self._descent.apply(tape.gradient(loss, self._descent.weights), step)

    def _swap_in(self, values: list[tf.Tensor]) -> list[tf.Tensor]:
        """Gives the network these weights, and returns those that it had."""
        had = [tf.identity(weight) for weight in self._descent.weights]
        for weight, value in zip(self._descent.weights, values, strict=True):
            weight.assign(value)
        return had
