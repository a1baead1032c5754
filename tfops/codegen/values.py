"""Values that record what NumPy does to them, as a graph of a few simple steps.

The runtime defines each of its operations with NumPy. Calling that definition on a `Value`, in
place of an array, writes the operation in terms of the steps below. C and ONNX implement only
those. Whatever depends on no input stays an array, so NumPy computes it at once.

| Step | Its value |
|---|---|
| `input` | A field of one row |
| `cast`, `where`, and `ELEMENTWISE` | As in NumPy, with broadcasting |
| `take` | The elements at fixed `positions` among those of all its operands |
| `lookup` | The row of a constant `table` for each index |
| `search` | From `starts`, each index takes each of `strides` if x reaches the cut there |
| `find` | For each word, the result for that word among `words`, or else the last result |
| `reduce`, `argmax` | Over the middle axis of three |
| `dense` | [m, k] times a constant `kernel` of [k, n] |
| `matmul` | [b, m, k] times [b, k, n] |
| `scatter` | For [m, k] indices and weights, the sum of the weights at each index |

A shape is that of one row's value. Arithmetic is in int32, int64, float32 or float64 only.
"""

from __future__ import annotations

import dataclasses
import math
import operator
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

Shape = tuple[int, ...]
Axes = int | Sequence[int]

COMPARISONS = ("equal", "less", "less_equal")
LOGICAL = ("logical_and", "logical_or", "logical_not")
# `divide` rounds integers toward zero, as C and ONNX do. The rest are for floats, from `fmod` on.
ELEMENTWISE = (
    *(*COMPARISONS, *LOGICAL, "add", "subtract", "multiply", "divide", "maximum", "minimum"),
    *("fmod", "power", "floor", "ceil", "rint", "sqrt", "exp", "log", "erf"),
    *("sin", "cos", "arctan", "arcsinh", "tanh"),
)
# Up to this many products with constant matrices get a `dense` step each.
_MOST_DENSE_STEPS = 64


class Unsupported(ValueError):
    """A form cannot express the model. The message says why."""


@dataclasses.dataclass(frozen=True, eq=False)
class Step:
    """One node of the graph. The module's table lists each `op` and its `settings`."""

    op: str
    operands: tuple[Operand, ...]
    shape: Shape
    dtype: np.dtype
    settings: Mapping[str, Any]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def source(self) -> Value:
        """The operand of a step that has only one, which is never a constant."""
        (x,) = self.operands
        assert isinstance(x, Value)
        return x


