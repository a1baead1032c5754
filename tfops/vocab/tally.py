"""What a sketch remembers of one feature, and the vocabulary entry that it makes of it."""

import copy

import numpy as np

from tfops.vocab import counts, thinning
from tfops.vocab.counts import Counts
from tfops.vocab.digest import STRIDE, Digest
from tfops.vocab.feature import Crowd, Feature, Landmark
from tfops.vocab.moments import Moments

EXACT_LIMIT = 65_536
# Values are counted this many at a time, so the result does not depend on the batch size.
_CHUNK = 131_072
_CHUNKS_AT_ONCE = 8
_FREQUENT_LIMIT = 4_096
_LANDMARKS = 101


class Tally:
    """Exact counts up to EXACT_LIMIT distinct values; past it, rare values go to a digest.

    Frequent values and the extremes stay in the exact counts, so that a feature that is
    zero half of the time still has edges of exactly zero.
    """

    def __init__(self) -> None:
        self.size = 0
        self.missing = 0
        self._waiting: dict[np.dtype, bytearray] = {}
        self._counts = counts.EMPTY
        self._digest = Digest()
        self._digest_moments = Moments()

    def add(self, values: np.ndarray) -> None:
        """Takes a flat, contiguous array of int64, float32 or float64, with no NaN."""
        self.size += values.size
        self._queue(values)

    def merge(self, other: "Tally") -> None:
        """Takes all that `other` has seen, and leaves it as it was."""
        waiting = [np.frombuffer(bytes(raw), dtype) for dtype, raw in other._waiting.items()]
        self.size += other.size
        self.missing += other.missing
        exact = other._counts
        self._digest = self._digest.merge(other._digest)
        self._digest_moments = self._digest_moments.plus(other._digest_moments)
        self._absorb(exact)
        for values in waiting:
            self._queue(values)

    def _queue(self, values: np.ndarray) -> None:
        waiting = self._waiting.setdefault(values.dtype, bytearray())
        if values.dtype.kind == "i" and not waiting:
            values = self._count_at_once(values)
        while values.size:
            room = _CHUNK - len(waiting) // values.itemsize
            piece, values = values[:room], values[room:]
            if piece.size < _CHUNK:
                waiting += piece.data
                if piece.size < room:
                    return
                piece = np.frombuffer(waiting, piece.dtype)
                waiting = self._waiting[piece.dtype] = bytearray()
            self._absorb(self._count(piece))

    def _count_at_once(self, values: np.ndarray) -> np.ndarray:
        """Counts several chunks a time while that gives the same result. Returns the rest."""
        while not self._digest.parts and values.size >= 2 * _CHUNK:
            size = min(values.size // _CHUNK, _CHUNKS_AT_ONCE) * _CHUNK
            exact = counts.combine(self._counts, counts.count(values[:size]))
            if exact.values.size > EXACT_LIMIT:
                break
            self._counts, values = exact, values[size:]
        return values

    def _count(self, values: np.ndarray) -> Counts:
        """Counts a chunk. Once the exact limit is passed, rare values skip the counting."""
        if not self._digest.parts or values.size < EXACT_LIMIT:
            return counts.count(values)
        values = values.astype(np.float64, copy=False) if values.dtype.kind == "f" else values
        rare, exact = thinning.split(values)
        self._digest = self._digest.add(rare)
        self._digest_moments = self._digest_moments.plus(Moments.of(values[~exact]))
        return counts.count(values[exact])

    def _absorb(self, added: Counts) -> None:
        if added.values.size > EXACT_LIMIT:
            added = self._shed(added)
        self._counts = counts.combine(self._counts, added)
        if self._counts.values.size > EXACT_LIMIT:
            self._counts = self._shed(self._counts)

    def _shed(self, exact: Counts) -> Counts:
        """Moves the rare values of `exact` to the digest, and returns the others."""
        # Two at each end, since the outermost may be infinite.
        inner = exact.select(slice(2, -2))
        frequent = np.flatnonzero(inner.weights >= STRIDE)
        if frequent.size > _FREQUENT_LIMIT:
            by_weight = np.argsort(inner.weights[frequent], kind="stable")
            frequent = np.sort(frequent[by_weight[-_FREQUENT_LIMIT:]])
        rare = Counts(*(np.delete(each, frequent) for each in inner)) if frequent.size else inner
        self._digest = self._digest.add(rare)
        self._digest_moments = self._digest_moments.plus(Moments.of(*rare))
        return exact.select(np.concatenate([[0, 1], frequent + 2, [-2, -1]]))

    def _settle(self) -> tuple[Counts, Counts, Moments]:
        """Exact counts, centroids and the moments of both, with the waiting values taken in."""
        # A shallow copy will do: the waiting values are only read, and the rest is replaced.
        ahead = copy.copy(self)
        waiting = [np.frombuffer(raw, dtype) for dtype, raw in self._waiting.items() if raw]
        last = [ahead._count(values) for values in waiting]
        exact = counts.combine(ahead._counts, *last)
        finite = exact.finite()
        values, weights = ahead._digest.centroids()
        if values.size:
            values = np.clip(values, finite.values[0], finite.values[-1])
        moments = Moments.of(*finite).plus(ahead._digest_moments)
        return exact, counts.collapse(values, weights), moments

    def has_finite_value(self) -> bool:
        """Whether there is anything to place an edge at."""
        return bool(self._counts.finite().values.size) or any(
            np.isfinite(np.frombuffer(raw, dtype)).any() for dtype, raw in self._waiting.items()
        )

    def distribution(self) -> Counts:
        """The values seen: exact counts, and centroids past the exact limit."""
        return counts.combine(*self._settle()[:2])

    def finish(self, num_quantiles: int, distinct: bool) -> Feature:
        """The entry for the values so far, of which one must be finite."""
        exact, centroids, moments = self._settle()
        seen = counts.combine(exact, centroids)
        # The digest cannot tell which of its values were repeats, but they were all rare.
        once = Counts(exact.values, np.ones_like(exact.weights)).finite()
        once = counts.combine(once, centroids)
        edges = counts.quantiles(once if distinct else seen, num_quantiles)
        return Feature(
            edges,
            count=self.size,
            missing=self.missing,
            min=exact.values[0].item(),
            max=exact.values[-1].item(),
            mean=moments.mean,
            std=moments.std,
            exact=not self._digest.parts,
            landmarks=landmarks(seen),
            crowd=_crowd(once, edges),
        )


def landmarks(seen: Counts) -> tuple[Landmark, ...]:
    """The values at each percentile, the extremes among them."""
    through = np.cumsum(seen.weights)
    ranks = np.linspace(0, through[-1] - 1, _LANDMARKS).astype(np.int64)
    at = np.unique(np.searchsorted(through, ranks, side="right"))
    columns = seen.values[at], through[at] - seen.weights[at], through[at]
    return tuple(map(Landmark, *(column.tolist() for column in columns)))


def _crowd(once: Counts, edges: np.ndarray) -> Crowd | None:
    """The bucket with the most distinct values, if any has two."""
    bounds = np.concatenate([[0], np.searchsorted(once.values, edges), [once.values.size]])
    sizes = np.diff(np.concatenate([[0], np.cumsum(once.weights)])[bounds])
    bucket = int(sizes.argmax())
    values = once.values[bounds[bucket] : bounds[bucket + 1]]
    if values.size < 2:
        return None
    # A value on the edge is the common one. The rare values past it are the better example.
    skip = int(values.size > 2 and bucket > 0 and values[0] == edges[bucket - 1])
    return Crowd(values[skip].item(), values[-1].item(), int(sizes[bucket]) / once.total)
