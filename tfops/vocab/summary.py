"""Works out the fields of a `Feature` from a column's sorted values."""

import functools
from typing import Any

import numpy as np

from tfops.vocab import counts
from tfops.vocab.counts import Counts, Sorted
from tfops.vocab.feature import Crowd, Landmark
from tfops.vocab.moments import Moments

_LANDMARKS = 101
_Fields = dict[str, Any]


def of_counts(
    exact: Counts,
    num_quantiles: int,
    distinct: bool,
    sampled: Counts = counts.EMPTY,
    sampled_moments: Moments | None = None,
) -> _Fields:
    """The fields for `exact` counts, which hold the extremes, and for a sample of the rest."""
    seen = counts.combine(exact, sampled)
    finite = exact.finite()
    # A sample cannot tell which of its values were repeats, but they were all rare.
    once = counts.combine(Counts(finite.values, np.ones_like(finite.weights)), sampled)
    edges = counts.quantiles(once if distinct else seen, num_quantiles)
    bounds = np.concatenate([[0], once.values.searchsorted(edges), [once.values.size]])
    running = np.concatenate([[0], np.cumsum(once.weights)])
    crowd = _crowd(once.values, edges, bounds, running[bounds])
    moments = Moments.of(*finite).plus(sampled_moments or Moments())
    return _fields(seen, moments, edges=edges, crowd=crowd, distinct=exact.values.size)


def of_sorted(seen: Sorted, firsts: np.ndarray, num_quantiles: int, distinct: bool) -> _Fields:
    """The same for values that are not counted. `firsts` tells which differ from the one before."""
    finite = seen.finite()
    start = int(seen.values.searchsorted(finite.values[0]))
    ranked = Sorted(seen.values[firsts]).finite() if distinct else seen
    edges = counts.quantiles(ranked, num_quantiles)
    bounds = np.concatenate([[0], finite.below(edges), [finite.total]])
    before = _true_before(firsts, start + np.append(bounds, seen.total - start))
    crowd = _crowd(finite.values, edges, bounds, before[:-1])
    moments = Moments.of_sorted(finite.values)
    return _fields(seen, moments, edges=edges, crowd=crowd, distinct=int(before[-1]))


def _true_before(flags: np.ndarray, places: np.ndarray) -> np.ndarray:
    """What a running sum of `flags` has at `places`, but counted 64 flags at a time."""
    packed = np.packbits(flags, bitorder="little")
    words = np.append(packed, np.zeros(8 - packed.size % 8, np.uint8)).view("<u8")
    beyond = np.bitwise_count(words[places // 64] >> (places % 64).astype(np.uint64))
    return np.bitwise_count(words).cumsum(dtype=np.int64)[places // 64] - beyond


def _fields(seen: Counts | Sorted, moments: Moments, **more: object) -> _Fields:
    marks = landmarks(seen)
    more |= {"min": marks[0].value, "max": marks[-1].value, "landmarks": marks}
    return more | {"mean": moments.mean, "std": moments.std, "integer": are_whole(seen.values)}


def are_whole(values: np.ndarray) -> bool:
    """Whether no value has a fraction. A few of them settle it for most columns of floats."""
    some = values[:: 1 + values.size // 16]
    return values.dtype.kind == "i" or all((np.floor(x) == x).all() for x in (some, values))


def landmarks(seen: Counts | Sorted) -> tuple[Landmark, ...]:
    """The values at each percentile, the extremes among them."""
    values = seen.at(_percentile_ranks(seen.total))
    values = values[counts.firsts(values)]
    columns = values, seen.below(values), seen.below(values, "right")
    return tuple(map(Landmark, *(column.tolist() for column in columns)))


@functools.lru_cache(8)
def _percentile_ranks(total: int) -> np.ndarray:
    return np.linspace(0, total - 1, _LANDMARKS).astype(np.int64)


def _crowd(
    ordered: np.ndarray, edges: np.ndarray, bounds: np.ndarray, distinct_before: np.ndarray
) -> Crowd | None:
    """The bucket with the most distinct values, if any has two. Buckets lie between `bounds`."""
    sizes = np.diff(distinct_before)
    bucket = int(sizes.argmax())
    values = ordered[bounds[bucket] : bounds[bucket + 1]]
    if values[0] == values[-1]:
        return None
    # A value on the edge is the common one. The rare values past it are the better example.
    second = values.searchsorted(values[0], "right")
    skip = bucket > 0 and values[0] == edges[bucket - 1] and values[second] != values[-1]
    low, high = counts.widened(values[[second if skip else 0, -1]]).tolist()
    return Crowd(low, high, int(sizes[bucket]) / int(sizes.sum()))
