"""Folds the encoder into the dense layer after it, where that makes a row faster.

A feature's share of the layer's sums depends on its value alone. If it is constant between two
cuts, or a straight line, it can be tabulated. The feature then costs one or two rows of that
table, whatever the width of its encoding. The table is larger than the weights that it replaces.

Encodings are recognized by what they compute, not by their steps: the steps between a table and
the layer are run on samples from each of the table's segments.
"""

import dataclasses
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
# In place of the number of the one slot that an element depends on.
_NONE, _SEVERAL = -1, -2


@dataclasses.dataclass(frozen=True, eq=False)
class _Source:
    """A slot, as a table with cuts, and the place of its columns in a step."""

    slot: Slot
    segments: tables.Segments
    step: Step
    columns: range

    @property
    def lengths(self) -> np.ndarray:
        """The length of each segment on which the columns change, and 0 for the others."""
        origins = self.segments.origins.astype(np.float64)
        return np.where(self.segments.slopes.any(axis=1), np.diff(origins, append=0), 0)

    @property
    def reads(self) -> int:
        return 1 if self.slot.table.slopes is None else 2


def folded(results: Sequence[Operand], encoded: Sequence[tables.Group]) -> list[Operand]:
    """The same results, with each dense layer folded that gains by it."""
    steps = values.in_order(results)
    slots = [(slot, *place) for group in encoded for slot, place in _places(group)]
    owners = _owners(steps, slots)
    layers = [
        step
        for step in steps
        if step.op == "dense" and step.shape[0] == 1 and (owners[step.source.step] >= 0).any()
    ]

    def fold(layer: Step) -> Operand | None:
        if layer not in layers:
            return None
        columns = owners[layer.source.step]
        chosen = _choose(columns, slots, _MOST_NUMBERS // len(layers) // _padded(layer.size))
        return _fold(layer, columns, chosen) if chosen else None

    return values.rewritten(results, fold)


def _padded(units: int) -> int:
    return -(-units // 16) * 16


def _places(group: tables.Group) -> list[tuple[Slot, tuple[Step, range]]]:
    """Each slot of a group, with the step that holds its columns and their positions there."""
    if not isinstance(group.columns, Value) or group.slots[0].table.bounds is None:
        return []
    places, start = [], 0
    for slot in group.slots:
        end = start + len(slot.table.names)
        places.append((slot, (group.columns.step, range(start, end))))
        start = end
    return places


def _owners(
    steps: Sequence[Step], slots: Sequence[tuple[Slot, Step, range]]
) -> dict[Step, np.ndarray]:
    """For each element of each step, the number of the one slot that it is computed from."""
    owners: dict[Step, np.ndarray] = {}
    for number, (_, step, columns) in enumerate(slots):
        if step not in owners:
            owners[step] = np.empty(step.size, int)
        owners[step][columns] = number
    for step in steps:
        if step in owners:
            continue
        given = [
            owners[x.step] if isinstance(x, Value) else np.full(x.size, _NONE)
            for x in step.operands
        ]
        if step.op == "take":
            owners[step] = np.concatenate(given)[step.settings["positions"]]
        elif step.op == "lookup":
            owners[step] = given[0].repeat(step.size // len(given[0]))
        elif step.op in ("cast", "where") or (
            step.op in values.ELEMENTWISE and _is_as_in_numpy(step)
        ):
            spread = [
                np.broadcast_to(o.reshape(x.shape), step.shape)
                for o, x in zip(given, step.operands, strict=True)
            ]
            highest = np.max(spread, axis=0)
            is_one = np.all([(each == highest) | (each == _NONE) for each in spread], axis=0)
            owners[step] = np.where(is_one, highest, _SEVERAL).ravel()
        else:
            owners[step] = np.full(step.size, _SEVERAL)
    return owners


def _is_as_in_numpy(step: Step) -> bool:
    return step.op != "erf" and (step.op != "divide" or step.dtype.kind == "f")


def _choose(
    columns: np.ndarray, slots: Sequence[tuple[Slot, Step, range]], most_rows: int
) -> dict[int, _Source]:
    """The slots to fold, by number: those that save most for each row of the table."""
    numbers, counts = np.unique(columns[columns >= 0], return_counts=True)
    candidates = []
    for number, count in zip(numbers.tolist(), counts.tolist(), strict=True):
        slot, step, positions = slots[number]
        table = _with_cuts(slot) if count > _COST_OF_A_ROW else None
        if table and len(table.cuts) <= _MOST_SEGMENTS:
            saving = count - _COST_OF_A_ROW * (1 if table.slopes is None else 2)
            candidates.append(
                (saving, number, dataclasses.replace(slot, table=table), step, positions)
            )
    candidates.sort(key=lambda each: -each[0] / len(each[2].table.rows))
    chosen, saved = {}, 0
    for saving, number, slot, step, positions in candidates:
        if saving > 0 and most_rows > 0:
            segments = tables.Segments.of(slot.table, slot.source.dtype)
            most_rows -= len(segments.rows)
            if most_rows >= 0:
                chosen[number] = _Source(slot, segments, step, positions)
                saved += saving
    return chosen if saved >= _LEAST_SAVING * len(columns) else {}


def _with_cuts(slot: Slot) -> table_forms.Table | None:
    """The slot's table with cuts and level ends, or None if it cannot be written so."""
    table = slot.table
    if table.cuts.size:
        is_level = table.slopes is None or not table.slopes[[0, -1]].any()
        return (
            table
            if is_level and (table.slopes is None or np.abs(table.cuts).max() < 2**52)
            else None
        )
    if table.slopes is None or table.warp or not table.slopes.any():
        return None
    # Lines that are cut off at their bounds bend there, and nowhere else.
    origins, slopes = tables.origins_of(table).sum(axis=0), table.slopes[0]
    bounds, sloped = np.array(table.bounds, np.float64)[:, None], slopes != 0
    knots = np.unique(origins[sloped] + (bounds - table.rows[0, sloped]) / slopes[sloped])
    if np.abs(knots).max() >= 2**52:
        return None
    knots = knots[np.diff(knots, append=np.inf) > 4 * np.spacing(np.abs(knots))]
    is_whole = (
        slot.source.dtype.kind != "f" and len(table.names) == 1 and np.ptp(knots) < _MOST_SEGMENTS
    )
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
        elif step.op == "where" or (step.op in values.ELEMENTWISE and _is_as_in_numpy(step)):
            rank = len(step.shape)
            operands = [
                sample(each, (1,) * (rank - each.ndim) + each.shape) for each in step.operands
            ]
            known[step] = getattr(np, step.op)(*operands)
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
    """The layer's sums, from a table for those of the chosen slots that can have one."""
    x, kernel = layer.source, layer.settings["kernel"]
    with np.errstate(all="ignore"):
        samples = _samples(x, list(chosen.values()))
    sums: dict[Slot, np.ndarray] = {}
    sources, is_left = {}, np.ones(len(columns), bool)
    for number, source in chosen.items():
        own = columns == number
        own_samples = samples[:, : len(source.segments.rows), own]
        if _is_tabulated(own_samples, source.lengths):
            sums[source.slot], sources[source.slot] = own_samples[0] @ kernel[own], source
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
            inverses = [
                np.divide(1, n, where=n > 0, out=np.zeros(len(n)))
                for n in (sources[s].lengths for s in slots)
            ]
            distance = located.distance
            inverse = values.lookup(
                np.concatenate(inverses).astype(distance.dtype), row - int(firsts[0])
            )
            fraction = values.cast(distance * inverse, np.float32)
            rows += [row, row + 1]
            shares += [1 - fraction, fraction]
    # The last segment has a next row too, whose share is 0.
    table = np.pad(np.concatenate(blocks), [(0, 1), (0, _padded(layer.size) - layer.size)]).astype(
        np.float32
    )
    operands = [np.concatenate(rows), np.concatenate(shares)]
    total = values.step("add_rows", operands, (1, table.shape[1]), np.float32, table=table)[
        :, : layer.size
    ]
    if is_left.any():
        total = total + values.dense(x[:, is_left], kernel[is_left])
    return total
