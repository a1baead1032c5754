"""Writes the runtime's `encode` node as steps. `encodings.Table` says what a table means.

Values are compared with cuts in their own type, so every value gets the runtime's bucket.
"""

import dataclasses
import functools
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from tfops import encodings
from tfops.codegen import values
from tfops.codegen.values import Operand, Value
from tfops.encodings import edges
from tfops.runtime import features, operations

_FLOAT32_MAX = float(np.finfo(np.float32).max)
# An integer's last bits are subtracted apart from the rest, so that float64 holds both exactly.
_LAST_BITS = 4096


@dataclasses.dataclass(frozen=True, eq=False)
class Slot:
    """One element of a value, and one table that encodes it."""

    source: Value
    position: int
    table: encodings.Table

    @property
    def searched(self) -> int:
        """The number of different cuts."""
        return int(np.count_nonzero(self.table.cuts[1:] != self.table.cuts[:-1])) + 1

    @property
    def kind(self) -> Hashable:
        """Slots of one kind share their steps."""
        table = self.table
        form = table.cuts.size and len(table.names), table.slopes is None
        settings = table.bounds and tuple(table.bounds), table.warp, table.period
        return self.source.dtype, form, settings, table.least_is_missing


class Group(NamedTuple):
    """Slots of one kind, and all their columns in order."""

    slots: list[Slot]
    columns: Operand


def encode(node: operations.Node, operands: Sequence[Operand]) -> tuple[Operand, list[Group]]:
    """The node's value, and the groups that it is made of."""
    vectors = node["groups"]
    described = [features.Feature(each) for each in node["features"]]
    pieces: list[Slot | np.ndarray] = []
    for vector in range(vectors):
        for feature in described:
            if feature.operand is None:
                pieces.append(np.split(feature.constant, vectors)[vector])
            else:
                size = operands[feature.operand].size // vectors
                positions = range(vector * size, (vector + 1) * size)[feature.elements]
                pieces += [
                    _piece(feature, table, operands, position)
                    for position in positions
                    for table in feature.definition.tables
                ]
    groups = [
        Group(slots, _from_segments(slots) if slots[0].table.cuts.size else _from_lines(slots))
        for slots in by_kind(pieces)
    ]
    constants = [piece for piece in pieces if isinstance(piece, np.ndarray)]
    in_turn: list[Slot | np.ndarray] = [slot for group in groups for slot in group.slots]
    places, start = {}, 0
    for piece in in_turn + constants:
        width = len(piece.table.names) if isinstance(piece, Slot) else piece.size
        places[id(piece)] = np.arange(start, start + width)
        start += width
    order = np.concatenate([places[id(piece)] for piece in pieces])
    return values.take([*(group.columns for group in groups), *constants], order), groups


def _piece(
    feature: features.Feature, table: encodings.Table, operands: Sequence[Operand], position: int
) -> Slot | np.ndarray:
    operand = feature.preprocessed if table.warp == "given" else None
    source = operands[(feature.operand or 0) if operand is None else operand]
    if isinstance(source, np.ndarray):
        return encodings.Stored([table])(source.ravel()[[position]]).ravel()
    return Slot(source, position, table)


def by_kind(pieces: Sequence[Slot | np.ndarray]) -> list[list[Slot]]:
    """The slots among `pieces`, in lists of one kind. Those with the longest search come first."""
    groups: dict[Hashable, list[Slot]] = {}
    for piece in pieces:
        if isinstance(piece, Slot):
            groups.setdefault(piece.kind, []).append(piece)
    return [sorted(each, key=lambda s: -s.searched.bit_length()) for each in groups.values()]


def _elements(slots: Sequence[Slot]) -> Operand:
    """The slots' numbers, in the type in which they are compared."""
    sources = list({slot.source.step: slot.source for slot in slots}.values())
    ends = np.cumsum([source.size for source in sources]).tolist()
    starts = {x.step: end - x.size for x, end in zip(sources, ends, strict=True)}
    x = values.take(sources, np.array([starts[s.source.step] + s.position for s in slots]))
    return values.cast(x, edges.comparison_dtype(x.dtype))


