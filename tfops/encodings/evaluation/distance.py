"""x less an origin, accurate to float32's last digits even where both are large.

Grappler and XLA both rewrite (x - a) - b as x - (a + b), which would round away the low
half of an origin. A clamp between the two subtractions prevents that.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tfops.encodings.evaluation import search
from tfops.encodings.evaluation.arrays import Array, Ops, Step

FLOAT32_MAX = float(np.finfo(np.float32).max)

# From a constant with an entry for each origin, to a function from an index to its entries.
Reader = Callable[[np.ndarray], Step]
Distance = Callable[[Array, Any], Array]


def precision(ops: Ops, dtype: np.dtype, origins: np.ndarray, slopes: np.ndarray) -> np.dtype:
    """float32, unless the constants or the values need float64."""
    size, steep = np.abs(origins), np.abs(slopes)
    wide = size.max() > 1e30 or ((steep >= 1e30) | ((steep <= 1e-30) & (steep > 0))).any()
    if dtype == np.float64 and not wide:
        # Two float32 halves hold 48 bits, too few for float64 values packed closer than this.
        wide = not ops.rounding_error or (size * steep).max() > 2**31
    return np.dtype(np.float64 if wide else np.float32)


def to_real(ops: Ops, x: Array, real: DTypeLike) -> Array:
    """A cast that TFLite can make from any comparison type."""
    if not ops.rounding_error or (ops.dtype(x), real) != (np.uint64, np.float32):
        return ops.cast(x, real)
    signed = ops.cast(ops.bitcast(x, np.int64), np.float32)
    return ops.xp.where(signed < 0, signed + 2.0**64, signed)


def measure(
    ops: Ops, dtype: np.dtype, real: np.dtype, origins: np.ndarray, reach: Any, read: Reader
) -> Distance:
    """From values of `dtype` to their distances in `real`, cut to `reach` on both sides.

    `origins` is two arrays of float64 that add up to each origin.
    """
    if dtype.kind != "f" and np.abs(origins[0]).max() >= 2**23:
        return _between_integers(ops, dtype, real, origins, read)
    halves = origins[0].astype(real)
    rest = ((origins[0] - halves) + origins[1]).astype(real)
    high, low, exact = read(halves), read(rest), not rest.any()
    above = ops.constant(reach, real)
    below = ops.constant(-reach, real)
    bounded = dtype.kind == "f" or np.min(reach) < 2.0**65

    def distance(x: Array, index: Any) -> Array:
        change = ops.xp.maximum(to_real(ops, x, real) - high(index), below)
        change = ops.xp.minimum(change, above) if bounded else change
        if ops.rounding_error and (dtype, real) == (np.float64, np.float32):
            return change + ops.clamp(ops.rounding_error(x) - low(index), below, above)
        return change if exact else change - low(index)

    return distance


def _between_integers(
    ops: Ops, dtype: np.dtype, real: np.dtype, origins: np.ndarray, read: Reader
) -> Distance:
    """Subtracts integers as far as that cannot overflow, and in `real` beyond."""
    signed = np.dtype(f"i{dtype.itemsize}")
    least = np.iinfo(signed).min
    most = np.iinfo(signed).max
    shift = 2**63 * (dtype.kind == "u")
    rounded = np.rint(origins)
    exact = np.frompyfunc(int, 1, 1)(rounded).sum(axis=0) - shift
    inside = exact.clip(least, most)
    rest = read(((exact - inside).astype(np.float64) + (origins - rounded).sum(0)).astype(real))
    whole, lowest, highest = (
        read((inside + step).clip(least, most).astype(signed))
        for step in (0, least // 2, most // 2)
    )
    key_of = search.keys(ops, dtype)

    def distance(x: Array, index: Any) -> Array:
        key = key_of(x)
        near = ops.clamp(key, lowest(index), highest(index))
        beyond = ops.cast(key, real) - ops.cast(near, real)
        return ops.cast(near - whole(index), real) - rest(index) + beyond

    return distance
