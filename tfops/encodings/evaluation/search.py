"""Finds the segment that holds each value: by its offset, or by bisection.

All comparisons are made on keys, which are signed integers that sort as the values do. That
keeps subnormal floats, which TensorFlow's float ops read as zero, and it lets TFLite compare
float64 and uint64, for which it has no ops.
"""

import dataclasses
import functools
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from tfops.encodings.edges import comparison_dtype, thresholds
from tfops.encodings.evaluation.arrays import NUMPY, Array, Ops, Step
from tfops.encodings.table import Table

_CELLS_PER_CUT = 4
# Guides are stored in every export, so features with more cuts than this in all go without.
_MAX_GUIDED_CUTS = 2**19
# Up to this many values, NumPy's own search beats the calls that a bisection takes.
_FEW_VALUES = 1024

_known: weakref.WeakKeyDictionary[Table, dict[np.dtype, "Segments"]] = weakref.WeakKeyDictionary()


def keys(ops: Ops, dtype: np.dtype) -> Step:
    """The keys of values of a comparison type. Both zeros get 0, and NaN lies beyond infinity."""
    if dtype.kind == "i":
        return lambda x: x
    signed = np.dtype(f"i{dtype.itemsize}")
    least = ops.constant(np.iinfo(signed).min, signed)

    def of(x: Array) -> Array:
        bits = ops.bitcast(x, signed)
        return bits + least if dtype.kind == "u" else ops.xp.where(bits < 0, least - bits, bits)

    return of


@dataclasses.dataclass(frozen=True, eq=False)
class Segments:
    """A table for one type of value: x has its row `picks[np.searchsorted(cuts, key, "right")]`.

    A pick of -1 stands for the row of missing values. `origins` holds each row's own cut.
    """

    cuts: np.ndarray
    picks: np.ndarray
    origins: np.ndarray

    @classmethod
    def of(cls, table: Table, dtype: np.dtype) -> "Segments":
        known = _known.setdefault(table, {})
        if dtype not in known:
            known[dtype] = cls._cut(table, dtype)
        return known[dtype]

    @classmethod
    def _cut(cls, table: Table, dtype: np.dtype) -> "Segments":
        edges, compared = table.cuts, comparison_dtype(dtype)
        if table.round_cuts and compared.kind == "f":
            with np.errstate(over="ignore", under="ignore"):
                edges = edges.astype(dtype).astype(np.float64)
        strict = np.zeros(len(edges), bool) if table.strict is None else table.strict
        reached, passed = (
            thresholds(edges[strict == s], compared, strict=s) for s in (False, True)
        )
        key = keys(NUMPY, compared)
        cuts, repeats = np.unique(key(np.r_[reached, passed]), return_counts=True)
        picks = np.r_[0, repeats.cumsum()].astype(np.int32)
        least = np.iinfo(cuts.dtype).min
        if compared.kind == "f":
            lowest, highest = key(np.array([-np.inf, np.inf], compared))
            cuts, picks = np.r_[lowest, cuts, highest + 1], np.r_[-1, picks, -1]
        elif table.least_is_missing:
            first = np.array([0 if table.period else least + 1], cuts.dtype)
            below = cuts.searchsorted(first[0], "right")
            cuts, picks = np.r_[first, cuts[below:]], np.r_[-1, picks[below:]]
        elif cuts.size and cuts[0] == least:
            cuts, picks = cuts[1:], picks[1:]
        if not cuts.size:
            cuts, picks = np.zeros(1, cuts.dtype), np.r_[picks, picks]
        origins = edges[:0] if table.slopes is None else edges[np.maximum(picks - 1, 0)]
        return cls(cuts, picks.astype(np.int32), origins)

    @property
    def span(self) -> int:
        """The number of keys from just below the first cut to the last."""
        return int(self.cuts[-1]) - int(self.cuts[0]) + 2

    @functools.cached_property
    def guide(self) -> "Guide":
        """Equal cells over the inner cuts. Floats' keys make them about logarithmic."""
        cuts = self.cuts.astype(np.float64)
        plain, inner = Guide.over(cuts, 0.0, 0.0), cuts[1:-1]
        if plain.window <= 4 or len(inner) < 2:
            return plain
        # Half of all floats lie very near zero, so cuts on both sides of it leave a wide gap.
        at = np.diff(inner).argmax()
        margin = (inner[at + 1] - inner[at]) / len(cuts)
        closed = Guide.over(
            cuts, *np.array([inner[at] + margin, inner[at + 1] - margin], "f4").tolist()
        )
        return closed if closed.window * 2 <= plain.window else plain


