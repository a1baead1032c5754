"""Sorts input columns into groups that share their ops, and puts the results back in order."""

import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tfops.encodings.edges import comparison_dtype
from tfops.encodings.evaluation import kernels, search
from tfops.encodings.evaluation.arrays import Array, Ops
from tfops.encodings.table import Table

# An integer feature gets a row for every value between its end cuts, if that takes at most so
# many numbers, and all features together so many. They are stored in every export.
MAX_DIRECT, MAX_DIRECT_IN_ALL = 3 * 2**16, 3 * 2**18
# NumPy works on this many values at a time, so that each step's result stays in the cache.
_VALUES_AT_ONCE = 2**16

Encode = Callable[[Sequence[Array]], Array]


class Source(NamedTuple):
    """An array of [rows, size], or of [rows] if `size` is 1.

    Constants are kept apart from inputs, so that Grappler can fold them.
    """

    dtype: np.dtype
    size: int
    constant: bool = False


class Slot(NamedTuple):
    """One column of a source and its tables. `given` is the source for the warp "given"."""

    source: int
    position: int
    tables: tuple[Table, ...]
    given: int | None = None


def build(ops: Ops, sources: Sequence[Source], slots: Sequence[Slot]) -> Encode:
    """A function from the sources' arrays to the columns of all slots, as [rows, width]."""
    slots = [slot for slot in slots if slot.tables]
    direct = _choose_direct(sources, slots)

    @functools.cache
    def kind(tables: tuple[Table, ...], dtype: np.dtype) -> Hashable:
        ragged = len(tables) == 1 and not tables[0].cuts.size
        return tuple(
            (kernels.shape_of(t), ragged or len(t.names), (t, dtype) in direct) for t in tables
        )

    groups: dict[Hashable, list[int]] = {}
    for at, slot in enumerate(slots):
        dtype, _, constant = sources[slot.source]
        groups.setdefault((kind(slot.tables, dtype), dtype, constant), []).append(at)
    steps = [_group(ops, sources, [slots[at] for at in each], direct) for each in groups.values()]
    merge = merger(ops, groups.values(), [sum(len(t.names) for t in s.tables) for s in slots])

    def encode(values: Sequence[Array]) -> Array:
        if not steps:
            return ops.repeat(ops.constant(np.zeros((1, 0), np.float32)), values[0])
        with ops.scope():
            return merge([step(values) for step in steps])

    return _in_blocks(encode, len(slots)) if ops.on_host else ops.compile(encode)


cached = functools.lru_cache(64)(build)


def merger(ops: Ops, groups: Iterable[Sequence[int]], widths: Sequence[int]) -> Encode:
    """From each group's columns to all columns in order. Member `at` has `widths[at]` of them."""
    splits, firsts = [], []
    for members in groups:
        by_gap = itertools.groupby(enumerate(members), key=lambda pair: pair[1] - pair[0])
        runs = [[at for _, at in run] for _, run in by_gap]
        splits.append([sum(widths[at] for at in run) for run in runs])
        firsts += [run[0] for run in runs]
    order = np.argsort(firsts).tolist()

    def merge(results: Sequence[Array]) -> Array:
        pieces: list[Array] = []
        for result, sizes in zip(results, splits, strict=True):
            pieces += ops.split(result, sizes) if len(sizes) > 1 else [result]
        return ops.concat([pieces[at] for at in order], 1) if len(pieces) > 1 else pieces[0]

    return merge


