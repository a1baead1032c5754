"""Finds each value's row in a table of q columns: by its offset, or by bisection."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfops.columns import Quantile
from tfops.layers.fused import keys

# Integer features get a table row for every value between their end edges, up to this many.
MAX_SPAN = 2**16
# What one layer may spend on such rows. They are stored in every export.
MAX_DIRECT_ROWS = 2**18


@dataclasses.dataclass(frozen=True, eq=False)
class Buckets:
    """A feature's columns as a step function: `rows[np.searchsorted(cuts, key, "right")]`."""

    cuts: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, definition: Quantile, dtype: tf.DType) -> "Buckets":
        """The steps of `definition` for inputs of `dtype`."""
        values, q = definition.steps(dtype.as_numpy_dtype)
        cuts, rows = keys.of_array(values), definition.rows(q)
        if dtype.is_floating:
            lowest, highest = keys.of_array(np.array([-np.inf, np.inf], values.dtype))
            missing = definition.rows(np.zeros(1), missing=True)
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


def choose_direct(candidates: Sequence[Buckets]) -> set[Buckets]:
    """Those that get a row for every value: the narrowest first, within the limits."""
    chosen, total = set(), 0
    for buckets in sorted(candidates, key=lambda each: each.span):
        total += buckets.span
        if buckets.span <= MAX_SPAN and total <= MAX_DIRECT_ROWS:
            chosen.add(buckets)
    return chosen


def look_up(x: tf.Tensor, features: Sequence[Buckets]) -> tuple[np.ndarray, tf.Tensor]:
    """A table, and the row in it of each value of `x`, which is [rows, len(features)]."""
    key = keys.of_tensor(x)
    distinct = list(dict.fromkeys(features))
    tables = [np.repeat(each.rows, np.r_[1, np.diff(each.cuts), 1], axis=0) for each in distinct]
    starts = dict(zip(distinct, np.cumsum([0, *map(len, tables)]), strict=False))
    lowest = np.array([each.cuts[0] - 1 for each in features])
    highest = np.array([each.cuts[-1] for each in features])
    shift = np.array([starts[each] for each in features], lowest.dtype) - lowest
    return np.concatenate(tables), tf.minimum(tf.maximum(key, lowest), highest) + shift


def bisect(x: tf.Tensor, features: Sequence[Buckets]) -> tuple[np.ndarray, tf.Tensor]:
    """As `look_up`, for keys of any range. All features take the same number of steps."""
    key = keys.of_tensor(x)
    distinct = list(dict.fromkeys(features))
    sizes = [len(each.rows) for each in distinct]
    starts = dict(zip(distinct, np.cumsum([0, *sizes]).tolist(), strict=False))
    # floors[i] is the least key of row i. A feature's first row is never probed.
    floors = np.concatenate(
        [
            np.r_[np.iinfo(each.cuts.dtype).min, each.cuts].astype(each.cuts.dtype)
            for each in distinct
        ]
    )
    index = tf.constant([[starts[each] for each in features]], tf.int32)
    left = np.array([len(each.rows) for each in features], np.int32)
    while left.max() > 1:
        probe = index + left // 2
        index = tf.where(key >= tf.gather(floors, probe), probe, index)
        left = left - left // 2
    return np.concatenate([each.rows for each in distinct]), index
