"""Evaluates a policy's nodes for one row, in as few NumPy calls as possible.

On one row a call costs more than its arithmetic. So each value has an array that is made once, a
reshape is a view of it, and each node is a prepared call that writes into its array. An operation
with no such call here runs as it does for a batch, so every graph works.
"""

import array
import bisect
import contextvars
import functools
import math
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfops.encodings import Table
from tfops.encodings.edges import comparison_dtype
from tfops.runtime import buffers, features, operations, scalar_tables
from tfops.runtime.buffers import Buffer
from tfops.runtime.elementwise import ELEMENTWISE
from tfops.runtime.masks import Mask
from tfops.runtime.operations import Node
from tfops.runtime.storage import Description

Call = Callable[[], object]
# From one number to the bytes of its float32 columns.
Encoder = Callable[[float], bytes]

# Past this many tables and sloped columns in a row, NumPy encodes it faster than Python does.
_MOST_SCALAR_WORK = 160
# The nodes that usually feed a dense layer. A 1 after their numbers multiplies its bias.
_FOLLOWED_BY_ONE = ("encode", "concat", "dense")
# Up to this many scores, Python takes their softmax faster than NumPy does.
_FEW_SCORES = 16
# Past this, the columns depend on where float32 overflows, which Python's floats do not show.
_LARGEST_SCALAR = 2e19
# An integer feature repeats its values, so the columns of so many numbers are kept for it.
_REMEMBERED_NUMBERS = 1 << 16