def _is_missing(x: Operand, table: encodings.Table) -> Operand:
    if x.dtype.kind == "f":
        return np.isnan(x)
    return x == np.iinfo(x.dtype).min if table.least_is_missing else np.zeros((), bool)


def _halves(numbers: np.ndarray) -> np.ndarray:
    """Two rows of float64 that add up to the numbers exactly. An infinity becomes 0."""
    last_bits = np.zeros(len(numbers)) if numbers.dtype.kind == "f" else numbers % _LAST_BITS
    return np.array([np.nan_to_num(numbers - last_bits, posinf=0, neginf=0), last_bits], np.float64)


def _precision(dtype: np.dtype, origins: np.ndarray, slopes: np.ndarray) -> np.dtype:
    """float32, unless the values or the constants need float64."""
    steep = np.abs(slopes[slopes != 0])
    farthest = 1e30 if dtype.kind == "f" else 2**23
    is_usual = np.abs(origins[0]).max() < farthest and ((steep > 1e-30) & (steep < 1e30)).all()
    return np.dtype(np.float32 if is_usual and dtype != np.float64 else np.float64)


def _distance(x: Operand, origins: np.ndarray, real: np.dtype, at: Operand | None) -> Operand:
    """`x` less the origins, or less those at `at`, in `real`. An infinite distance is cut short."""

    def read(constants: np.ndarray) -> Operand:
        return constants if at is None else values.lookup(constants, at)

    high = origins[0].astype(real)
    low = ((origins[0] - high) + origins[1]).astype(real)
    if x.dtype.kind != "f" and np.abs(high).max() > 2**52:
        signed = values.widened(x)
        last_bits = signed % _LAST_BITS
        rest = values.cast(values.cast(signed - last_bits, x.dtype), real)
        return (rest - read(high)) + (values.cast(last_bits, real) - read(low))
    change = values.cast(x, real) - read(high)
    if x.dtype.kind == "f":
        change = np.clip(change, -np.finfo(real).max, np.finfo(real).max)
    return change - read(low) if low.any() else change


def _from_lines(slots: Sequence[Slot]) -> Operand:
    """Tables with no cuts. Each column is a line of its own."""
    table = slots[0].table
    tables = [slot.table for slot in slots]
    x = _elements([slot for slot in slots for _ in slot.table.names])
    if table.bounds is None:
        return values.cast(x, np.float32)
    columns: Operand = np.concatenate([each.rows[0] for each in tables])
    if table.slopes is not None:
        slopes = np.concatenate([np.asarray(each.slopes)[0] for each in tables])
        origins = np.hstack([origins_of(each) for each in tables])
        is_warped = table.warp in ("log1p", "square")
        real = np.dtype(np.float64) if is_warped else _precision(x.dtype, origins, slopes)
        change = _distance(x, origins, real, None)
        if table.warp == "log1p":
            change = _log1p_change(values.cast(x, real), change, origins[0])
        line = change * slopes.astype(real)
        if table.warp == "square":
            line = line * (values.cast(x, real) + origins[0])
        columns = values.cast(_within(line + columns, table.bounds), np.float32)
    missing_rows = np.concatenate([each.missing_row for each in tables])
    return np.where(_is_missing(x, table), missing_rows, columns)


def _within(x: Operand, bounds: Sequence[float]) -> Operand:
    return np.clip(x, float(bounds[0]), float(bounds[1]))


def origins_of(table: encodings.Table) -> np.ndarray:
    """The origins of a table with no cuts, which default to zeros."""
    return np.zeros((2, len(table.names))) if table.origins is None else table.origins


def _log1p_change(x: Operand, change: Operand, centres: np.ndarray) -> Operand:
    """log1p(x) - log1p(centre), and 0 where x is -1 or less."""
    step = change / (1 + centres)
    ratio = (1 + np.minimum(x, _FLOAT32_MAX)) / (1 + centres)
    logarithm = np.where(abs(step) < 0.5, np.log1p(step), np.log(np.minimum(ratio, _FLOAT32_MAX)))
    return np.where(x > -1, logarithm, 0.0)


