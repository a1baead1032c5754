"""Folds the encoder into the dense layer after it, where that makes a row faster.

A feature's share of the layer's sums depends on its value alone. If it is constant between two
cuts, or a straight line, it can be tabulated. The feature then costs one or two rows of that
table, whatever the width of its encoding. The table is larger than the weights that it replaces.

Encodings are recognized by what they compute, not by their steps: the steps between a table and
the layer are run on samples from each of the table's segments.
"""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfops.codegen import tables, values
from tfops.codegen.tables import Slot
from tfops.codegen.values import Operand, Step, Value
from tfops.encodings import table as table_forms

# Larger tables would leave the processor's second cache, and be slow to compile.
_MOST_NUMBERS, _MOST_SEGMENTS = 2**18, 1024
# A row of a table is worth this many rows of a kernel, which are read in order and for four rows.
_COST_OF_A_ROW = 2
_LEAST_SAVING = 0.25
_FRACTIONS = np.array([0, 0.25, 0.5, 0.75])
_TOLERANCE = 2e-6
# In place of the number of the one source that an element depends on.
_NONE, _SEVERAL = -1, -2


@dataclasses.dataclass(frozen=True, eq=False)
class _Source:
    """A slot, and the place of its columns in a step."""

    slot: Slot
    step: Step
    columns: slice

    @functools.cached_property
    def segments(self) -> tables.Segments:
        return tables.Segments.of(self.slot.table, self.slot.source.dtype)

    @property
    def lengths(self) -> np.ndarray:
        """The length of each segment on which the columns change, and 0 for the others."""
        origins = self.segments.origins.astype(np.float64)
        return np.where(self.segments.slopes.any(axis=1), np.diff(origins, append=0), 0)