class RowGraph:
    """The nodes of a description, for one thread. Write the inputs, `run`, and read the results.

    Attributes:
        given: The memory of the inputs that are numbers, which is one `record`.
        words: The flat array of each input of words, by name.
        outputs: The array of each output.
    """

    def __init__(
        self, description: Description, record: np.dtype, masks: Sequence[Mask] = ()
    ) -> None:
        self._nodes = nodes = description["nodes"]
        self._parameters = description["parameters"]
        self._record = record
        varies = operations.depends_on_inputs(nodes)
        self._offsets, size = _offsets(nodes, varies, record)
        self._memory = memoryview(np.zeros(size, np.uint8).data)
        self.given = self._memory[: record.itemsize]
        self.words: dict[str, np.ndarray] = {}
        self._values: list[np.ndarray] = []
        self._calls: list[Call] = []
        self._shared_calls: list[Call] = []
        self._watched: list[tuple[bytearray, memoryview]] = []
        for at, node in enumerate(nodes):
            self._values.append(self._array(at))
            if node["op"] == "input" and node["dtype"] == "object":
                self.words[node["name"]] = self._values[at].reshape(-1)
            elif node["inputs"] and not _is_reshape(nodes, at):
                (self._calls if varies[at] else self._shared_calls).extend(self._prepare(at))
                if not varies[at]:
                    self._watch(at)
        self._calls += [functools.partial(m.require_an_action, self._values[m.node]) for m in masks]
        self.outputs = [self.result(output) for output in description["outputs"]]
        # NumPy keeps its settings in the context. `np.errstate` would cost a microsecond a row.
        self._quietly: Callable[..., Any] = contextvars.copy_context().run
        self._quietly(np.seterr, all="ignore")
        self._quietly(self._refresh)
        if self._watched:
            self._calls.insert(0, self._follow_parameters)

    def run(self) -> None:
        """Computes every node from the inputs, and refuses a mask that allows no action."""
        self._quietly(self._run)

    def result(self, wanted: Node) -> np.ndarray:
        """The array that `run` fills for a `{"node": index, "shape": shape}`."""
        return self._values[wanted["node"]].reshape(wanted["shape"])

    def bound(self, wanted: Node) -> Callable[[Buffer], np.ndarray | int]:
        """The function from a buffer that holds one `record`, to one value."""
        result = self.result(wanted)
        given = self.given
        calls = self._calls
        size = len(self.given)
        finish = result.item if result.size == 1 and result.dtype.kind in "iu" else result.copy

        def decide(buffer: Buffer) -> np.ndarray | int:
            if type(buffer) is not bytes or len(buffer) != size:
                buffer = buffers.as_bytes(buffer, self._record)
            given[:] = buffer
            for call in calls:
                call()
            return finish()

        return functools.partial(self._quietly, decide)

    def _run(self) -> None:
        for call in self._calls:
            call()

    def _follow_parameters(self) -> None:
        for earlier, current in self._watched:
            if earlier != current:
                self._refresh()

    def _refresh(self) -> None:
        """Computes the values that depend on the parameters alone."""
        for earlier, current in self._watched:
            earlier[:] = current
        for call in self._shared_calls:
            call()

    def _watch(self, at: int) -> None:
        """Notes the parameters that a shared value is made from, since users write to them."""
        if self._nodes[at]["op"] == "dense":
            read = [self._parameters]
        else:
            operands = [self._values[source] for source in self._nodes[at]["inputs"]]
            read = [each for each in operands if np.may_share_memory(each, self._parameters)]
        self._watched += [(bytearray(each.data), each.reshape(-1).data) for each in read]

    def _array(self, at: int) -> np.ndarray:
        node = self._nodes[at]
        if node["op"] != "input" and not node["inputs"]:
            value = operations.build(node, self._parameters)()
            return np.ascontiguousarray(value, node["dtype"]).reshape(node["shape"])
        if _is_reshape(self._nodes, at):
            return self._values[node["inputs"][0]].reshape(node["shape"])
        if at in self._offsets:
            return np.ndarray(node["shape"], node["dtype"], self._memory, self._offsets[at])
        return np.zeros(node["shape"], node["dtype"])

    def _prepare(self, at: int) -> list[Call]:
        """The calls that fill a node's array."""
        node = self._nodes[at]
        out = self._values[at]
        operands = [self._values[source] for source in node["inputs"]]
        operation = functools.cache(lambda: operations.build(node, self._parameters))

        def as_batch() -> None:
            out[...] = operation()(*[x[None] for x in operands]).reshape(out.shape)

        op, first = node["op"], operands[0]
        if op == "encode":
            try:
                return [self._encode(node, self._offsets[at], as_batch)]
            except (NotImplementedError, KeyError):
                return [as_batch]
        if op == "dense":
            return _dense(node, self._parameters, first, self._with_one(node["inputs"][0]), out)
        if op == "convert":
            return [functools.partial(out.__setitem__, ..., first.reshape(out.shape))]
        if op == "take":
            positions = node["settings"]["positions"].astype(np.intp).reshape(out.shape)
            # In its default mode, `take` would copy its output.
            return [functools.partial(first.take, positions, None, out, "clip")]
        if op == "lookup" and operands[1].dtype == np.int32:
            return [_lookup(first, operands[1], out, as_batch)]
        if op == "find" and first.dtype == object and first.size == 1:
            return [_find(first.reshape(1), out.reshape(1), **node["settings"])]
        if op == "concat":
            return [functools.partial(np.concatenate, operands, node["settings"]["axis"], out)]
        if op == "matmul" and not any(node["settings"].values()) and out.dtype == first.dtype:
            return [functools.partial(np.matmul, first, operands[1], out)]
        if op == "argmax" and out.size == 1:
            return [_argmax(first, node["first"], out.reshape(1).data)]
        if op == "softmax" and out.size == out.shape[-1] <= _FEW_SCORES:
            return [functools.partial(_softmax, first.reshape(-1), out.reshape(-1))]
        function = ELEMENTWISE.get(op)
        keeps_type = out.dtype.kind in "fb" or op in ("Add", "AddV2", "Sub", "Mul")
        if isinstance(function, np.ufunc) and keeps_type:
            return [functools.partial(function, *operands, out=out)]
        return [as_batch]

    def _with_one(self, at: int) -> np.ndarray | None:
        """A node's numbers and then a 1, if the memory has room for that."""
        if at not in self._offsets or self._nodes[at]["op"] not in _FOLLOWED_BY_ONE:
            return None
        longer = np.frombuffer(
            self._memory, np.float32, self._values[at].size + 1, self._offsets[at]
        )
        longer[-1] = 1
        return longer

    def _encode(self, node: Node, offset: int, as_batch: Call) -> Call:
        """Reads all of an encoder's numbers at once, and writes all its columns at once."""
        if node["groups"] != 1:
            raise NotImplementedError
        encoders: list[Encoder] = []
        places: list[tuple[int, np.dtype]] = []
        work = 0
        for feature in map(features.Feature, node["features"]):
            if feature.operand is None:
                encoders.append(_always(feature.constant.tobytes()))
                places.append((0, np.dtype(np.uint8)))
                continue
            source = node["inputs"][feature.operand]
            dtype = self._values[source].dtype
            tables = feature.definition.tables
            elements = range(self._values[source].size)[feature.elements]
            encoders += [_number_encoder(tables, dtype)] * len(elements)
            places += [(self._offsets[source] + at * dtype.itemsize, dtype) for at in elements]
            if dtype.kind == "f":
                sloped = sum(len(table.names) for table in tables if table.slopes is not None)
                work += len(elements) * (len(tables) + sloped)
        if work > _MOST_SCALAR_WORK:
            raise NotImplementedError
        read = _reader(self._memory, places)
        out = self._memory[offset : offset + 4 * math.prod(node["shape"])]

        def encode() -> None:
            try:
                out[:] = b"".join(map(operator.call, encoders, read()))
            except OverflowError:
                as_batch()

        return encode