class Segments(NamedTuple):
    """A table with cuts, for one type of value. The last segment is that of missing values.

    Attributes:
        least: The least value in each segment, but for the first and the last.
        origins: The value from which each segment's slopes count.
    """

    least: np.ndarray
    origins: np.ndarray
    rows: np.ndarray
    slopes: np.ndarray

    @classmethod
    def of(cls, table: encodings.Table, dtype: np.dtype) -> "Segments":
        cuts, compared = table.cuts, edges.comparison_dtype(dtype)
        if table.round_cuts and compared.kind == "f":
            cuts = cuts.astype(dtype).astype(np.float64)
        strict = np.zeros(len(cuts), bool) if table.strict is None else table.strict
        every = [edges.thresholds(cuts[strict == s], compared, strict=s) for s in (False, True)]
        least, repeats = np.unique(np.concatenate(every), return_counts=True)
        picks = np.r_[0, repeats.cumsum()]
        filler = least[:1] if least.size else np.zeros(1, compared)
        slopes = np.zeros(table.rows.shape) if table.slopes is None else table.slopes
        return cls(
            np.concatenate([filler, least, filler]),
            cuts[np.r_[np.maximum(picks - 1, 0), 0]],
            np.vstack([table.rows[picks], table.missing_row]),
            np.vstack([slopes[picks], np.zeros(len(table.names))]),
        )


class Located:
    """Where each slot's value lies, among the segments of all the slots' tables end to end.

    Attributes:
        segments: Those of each slot.
        starts: The index of each slot's first segment, and `at` that of the value's.
    """

    def __init__(self, slots: Sequence[Slot]) -> None:
        table, dtype = slots[0].table, slots[0].source.dtype
        self._distinct = {t: Segments.of(t, dtype) for t in dict.fromkeys(s.table for s in slots)}
        self.segments = [self._distinct[slot.table] for slot in slots]
        sizes = np.array([len(each.least) for each in self._distinct.values()])
        starts = dict(zip(self._distinct, sizes.cumsum() - sizes, strict=True))
        self.starts = np.array([starts[slot.table] for slot in slots], np.int32)
        counts = np.array([len(each.least) - 2 for each in self.segments], np.int32)
        self._x = _elements(slots)
        self._is_missing = _is_missing(self._x, table)
        if table.period:
            self._x = values.where(self._is_missing, -1, self._x % table.period)
            if self._x.dtype.kind == "f":  # As in the layers, NaN then counts as the first segment.
                self._is_missing = np.isnan(self._x)
        at = values.search(self._x, self.joined("least"), self.starts, counts)
        self.at = values.where(self._is_missing, self.starts + counts + 1, at)

    def joined(self, field: str) -> np.ndarray:
        """One field of all segments, which `at` indexes."""
        return np.concatenate([getattr(each, field) for each in self._distinct.values()])

    @functools.cached_property
    def distance(self) -> Operand:
        """How far each value is from its segment's origin, and 0 if it is missing."""
        origins = np.hstack([_halves(each.origins) for each in self._distinct.values()])
        real = _precision(self._x.dtype, origins, self.joined("slopes"))
        change = _distance(self._x, origins, real, self.at)
        return values.where(self._is_missing, 0.0, change)

    def index_into(self, blocks: Sequence[np.ndarray]) -> tuple[np.ndarray, Operand]:
        """One table from each slot's rows, which holds equal ones once, and the index into it."""
        starts: dict[bytes, int] = {}
        kept, shifts, total = [], [], 0
        for block, own_start in zip(blocks, self.starts, strict=True):
            content = block.tobytes()
            if content not in starts:
                starts[content] = total
                kept.append(block)
                total += len(block)
            shifts.append(starts[content] - own_start)
        return np.concatenate(kept), self.at + np.array(shifts, np.int32)


def _from_segments(slots: Sequence[Slot]) -> Operand:
    """Tables with cuts, all of one width."""
    table, located = slots[0].table, Located(slots)
    rows = values.lookup(*located.index_into([each.rows for each in located.segments]))
    if table.slopes is None:
        return rows
    distance = located.distance.reshape(-1, 1)
    rise = values.lookup(located.joined("slopes").astype(distance.dtype), located.at) * distance
    # Between two cuts the columns are bounded already.
    if table.bounds and any(np.asarray(slot.table.slopes)[[0, -1]].any() for slot in slots):
        rise = _within(rise, table.bounds)
    return rows + values.cast(rise, np.float32)
