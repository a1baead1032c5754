"""Writes the C function that evaluates a block of rows.

Steps run one row at a time, on local arrays, and neighbouring element-wise steps share a loop.
A dense layer runs on the whole block, so the values that it parts are kept in a `work` array.
"""

import collections
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfops.codegen import values
from tfops.codegen.c import spelling
from tfops.codegen.c.spelling import declaration, type_of
from tfops.codegen.values import Operand, Shape, Step, Value

_EXPRESSIONS = {
    "add": "{0} + {1}",
    "divide": "{0} / {1}",
    "equal": "{0} == {1}",
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "logical_and": "{0} & {1}",
    "logical_not": "!{0}",
    "logical_or": "{0} | {1}",
    "maximum": "{0} < {1} ? {1} : {0}",
    "minimum": "{1} < {0} ? {1} : {0}",
    "multiply": "{0} * {1}",
    "subtract": "{0} - {1}",
    "where": "{0} ? {1} : {2}",
}
# The other element-wise steps have NumPy's names in math.h.
_MATH_NAMES = {"arcsinh": "asinh", "arctan": "atan", "power": "pow"}
_PANEL = 16
# So many take 100 MB of source, and a compiler needs over a gigabyte for them.
_MOST_NUMBERS = 8_000_000


class Place(NamedTuple):
    """Where a value is stored: a member of each row's struct in `holder`, or a local array."""

    holder: str
    name: str
    is_array: bool = True

    def element(self, index: str, row: str = "r") -> str:
        name = f"{self.holder}[{row}].{self.name}" if self.holder else self.name
        return f"{name}[{index}]" if self.is_array else name


class Constants:
    """The constant arrays of one source file. Equal ones are stored once."""

    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}
        self._names: dict[tuple[np.dtype, bytes], str] = {}
        self._count = 0

    def array(self, array: np.ndarray, *, aligned: bool = False) -> str:
        """The name of an array of numbers, in their own type."""
        key = array.dtype, array.tobytes()
        if key not in self._names:
            self._count += array.size
            if self._count > _MOST_NUMBERS:
                raise values.Unsupported(f"its tables hold more than {_MOST_NUMBERS:,} numbers")
            name = self._names[key] = f"c{len(self._names)}"
            declared = declaration(array.dtype, name, array.size)
            declared += " TFOPS_ALIGNED" if aligned else ""
            self.definitions[name] = f"static const {declared} = {{\n{spelling.numbers(array)}}};\n"
        return self._names[key]

    def element(self, array: np.ndarray, index: str) -> str:
        """An expression for one element. Integers are stored in as few bytes as they need."""
        if array.dtype == object:
            text, starts = self.text(array.ravel().tolist())
            return f"(const char *)&{text}[{self.element(starts, index)}]"
        cast = "" if array.dtype == np.float32 else f"({type_of(array.dtype)})"
        if array.tobytes() == array.ravel()[:1].tobytes() * array.size:
            return f"({cast}{spelling.numbers(array.ravel()[:1])})"
        if array.dtype.kind in "iu":
            fitting = [t for t in ("u1", "i2", "i4") if np.array_equal(array.astype(t), array)]
            array = array.astype(fitting[0]) if fitting else array
        return f"{cast}{self.array(array)}[{index}]"

    def text(self, words: Sequence[str]) -> tuple[str, np.ndarray]:
        """The name of an array of all the words, and where each starts. None starts at 0.

        Written as numbers, a word cannot end a string. Unlike pointers, offsets need no
        relocation, so they stay in read-only memory.
        """
        encoded = [b"", *map(spelling.utf8, words)]
        starts = np.cumsum([len(word) + 1 for word in encoded[:-1]], dtype=np.uint32)
        return self.array(np.frombuffer(b"\0".join(encoded) + b"\0", np.uint8)), starts