def _is_reshape(nodes: Sequence[Node], at: int) -> bool:
    node = nodes[at]
    return bool(node["op"] == "convert" and nodes[node["inputs"][0]]["dtype"] == node["dtype"])


def _offsets(
    nodes: Sequence[Node], varies: Sequence[bool], record: np.dtype
) -> tuple[dict[int, int], int]:
    """Where each node's numbers start in the memory, and the memory's size."""
    offsets = {}
    end = max(record.itemsize, 1)
    for at, node in enumerate(nodes):
        if not varies[at] or node["dtype"] == "object":
            continue
        if node["op"] == "input":
            offsets[at] = (record.fields or {})[node["name"]][1]
        elif _is_reshape(nodes, at):
            offsets[at] = offsets[node["inputs"][0]]
        else:
            offsets[at] = end + -end % 16
            end = offsets[at] + math.prod(node["shape"]) * np.dtype(node["dtype"]).itemsize
            end += 4 if node["op"] in _FOLLOWED_BY_ONE else 0
    return offsets, end


def _reader(memory: memoryview, places: Sequence[tuple[int, np.dtype]]) -> Callable[[], Sequence]:
    """A call that gives the numbers at these offsets and of these types, as Python's."""
    types = dict(sorted(places, key=lambda place: (place[0], place[1].itemsize)))
    layout, end = "=", 0
    for offset, dtype in types.items():
        layout += f"{offset - end}x" * (offset > end) + buffers.struct_code(dtype)
        end = offset + dtype.itemsize
    unpack = functools.partial(struct.Struct(layout).unpack_from, memory)
    position = {offset: at for at, offset in enumerate(types)}
    order = [position[offset] for offset, _ in places]
    if order == list(range(len(types))):
        return unpack
    pick = operator.itemgetter(*order)
    return lambda: pick(unpack())


def _always(columns: bytes) -> Encoder:
    """The encoder of a feature that is pinned or discarded. It ignores the number it is given."""
    return lambda x: columns


