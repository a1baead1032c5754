"""Signed integers that sort as the values do.

All comparisons are made on keys. That keeps subnormal floats, which TensorFlow's float
ops read as zero, and it lets TFLite compare float64 and uint64, for which it has no ops.
"""

import numpy as np
import tensorflow as tf

from tfops.encodings.edges import comparison_dtype


def widen(x: tf.Tensor) -> tf.Tensor:
    """`x` as int32, int64, uint64, float32 or float64, with no value changed."""
    return tf.cast(x, comparison_dtype(x.dtype.as_numpy_dtype))


def of_tensor(x: tf.Tensor) -> tf.Tensor:
    """The keys of a widened tensor. Both zeros get 0, and NaN falls outside the infinities."""
    if x.dtype in (tf.int32, tf.int64):
        return x
    bits = tf.bitcast(x, tf.int32 if x.dtype.size == 4 else tf.int64)
    least = tf.constant(bits.dtype.min, bits.dtype)
    if x.dtype == tf.uint64:
        return bits + least
    return tf.where(bits < 0, least - bits, bits)


def of_array(x: np.ndarray) -> np.ndarray:
    """The same keys, for constants."""
    if x.dtype.kind == "i":
        return x
    bits = x.view(f"i{x.itemsize}")
    least = np.iinfo(bits.dtype).min
    return bits + least if x.dtype.kind == "u" else np.where(bits < 0, least - bits, bits)
