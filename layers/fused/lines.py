"""z and piecewise-linear columns, accurate to float32's last digits with no float64 op.

Grappler and XLA both rewrite (x - a) - b as x - (a + b), which would round away the low
half of a centre. A clamp between the two subtractions prevents that.
"""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
import tensorflow as tf

from tfops.encodings.scale import FLOAT32_MAX, Z_LIMIT, Preprocessing, Scale
from tfops.layers.fused import keys

_DROPPED = 2**29  # float64 has 29 more fraction bits than float32.


def z_score(x: tf.Tensor, scales: Sequence[Scale], preprocessing: Preprocessing) -> tf.Tensor:
    """z for a widened `x` of [rows, len(scales)]."""
    if callable(preprocessing):
        x = tf.cast(preprocessing(to_float32(x)), tf.float32)
    named = isinstance(preprocessing, str)
    change = _distance(x, scales, [FLOAT32_MAX if named else each.reach for each in scales])
    factors = tf.constant([[each.factor for each in scales]], change.dtype)
    if named:
        value = to_float32(x) if change.dtype == tf.float32 else tf.cast(x, tf.float64)
        centres = np.array([float(each.centre) for each in scales])
        if preprocessing == "square":
            z = change * factors * (value + centres)
        else:
            z = _log1p_change(value, change, centres) * factors
        z = _clamp(z, -Z_LIMIT, Z_LIMIT)
    else:
        z = change * factors
    return _zero_where_missing(x, tf.cast(z, tf.float32))


def ramps(x: tf.Tensor, scales: Sequence[Scale]) -> tf.Tensor:
    """Each line, cut to [0, 1], for a widened `x` of [rows, len(scales)]."""
    distance = _distance(x, scales, [each.reach for each in scales])
    heights = distance * tf.constant([each.factor for each in scales], distance.dtype)
    return _zero_where_missing(x, _clamp(tf.cast(heights, tf.float32), 0.0, 1.0))


def is_missing(x: tf.Tensor) -> tf.Tensor:
    """Where `x` is NaN."""
    return tf.math.is_nan(to_float32(x))


def to_float32(x: tf.Tensor) -> tf.Tensor:
    """A cast that TFLite can make from any widened type."""
    if x.dtype != tf.uint64:
        return tf.cast(x, tf.float32)
    signed = tf.cast(tf.bitcast(x, tf.int64), tf.float32)  # TFLite cannot cast uint64.
    return tf.where(signed < 0, signed + 2.0**64, signed)


def _zero_where_missing(x: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    return tf.where(is_missing(x), 0.0, columns) if x.dtype.is_floating else columns


def _clamp(x: tf.Tensor, low: float | np.ndarray, high: float | np.ndarray) -> tf.Tensor:
    return tf.minimum(tf.maximum(x, tf.constant(low, x.dtype)), tf.constant(high, x.dtype))


def _distance(x: tf.Tensor, scales: Sequence[Scale], reaches: Sequence[float]) -> tf.Tensor:
    """x - centre, cut to the reach. It is float32 unless the constants need float64."""
    centres, reach = [each.centre for each in scales], np.array([reaches])
    # Two float32 halves hold 48 bits, too few for float64 values packed closer than this.
    crowded = x.dtype == tf.float64 and any(abs(s.centre) * s.factor > 2**31 for s in scales)
    wide = crowded or any(each.needs_float64 for each in scales)
    dtype = tf.float64 if wide else tf.float32
    if x.dtype.is_integer and max(map(abs, centres)) >= 2**23:
        return _integer_distance(x, centres, dtype)
    high = np.array([[float(each) for each in centres]], dtype.as_numpy_dtype)
    low = [[float(c - Fraction(h)) for c, h in zip(centres, high[0].tolist(), strict=True)]]
    rounded = tf.cast(x, dtype) if wide else to_float32(x)
    distance = tf.maximum(rounded - high, tf.constant(-reach, dtype))
    if x.dtype.is_floating or reach.min() < 2.0**65:
        distance = tf.minimum(distance, tf.constant(reach, dtype))
    if x.dtype == tf.float64 and not wide:
        return distance + _clamp(_rounding_error(x) - tf.constant(low, dtype), -reach, reach)
    return distance - tf.constant(low, dtype)


def _integer_distance(x: tf.Tensor, centres: Sequence[Fraction], dtype: tf.DType) -> tf.Tensor:
    """Subtracts in int64 as far as that cannot overflow, and in `dtype` beyond."""
    if x.dtype == tf.uint64:
        centres = [each - 2**63 for each in centres]
    key = tf.cast(keys.of_tensor(x), tf.int64)
    whole = [min(max(round(each), tf.int64.min), tf.int64.max) for each in centres]
    lowest = np.array([max(each - 2**62, tf.int64.min) for each in whole])
    highest = np.array([min(each + 2**62, tf.int64.max) for each in whole])
    near = _clamp(key, lowest, highest)
    beyond = tf.cast(key, dtype) - tf.cast(near, dtype)
    rest = tf.constant([float(c - w) for c, w in zip(centres, whole, strict=True)], dtype)
    return tf.cast(near - np.array(whole, np.int64), dtype) - rest + beyond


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


def _log1p_change(x: tf.Tensor, distance: tf.Tensor, centres: np.ndarray) -> tf.Tensor:
    """log1p(x) - log1p(centre), and 0 where x is -1 or less.

    TFLite computes log1p(t) as log(1 + t), which loses a small t, so a series covers those.
    """
    inverse = tf.constant(1 / (1 + centres), x.dtype)
    defined = x > -1
    step = _clamp(tf.where(defined, distance, 0) * inverse, -0.5, 0.5)
    half = step / (2 + step)
    series = half * (2 + half * half * (2 / 3 + half * half * (2 / 5)))
    ratio = (1 + tf.minimum(tf.where(defined, x, 0), FLOAT32_MAX)) * inverse
    return tf.where(tf.abs(step) < 1 / 8, series, tf.math.log(tf.minimum(ratio, FLOAT32_MAX)))
