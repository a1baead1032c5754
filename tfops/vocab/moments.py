"""A mean and a standard deviation that can be merged, and that never overflow."""

import math
from typing import NamedTuple

import numpy as np

from tfops.vocab.feature import EXACT_FLOAT


class Moments(NamedTuple):
    """The number, mean and standard deviation of some finite values."""

    size: int = 0
    mean: float = 0.0
    std: float = 0.0

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None = None) -> "Moments":
        if not values.size:
            return cls()
        low, high, origin = values.min().item(), values.max().item(), 0
        if values.dtype.kind == "i" and (low > EXACT_FLOAT or high < -EXACT_FLOAT):
            values, low, high, origin = values - low, 0, high - low, low
        if low == high:
            return cls(values.size if weights is None else int(weights.sum()), origin + low + 0.0)
        # Dividing by a power of two is exact, and keeps the squares in range.
        scale = 2.0 ** (math.frexp(max(-low, high))[1] - 1)
        size = values.size if weights is None else int(weights.sum())

        def average(terms: np.ndarray) -> float:
            # Not np.dot: BLAS rounds differently with the number of threads.
            return float((terms if weights is None else terms * weights).sum()) / size

        scaled = values / scale
        mean = average(scaled)
        scaled -= mean
        scaled *= scaled
        return cls(size, origin + mean * scale, math.sqrt(average(scaled)) * scale)

    def plus(self, other: "Moments") -> "Moments":
        if not (self.size and other.size):
            return self if self.size else other
        size = self.size + other.size
        a, b = self.size / size, other.size / size
        both = math.sqrt(a * b)
        between = self.mean * both - other.mean * both
        std = math.hypot(self.std * math.sqrt(a), other.std * math.sqrt(b), between)
        return Moments(size, self.mean * a + other.mean * b, std)
