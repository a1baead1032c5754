"""Summarises a chunk that is bound for the digest, in linear time and without a sort."""

import numpy as np

from tfops.vocab.counts import Counts
from tfops.vocab.digest import flip_negatives

_COARSE_BITS = 14
# A bin is meant to get 2**_FINE_BITS values. One that gets _CROWDED is not summarised,
# so no rank moves by as much as that.
_FINE_BITS = 2
_CROWDED = 16


def split(values: np.ndarray) -> tuple[Counts, np.ndarray]:
    """Summarises the sparse `values`. Also gives a mask of those that need exact counts.

    Values fall into ordered bins of about equal size, and one member stands for each bin.
    Frequent values crowd their bin, so they are in the mask, as are the two ends.
    """
    bins = _bins(values)
    sizes = np.bincount(bins)
    members = np.empty(sizes.size, values.dtype)
    members[bins] = values
    exact = sizes >= _CROWDED
    filled = np.flatnonzero(sizes != 0)
    exact[filled[:2]] = exact[filled[-2:]] = True
    sparse = filled[~exact[filled]]
    return Counts(members[sparse], sizes[sparse]), exact.take(bins)


def _bins(values: np.ndarray) -> np.ndarray:
    """Guesses each value's rank from a coarse histogram. A larger value never guesses lower."""
    keys = flip_negatives(values.view(np.int64)) if values.dtype.kind == "f" else values.copy()
    low, high = int(keys.min()), int(keys.max())
    keys -= low
    # The upper bits pick a coarse bin, and the 16 below them a place within it.
    unsigned = keys.view(np.uint64)
    unsigned <<= 64 - max((high - low).bit_length(), 1)
    unsigned >>= 64 - _COARSE_BITS - 16
    coarse = keys >> 16
    sizes = np.bincount(coarse)
    keys &= 0xFFFF
    keys *= sizes.take(coarse)
    keys += ((np.cumsum(sizes) - sizes) << 16).take(coarse)
    keys >>= 16 + _FINE_BITS
    return keys