class Value(np.lib.mixins.NDArrayOperatorsMixin):
    """The elements of a step, in any shape. It has what the runtime uses of an array."""

    def __init__(self, source: Step, shape: Shape) -> None:
        self.step, self.shape = source, shape
        self.dtype = source.dtype
        self.size = source.size
        self.ndim = len(shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> bool:
        raise Unsupported("it branches on a value")

    def __array__(self) -> np.ndarray:
        raise TypeError("A value has no elements until the model runs.")

    def __getitem__(self, index: Any) -> Operand:
        return _moved(lambda parts: parts[0][index], [self])

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> Operand:
        if ufunc is np.matmul:
            return _matmul(*operands)
        # A Python number takes the type of the other operand.
        types = [type(x) if type(x) in (int, float) else np.result_type(x.dtype) for x in operands]
        loop = ufunc.resolve_dtypes((*types, None))
        return _apply(ufunc.__name__, *map(cast, operands, loop))

    def __array_function__(
        self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any
    ) -> Operand:
        if function in (np.concatenate, np.stack):
            return _moved(lambda parts: function(parts, *args[1:], **kwargs), args[0])
        if function in (np.broadcast_to, np.moveaxis):
            return _moved(lambda parts: function(parts[0], *args[1:], **kwargs), args[:1])
        if function not in _FUNCTIONS:
            raise Unsupported(f"it uses {function.__name__}")
        return _FUNCTIONS[function](*args, **kwargs)

    def reshape(self, *shape: Any) -> Value:
        return Value(self.step, np.broadcast_to(0, self.size).reshape(*shape).shape)

    def astype(self, dtype: DTypeLike) -> Operand:
        return cast(self, dtype)

    @property
    def mT(self) -> Operand:  # noqa: N802
        return _moved(lambda parts: parts[0].mT, [self])

    def sum(self, axis: Axes, keepdims: bool = False) -> Operand:
        return _reduce("add", self, axis, keepdims)

    def max(self, axis: Axes, keepdims: bool = False) -> Operand:
        return _reduce("maximum", self, axis, keepdims)

    def mean(self, axis: Axes, keepdims: bool = False) -> Operand:
        total = _reduce("add", self if self.dtype.kind == "f" else self * 1.0, axis, keepdims)
        return total / (self.size // total.size)

    def var(self, axis: Axes, keepdims: bool = False) -> Operand:
        return np.square(self - self.mean(axis, keepdims=True)).mean(axis, keepdims=keepdims)

    def argmax(self, axis: int) -> Operand:
        others = tuple(np.delete(self.shape, axis).tolist())
        return step("argmax", [_around(_sortable(self), axis)], others, np.int64)

    def argmin(self, axis: int) -> Operand:
        x = _sortable(self)
        return (-x if x.dtype.kind == "f" else -1 - x).argmax(axis)


Operand = Value | np.ndarray


def step(
    op: str, operands: Iterable[Operand], shape: Shape, dtype: DTypeLike, **settings: Any
) -> Operand:
    """The value of a new step."""
    if not math.prod(shape):
        return np.zeros(shape, dtype)
    given = tuple(x if isinstance(x, Value) else np.asarray(x) for x in operands)
    return Value(Step(op, given, shape, np.dtype(dtype), settings), shape)


def in_order(results: Iterable[Operand], stop_at: Container[Step] = ()) -> list[Step]:
    """The steps that `results` need, each after its operands. Those in `stop_at` are at hand."""
    ordered: dict[Step, None] = {}
    pending = [(x.step, False) for x in reversed(list(results)) if isinstance(x, Value)]
    while pending:
        current, operands_are_done = pending.pop()
        if operands_are_done:
            ordered[current] = None
        elif current not in ordered and current not in stop_at:
            pending.append((current, True))
            pending += [(x.step, False) for x in reversed(current.operands) if isinstance(x, Value)]
    return list(ordered)


def rewritten(results: Sequence[Operand], rule: Callable[[Step], Operand | None]) -> list[Operand]:
    """The same results, with each step for which `rule` gives a value replaced by that value."""
    replacements: dict[Step, Operand] = {}

    def renewed(x: Operand) -> Operand:
        if isinstance(x, Value) and x.step in replacements:
            return replacements[x.step].reshape(x.shape)
        return x

    for old in in_order(results):
        operands = tuple(map(renewed, old.operands))
        is_changed = any(map(operator.is_not, operands, old.operands))
        new = dataclasses.replace(old, operands=operands) if is_changed else old
        if (replacement := rule(new)) is not None:
            replacements[old] = replacement
        elif is_changed:
            replacements[old] = Value(new, new.shape)
    return [renewed(x) for x in results]


def cast(x: Operand | float, dtype: DTypeLike) -> Operand:
    """`x` in another type."""
    if not isinstance(x, Value):
        return np.asarray(x).astype(dtype, copy=False)
    return x if x.dtype == dtype else step("cast", [x], x.shape, dtype)


def widened(x: Operand) -> Operand:
    """`x` in a type that has arithmetic. A uint64 keeps its bits."""
    if x.dtype.kind in "biu":
        return cast(x, np.int32 if np.can_cast(x.dtype, np.int32) else np.int64)
    return cast(x, np.float32) if x.dtype == np.float16 else x


def _sortable(x: Operand) -> Operand:
    """Numbers in a type that has arithmetic, and in the same order as `x`."""
    return widened(x) + np.iinfo(np.int64).min if x.dtype == np.uint64 else widened(x)


def elementwise(op: str, *operands: Operand) -> Operand:
    """One of `ELEMENTWISE`, on operands of one type."""
    shape = np.broadcast_shapes(*(x.shape for x in operands))
    return step(op, operands, shape, bool if op in COMPARISONS else operands[0].dtype)


def _apply(name: str, *operands: Operand) -> Operand:
    """The ufunc `name`, on operands of one type."""
    dtype = operands[0].dtype
    if name in LOGICAL:
        return elementwise(name, *(cast(x, bool) for x in operands))
    if dtype.kind == "O" and name == "equal":
        return _is_word(*sorted(operands, key=lambda x: isinstance(x, np.ndarray)))
    if name in COMPARISONS:
        return elementwise(name, *map(_sortable, operands))
    if name in ("maximum", "minimum") and dtype == np.uint64:
        choices = operands[::-1] if name == "maximum" else operands
        return where(_apply("less", *operands), *choices)
    x = operands[0]
    y = operands[-1]
    adds_zero = name in ("add", "subtract") and isinstance(y, np.ndarray) and not y.any()
    if adds_zero and np.broadcast_shapes(x.shape, y.shape) == x.shape:
        return x
    if name in ELEMENTWISE and (dtype.kind == "f" or name != "power"):
        result = elementwise(name, *map(widened, operands))
        return cast(result, dtype) if dtype.kind in "biu" else result
    if name not in _DERIVED:
        raise Unsupported(f"it uses {name} on {dtype} values")
    return _DERIVED[name](*operands)


def _is_word(words: Operand, wanted: Operand) -> Operand:
    if isinstance(wanted, Value) or wanted.size > 1:
        raise Unsupported("it compares a word with more than one fixed word")
    found = find(words, wanted.ravel(), np.array([1, 0]))
    return cast(found, bool).reshape(*np.broadcast_shapes(words.shape, wanted.shape))


def _remainder(x: Operand, y: Operand) -> Operand:
    """The remainder with the sign of `y`."""
    if x.dtype == np.uint64:
        raise Unsupported("it divides uint64 values")
    if x.dtype.kind == "f":
        rest = np.fmod(x, y)
    else:
        # Dividing by 0 or by -1 can stop a processor, and NumPy's remainder for both is 0.
        safe = np.where((y == 0) | (y == -1), 1, widened(y))
        rest = x - elementwise("divide", widened(x), safe) * safe
    return np.where((rest != 0) & ((rest < 0) != (y < 0)), rest + y, rest)


def _floor_divide(x: Operand, y: Operand) -> Operand:
    if x.dtype.kind == "f":
        return np.floor(x / y)  # As in TensorFlow.
    rest, is_risky = _remainder(x, y), (y == 0) | (y == -1)
    safe = np.where(is_risky, 1, widened(y))
    rounded_up = cast((rest != 0) & ((x < 0) != (y < 0)), safe.dtype)
    return np.where(is_risky, x * y, elementwise("divide", widened(x), safe) - rounded_up)


def _log1p(x: Operand) -> Operand:
    """The second factor makes up for the digits of `x` that adding 1 rounds away."""
    rounded = 1 + x
    return np.where((rounded == 1) | (x == np.inf), x, np.log(rounded) * (x / (rounded - 1)))


# The ufuncs that are no steps of their own.
_DERIVED: dict[str, Callable[..., Operand]] = {
    "absolute": lambda x: x if x.dtype.kind == "u" else np.maximum(x, -x),
    "bitwise_and": np.logical_and,
    "bitwise_or": np.logical_or,
    "expm1": lambda x: np.tanh(x / 2) * (np.exp(x) + 1),
    "floor_divide": _floor_divide,
    "greater": lambda x, y: y < x,
    "greater_equal": lambda x, y: y <= x,
    "isfinite": lambda x: abs(x) < np.inf,
    "isinf": lambda x: abs(x) == np.inf,
    "isnan": lambda x: x != x,
    "log1p": _log1p,
    "logaddexp": lambda x, y: np.maximum(x, y) + np.log1p(np.exp(-abs(x - y))),
    "negative": lambda x: x * -1.0 if x.dtype.kind == "f" else 0 - x,
    "not_equal": lambda x, y: np.logical_not(x == y),
    "reciprocal": lambda x: 1 / x,
    "remainder": _remainder,
    "sign": lambda x: np.where(x > 0, 1, np.where(x < 0, cast(-1, x.dtype), x)),
    "square": lambda x: x * x,
}


def where(condition: Operand, *choices: Operand | float) -> Operand:
    """As `np.where`."""
    dtype = np.result_type(*(x if type(x) in (int, float) else np.result_type(x) for x in choices))
    operands = [cast(condition, bool), *(widened(cast(x, dtype)) for x in choices)]
    shape = np.broadcast_shapes(*(x.shape for x in operands))
    if isinstance(condition, np.ndarray) and not condition.any() and operands[2].shape == shape:
        return cast(choices[1], dtype)
    return cast(step("where", operands, shape, operands[1].dtype), dtype)


def take(parts: Sequence[Operand], positions: np.ndarray) -> Operand:
    """The elements at `positions`, which count through all elements of all parts in turn.

    A part that is itself taken from others is replaced by those, so elements move only once.
    """
    sources: dict[int, tuple[Operand, int]] = {}
    total = 0

    def places_of(part: Operand) -> np.ndarray:
        nonlocal total
        if isinstance(part, Value) and part.step.op == "take":
            inner = np.concatenate([places_of(x) for x in part.step.operands])
            return inner[part.step.settings["positions"]]
        key = id(part.step if isinstance(part, Value) else part)
        if key not in sources:
            sources[key] = part, total
            total += part.size
        return sources[key][1] + np.arange(part.size)

    places = np.concatenate([places_of(part) for part in parts])[positions.ravel()]
    operands = [part for part, _ in sources.values()]
    owners = np.arange(len(operands)).repeat([part.size for part in operands])
    is_used = np.isin(np.arange(len(operands)), owners[places])
    places = (is_used[owners].cumsum() - 1)[places]
    operands = [part for part, used in zip(operands, is_used, strict=True) if used]
    dtype = parts[0].dtype
    if not any(isinstance(part, Value) for part in operands):
        elements = np.concatenate([np.zeros(0, dtype), *(part.reshape(-1) for part in operands)])
        return elements[places].reshape(positions.shape)
    if len(operands) == 1 and np.array_equal(places, np.arange(operands[0].size)):
        return operands[0].reshape(*positions.shape or [()])
    return step("take", operands, positions.shape, dtype, positions=places)


def _moved(move: Callable[[list[np.ndarray]], ArrayLike], parts: Sequence[Operand]) -> Operand:
    """Learns where a function that only moves elements puts each, by moving their indices."""
    ends = zip(parts, np.cumsum([part.size for part in parts]), strict=True)
    indices = [np.arange(end - part.size, end).reshape(part.shape) for part, end in ends]
    dtype = np.result_type(*{part.dtype for part in parts})
    return take([cast(part, dtype) for part in parts], np.asarray(move(indices)))


def lookup(table: np.ndarray, indices: Operand) -> Operand:
    """The rows of `table`. Every index must be in range."""
    if isinstance(indices, np.ndarray):
        return table[indices]
    shape = (*indices.shape, *table.shape[1:])
    return step("lookup", [widened(indices)], shape, table.dtype, table=table)


def find(x: Operand, words: np.ndarray, results: np.ndarray) -> Operand:
    """The result for each word. The last of `results` is for a word that is not in `words`."""
    if results.dtype.kind != "i":
        return lookup(results, find(x, words, np.arange(len(results))))
    found = step("find", [x], x.shape, np.int64, words=words, results=results.astype(np.int64))
    return cast(found, results.dtype)


def search(x: Operand, cuts: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> Operand:
    """For each element, its start plus how many of the `count` cuts after that start it reaches.

    The cut at a start is never compared, and NaN reaches no cut.
    """
    x, cuts = _sortable(x), np.asarray(_sortable(cuts))
    strides, candidates = [], counts + 1
    while candidates.max() > 1:
        strides.append(candidates // 2)
        candidates = candidates - strides[-1]
    if not strides:
        return starts.reshape(x.shape)
    return step("search", [x], x.shape, np.int32, cuts=cuts, starts=starts, strides=strides)


def _around(x: Operand, axis: int) -> Operand:
    """`x` as [all axes before `axis`, that axis, all axes after it]."""
    return x.reshape(math.prod(x.shape[:axis]), x.shape[axis], -1)


def _reduce(function: str, x: Operand, axis: Axes, keepdims: bool = False) -> Operand:
    if x.dtype == np.uint64 and function in ("maximum", "minimum"):
        return cast(_reduce(function, _sortable(x), axis, keepdims) + np.iinfo("i8").min, x.dtype)
    axes = np.lib.array_utils.normalize_axis_tuple(axis, x.ndim)
    x = widened(x)
    for each in axes:
        if x.shape[each] > 1:
            shape = (*x.shape[:each], 1, *x.shape[each + 1 :])
            x = step("reduce", [_around(x, each)], shape, x.dtype, function=function)
    return x if keepdims else x.reshape(tuple(np.delete(x.shape, axes).tolist()))


def _matmul(x: Operand, y: Operand) -> Operand:
    x, y = widened(x), widened(y)
    batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    shape = (*batch, x.shape[-2], y.shape[-1])
    by_constant = isinstance(y, np.ndarray) and y.dtype == np.float32
    if by_constant and math.prod(y.shape[:-2]) == 1:
        return dense(x.reshape(-1, x.shape[-1]), np.reshape(y, y.shape[-2:])).reshape(*shape)
    x, y = (np.broadcast_to(m, (*batch, *m.shape[-2:])).reshape(-1, *m.shape[-2:]) for m in (x, y))
    if by_constant and len(y) <= _MOST_DENSE_STEPS:
        products = [dense(x[at], kernel) for at, kernel in enumerate(np.asarray(y))]
        return np.stack(products).reshape(*shape)
    return step("matmul", [x, y], shape, x.dtype)


def dense(x: Operand, kernel: np.ndarray) -> Operand:
    """[m, k] times [k, n]. Reordering the kernel's rows once spares reordering `x` on each call."""
    if isinstance(x, np.ndarray):
        return x @ kernel
    if x.step.op == "take" and len(x) == 1:
        order = np.argsort(x.step.settings["positions"])
        x, kernel = x[:, order], kernel[order]
    return step("dense", [x], (len(x), kernel.shape[1]), np.float32, kernel=kernel)


_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.all: lambda x, axis: cast(_reduce("minimum", cast(x, bool), axis), bool),
    np.any: lambda x, axis: cast(_reduce("maximum", cast(x, bool), axis), bool),
    np.clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),
    np.max: Value.max,
    np.mean: Value.mean,
    np.min: lambda x, axis: _reduce("minimum", x, axis),
    np.prod: lambda x, axis: _reduce("multiply", x, axis),
    np.result_type: lambda x: x.dtype,
    np.sum: Value.sum,
    np.where: where,
}
