"""Sorted values, with or without counts of their repeats, and the quantiles that follow."""

from typing import Literal, NamedTuple

import numpy as np

from tfops.vocab.feature import EXACT_FLOAT

Side = Literal["left", "right"]


class Counts(NamedTuple):
    """Sorted distinct values, int64 or float64, and how often each occurs. Never changed."""

    values: np.ndarray
    weights: np.ndarray

    @property
    def total(self) -> int:
        return int(self.weights.sum())

    def select(self, which: np.ndarray | slice) -> "Counts":
        return Counts(self.values[which], self.weights[which])

    def finite(self) -> "Counts":
        start = int(self.values.size and self.values[0] == -np.inf)
        stop = self.values.size - int(self.values.size and self.values[-1] == np.inf)
        return self.select(slice(start, stop))

    def at(self, ranks: np.ndarray) -> np.ndarray:
        """The values that a full sort would put at the positions `ranks`."""
        return self.values[self.weights.cumsum().searchsorted(ranks, "right")]

    def below(self, values: np.ndarray, side: Side = "left") -> np.ndarray:
        """How many lie below each of `values`, or with "right" up to each."""
        running = np.concatenate([[0], self.weights.cumsum()])
        return running[self.values.searchsorted(values, side)]


class Sorted(NamedTuple):
    """Sorted values in their own type, repeats and all. Cheaper than Counts if few repeat."""

    values: np.ndarray

    @property
    def total(self) -> int:
        return self.values.size

    def finite(self) -> "Sorted":
        if self.values.dtype.kind != "f":
            return self
        largest = np.finfo(self.values.dtype).max
        start = self.values.searchsorted(-largest)
        stop = self.values.searchsorted(largest, "right")
        return Sorted(self.values[start:stop])

    def at(self, ranks: np.ndarray) -> np.ndarray:
        return widened(self.values[ranks])

    def below(self, values: np.ndarray, side: Side = "left") -> np.ndarray:
        """As for Counts. With "right", `values` must be ones that this type can hold."""
        # Given another type, NumPy would convert the long array and not the short one.
        kind = self.values.dtype
        near = (np.ceil(values) if kind.kind != values.dtype.kind else values).astype(kind)
        if kind.kind == "f":
            np.nextafter(near, np.inf, out=near, where=near < values)
        return self.values.searchsorted(near, side)


EMPTY = Counts(np.empty(0, np.int64), np.empty(0, np.int64))


def widened(values: np.ndarray) -> np.ndarray:
    """`values` as int64 or float64. Adding zero makes one value of -0.0 and 0.0."""
    return np.add(values, 0, dtype=np.float64 if values.dtype.kind == "f" else np.int64)


def narrowest(values: np.ndarray) -> np.dtype:
    """The type to sort `values` in: int32 if they fit, since NumPy sorts it far faster."""
    # Read as unsigned, a negative value is huge, so for most data one pass checks both ends.
    fits = values.dtype == np.int64 and (
        values.view(np.uint64).max() < 2**31 or -(2**31) <= values.min() <= values.max() < 2**31
    )
    return np.dtype(np.int32) if fits else values.dtype


def firsts(ordered: np.ndarray) -> np.ndarray:
    """Which values start a run of equal ones."""
    found = np.empty(ordered.size, bool)
    found[:1] = True
    np.not_equal(ordered[1:], ordered[:-1], out=found[1:])
    return found


def count_sorted(ordered: np.ndarray, known_firsts: np.ndarray | None = None) -> Counts:
    """Counts a sorted array with no NaN."""
    starts = np.flatnonzero(firsts(ordered) if known_firsts is None else known_firsts)
    return Counts(widened(ordered[starts]), np.append(starts[1:], ordered.size) - starts)


def combine(*parts: Counts) -> Counts:
    """The sum of counts. Integers become floats if any part holds floats."""
    filled = [part for part in parts if part.values.size]
    if len(filled) < 2:
        return filled[0] if filled else EMPTY
    values, weights = map(np.concatenate, zip(*filled, strict=True))
    # A stable sort is quick on sorted runs.
    order = np.argsort(values, kind="stable")
    values = values[order]
    starts = np.flatnonzero(firsts(values))
    return Counts(values[starts], np.add.reduceat(weights[order], starts))


def quantiles(counts: Counts | Sorted, num_quantiles: int) -> np.ndarray:
    """The edges at k / num_quantiles, by `np.quantile`'s default rule and with its rounding.

    An infinity keeps its rank but stands in as the nearest finite value.
    """
    last = counts.total - 1
    position = last * (np.arange(1, num_quantiles) / num_quantiles)
    rank = position.astype(np.int64)
    ends = counts.at(np.array([rank, np.minimum(rank + 1, last)]))
    if ends.dtype.kind == "i" and max(-int(ends[0, 0]), int(ends[1, -1])) > EXACT_FLOAT:
        return _integer_quantiles(counts, num_quantiles)
    finite = counts.finite().values
    least, greatest = widened(finite[[0, -1]])
    low, high = np.minimum(np.maximum(ends, least), greatest).astype(np.float64)
    part = position - rank
    with np.errstate(over="ignore", invalid="ignore"):
        gap = high - low
        edges = np.where(part < 0.5, low + gap * part, high - gap * (1 - part))
        edges = np.where(np.isfinite(gap), edges, low * (1 - part) + high * part)
    return np.maximum.accumulate(edges)


def _integer_quantiles(counts: Counts | Sorted, num_quantiles: int) -> np.ndarray:
    """The same rule without floats. Edges round up, which leaves each integer in its bucket."""
    last = counts.total - 1
    position = np.arange(1, num_quantiles).astype(object) * last
    rank = (position // num_quantiles).astype(np.int64)
    low, high = counts.at(np.stack([rank, np.minimum(rank + 1, last)])).astype(object)
    return (low - (low - high) * (position % num_quantiles) // num_quantiles).astype(np.int64)
