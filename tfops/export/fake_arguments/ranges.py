"""Carries the ranges that ops allow for their indices back to the function's inputs."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from tfops.export.fake_arguments import index_uses, movement
from tfops.export.fake_arguments.inlining import Inlined

# Ops whose result is in a range if their first input is, although it need not be.
_KEEP_RANGE = (
    *("Abs", "Relu", "ClipByValue", "FloorMod", "Max", "Min", "Unique", "TopKV2"),
    *("TensorListFromTensor", "TensorListGetItem"),
)
_KEEP_WHOLE_NUMBERS = ("Cast", "Floor", "Ceil", "Round", "Rint")
_ARITHMETIC = ("Add", "AddV2", "Sub", "Mul", "FloorDiv", "RealDiv", "Minimum", "Maximum")
_TRUE_FOR_LOW_VALUES = {"Less": True, "LessEqual": True, "Greater": False, "GreaterEqual": False}
# Comparisons that count the limit itself among the low values.
_LIMIT_IS_LOW = ("LessEqual", "Greater")


@dataclasses.dataclass(frozen=True)
class Range:
    """Whole-number bounds on each element of a flattened tensor, and the op behind each.

    A tensor whose shape depends on data has one pair of bounds for all its elements.
    """

    low: np.ndarray
    high: np.ndarray
    low_cause: np.ndarray
    high_cause: np.ndarray

    @classmethod
    def of(
        cls, size: int, low: object = -np.inf, high: object = np.inf, cause: str = ""
    ) -> "Range":
        """`size` elements with the given bounds."""
        # A long double holds every int64 on the platforms that have one.
        ends = (np.array(np.broadcast_to(end, size), np.longdouble) for end in (low, high))  # type: ignore[call-overload]
        return cls(
            next(ends), next(ends), np.full(size, cause, object), np.full(size, cause, object)
        )

    def between(self, low: np.ndarray, high: np.ndarray) -> "Range":
        """Other bounds with the same causes."""
        return dataclasses.replace(self, low=np.ceil(low), high=np.floor(high))

    def negated(self) -> "Range":
        """The range of -x."""
        return Range(-self.high, -self.low, self.high_cause, self.low_cause)

    def narrow(self, other: "Range", source: np.ndarray, target: np.ndarray) -> None:
        """Applies the bounds of `other`'s elements `source` to the elements `target`."""
        for tighter, ends, causes, new_ends, new_causes in (
            (np.maximum, self.low, self.low_cause, other.low, other.low_cause),
            (np.minimum, self.high, self.high_cause, other.high, other.high_cause),
        ):
            tighter.at(ends, target, new_ends[source])
            binding = ends[target] == new_ends[source]
            causes[target[binding]] = new_causes[source[binding]]


def type_range(dtype: tf.DType) -> tuple[int, int]:
    """The run of whole numbers that a type holds exactly."""
    if dtype.is_integer:
        return int(dtype.min), int(dtype.max)
    if dtype.is_bool:
        return 0, 1
    bits = {tf.bfloat16: 8, tf.float16: 11, tf.float64: 53, tf.complex128: 53}.get(dtype, 24)
    return -(2**bits), 2**bits


def _size(tensor: tf.Tensor) -> int:
    return tensor.shape.num_elements() if tensor.shape.is_fully_defined() else 1


def input_ranges(graph: Inlined, *, cautious: bool) -> list[Range | None]:
    """The range of each input that reaches an index.

    The required ranges follow from exact steps alone, so an empty one is a true conflict.
    The cautious ones also cover indices such as `i + j`, and may be needlessly narrow.
    """
    walk = _Walk(graph, cautious)
    for op in reversed(graph.operations):
        for tensor in op.outputs:
            if tensor.name in walk.ranges:
                walk.pass_back(tensor)
                if op.type != "Placeholder":
                    del walk.ranges[tensor.name]  # A range takes 48 bytes for each element.
        for use in index_uses.uses(op, graph):
            if use.required or cautious:
                walk.add(use, graph.label(op))
    return [walk.ranges.get(tensor.name) for tensor in graph.inputs]


