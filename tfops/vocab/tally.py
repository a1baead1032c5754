"""What a fit remembers of one column of numbers: all of it, or a summary in bounded memory."""

import copy
from typing import Self

import numpy as np

from tfops.schema import NUMBER
from tfops.vocab import counts, summary, threads
from tfops.vocab.counts import Counts, Sorted
from tfops.vocab.distinct_count import DistinctCount
from tfops.vocab.feature import Feature
from tfops.vocab.limits import EXACT_LIMIT
from tfops.vocab.moments import Moments
from tfops.vocab.sample import STRIDE, Sample

# Values are counted this many at a time, so the result does not depend on the batch size.
_CHUNK = 131_072
_FREQUENT_LIMIT = 4_096
# Up to this many distinct values, counting them first saves time.
_FEW = 2_048


class Tally:
    """Exact counts up to EXACT_LIMIT distinct values; past it, rare values go to a sample.

    Frequent values and the extremes stay in the exact counts, so that a feature that is
    zero half of the time still has edges of exactly zero. An `exact` tally counts nothing as it
    goes: it keeps the arrays that it is given, and sorts them when it is asked.
    """

    kind = NUMBER

    def __init__(self, exact: bool) -> None:
        self.size = self.missing = 0
        self._exact = exact
        # The values that are not counted yet: arrays that are kept, or else the start of a room.
        self._kept: list[np.ndarray] = []
        self._room, self._filled = np.empty(0, np.int64), 0
        self._counts = counts.EMPTY
        # The rest describes the values that have left the exact counts.
        self._sample = Sample()
        self._moments = Moments()
        self._distinct = DistinctCount()
        self._whole = True

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_room": self._room[: self._filled]}

    def _waiting(self) -> list[np.ndarray]:
        return [self._room[: self._filled]] if self._filled else self._kept

    def work(self, values: np.ndarray) -> int:
        """About how many values `add` would sort, to tell whether threads would pay."""
        return 0 if self._exact else (self._filled + values.size) // _CHUNK * _CHUNK

    def add(self, values: np.ndarray) -> None:
        """Takes flat values. Only an exact tally takes NaN, and its arrays must not change."""
        self.size += values.size
        self._queue(values)

    def merge(self, other: Self) -> None:
        """Takes all that `other` has seen, and leaves it as it was."""
        self.size, self.missing = self.size + other.size, self.missing + other.missing
        waiting = list(other._kept) or [other._room[: other._filled].copy()]
        self._sample.merge(other._sample)
        self._moments = self._moments.plus(other._moments)
        self._distinct = self._distinct.plus(other._distinct)
        self._whole &= other._whole
        self._absorb(other._counts)
        for values in waiting:
            self._queue(values)

    def _queue(self, values: np.ndarray) -> None:
        if self._exact:
            if values.size:
                self._kept.append(values)
            return
        while values.size:
            piece = values[: _CHUNK - self._filled]
            values = values[_CHUNK - self._filled :]
            end = self._filled + piece.size
            kind = counts.narrowest(piece)
            kind = np.promote_types(self._room.dtype, kind) if self._filled else kind
            if end > self._room.size or kind != self._room.dtype:
                smaller = self._room
                self._room = np.empty(min(4 * end, _CHUNK), kind)
                self._room[: self._filled] = smaller[: self._filled]
            self._room[self._filled : end] = piece
            self._filled = end % _CHUNK
            if end == _CHUNK:
                self._absorb(self._count(self._room, EXACT_LIMIT))

    def _count(self, values: np.ndarray, limit: int) -> Counts:
        """Counts a chunk, and may reorder it. Past `limit` distinct values, rare ones are not."""
        values.sort()
        firsts = counts.firsts(values)
        if np.count_nonzero(firsts) <= (_CHUNK // 8 if self._sample else limit):
            return counts.count_sorted(values, firsts)
        some = values[::STRIDE]
        ends = Sorted(values).finite().values[[0, -1]], values[[0, -1]]
        kept = np.unique(np.concatenate([some[1:][some[1:] == some[:-1]], *ends]))
        starts = values.searchsorted(kept)
        stops = values.searchsorted(kept, "right")
        runs = np.diff(np.stack([starts, stops], axis=1).ravel())
        if np.count_nonzero(runs[1::2]) > 1:
            rare = values[np.repeat(np.arange(runs.size) % 2 == 1, runs)]
        else:
            gap = runs[1::2].argmax()
            rare = values[stops[gap] : starts[gap + 1]]
        self._set_aside(Sorted(rare), Moments.of_sorted(rare))
        return Counts(counts.widened(kept), stops - starts)

    def _absorb(self, added: Counts) -> None:
        self._counts = exact = counts.combine(self._counts, added)
        if exact.values.size <= EXACT_LIMIT:
            return
        # Two at each end stay, since the outermost may be infinite.
        inner = exact.select(slice(2, -2))
        frequent = np.flatnonzero(inner.weights >= STRIDE)
        if frequent.size > _FREQUENT_LIMIT:
            by_weight = np.argsort(inner.weights[frequent], kind="stable")
            frequent = np.sort(frequent[by_weight[-_FREQUENT_LIMIT:]])
        rare = Counts(*(np.delete(each, frequent) for each in inner))
        self._set_aside(rare, Moments.of(*rare))
        self._counts = exact.select(np.concatenate([[0, 1], frequent + 2, [-2, -1]]))

    def _set_aside(self, rare: Counts | Sorted, moments: Moments) -> None:
        self._sample.add(rare)
        self._moments = self._moments.plus(moments)
        values = rare.values if rare.values.itemsize == 8 else counts.widened(rare.values)
        self._distinct = self._distinct.add(values)
        self._whole = self._whole and summary.are_whole(rare.values)

    def _sorted_waiting(self) -> np.ndarray:
        kind = np.result_type(*set(map(counts.narrowest, self._waiting())))
        values = threads.sort(np.concatenate(self._waiting(), dtype=kind))
        return values[: values.searchsorted(values[-1])] if np.isnan(values[-1]) else values

    def _settled(self) -> "Tally":
        """A copy that has counted the waiting values. It stays exact if this one is."""
        ahead = copy.copy(self)
        if self._kept:
            ahead._counts = counts.count_sorted(self._sorted_waiting())
        elif self._filled:
            ahead._sample, ahead._filled = self._sample.copy(), 0
            last = ahead._count(self._room[: self._filled].copy(), _CHUNK)
            ahead._counts = counts.combine(self._counts, last)
        return ahead

    def can_finish(self) -> bool:
        """Whether there is a finite value to place an edge at."""
        tried = (some for values in self._waiting() for some in (values[:1], values))
        return bool(self._counts.finite().total) or any(np.isfinite(x).any() for x in tried)

    def distribution(self) -> Counts:
        """The values seen: exact counts, and a sample past the exact limit."""
        ahead = self._settled()
        return counts.combine(ahead._counts, ahead._sample.points())

    def exact_counts(self) -> Counts:
        """The values that are counted one by one: all, or past the exact limit the frequent."""
        return self._settled()._counts

    def finish(self, num_quantiles: int, distinct: bool) -> Feature:
        if self._exact or self._filled == self.size:
            values = self._sorted_waiting()
            firsts = counts.firsts(values)
            missing = self.missing + self.size - values.size
            # A stream counts each full chunk while it can, and must get the very same mean.
            if np.count_nonzero(firsts) > (EXACT_LIMIT if values.size >= _CHUNK else _FEW):
                fields = summary.of_sorted(Sorted(values), firsts, num_quantiles, distinct)
            else:
                seen = counts.count_sorted(values, firsts)
                fields = summary.of_counts(seen, num_quantiles, distinct)
            return Feature(count=values.size, missing=missing, exact=True, **fields)
        ahead = self._settled()
        exact, sample = ahead._counts, ahead._sample
        fields = summary.of_counts(exact, num_quantiles, distinct, sample.points(), ahead._moments)
        if sample:
            different = ahead._distinct.add(exact.values).estimate(EXACT_LIMIT + 1, self.size)
            fields |= {"integer": fields["integer"] and ahead._whole, "distinct": different}
        return Feature(count=self.size, missing=self.missing, exact=not sample, **fields)