class Function:
    """The statements that compute `results` from `inputs`, and store them in their places.

    Attributes:
        work: The declarations of the struct that holds a row's values between dense layers.
        work_bytes: About the size of that struct, and `local_bytes` that of the local arrays.
        lines: The function's body.
        needs_maths: Whether it calls a function of math.h.
    """

    def __init__(
        self,
        inputs: Mapping[Step, Place],
        results: Sequence[tuple[Place, Operand]],
        constants: Constants,
    ) -> None:
        self.constants, self.needs_maths = constants, False
        self._places = dict(inputs)
        # A result may be a part of the state that an earlier one replaces, so it is copied first.
        results = [(place, _copied(x) if place.holder == "state" else x) for place, x in results]
        steps = [step for step in values.in_order(x for _, x in results) if step.op != "input"]
        stores = [Step("store", (x,), x.shape, x.dtype, {"to": at}) for at, x in results if x.size]
        self._names = {step: f"t{at}" for at, step in enumerate(steps)}
        sections = [list(run) for _, run in itertools.groupby([*steps, *stores], _is_for_block)]
        self._users = collections.defaultdict(set)
        for step in (*steps, *stores):
            for x in step.operands:
                if isinstance(x, Value):
                    self._users[x.step].add(step)
        kept = [step for section in sections for step in self._outliving(section)]
        self._places |= {step: Place("work", self._names[step]) for step in kept}
        self.work = [declaration(step.dtype, self._names[step], step.size) for step in kept]
        self.work_bytes, self.local_bytes = _bytes(kept), 0
        self.lines = [line for section in sections for line in self._section(section)]

    def _outliving(self, steps: Sequence[Step]) -> list[Step]:
        """Those of `steps` whose values are needed outside the loop that runs them."""
        own = set(steps)
        return [step for step in steps if _is_for_block(step) or not self._users[step] <= own]

    def _section(self, steps: Sequence[Step]) -> list[str]:
        if _is_for_block(steps[0]):
            return [line for step in steps for line in _dense(self, step)]
        runs = [list(run) for _, run in itertools.groupby(steps, _loop_of)]
        # Within a loop, values pass in scalars. Nothing uses a "store", so it outlives none.
        local = [step for run in runs for step in self._outliving(run) if step not in self._places]
        self._places |= {step: Place("", self._names[step]) for step in local}
        self.local_bytes = max(self.local_bytes, _bytes(local))
        lines = [f"{declaration(step.dtype, self._names[step], step.size)};" for step in local]
        for run in runs:
            writer = _WRITERS.get(run[0].op)
            lines += writer(self, run[0]) if writer else self._loop(run)
        return _block("for (size_t r = 0; r < rows; r++)", lines)

    def _loop(self, steps: Sequence[Step]) -> list[str]:
        """One loop for element-wise steps of one shape, which pass their values on in scalars."""
        lines: list[str] = []
        scalars: dict[Step, str] = {}
        for step in steps:
            operands = []
            for x in step.operands:
                # The indices of a lookup lack the axes of the table's rows.
                lacking = len(step.shape) - x.ndim if step.op == "lookup" else 0
                if isinstance(x, Value) and x.step in scalars:
                    operands.append(scalars[x.step])
                else:
                    # A compiler vectorises a choice only if both sides have been read before it.
                    operands.append(f"x{len(lines)}")
                    element = self.element(x, _index(x.shape + (1,) * lacking, step.shape))
                    lines.append(f"{declaration(x.dtype, operands[-1])} = {element};")
            scalars[step] = f"x{len(lines)}"
            expression = self._expression(step, operands)
            lines.append(f"{declaration(step.dtype, scalars[step])} = {expression};")
            if step in self._places:
                target = self.element(step, _index(step.shape, step.shape))
                lines.append(f"{target} = {scalars[step]};")
        lengths = [length for length in steps[0].shape if length > 1]
        return _loops({f"i{axis}": length for axis, length in enumerate(lengths)}, lines)

    def _expression(self, step: Step, operands: Sequence[str]) -> str:
        if step.op == "cast":
            return _cast(operands[0], step.operands[0].dtype, step.dtype)
        if step.op == "lookup":
            table = step.settings["table"]
            within = _index(table.shape[1:], step.shape)
            index = f"(size_t){operands[0]} * {table[:1].size} + {within}"
            return f"((void){operands[0]}, {self.constants.element(table, index)})"
        if step.op == "find":
            return find(self.constants, operands[0], **step.settings)
        if step.op in _EXPRESSIONS:
            last = step.operands[-1]
            is_number = isinstance(last, np.ndarray) and not np.isnan(last).any()
            return _arithmetic(step.op, step.dtype, operands, last_is_number=is_number)
        if step.op == "tanh" and step.dtype == np.float32:
            return f"rational_tanh({operands[0]})"
        self.needs_maths = True
        suffix = "f" if step.dtype == np.float32 else ""
        return f"{_MATH_NAMES.get(step.op, step.op)}{suffix}({', '.join(operands)})"

    def element(self, x: Operand | Step, index: str, row: str = "r") -> str:
        """The element of `x` at a flat index."""
        if isinstance(x, np.ndarray):
            return self.constants.element(x, index)
        return self.place(x).element(index, row)

    def address(self, x: Operand | Step, row: str = "r") -> str:
        """A pointer to the first element of `x`."""
        if isinstance(x, np.ndarray):
            return self.constants.array(x)
        return f"&{self.element(x, '0', row)}"

    def place(self, x: Value | Step) -> Place:
        return self._places[x if isinstance(x, Step) else x.step]


