"""Finds each value's row in a table of q columns: by its offset, or by bisection."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tfops.encodings import Quantile
from tfops.layers.fused import keys

# Integer features get a table row for every value between their end edges, up to this many.
MAX_SPAN = 2**16
# What one layer may spend on such rows. They are stored in every export.
MAX_DIRECT_ROWS = 2**18
_CELLS_PER_CUT = 4


@dataclasses.dataclass(frozen=True)
class Guide:
    """A head start for the bisection.

    A key's cell is `key * slope + offset`, cut to the cells there are. Its row is one of the
    `window` that begin at `firsts[cell]`.
    """

    slope: float
    offset: float
    firsts: np.ndarray
    window: int


@dataclasses.dataclass(frozen=True, eq=False)
class Buckets:
    """A feature's columns as a step function: `rows[np.searchsorted(cuts, key, "right")]`."""

    cuts: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, definition: Quantile, dtype: tf.DType) -> "Buckets":
        """The steps of `definition` for inputs of `dtype`."""
        values, q = definition.steps(dtype.as_numpy_dtype)
        width = 2 + definition.with_sqrt
        cuts, rows = keys.of_array(values), definition.rows(q)[:, :width]
        if dtype.is_floating:
            lowest, highest = keys.of_array(np.array([-np.inf, np.inf], values.dtype))
            missing = definition.rows(np.zeros(1), missing=True)[:, :width]
            return cls(np.r_[lowest, cuts, highest + 1], np.r_[missing, rows, missing])
        if cuts.size and cuts[0] == np.iinfo(cuts.dtype).min:
            cuts, rows = cuts[1:], rows[1:]
        if not cuts.size:
            cuts, rows = np.zeros(1, cuts.dtype), np.r_[rows, rows]
        return cls(cuts, rows)

    @property
    def span(self) -> int:
        """The number of keys from just below the first cut to the last."""
        return int(self.cuts[-1]) - int(self.cuts[0]) + 2

    @functools.cached_property
    def guide(self) -> Guide:
        """Equal cells over the inner cuts. Floats' keys make them about logarithmic."""
        cuts, cells = self.cuts.astype(np.float64), _CELLS_PER_CUT * len(self.cuts)
        inner = cuts[1:-1] if len(cuts) > 2 else cuts
        slope = cells / max(inner[-1] - inner[0], 1)
        offset = -inner[0] * slope
        # The graph finds the cell in float32, so each cell also covers its neighbours' rims.
        rim = (abs(offset) + cells) * 2**-20
        places = cuts * slope + offset
        firsts = np.searchsorted(places, np.r_[-np.inf, np.arange(1, cells) - rim])
        lasts = np.searchsorted(places, np.r_[np.arange(1, cells) + rim, np.inf], "right")
        window = int((lasts - firsts).max()) + 1
        firsts = np.minimum(firsts, len(self.rows) - window).astype(np.int32)
        return Guide(slope, offset, firsts, window)


def choose_direct(candidates: Sequence[Buckets]) -> set[Buckets]:
    """Those that get a row for every value: the narrowest first, within the limits."""
    chosen, total = set(), 0
    for buckets in sorted(candidates, key=lambda each: each.span):
        total += buckets.span
        if buckets.span <= MAX_SPAN and total <= MAX_DIRECT_ROWS:
            chosen.add(buckets)
    return chosen


def look_up(x: tf.Tensor, features: Sequence[Buckets]) -> tf.Tensor:
    """The q columns of `x`, which is [rows, len(features)], from a row for every value."""
    key = keys.of_tensor(x)
    table, starts = _join(
        features, lambda each: np.repeat(each.rows, np.r_[1, np.diff(each.cuts), 1], axis=0)
    )
    # Constants of [1, features] spare TFLite a slow broadcast when there is one row.
    lowest = np.array([[each.cuts[0] - 1 for each in features]])
    highest = np.array([[each.cuts[-1] for each in features]])
    index = tf.minimum(tf.maximum(key, lowest), highest) + (starts - lowest)
    return tf.gather(table, index)


def bisect(x: tf.Tensor, features: Sequence[Buckets]) -> tf.Tensor:
    """As `look_up`, for keys of any range. All features take the same number of steps."""
    key = keys.of_tensor(x)
    table, starts = _join(features, lambda each: each.rows)
    # floors[i] is the least key of row i.
    floors, _ = _join(
        features, lambda each: np.r_[np.array([key.dtype.min], each.cuts.dtype), each.cuts]
    )
    left = np.array([[len(each.rows) for each in features]], np.int32)
    index = tf.constant(starts)
    guides = [each.guide for each in features]
    if max(guide.window for guide in guides) * 4 <= left.max():
        left = np.array([[guide.window for guide in guides]], np.int32)
        first_row = dict(zip(features, starts[0], strict=True))
        firsts, cells = _join(features, lambda each: each.guide.firsts + first_row[each])
        slope, offset, last = (
            np.array([values], np.float32)
            for values in zip(
                *((g.slope, g.offset, len(g.firsts) - 1) for g in guides), strict=True
            )
        )
        cell = tf.minimum(tf.maximum(tf.cast(key, tf.float32) * slope + offset, 0), last)
        index = tf.gather(firsts, tf.cast(cell, tf.int32) + cells)
    while left.max() > 1:
        probe = index + left // 2
        index = tf.where(key >= tf.gather(floors, probe), probe, index)
        left = left - left // 2
    return tf.gather(table, index)


def _join(
    features: Sequence[Buckets], part: Callable[[Buckets], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """All parts end to end, and where each feature's starts. A vector's elements share one."""
    parts = {each: part(each) for each in dict.fromkeys(features)}
    starts = dict(zip(parts, np.cumsum([0, *map(len, parts.values())]), strict=False))
    return np.concatenate([*parts.values()]), np.array([[starts[f] for f in features]], np.int32)