def _number_encoder(tables: Sequence[Table], dtype: np.dtype) -> Encoder:
    """The encoder of numbers of this type."""
    least = None if dtype.kind == "f" else int(np.iinfo(comparison_dtype(dtype)).min)
    evaluators = [scalar_tables.evaluator(_flat(table, dtype), least) for table in tables]

    def encode(x: float) -> bytes:
        if abs(x) > _LARGEST_SCALAR:
            raise OverflowError
        columns: list[float] = []
        for evaluate in evaluators:
            columns += evaluate(x)
        return array.array("f", columns).tobytes()

    width = sum(len(table.names) for table in tables)
    if dtype.kind == "f":
        return _position_encoder(tables[0], encode) if width == 1 else encode
    return _Remembered(encode, _REMEMBERED_NUMBERS // max(width, 16)).__getitem__


class _Remembered(dict[float, bytes]):
    """The columns of the numbers seen lately. `lru_cache` takes twice as long to find them."""

    def __init__(self, encode: Encoder, most: int) -> None:
        self._encode = encode
        self._most = most

    def __missing__(self, x: float) -> bytes:
        if len(self) > self._most:
            self.clear()
        columns = self[x] = self._encode(x)
        return columns


def _position_encoder(table: Table, slowly: Encoder) -> Encoder:
    """A short cut for a table of one column that is level beyond its cuts, as learned bins have."""
    if table.slopes is None or table.round_cuts or table.slopes[[0, -1]].any():
        return slowly
    cuts = table.cuts.astype(np.float64)
    if not cuts.size or np.abs(cuts).max() >= 2**53:
        return slowly
    origins = [cuts[0].item(), *cuts.tolist()]
    lines = list(zip(table.rows[:, 0].tolist(), table.slopes[:, 0].tolist(), origins, strict=True))
    if table.strict is not None:
        cuts = np.where(table.strict, np.nextafter(cuts, np.inf), cuts)
    starts, pack = cuts.tolist(), struct.Struct("f").pack

    def encode(x: float) -> bytes:
        if -_LARGEST_SCALAR < x < _LARGEST_SCALAR:
            height, slope, origin = lines[bisect.bisect_right(starts, x)]
            return pack(height + slope * (x - origin))
        return slowly(x)

    return encode


def _flat(table: Table, dtype: np.dtype) -> dict[str, object]:
    """A table as `scalar_tables` takes it."""
    fields = table.describe()
    if table.round_cuts and dtype.kind == "f":
        with np.errstate(all="ignore"):
            fields["cuts"] = cuts = table.cuts.astype(dtype).astype(np.float64)
        if table.strict is not None:
            # Rounding may merge cuts, and among equal ones the strict must come last.
            fields["strict"] = table.strict[np.lexsort((table.strict, cuts))]
    for name in fields.keys() & scalar_tables.ARRAYS:
        fields[name] = np.ascontiguousarray(fields[name]).reshape(-1).data
    return fields


def _dense(
    node: Node, parameters: np.ndarray, x: np.ndarray, with_one: np.ndarray | None, out: np.ndarray
) -> list[Call]:
    fan_in, units = node["fan_in"], node["shape"][-1]
    x, y = x.reshape(-1, fan_in), out.reshape(-1, units)
    if len(x) == 1:
        x, y = x[0], y[0]
    kernel = operations.view(parameters, node["kernel"], [fan_in, units])
    calls: list[Call] = [functools.partial(x.dot, kernel, y)]
    if with_one is not None and x.ndim == 1 and node["bias"] == node["kernel"] + kernel.size:
        with_bias = operations.view(parameters, node["kernel"], [fan_in + 1, units])
        calls = [functools.partial(with_one.dot, with_bias, y)]
    elif node["bias"] is not None:
        bias = operations.view(parameters, node["bias"], [units])
        calls.append(functools.partial(np.add, y, bias, y))
    if node["activation"] == "Relu":
        calls.append(functools.partial(np.maximum, y, np.zeros_like(y), out=y))
    elif node["activation"]:
        activation = ELEMENTWISE[node["activation"]]
        calls.append(lambda: y.__setitem__(..., activation(y)))
    return calls


def _argmax(scores: np.ndarray, first: int, out: memoryview) -> Call:
    largest = scores.argmax

    def argmax() -> None:
        out[0] = int(largest()) + first

    return argmax


def _softmax(x: np.ndarray, out: np.ndarray) -> None:
    scores = x.tolist()
    largest = max(scores)
    powers = [math.exp(score - largest) for score in scores]
    total = sum(powers)
    out[:] = [power / total for power in powers]


def _lookup(table: np.ndarray, indices: np.ndarray, out: np.ndarray, explain: Call) -> Call:
    unsigned = indices.view(np.uint32)  # A negative index is then out of range too.

    def lookup() -> None:
        try:
            table.take(unsigned, 0, out)
        except IndexError:
            explain()

    return lookup


def _find(word: np.ndarray, out: np.ndarray, keys: np.ndarray, values: np.ndarray) -> Call:
    known = dict(zip(keys.tolist(), values.tolist(), strict=False))
    other = values[-1]

    def find() -> None:
        out[0] = known.get(word[0], other)

    return find