def _in_blocks(encode: Encode, columns: int) -> Encode:
    size = max(_VALUES_AT_ONCE // max(columns, 1), 16)

    def blocks(values: Sequence[np.ndarray]) -> np.ndarray:
        rows = len(values[0])
        if rows < 2 * size:
            return encode(values)
        for start in range(0, rows, size):
            block = encode([each[start : start + size] for each in values])
            if not start:
                result = np.empty((rows, block.shape[1]), np.float32)
            result[start : start + size] = block
        return result

    return blocks


def _choose_direct(sources: Sequence[Source], slots: Sequence[Slot]) -> set[tuple[Table, np.dtype]]:
    """The tables that get a row for every integer: the smallest first, within the limits."""
    sizes = {
        (table, dtype): search.Segments.of(table, dtype).span * len(table.names)
        for tables, dtype in dict.fromkeys((s.tables, sources[s.source].dtype) for s in slots)
        for table in tables
        if dtype.kind in "biu" and table.cuts.size and table.slopes is None and not table.period
    }
    ranked = sorted(sizes, key=sizes.__getitem__)
    totals = zip(ranked, itertools.accumulate(map(sizes.__getitem__, ranked)), strict=True)
    return {key for key, total in totals if sizes[key] <= MAX_DIRECT and total <= MAX_DIRECT_IN_ALL}


def _group(
    ops: Ops, sources: Sequence[Source], slots: Sequence[Slot], direct: set[tuple[Table, np.dtype]]
) -> Encode:
    """Slots of one type, whose tables have the same shapes."""
    tables, dtype = slots[0].tables, sources[slots[0].source].dtype
    widths = [len(table.names) for table in tables]
    if not any(map(kernels.reads_x, tables)):
        row = ops.constant(np.hstack([table.rows for slot in slots for table in slot.tables]))
        return lambda values: ops.repeat(row, values[slots[0].source])
    read = _side_by_side(ops, sources, [(slot.source, slot.position) for slot in slots])
    given = [(slot.given, slot.position) for slot in slots if slot.given is not None]
    read_given = _side_by_side(ops, sources, given) if given else read
    # NumPy is slow to join short rows, so the first table's rows leave room for the others.
    in_place = ops.on_host and tables[0].cuts.size and tables[0].slopes is None
    steps = []
    for at, table in enumerate(tables):
        alike = [slot.tables[at] for slot in slots]
        own = np.dtype(np.float32) if table.warp == "given" else dtype
        if table.cuts.size:
            padding = sum(widths[1:]) if in_place and not at else 0
            every = (table, dtype) in direct
            steps.append(kernels.segments(ops, alike, own, direct=every, padding=padding))
        else:
            steps.append(kernels.lines(ops, alike, own))
    width = sum(len(table.names) for slot in slots for table in slot.tables)

    def encode(values: Sequence[Array]) -> Array:
        x = read(values)
        parts = [
            step(read_given(values) if table.warp == "given" else x)
            for step, table in zip(steps, tables, strict=True)
        ]
        whole = parts[0]
        if len(parts) > 1:
            parts = [
                ops.xp.reshape(part, (-1, len(slots), w)) if len(part.shape) == 2 else part
                for part, w in zip(parts, widths, strict=True)
            ]
        if in_place:
            for part, start in zip(parts[1:], itertools.accumulate(widths), strict=False):
                whole[..., start : start + part.shape[2]] = part
        elif len(parts) > 1:
            # XLA makes this concatenation and all that feeds it a single loop.
            whole = ops.concat(parts, 2)
        return whole if len(whole.shape) == 2 else ops.xp.reshape(whole, (-1, width))

    return encode


def _side_by_side(ops: Ops, sources: Sequence[Source], places: Sequence[tuple[int, int]]) -> Encode:
    """Reads the columns at (source, position) into one array, of their comparison type."""
    dtype = comparison_dtype(sources[places[0][0]].dtype)
    picks = []
    for source, run in itertools.groupby(places, key=lambda place: place[0]):
        positions = [position for _, position in run]
        whole = positions == list(range(sources[source].size))
        picks.append((source, None if whole else ops.constant(positions, ops.index)))
    are_whole = all(positions is None for _, positions in picks)

    def read(values: Sequence[Array]) -> Array:
        parts = [values[source] for source, _ in picks]
        if not ops.on_host:  # TFLite moves only some types.
            parts = [ops.cast(part, dtype) for part in parts]
        if are_whole and len(parts) > 1 and all(len(part.shape) == 1 for part in parts):
            return ops.cast(ops.stack(parts), dtype)
        parts = [ops.xp.reshape(p, (-1, 1)) if len(p.shape) == 1 else p for p in parts]
        parts = [
            part if positions is None else ops.select(part, positions)
            for part, (_, positions) in zip(parts, picks, strict=True)
        ]
        return ops.cast(ops.concat(parts, 1) if len(parts) > 1 else parts[0], dtype)

    return read