def _copied(x: Operand) -> Operand:
    if isinstance(x, Value) and x.step.op == "input":
        return values.step("cast", [x], x.shape, x.dtype)
    return x


def _bytes(steps: Sequence[Step]) -> int:
    return sum(step.size * step.dtype.itemsize for step in steps)


def _is_for_block(step: Step) -> bool:
    return step.op == "dense" and step.shape[0] == 1


def _loop_of(step: Step) -> Shape | Step:
    """Neighbouring steps for which this is equal share a loop. Only element-wise ones can."""
    return step if step.op in _WRITERS else tuple(n for n in step.shape if n > 1)


def _index(shape: Shape, whole: Shape) -> str:
    """The flat index into `shape`, when it is broadcast in a loop over `whole`."""
    shape = (1,) * (len(whole) - len(shape)) + shape
    looped = [axis for axis, length in enumerate(whole) if length > 1]
    terms = [
        _times(f"i{counter}", math.prod(shape[axis + 1 :]))
        for counter, axis in enumerate(looped)
        if shape[axis] > 1
    ]
    return " + ".join(terms) or "0"


def _times(name: str, factor: int) -> str:
    return name if factor == 1 else f"{name} * {factor}"


def _block(head: str, lines: Sequence[str]) -> list[str]:
    return [f"{head} {{".lstrip(), *(f"  {line}" for line in lines), "}"]


def _for_each(length: int, statement: str) -> str:
    return f"for (size_t i = 0; i < {length}; i++) {statement}"


def _loops(lengths: Mapping[str, int], lines: Sequence[str]) -> list[str]:
    heads = (f"for (size_t {i} = 0; {i} < {n}; {i}++)" for i, n in lengths.items())
    return _block(" ".join(heads), lines)


def _cast(x: str, given: np.dtype, wanted: np.dtype) -> str:
    if wanted.kind == "b":
        return f"{x} != 0"
    if wanted == np.float16:
        return f"to_float16((float){x})"
    if given.kind == "f" and wanted.kind in "iu":
        # A number that does not fit would be undefined behaviour. This is x86's result for it.
        limits = np.iinfo(wanted)
        suffix = "" if given == np.float64 else "f"
        fits = f"({x} > {limits.min - 1}.0{suffix}) & ({x} < {limits.max + 1}.0{suffix})"
        least = spelling.numbers(np.array(limits.min, wanted))
        return f"({fits}) ? ({type_of(wanted)}){x} : ({type_of(wanted)}){least}"
    return f"({type_of(wanted)}){x}"


