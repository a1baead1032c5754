"""The rule by which an ensemble's weights follow their gradient.

A noisy table is best learned in the first tenth of a run, and a table whose label is nearly a
function of its inputs goes on gaining to the end. So a run starts with Adam and with a decay of the
encoder's weights, which keeps the model smooth. Then the decay fades, and the hidden layers pass
over to Muon (Jordan and others, 2024), whose steps are equally long in every direction.
"""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfops import layers
from tfops.layers.backend.framework import IS_LEGACY_KERAS

_RATE, _MUON_RATE = 0.015, 0.09
_NETWORK_DECAY, _ENCODER_DECAY = 0.2, 1.0
# A word's row is seen by few rows of the table, so it would soon memorise them at the full rate.
_WORD_PACE = 0.3
# The shares of a run at which the change to Muon begins and ends.
_CHANGE = (0.12, 0.32)
_MOMENTUM, _SQUARES_MOMENTUM, _AVERAGE_MOMENTUM = 0.9, 0.999, 0.9


class Descent:
    """Holds the moments of each weight, and its moving average."""

    def __init__(self, encoder: layers.TableEncoder, ensemble: layers.Ensemble, steps: int) -> None:
        self.weights = _variables([*encoder.trainable_weights, *ensemble.trainable_weights])
        self.averages = [tf.Variable(weight) for weight in self.weights]
        self._means = [tf.Variable(np.zeros(w.shape, np.float32)) for w in self.weights]
        self._squares = [tf.Variable(np.zeros(w.shape, np.float32)) for w in self.weights]
        self._steps = steps
        self._curves, self._words = map(_ids, encoder.learned_rows())
        self._kernels = _ids(ensemble.kernels)
        self._hidden = _ids(ensemble.kernels[:-1])

    def apply(self, gradients: Sequence[tf.Tensor], step: tf.Tensor) -> None:
        """Takes the step with this number, which starts at 1."""
        done = step / self._steps
        schedule = (1 + tf.cos(math.pi * done)) / 2
        changed = tf.clip_by_value((done - _CHANGE[0]) / (_CHANGE[1] - _CHANGE[0]), 0.0, 1.0)
        rate, powers = _RATE * schedule, (_MOMENTUM**step, _SQUARES_MOMENTUM**step)
        for at, weight in enumerate(self.weights):
            own_rate = rate
            if id(weight) in self._kernels:
                weight.assign(weight * (1 - rate * _NETWORK_DECAY))
            if id(weight) in self._hidden:
                own_rate *= 1 - changed
            if id(weight) in self._words:
                own_rate *= _WORD_PACE
            if id(weight) in self._words | self._curves:
                weight.assign(weight * (1 - rate * _ENCODER_DECAY * (1 - changed)))
            # One op, where the same in arithmetic takes longer than the gradient does.
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle,
                m=self._means[at].handle,
                v=self._squares[at].handle,
                beta1_power=powers[0],
                beta2_power=powers[1],
                lr=own_rate,
                beta1=_MOMENTUM,
                beta2=_SQUARES_MOMENTUM,
                epsilon=1e-8,
                grad=tf.convert_to_tensor(gradients[at]),
            )
            if id(weight) in self._hidden:
                weight.assign_sub(_muon_step(self._means[at], _MUON_RATE * schedule * changed))
            self.averages[at].assign_add((weight - self.averages[at]) * (1 - _AVERAGE_MOMENTUM))


def _variables(weights: Sequence[tf.Variable]) -> list[tf.Variable]:
    """Keras 3 wraps TensorFlow's variables."""
    return [each if IS_LEGACY_KERAS else each.value for each in weights]


def _ids(weights: Sequence[tf.Variable]) -> set[int]:
    return set(map(id, _variables(weights)))


def _muon_step(mean: tf.Variable, rate: tf.Tensor) -> tf.Tensor:
    return tf.cond(
        rate > 0, lambda: rate * _orthogonal(mean.read_value()), lambda: tf.zeros_like(mean)
    )


def _orthogonal(matrices: tf.Tensor) -> tf.Tensor:
    """Each matrix with its singular values brought near 1, by a Newton-Schulz iteration."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices * tf.math.rsqrt(tf.reduce_sum(matrices**2, (1, 2), keepdims=True) + 1e-20)
    for _ in range(4):
        gram = tf.matmul(x, x, transpose_a=is_tall, transpose_b=not is_tall)
        factor = 2.0315 * (gram @ gram) - 4.775 * gram
        x = 3.4445 * x + (x @ factor if is_tall else factor @ x)
    return x