def folded(results: Sequence[Operand], encoded: Sequence[tables.Group]) -> list[Operand]:
    """The same results, with each dense layer folded that gains by it."""
    sources = []
    for slots, columns in encoded:
        if isinstance(columns, Value) and slots[0].table.bounds is not None:
            ends = itertools.pairwise(np.cumsum([0, *(len(slot.table.names) for slot in slots)]))
            sources += [_Source(slot, columns.step, slice(*next(ends))) for slot in slots]
    steps = values.in_order(results)
    owners = _owners(steps, sources)
    layers = [step for step in steps if step.op == "dense" and step.shape[0] == 1]
    layers = [layer for layer in layers if (owners[layer.source.step] >= 0).any()]

    def fold(layer: Step) -> Operand | None:
        if layer not in layers:
            return None
        columns = owners[layer.source.step]
        chosen = _choose(columns, sources, _MOST_NUMBERS // len(layers) // _padded(layer.size))
        return _fold(layer, columns, chosen) if chosen else None

    return values.rewritten(results, fold)


def _padded(units: int) -> int:
    return -(-units // 16) * 16


def _owners(steps: Sequence[Step], sources: Sequence[_Source]) -> dict[Step, np.ndarray]:
    """For each element of each step, the number of the one source that it is computed from."""
    owners = {step: np.empty(step.size, int) for step in {source.step for source in sources}}
    for number, source in enumerate(sources):
        owners[source.step][source.columns] = number

    def owners_of(x: Operand) -> np.ndarray:
        return owners[x.step] if isinstance(x, Value) else np.full(x.size, _NONE)

    for step in steps:
        if step in owners:
            continue
        if step.op == "take":
            owners[step] = np.hstack([*map(owners_of, step.operands)])[step.settings["positions"]]
        elif step.op == "lookup":
            owners[step] = owners_of(step.source).repeat(step.size // step.source.size)
        elif step.op == "cast" or _is_as_in_numpy(step):
            spread = np.broadcast_arrays(*(owners_of(x).reshape(x.shape) for x in step.operands))
            highest = np.max(spread, axis=0)
            is_one = np.all([(each == highest) | (each == _NONE) for each in spread], axis=0)
            owners[step] = np.where(is_one, highest, _SEVERAL).ravel()
        else:
            owners[step] = np.full(step.size, _SEVERAL)
    return owners


def _is_as_in_numpy(step: Step) -> bool:
    """Whether NumPy's element-wise function of the step's name computes it."""
    differs = step.op == "erf" or (step.op == "divide" and step.dtype.kind != "f")
    return step.op in (*values.ELEMENTWISE, "where") and not differs


def _choose(columns: np.ndarray, sources: Sequence[_Source], most_rows: int) -> dict[int, _Source]:
    """The sources to fold, by number: those that save most for each row of the table."""
    numbers, counts = np.unique(columns[columns >= 0], return_counts=True)
    candidates = []
    for number, count in zip(numbers.tolist(), counts.tolist(), strict=True):
        slot = sources[number].slot
        table = _with_cuts(slot) if count > _COST_OF_A_ROW else None
        if table and len(table.cuts) <= _MOST_SEGMENTS:
            saving = count - _COST_OF_A_ROW * (1 if table.slopes is None else 2)
            slot = dataclasses.replace(slot, table=table)
            source = dataclasses.replace(sources[number], slot=slot)
            candidates.append((-saving / len(table.rows), number, saving, source))
    chosen, saved = {}, 0
    for _, number, saving, source in sorted(candidates):
        if saving > 0 and most_rows > 0:
            most_rows -= len(source.segments.rows)
            if most_rows >= 0:
                chosen[number] = source
                saved += saving
    return chosen if saved >= _LEAST_SAVING * len(columns) else {}


def _with_cuts(slot: Slot) -> table_forms.Table | None:
    """The slot's table with cuts and level ends, or None if it cannot be written so."""
    table = slot.table
    if table.cuts.size:
        if table.slopes is None:
            return table
        return None if table.slopes[[0, -1]].any() or np.abs(table.cuts).max() >= 2**52 else table
    if table.slopes is None or table.warp or not table.slopes.any():
        return None
    # Lines that are cut off at their bounds bend there, and nowhere else.
    origins = tables.origins_of(table).sum(axis=0)
    slopes = table.slopes[0]
    bounds = np.array(table.bounds, np.float64)[:, None]
    sloped = slopes != 0
    knots = np.unique(origins[sloped] + (bounds - table.rows[0, sloped]) / slopes[sloped])
    if np.abs(knots).max() >= 2**52:
        return None
    knots = knots[np.diff(knots, append=np.inf) > 4 * np.spacing(np.abs(knots))]
    is_short = len(table.names) == 1 and np.ptp(knots) < _MOST_SEGMENTS
    is_whole = is_short and slot.source.dtype.kind != "f"
    if is_whole:  # As for a word's position, which picks a row.
        knots = np.arange(np.floor(knots[0]), np.ceil(knots[-1]) + 1)
    rows = np.clip(table.rows + slopes * (knots[:, None] - origins), *bounds)
    fields: dict[str, Any] = {"missing": table.missing, "least_is_missing": table.least_is_missing}
    if is_whole:
        return table_forms.Table(table.names, np.r_[rows[:1], rows].astype("f4"), knots, **fields)
    return table_forms.through(table.names, knots, rows, **fields)


def _samples(x: Value, sources: Sequence[_Source]) -> np.ndarray:
    """`x` as [fractions, segments, columns], with every source that far into that segment."""
    count = max(len(source.segments.rows) for source in sources)
    lead = (len(_FRACTIONS) * count,)
    known = {source.step: np.zeros((*lead, source.step.size), np.float32) for source in sources}
    for source in sources:
        segments = source.segments
        rises = segments.slopes * source.lengths[:, None]
        columns = segments.rows + _FRACTIONS[:, None, None] * rises
        repeated = columns.take(range(count), axis=1, mode="clip")
        known[source.step][:, source.columns] = repeated.reshape(*lead, -1)

    def sample(operand: Operand, shape: values.Shape) -> np.ndarray:
        if isinstance(operand, np.ndarray):
            return np.broadcast_to(operand.reshape(shape), lead + shape)
        return known[operand.step].reshape(lead + shape)

    for step in values.in_order([x], stop_at=known):
        if step.op == "take":
            joined = np.hstack([sample(each, (each.size,)) for each in step.operands])
            known[step] = joined[:, step.settings["positions"]]
        elif step.op == "lookup":
            known[step] = step.settings["table"].take(known[step.source.step], 0, mode="clip")
        elif step.op == "cast":
            known[step] = known[step.source.step].astype(step.dtype)
        elif _is_as_in_numpy(step):
            shapes = [(1,) * (len(step.shape) - each.ndim) + each.shape for each in step.operands]
            known[step] = getattr(np, step.op)(*map(sample, step.operands, shapes))
        else:
            known[step] = np.zeros(lead + step.shape, step.dtype)  # No folded column depends on it.
    return known[x.step].reshape(len(_FRACTIONS), count, x.size).astype(np.float64)


def _is_tabulated(samples: np.ndarray, lengths: np.ndarray) -> bool:
    """Whether columns run straight from the start of each segment to the start of the next."""
    starts = samples[0]
    rises = np.where(lengths[:, None] > 0, np.roll(starts, -1, axis=0) - starts, 0)
    errors = np.abs(starts + _FRACTIONS[:, None, None] * rises - samples)
    # A position within the segments is a float32, which is coarser the more there are.
    allowed = _TOLERANCE * np.abs(starts).max(axis=0) + len(lengths) * 2.0**-23 * np.abs(rises)
    return bool(np.isfinite(samples).all() and (errors <= allowed).all())


def _fold(layer: Step, columns: np.ndarray, chosen: dict[int, _Source]) -> Operand | None:
    """The layer's sums, from a table for those of the chosen sources that can have one."""
    x, kernel = layer.source, layer.settings["kernel"]
    with np.errstate(all="ignore"):
        samples = _samples(x, list(chosen.values()))
    sums: dict[Slot, np.ndarray] = {}
    lengths = {}
    is_left = np.ones(len(columns), bool)
    for number, source in chosen.items():
        own = columns == number
        own_samples = samples[:, : len(source.segments.rows), own]
        if _is_tabulated(own_samples, source.lengths):
            sums[source.slot] = own_samples[0] @ kernel[own]
            lengths[source.slot] = source.lengths
            is_left &= ~own
    if not sums:
        return None
    blocks: list[np.ndarray] = []
    rows: list[Operand] = []
    shares: list[Operand] = []
    for slots in tables.by_kind(list(sums)):
        located = tables.Located(slots)
        sizes = np.array([len(sums[slot]) for slot in slots])
        firsts = sum(map(len, blocks)) + sizes.cumsum() - sizes
        row = located.at + (firsts - located.starts).astype(np.int32)
        blocks += [sums[slot] for slot in slots]
        if slots[0].table.slopes is None:
            rows.append(row)
            shares.append(np.ones(len(slots), np.float32))
        else:
            every = np.concatenate([lengths[slot] for slot in slots])
            inverses = np.divide(1, every, where=every > 0, out=np.zeros(len(every)))
            inverse = values.lookup(inverses.astype(located.distance.dtype), row - int(firsts[0]))
            fraction = values.cast(located.distance * inverse, np.float32)
            rows += [row, row + 1]
            shares += [1 - fraction, fraction]
    # The last segment has a next row too, whose share is 0.
    padding = [(0, 1), (0, _padded(layer.size) - layer.size)]
    table = np.pad(np.concatenate(blocks), padding).astype(np.float32)
    operands = [np.concatenate(rows), np.concatenate(shares)]
    added = values.step("add_rows", operands, (1, table.shape[1]), np.float32, table=table)
    total = added[:, : layer.size]
    return total + values.dense(x[:, is_left], kernel[is_left]) if is_left.any() else total
