"""Finds the input elements that a graph sorts, and gives them distinct values."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from tfops.export.fake_arguments import movement, ranges
from tfops.export.fake_arguments.inlining import Inlined

_SORTS = ("TopK", "TopKV2", "ApproxTopK", "NthElement", "XlaSort", "XlaKeyValueSort")
# These keep distinct whole numbers from 0 up distinct, if any other operand is one constant.
_KEEP_DISTINCT = (
    *("Cast", "Neg", "Invert", "Abs", "Relu", "Sqrt", "Floor", "Round"),
    *("Add", "AddV2", "Sub", "Mul", "RealDiv"),
)


@dataclasses.dataclass(frozen=True)
class Keys:
    """Elements of one input that a sort compares. Keys with the same `row` must differ."""

    sort: str
    input: int
    elements: np.ndarray
    rows: np.ndarray
    # The types that the keys pass through, each of which must tell them apart.
    dtypes: frozenset[tf.DType]


def find(graph: Inlined) -> list[list[Keys]]:
    """Each sort's keys."""
    sorts = []
    for op in graph.operations:
        if op.type not in (*_SORTS, "XlaVariadicSort") or not op.inputs[0].shape.is_fully_defined():
            continue
        shape, axis = op.inputs[0].shape.as_list(), -1
        if op.type == "XlaVariadicSort":
            dimension = graph.constant(op.inputs[-1])
            axis = -1 if dimension is None else int(dimension)
        elif op.type == "ApproxTopK":
            axis = op.get_attr("reduction_dimension")
        if shape and all(shape):
            across = list(shape)
            across[axis] = 1
            rows = np.broadcast_to(np.arange(np.prod(across)).reshape(across), shape).ravel()
            sorts.append(list(_trace(graph, op, rows)))
    return [keys for keys in sorts if keys]


def _trace(graph: Inlined, sort: tf.Operation, rows: np.ndarray) -> Iterator[Keys]:
    inputs = {tensor.name: index for index, tensor in enumerate(graph.inputs)}
    pending = [(sort.inputs[0], np.arange(rows.size), rows, frozenset[tf.DType]())]
    while pending:
        tensor, elements, rows, dtypes = pending.pop()
        dtypes |= {tensor.dtype}
        if tensor.name in inputs:
            yield Keys(graph.label(sort), inputs[tensor.name], elements, rows, dtypes)
            continue
        for source, here, there in _origins(tensor, graph):
            lookup = np.full(tensor.shape.num_elements(), -1)
            lookup[here] = there
            moved = lookup[elements]
            if (moved >= 0).any() and graph.varies(source):
                pending.append((source, moved[moved >= 0], rows[moved >= 0], dtypes))


def _origins(tensor: tf.Tensor, graph: Inlined) -> list[movement.Origin]:
    sources = [each for each in graph.stands_for(tensor) if each.shape == tensor.shape]
    if tensor.op.type in _KEEP_DISTINCT:
        sources = [each for each in tensor.op.inputs if graph.varies(each)]
        sources = sources if len(sources) == 1 else []
    found = [movement.broadcast(source, tensor) for source in sources]
    return [origin for origin in found if origin] or movement.origins(tensor, graph) or []


def make_distinct(
    sorts: Sequence[Sequence[Keys]],
    values: Sequence[np.ndarray],
    bounds: Sequence[ranges.Range | None],
    names: Sequence[str],
    random: np.random.Generator,
) -> None:
    """Overwrites the keys among the flat `values`, within `bounds`."""
    for group in _sharing_inputs(sorts):
        _Group(group, bounds, names, random).fill(values)


def _sharing_inputs(sorts: Sequence[Sequence[Keys]]) -> list[list[Sequence[Keys]]]:
    groups: list[tuple[set[int], list[Sequence[Keys]]]] = []
    for sort in sorts:
        inputs, members = {keys.input for keys in sort}, [sort]
        for other in [group for group in groups if group[0] & inputs]:
            groups = [group for group in groups if group is not other]
            inputs, members = inputs | other[0], other[1] + members
        groups.append((inputs, members))
    return [members for _, members in groups]


