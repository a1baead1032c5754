"""TensorFlow as a back end. Every op here is both a TFLite built-in and known to XLA."""

import contextlib
import functools
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import DTypeLike
from tensorflow.python.eager import record

from tfops.encodings.evaluation.arrays import Ops
from tfops.encodings.evaluation.distance import FLOAT32_MAX
from tfops.layers.fused.graph import COMPILE_FROM

_DROPPED = 2**29  # float64 has 29 more fraction bits than float32.
# The time that XLA takes to compile a stack grows with the square of its parts.
_MOST_STACKED_IN_XLA = 128
# TensorFlow copies a graph many times over, so a larger table stays outside, and is captured.
LARGE_BYTES = 1 << 22


def _rounding_error(x: tf.Tensor) -> tf.Tensor:
    """What float64 `x` loses in a cast to float32, read from its bits."""
    bits = tf.bitcast(x, tf.int64)
    dropped = bits % _DROPPED
    inner, outer = (
        tf.cast(tf.bitcast(bits - dropped + step, tf.float64), tf.float32) for step in (0, _DROPPED)
    )
    dropped = tf.where(tf.equal(tf.cast(x, tf.float32), inner), dropped, dropped - _DROPPED)
    error = tf.cast(dropped, tf.float32) / _DROPPED * (outer - inner)
    return tf.where(tf.abs(inner) < FLOAT32_MAX, error, 0.0)


def _move(op: Callable[..., tf.Tensor], parts: Sequence[tf.Tensor], axis: int) -> tf.Tensor:
    """TFLite can move float64 and uint64 only in the guise of int64."""
    if parts[0].dtype not in (tf.float64, tf.uint64):
        return op(parts, axis=axis)
    return tf.bitcast(op([tf.bitcast(part, tf.int64) for part in parts], axis=axis), parts[0].dtype)


def _compiled_if_large(weights: tf.Tensor, positions: tf.Tensor) -> Any:
    values = positions.shape.num_elements() or COMPILE_FROM
    return tf.xla.experimental.jit_scope(values * weights.shape[-1] >= COMPILE_FROM)


class _TensorFlow(Ops):
    xp = types.SimpleNamespace(
        **{name: getattr(tf, name) for name in ("where", "minimum", "maximum", "floor", "reshape")},
        log=tf.math.log,
        isnan=tf.math.is_nan,
    )
    index = np.int32
    on_host = False
    rounding_error = staticmethod(_rounding_error)

    def dtype(self, x: tf.Tensor) -> np.dtype:
        return np.dtype(x.dtype.as_numpy_dtype)

    def constant(self, value: Any, dtype: DTypeLike | None = None) -> tf.Tensor:
        array = np.asarray(value, dtype)
        with tf.init_scope() if array.nbytes > LARGE_BYTES else contextlib.nullcontext():
            return tf.constant(array)

    def cast(self, x: tf.Tensor, dtype: DTypeLike) -> tf.Tensor:
        return tf.cast(x, dtype)

    def bitcast(self, x: tf.Tensor, dtype: DTypeLike) -> tf.Tensor:
        return tf.bitcast(x, tf.as_dtype(dtype))

    def take(self, table: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
        return tf.gather(table, index)

    def between_rows(
        self, bases: tf.Tensor, weights: tf.Tensor, positions: tf.Tensor, starts: tf.Tensor
    ) -> tf.Tensor:
        """Compiled in a training graph, where TensorFlow's own ops take as long as a network."""
        plain = super().between_rows
        if tf.executing_eagerly() or not record.could_possibly_record():
            return plain(bases, weights, positions, starts)

        @tf.custom_gradient
        def blend(weights: tf.Tensor, positions: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
            with _compiled_if_large(weights, positions):
                found = plain(bases, weights, positions, starts)
            return found, functools.partial(self._gradients, bases, weights, positions, starts)

        return blend(weights, positions)

    def _gradients(
        self,
        bases: tf.Tensor,
        weights: tf.Tensor,
        positions: tf.Tensor,
        starts: tf.Tensor,
        upstream: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Those of `between_rows` for the weights and, if they are wanted, for the positions."""
        features, count, width = bases.shape[0], bases.shape[1], weights.shape[-1]
        with _compiled_if_large(weights, positions):
            index, fraction = self.whole_and_fraction(positions, starts)
            whole = tf.math.unsorted_segment_sum(upstream, index, features * count)
            for_next = tf.math.unsorted_segment_sum(upstream * fraction, index, features * count)
            of_rows = whole - for_next + tf.pad(for_next[:-1], [[1, 0], [0, 0]])
            of_rows = tf.reshape(of_rows, (features, count, width))
            # In this order XLA transposes the small operand, and not the bases.
            of_weights = tf.linalg.matrix_transpose(tf.matmul(of_rows, bases, transpose_a=True))
        table = tf.reshape(bases @ weights, (-1, width))
        slopes = self.take(table, index + 1) - self.take(table, index)
        return of_weights, tf.reduce_sum(upstream * slopes, 2)

    def select(self, x: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
        return _move(lambda parts, axis: tf.gather(parts[0], positions, axis=axis), [x], 1)

    def concat(self, parts: Sequence[tf.Tensor], axis: int) -> tf.Tensor:
        return _move(tf.concat, parts, axis)

    def stack(self, parts: Sequence[tf.Tensor]) -> tf.Tensor:
        if len(parts) <= _MOST_STACKED_IN_XLA or tf.executing_eagerly():
            return _move(tf.stack, parts, 1)

        def by_rows(parts: Sequence[tf.Tensor], axis: int) -> tf.Tensor:
            with tf.xla.experimental.jit_scope(compile_ops=False):
                stacked = tf.stack(parts)
            return tf.transpose(stacked)

        return _move(by_rows, parts, 1)

    def split(self, x: tf.Tensor, widths: Sequence[int]) -> Sequence[tf.Tensor]:
        return tf.split(x, widths, axis=1)

    def repeat(self, row: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
        zeros = tf.zeros([tf.shape(like)[0], row.shape[1]])
        return zeros + row if np.any(tf.get_static_value(row)) else zeros

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()


TENSORFLOW = _TensorFlow()