def _arithmetic(
    op: str, dtype: np.dtype, operands: Sequence[str], *, last_is_number: bool = False
) -> str:
    if dtype.kind == "i" and op in ("add", "subtract", "multiply"):
        # Unsigned numbers wrap around as NumPy's do. For signed ones that is undefined.
        unsigned = [f"(u{type_of(dtype)}){x}" for x in operands]
        return f"({type_of(dtype)})({_EXPRESSIONS[op].format(*unsigned)})"
    expression = _EXPRESSIONS[op].format(*operands)
    if op in ("maximum", "minimum") and dtype.kind == "f" and not last_is_number:
        return f"{operands[1]} != {operands[1]} ? {operands[1]} : {expression}"  # NaN spreads.
    return expression


def find(constants: Constants, word: str, words: np.ndarray, results: np.ndarray) -> str:
    """Lays the words out in a hash table that is at most half full."""
    text, starts = constants.text(words.tolist())
    size = 2 << max(len(words) - 1, 0).bit_length()
    slots = np.zeros(size, np.uint32)
    found = np.full(size, results[-1])
    for known, start, result in zip(words, starts, results, strict=False):
        slot = 2166136261
        for byte in spelling.utf8(known):
            slot = (slot ^ byte) * 16777619 % size
        while slots[slot % size]:
            slot += 1
        slots[slot % size], found[slot % size] = start, result
    if len(set(found.tolist())) == 1:
        return f"((void){word}, {results[-1]})"
    return constants.element(found, f"find({word}, {text}, {constants.array(slots)}, {size - 1})")


def _take(function: Function, step: Step) -> Iterator[str]:
    """A loop for each operand. Its indices are computed if they step evenly, and else read."""

    def nth(indices: np.ndarray) -> str:
        strides = np.unique(np.diff(indices))
        if len(strides) > 1:
            return function.constants.element(indices, "i")
        return f"{indices[0]} + {_times('i', strides[0])}" if len(strides) else str(indices[0])

    positions = step.settings["positions"]
    starts = np.cumsum([0, *(x.size for x in step.operands)])
    owners = starts.searchsorted(positions, "right") - 1
    by_owner = np.split(owners.argsort(kind="stable"), np.bincount(owners).cumsum()[:-1])
    for x, start, targets in zip(step.operands, starts, by_owner, strict=False):
        sources = positions[targets] - start
        if isinstance(x, np.ndarray):
            element = function.element(x.ravel()[sources], "i")
        else:
            element = function.element(x, nth(sources))
        copy = f"{function.element(step, nth(targets))} = {element};"
        yield f"for (int i = 0; i < {len(targets)}; i++) {copy}" if len(targets) > 1 else copy


def _search(function: Function, step: Step) -> Iterator[str]:
    """Takes one stride for each element in turn, with no branch, so no read waits for another."""
    (x,), constants = step.operands, function.constants
    at = function.element(step, "i")
    cuts = constants.array(step.settings["cuts"])
    yield _for_each(step.size, f"{at} = {constants.element(step.settings['starts'], 'i')};")
    for strides in step.settings["strides"]:
        strides = np.trim_zeros(strides, "b")
        lines = [
            f"int32_t stride = {constants.element(strides, 'i')};",
            f"{at} += stride & -(int32_t)({cuts}[{at} + stride] <= {function.element(x, 'i')});",
        ]
        yield from _loops({"i": len(strides)}, lines)