class Guide(NamedTuple):
    """A head start for the bisection.

    The keys from `low` to `high` are first closed up into one. A key's cell is then
    `key * slope + offset`, cut to the cells there are, and its segment is one of the `window` that
    begin at `firsts[cell]`.
    """

    low: float
    high: float
    slope: float
    offset: float
    firsts: np.ndarray
    window: int

    @classmethod
    def over(cls, cuts: np.ndarray, low: float, high: float) -> "Guide":
        cuts, cells = cuts - cuts.clip(low, high), _CELLS_PER_CUT * len(cuts)
        inner = cuts[1:-1] if len(cuts) > 2 else cuts
        slope = cells / max(inner[-1] - inner[0], 1)
        offset = -inner[0] * slope
        # The cell is found in float32, so each cell also covers its neighbours' rims.
        rim = (abs(offset) + cells + max(-low, high) * slope) * 2**-20
        places = cuts * slope + offset
        firsts = np.searchsorted(places, np.r_[-np.inf, np.arange(1, cells) - rim])
        lasts = np.searchsorted(places, np.r_[np.arange(1, cells) + rim, np.inf], "right")
        window = int((lasts - firsts).max()) + 1
        firsts = np.minimum(firsts, len(cuts) + 1 - window).astype(np.int32)
        return cls(low, high, slope, offset, firsts, window)


def join(
    owners: Sequence[Hashable], part: Callable[[int], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """`part(at)` for each distinct owner, end to end; and where each starts, as [1, features].

    Constants of [1, features] spare TFLite a slow broadcast when there is one row.
    """
    parts = {owner: part(at) for owner, at in {o: at for at, o in enumerate(owners)}.items()}
    starts = dict(zip(parts, np.cumsum([0, *map(len, parts.values())]), strict=False))
    return np.concatenate([*parts.values()]), np.array([[starts[owner] for owner in owners]])


def by_offset(ops: Ops, features: Sequence[Segments], starts: np.ndarray) -> Step:
    """From keys to their places among all the keys in each feature's span."""
    lowest = np.array([[each.cuts[0] - 1 for each in features]])
    highest = np.array([[each.cuts[-1] for each in features]])
    low, high, shift = (ops.constant(c, lowest.dtype) for c in (lowest, highest, starts - lowest))
    return lambda key: ops.clamp(key, low, high) + shift


def by_bisection(ops: Ops, features: Sequence[Segments]) -> tuple[Step, np.ndarray]:
    """From keys to their places among all features' segments; and each feature's first place."""
    least = np.array([np.iinfo(features[0].cuts.dtype).min], features[0].cuts.dtype)
    # floors[i] is the least key of segment i.
    least_keys, starts = join(features, lambda at: np.r_[least, features[at].cuts])
    floors = ops.constant(least_keys)
    left = np.array([[len(each.picks) for each in features]])
    first = ops.constant(starts, ops.index)
    start: Step = lambda key: first  # noqa: E731
    if len(least_keys) <= _MAX_GUIDED_CUTS:
        windows = [each.guide.window for each in features]
        if max(windows) * 4 <= left.max():
            start = _guided(ops, features, starts)
            left = np.array([windows])
    steps = []
    while left.max() > 1:
        steps.append(ops.constant(left // 2, ops.index))
        left = left - left // 2

    def bisect(key: Array) -> Array:
        index = start(key)
        for step in steps:
            probe = index + step
            index = ops.advance(index, probe, key >= ops.take(floors, probe), step)
        return index

    if not ops.on_host or len(features) > _FEW_VALUES:
        return bisect, starts
    at_once = functools.cache(lambda: _at_once(least_keys, starts))
    return lambda key: (at_once() if key.size <= _FEW_VALUES else bisect)(key), starts


def _guided(ops: Ops, features: Sequence[Segments], starts: np.ndarray) -> Step:
    lows, highs, slopes, offsets, firsts, _ = zip(*(each.guide for each in features), strict=True)
    places, cells = join(features, lambda at: firsts[at] + starts[0, at])
    table = ops.constant(places, ops.index)
    first_cell = ops.constant(cells, ops.index)
    low, high, slope, offset, last, zero = (
        ops.constant([each], np.float32)
        for each in (lows, highs, slopes, offsets, [len(each) - 1 for each in firsts], [0])
    )
    has_gaps = lows != highs

    def start(key: Array) -> Array:
        x = ops.cast(key, np.float32)
        x = x - ops.clamp(x, low, high) if has_gaps else x
        cell = ops.clamp(x * slope + offset, zero, last)
        return ops.take(table, ops.cast(cell, ops.index) + first_cell)

    return start


def _at_once(floors: np.ndarray, starts: np.ndarray) -> Step:
    """One NumPy search for all features, on keys with the feature's place in their high bits."""
    owners = np.unique(starts)
    ranks: Step = lambda key: key  # noqa: E731
    if floors.itemsize == 8:  # Such keys leave no bits free, but their ranks do.
        ranks = functools.partial(np.unique(floors).searchsorted, side="right")
    joined = (owners.repeat(np.diff(owners, append=len(floors))) << 32) + ranks(floors)
    search, high = joined[1:].searchsorted, starts << 32
    return lambda key: search(high + ranks(key), "right")