class _Walk:
    def __init__(self, graph: Inlined, cautious: bool) -> None:
        self._graph, self._cautious = graph, cautious
        self.ranges: dict[str, Range] = {}

    def add(self, use: index_uses.Use, cause: str) -> None:
        shape = use.tensor.shape
        if not self._graph.varies(use.tensor):
            return
        if not shape.is_fully_defined():
            self._everywhere(use.tensor, Range.of(1, np.max(use.low), np.min(use.high), cause))
            return
        low, high = (np.broadcast_to(end, shape).ravel() for end in (use.low, use.high))
        each = np.arange(low.size)
        self._narrow((use.tensor, each, each), Range.of(low.size, low, high, cause))

    def _narrow(self, origin: movement.Origin, bounds: Range) -> None:
        tensor, source, target = origin
        if self._graph.varies(tensor):
            if tensor.name not in self.ranges:
                self.ranges[tensor.name] = Range.of(_size(tensor))
            self.ranges[tensor.name].narrow(bounds, source, target)

    def _everywhere(self, tensor: tf.Tensor, bounds: Range) -> None:
        """Gives every element the tightest bounds, where elements cannot be told apart."""
        if self._cautious and bounds.low.size:
            for tightest in {bounds.low.argmax(), bounds.high.argmin()}:
                each = np.arange(_size(tensor))
                self._narrow((tensor, np.full_like(each, tightest), each), bounds)

    def _elementwise(self, source: tf.Tensor, result: tf.Tensor, bounds: Range) -> None:
        if origin := movement.broadcast(source, result):
            self._narrow(origin, bounds)
        else:
            self._everywhere(source, bounds)

    def pass_back(self, tensor: tf.Tensor) -> None:
        op, bounds = tensor.op, self.ranges[tensor.name]
        if np.isinf(bounds.low).all() and np.isinf(bounds.high).all():
            return
        if (origins := movement.origins(tensor, self._graph)) is not None:
            for origin in origins:
                self._narrow(origin, bounds)
        elif op.type in _KEEP_WHOLE_NUMBERS:
            bounded = np.flatnonzero(np.isfinite(bounds.low) & np.isfinite(bounds.high))
            fits = Range.of(1, *type_range(tensor.dtype), self._graph.label(op))
            bounds.narrow(fits, np.zeros_like(bounded), bounded)
            # Any value gives a valid boolean.
            if tensor.dtype != tf.bool:
                self._elementwise(op.inputs[0], tensor, bounds)
        elif op.type == "Neg":
            self._elementwise(op.inputs[0], tensor, bounds.negated())
        elif op.type in _ARITHMETIC:
            for source, needed in self._operands(tensor, bounds):
                self._elementwise(source, tensor, needed)
        elif op.type in ("Select", "SelectV2"):
            if self._cautious:
                for source in self._chosen(op, bounds):
                    self._elementwise(source, tensor, bounds)
        elif self._cautious:
            kept = [op.inputs[0]] if op.type in _KEEP_RANGE and not tensor.value_index else []
            for source in kept + movement.moved_inputs(tensor):
                self._everywhere(source, bounds)
            for source in self._graph.stands_for(tensor):
                if source.shape == tensor.shape:
                    self._elementwise(source, tensor, bounds)
                else:
                    self._everywhere(source, bounds)

    def _chosen(self, select: tf.Operation, bounds: Range) -> list[tf.Tensor]:
        """The branches to keep within `bounds`: both, or one that is taken whenever it is.

        Keras wraps negative indices with `where(i < 0, i + n, i)`, whose branches are never
        both valid.
        """
        condition, then, otherwise = select.inputs
        kind = condition.op.type
        if kind not in _TRUE_FOR_LOW_VALUES:
            return [then, otherwise]
        tested = condition.op.inputs[0]
        limit = self._graph.constant(condition.op.inputs[1])
        if limit is None:
            return [then, otherwise]
        low, high = (then, otherwise) if _TRUE_FOR_LOW_VALUES[kind] else (otherwise, then)
        if tested is high and bounds.low.min() >= limit.max() + (kind in _LIMIT_IS_LOW):
            return [high]
        if tested is low and bounds.high.max() < limit.min() + (kind in _LIMIT_IS_LOW):
            return [low]
        return [then, otherwise]

    def _operands(self, tensor: tf.Tensor, bounds: Range) -> Iterator[tuple[tf.Tensor, Range]]:
        kind, (left, right) = tensor.op.type, tensor.op.inputs
        first = self._graph.constant(left)
        second = self._graph.constant(right)
        constant = first if second is None else second
        if constant is None or (constant.size > 1 and not tensor.shape.is_fully_defined()):
            if self._cautious:
                yield from zip((left, right), _shared(kind, bounds), strict=False)
            return
        if constant.size > 1:
            constant = np.broadcast_to(constant, tensor.shape)
        value = constant.astype(np.longdouble).ravel()
        if second is not None:
            yield left, _undo(kind, bounds, value)
        elif kind == "Sub":
            yield right, _undo("Add", bounds, value).negated()
        elif not kind.endswith("Div"):
            yield right, _undo(kind, bounds, value)


def _undo(kind: str, bounds: Range, value: np.ndarray) -> Range:
    """The range of x, given that of `kind(x, value)`."""
    low, high = bounds.low, bounds.high
    if kind == "Minimum":
        return bounds.between(low, np.where(value <= high, np.inf, high))
    if kind == "Maximum":
        return bounds.between(np.where(value >= low, -np.inf, low), high)
    if kind in ("Add", "AddV2", "Sub"):
        shift = value if kind == "Sub" else -value
        return bounds.between(low + shift, high + shift)
    with np.errstate(all="ignore"):
        if kind == "Mul":
            ends = low / value, high / value
        elif kind == "FloorDiv":
            ends = low * value, (high + 1) * value - np.sign(value)
        else:
            ends = low * value, high * value
    low, high = np.where(value < 0, ends[::-1], ends)
    return bounds.between(np.where(value == 0, -np.inf, low), np.where(value == 0, np.inf, high))


def _shared(kind: str, bounds: Range) -> tuple[Range, ...]:
    """Ranges for two operands that both vary, which keep their result within `bounds`."""
    low, high = bounds.low, bounds.high
    if kind in ("Minimum", "Maximum"):
        return bounds, bounds
    if kind == "Mul":
        root = bounds.between(np.sqrt(np.maximum(low, 0)), np.sqrt(np.maximum(high, 0)))
        return root, root
    if kind.endswith("Div"):
        return (bounds,)
    # The right operand gets half of the room, from 0 up, and the left one the rest.
    half = np.floor(np.where(np.isfinite(high - low), high - low, 0) / 2)
    right = bounds.between(np.zeros_like(half), half)
    if kind == "Sub":
        return bounds.between(low + half, high), right
    return bounds.between(low, high - half), right
