"""Estimates how many distinct values a stream holds, from the smallest of their hashes."""

from typing import NamedTuple

import numpy as np

# The estimate's standard error is 1 / sqrt(_KEPT), which is 1.6%.
_KEPT = 4096
_ODD = np.uint64(0x9E3779B97F4A7C15)


class DistinctCount(NamedTuple):
    """The smallest hashes so far, sorted. Neither repeats nor the order of values change them."""

    hashes: np.ndarray = np.empty(0, np.uint64)

    def add(self, values: np.ndarray) -> "DistinctCount":
        """This with `values`, an array of a 64-bit type."""
        if self.hashes.size < _KEPT and values.size > 4 * _KEPT:
            # The first few set a bar that spares the rest a sort.
            return self.add(values[: values.size // 4]).add(values[values.size // 4 :])
        hashes = values.view(np.uint64) * _ODD
        if self.hashes.size == _KEPT:
            hashes = hashes.compress(hashes < self.hashes[-1])
        return self.plus(DistinctCount(hashes))

    def plus(self, other: "DistinctCount") -> "DistinctCount":
        if not other.hashes.size:
            return self
        both = np.sort(np.concatenate([self.hashes, other.hashes]))
        return DistinctCount(both[np.append(True, both[1:] != both[:-1])][:_KEPT].copy())

    def estimate(self, least: int, most: int) -> int:
        """The number of distinct values, which is known to be from `least` to `most`."""
        size = self.hashes.size
        guess = size if size < _KEPT else ((size - 1) << 64) // int(self.hashes[-1])
        return min(max(guess, least), most)