class _Group:
    """Sorts that share inputs. Their keys are numbered together, as slots."""

    def __init__(
        self,
        sorts: Sequence[Sequence[Keys]],
        bounds: Sequence[ranges.Range | None],
        names: Sequence[str],
        random: np.random.Generator,
    ) -> None:
        self._sorts, self._names, self._random = sorts, names, random
        every = [keys for sort in sorts for keys in sort]
        self._elements = {
            index: np.flatnonzero(
                np.bincount(np.concatenate([k.elements for k in every if k.input == index]))
            )
            for index in sorted({keys.input for keys in every})
        }
        sizes = [len(elements) for elements in self._elements.values()]
        self._firsts = dict(zip(self._elements, np.cumsum([0, *sizes]), strict=False))
        self._dtypes = {dtype for keys in every for dtype in keys.dtypes}
        lows, highs = zip(*map(ranges.type_range, self._dtypes), strict=True)
        # Only so many values are ever needed, and these fit in int64.
        low, high = max(*lows, -(2**62)), min(*highs, 2**62)
        self._low = np.full(sum(sizes), low)
        self._high = np.full(sum(sizes), high)
        self._causes: set[str] = set()
        for index, elements in self._elements.items():
            if limit := bounds[index]:
                slots = self._slots(index, elements)
                self._low[slots] = np.maximum(limit.low[elements], low)
                self._high[slots] = np.minimum(limit.high[elements], high)
                self._causes |= {*limit.low_cause[elements], *limit.high_cause[elements]} - {""}

    def _slots(self, index: int, elements: np.ndarray) -> np.ndarray:
        return self._firsts[index] + np.searchsorted(self._elements[index], elements)

    def fill(self, values: Sequence[np.ndarray]) -> None:
        chosen = self._draw(np.arange(len(self._low)), np.empty(0))
        if chosen is None:
            chosen = self._row_by_row()
        for index, elements in self._elements.items():
            values[index][elements] = chosen[self._slots(index, elements)]

    def _row_by_row(self) -> np.ndarray:
        """For keys too many to all differ: only those that are compared must."""
        chosen = np.full(len(self._low), np.nan)
        for sort in self._sorts:
            slots = np.concatenate([self._slots(keys.input, keys.elements) for keys in sort])
            rows = np.concatenate([keys.rows for keys in sort])
            order = np.argsort(rows, kind="stable")
            for row in np.split(slots[order], np.flatnonzero(np.diff(rows[order])) + 1):
                row = np.unique(row)
                new = row[np.isnan(chosen[row])]
                taken = chosen[row][~np.isnan(chosen[row])]
                drawn = self._draw(new, taken)
                if drawn is None or len(np.unique(taken)) < len(taken):
                    raise self._conflict(sort, row)
                chosen[new] = drawn
        return chosen

    def _draw(self, slots: np.ndarray, taken: np.ndarray) -> np.ndarray | None:
        """Distinct values for `slots` that avoid `taken`, or None if there are too few."""
        if not len(slots):
            return np.empty(0)
        low = self._low[slots]
        high = self._high[slots]
        needed = len(slots) + len(taken)
        first, last = int(low.max()), int(high.min())
        if last - first + 1 >= needed:
            start = max(first, min(0, last + 1 - needed))
            pool = np.arange(start, min(last + 1, start + max(2 * needed, 100)))
        elif self._causes:
            return _first_free(low, high, taken, self._random)
        else:
            pool = _short_floats(self._dtypes)
        pool = pool[~np.isin(pool, taken)] if len(taken) else pool
        return self._random.permutation(pool)[: len(slots)] if len(pool) >= len(slots) else None

    def _conflict(self, sort: Sequence[Keys], row: np.ndarray) -> ValueError:
        inputs = ", ".join(sorted({repr(self._names[keys.input]) for keys in sort}))
        others = {each[0].sort for each in self._sorts} - {sort[0].sort}
        limits = sorted(self._causes | others) + sorted(dtype.name for dtype in self._dtypes)
        return ValueError(
            f"No valid value for {inputs}: {sort[0].sort} needs {len(row):,} distinct keys, "
            f"and too few values are left by {' and '.join(limits)}."
        )


def _first_free(
    low: np.ndarray, high: np.ndarray, taken: np.ndarray, random: np.random.Generator
) -> np.ndarray | None:
    """Serves the range that ends first with its lowest free value, which fails only if all must."""
    chosen = np.empty(len(low), np.int64)
    skip = {int(value): int(value) + 1 for value in taken}
    for slot in np.lexsort((random.random(len(low)), high)):
        value = int(max(low[slot], min(0, high[slot] - len(low))))
        passed = []
        while value in skip:
            passed.append(value)
            value = skip[value]
        if value > high[slot]:
            return None
        chosen[slot] = value
        skip.update(dict.fromkeys([*passed, value], value + 1))
    return chosen


def _short_floats(dtypes: set[tf.DType]) -> np.ndarray:
    """Every normal value of a 16-bit float type, if all of `dtypes` hold them."""
    short = {dtype for dtype in dtypes if dtype.size == 2}
    if len(short) != 1 or not all(dtype.is_floating for dtype in dtypes):
        return np.empty(0)
    dtype = short.pop()
    with np.errstate(invalid="ignore"):
        values = np.arange(2**16, dtype=np.uint16).view(dtype.as_numpy_dtype).astype(np.float64)
    smallest_normal = 2.0**-14 if dtype == tf.float16 else 2.0**-126
    return values[np.isfinite(values) & (np.abs(values) >= smallest_normal)]
