"""A mean and a standard deviation that can be merged, and that never overflow."""

import math
from typing import NamedTuple

import numpy as np

from tfops.vocab.counts import widened
from tfops.vocab.feature import EXACT_FLOAT

# Sums go through a few rows at a time, which stay in the processor's cache. A row is too short
# for BLAS to spread over threads, whose number would change the rounding.
_ROWS, _ONES = 16, np.ones(4096)
# Squares of differences between values of this size, and their sums, stay in range.
_SAFE = 1e-100, 1e100


class Moments(NamedTuple):
    """The number, mean and standard deviation of some finite values."""

    size: int = 0
    mean: float = 0.0
    std: float = 0.0

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None = None) -> "Moments":
        if not values.size:
            return cls()
        low = values.min().item()
        high = values.max().item()
        origin = 0
        if values.dtype.kind == "i" and (low > EXACT_FLOAT or high < -EXACT_FLOAT):
            values, low, high, origin = values - low, 0, high - low, low
        size = values.size if weights is None else int(weights.sum())
        if low == high:
            return cls(size, origin + low + 0.0)
        # Dividing by a power of two is exact, and keeps the squares in range.
        scale = 2.0 ** (math.frexp(max(-low, high))[1] - 1)

        def average(terms: np.ndarray) -> float:
            # Not np.dot: BLAS rounds differently with the number of threads.
            return float((terms if weights is None else terms * weights).sum()) / size

        scaled = values / scale
        mean = average(scaled)
        scaled -= mean
        scaled *= scaled
        return cls(size, origin + mean * scale, math.sqrt(average(scaled)) * scale)

    @classmethod
    def of_sorted(cls, ordered: np.ndarray) -> "Moments":
        """The same as `of`, in one pass."""
        reach = max(-ordered[0].item(), ordered[-1].item()) if ordered.size else 0
        if not _SAFE[0] < reach < (EXACT_FLOAT if ordered.dtype.kind == "i" else _SAFE[1]):
            return cls.of(widened(ordered))
        # Sums about zero lose too many digits if the values lie close together, far from it.
        low, median, high = ordered[ordered.size * np.arange(1, 4) // 4].tolist()
        origin = median if abs(median) > 4 * (high - low) else 0
        total = 0.0
        squares = 0.0
        rows = np.empty((min(-(-ordered.size // _ONES.size), _ROWS), _ONES.size))
        room = rows.ravel()
        for start in range(0, ordered.size, room.size):
            block = ordered[start : start + room.size]
            room[: block.size], room[block.size :] = block, origin
            if origin:
                room -= origin
            total += float(np.vecdot(rows, _ONES).sum())
            squares += float(np.vecdot(rows, rows).sum())
        shift = total / ordered.size
        return cls(ordered.size, origin + shift, math.sqrt(squares / ordered.size - shift**2))

    def plus(self, other: "Moments") -> "Moments":
        if not (self.size and other.size):
            return self if self.size else other
        size = self.size + other.size
        a, b = self.size / size, other.size / size
        both = math.sqrt(a * b)
        between = self.mean * both - other.mean * both
        std = math.hypot(self.std * math.sqrt(a), other.std * math.sqrt(b), between)
        return Moments(size, self.mean * a + other.mean * b, std)
