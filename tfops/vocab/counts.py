"""Sorted values, with or without counts of their repeats, and the quantiles that follow."""

from typing import Literal, NamedTuple

import numpy as np

from tfops.vocab.feature import EXACT_FLOAT

# Integers this close to zero, or to the smallest, are counted in a table and not sorted.
_TABLE = 1 << 15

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
        return self.values[np.searchsorted(np.cumsum(self.weights), ranks, side="right")]

    def below(self, values: np.ndarray, side: Side = "left") -> np.ndarray:
        """How many lie below each of `values`, or with "right" up to each."""
        running = np.concatenate([[0], np.cumsum(self.weights)])
        return running[np.searchsorted(self.values, values, side)]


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
        start, stop = self.values.searchsorted(-largest), self.values.searchsorted(largest, "right")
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


def count_small(values: np.ndarray) -> Counts | None:
    """Counts a flat array with no sort, if it holds int64 values that mostly lie close together."""
    if values.dtype.kind != "i":
        return None
    some = values[:: 1 + values.size // 64]
    if np.count_nonzero((some - some.min()).view(np.uint64) >= _TABLE) > some.size // 4:
        return None
    # Read as unsigned, a negative value is huge, so one pass checks both ends.
    low, slots, reach = 0, values, int(values.view(np.uint64).max())
    if reach >= _TABLE and (reach >= 2**63 or some.min() > _TABLE // 8):
        low = int(values.min())
        # A difference past the int64 range wraps, and is right again when read as unsigned.
        slots = values - low
        reach = int(slots.view(np.uint64).max())
    if reach >= _TABLE:
        slots = np.minimum(slots.view(np.uint64), _TABLE).view(np.int64)
    table = np.bincount(slots)[:_TABLE]
    seen = np.flatnonzero(table != 0)
    near = Counts(seen + low, table[seen])
    if reach < _TABLE:
        return near
    far = count_sorted(np.sort(values.take(np.flatnonzero(slots == _TABLE))))
    return Counts(*map(np.concatenate, zip(near, far, strict=True)))


def _run_starts(ordered: np.ndarray) -> np.ndarray | None:
    """Where each run of equal values starts, or None if no value repeats."""
    first = np.ones(ordered.size, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return None if first.all() else np.flatnonzero(first)


def count_sorted(ordered: np.ndarray) -> Counts:
    """Counts a sorted array with no NaN."""
    starts = _run_starts(ordered)
    if starts is None:
        return Counts(widened(ordered), np.ones(ordered.size, np.int64))
    return Counts(widened(ordered[starts]), np.diff(starts, append=ordered.size))


def combine(*parts: Counts) -> Counts:
    """The sum of counts. Integers become floats if any part holds floats."""
    filled = [part for part in parts if part.values.size]
    if len(filled) < 2:
        return filled[0] if filled else EMPTY
    return collapse(*map(np.concatenate, zip(*filled, strict=True)))


def collapse(values: np.ndarray, weights: np.ndarray) -> Counts:
    """Counts from weighted values that may repeat. Fast when they come in sorted runs."""
    order = np.argsort(values, kind="stable")
    values, weights = values[order], weights[order]
    starts = _run_starts(values)
    if starts is None:
        return Counts(values, weights)
    return Counts(values[starts], np.add.reduceat(weights, starts))


def quantiles(counts: Counts | Sorted, num_quantiles: int) -> np.ndarray:
    """The edges at k / num_quantiles, by `np.quantile`'s default rule and with its rounding.

    An infinity keeps its rank but stands in as the nearest finite value.
    """
    last = counts.total - 1
    position = last * (np.arange(1, num_quantiles) / num_quantiles)
    rank = position.astype(np.int64)
    low, high = counts.at(np.stack([rank, np.minimum(rank + 1, last)]))
    if low.dtype.kind == "i" and max(-int(low[0]), int(high[-1])) > EXACT_FLOAT:
        return _integer_quantiles(counts, num_quantiles)
    finite = counts.finite().values
    low, high = np.clip([low, high], *widened(finite[[0, -1]])).astype(np.float64)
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