def _along_middle(function: Function, step: Step, later: str, result: str) -> list[str]:
    """Visits the operand's middle axis. `kept` starts as its first element, and `x` is at `j`."""
    (x,) = step.operands
    outer, length, inner = x.shape
    first, each = (function.element(x, f"(i * {length} + {j}) * {inner} + k") for j in "0j")
    visit = [f"{declaration(x.dtype, 'x')} = {each};", later]
    lines = [
        f"{declaration(x.dtype, 'kept')} = {first};",
        *(["size_t best = 0;"] if step.op == "argmax" else []),
        *_block(f"for (size_t j = 1; j < {length}; j++)", visit),
        f"{function.element(step, f'i * {inner} + k')} = {result};",
    ]
    return _loops({"i": outer, "k": inner}, lines)


def _reduce(function: Function, step: Step) -> list[str]:
    combined = _arithmetic(step.settings["function"], step.dtype, ["kept", "x"])
    return _along_middle(function, step, f"kept = {combined};", "kept")


def _argmax(function: Function, step: Step) -> list[str]:
    later = "best = x > kept ? j : best, kept = x > kept ? x : kept;"
    return _along_middle(function, step, later, "(int64_t)best")


def _dense(function: Function, step: Step) -> list[str]:
    (x,), kernel = step.operands, step.settings["kernel"]
    depth, units = kernel.shape
    in_panels = units // _PANEL * _PANEL
    panels = kernel[:, :in_panels].reshape(depth, in_panels // _PANEL, _PANEL).swapaxes(0, 1)
    weights = np.r_[panels.ravel(), kernel[:, in_panels:].T.ravel()]
    stored = function.constants.array(weights, aligned=True)
    if _is_for_block(step):
        given = f"{function.address(x, '0')}, sizeof *{function.place(step.source).holder}"
        rows = f"{given}, {function.address(step, '0')}, sizeof *work, rows"
    else:
        given = f"{function.address(x)}, {4 * depth}"
        rows = f"{given}, {function.address(step)}, {4 * units}, {len(x)}"
    return [f"dense({rows}, {stored}, {depth}, {units});"]


def _add_rows(function: Function, step: Step) -> list[str]:
    rows, shares = step.operands
    table = function.constants.array(step.settings["table"], aligned=True)
    arguments = f"{function.address(rows)}, {function.address(shares)}, {rows.size}, {table}"
    return [f"add_rows({arguments}, {step.size}, {function.address(step)});"]


def _summed(
    function: Function, step: Step, loops: Mapping[str, int], total: str, term: str
) -> list[str]:
    """Sets the step's elements to zero, and adds `term` to the one at `total` in the loops."""
    line = f"{total} = {_arithmetic('add', step.dtype, [total, term])};"
    return [_for_each(step.size, f"{function.element(step, 'i')} = 0;"), *_loops(loops, [line])]


def _matmul(function: Function, step: Step) -> list[str]:
    x, y = step.operands
    (batch, rows, depth), units = x.shape, y.shape[2]
    total = function.element(step, f"(b * {rows} + i) * {units} + j")
    left = function.element(x, f"(b * {rows} + i) * {depth} + k")
    right = function.element(y, f"(b * {depth} + k) * {units} + j")
    product = _arithmetic("multiply", step.dtype, [left, right])
    return _summed(function, step, {"b": batch, "i": rows, "k": depth, "j": units}, total, product)


def _scatter(function: Function, step: Step) -> list[str]:
    rows, length = step.operands[0].shape
    index, weight = (function.element(x, f"i * {length} + j") for x in step.operands)
    total = function.element(step, f"i * {step.shape[1]} + (size_t){index}")
    return _summed(function, step, {"i": rows, "j": length}, total, weight)


def _store(function: Function, step: Step) -> list[str]:
    copy = f"{step.settings['to'].element('i')} = {function.element(step.operands[0], 'i')};"
    return [_for_each(step.size, copy)]


_WRITERS: dict[str, Callable[[Function, Step], Iterator[str] | list[str]]] = {
    "add_rows": _add_rows,
    "argmax": _argmax,
    "dense": _dense,
    "matmul": _matmul,
    "reduce": _reduce,
    "scatter": _scatter,
    "search": _search,
    "store": _store,
    "take": _take,
}
