"""Evaluates the usual policy in plain Python, for programs that cannot wait for NumPy to load.

A compiler wrapper starts once for each file. What this module cannot do raises
NotImplementedError or OverflowError, and the caller then turns to `tfops.runtime.load`.

Big integers stand in for vectors. A row of weights is one integer, with a 96-bit lane for each
unit. Multiplying it by an input scales every lane at once, and adding such products is the layer.
The arithmetic is about as fine as float32, and gives the same result on every machine.
"""

from __future__ import annotations

import bisect
import itertools
import math
import struct
import sys
import zlib

from tfops.formats import quickjson
from tfops.runtime import scalar_tables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Sequence
    from typing import Any

    Product = Callable[[int], int]
    ReadArray = Callable[[dict[str, Any]], Sequence[Any]]

_CODES: dict[str, Any] = {"float32": "f", "float64": "d", "int64": "q", "uint64": "Q", "bool": "?"}
# A lane holds value * 2^24 * weight * 2^32. Its top 64 bits are then a value again.
_VALUE_SCALE = 2.0**24
_LANE_BYTES = 12
# In a float64 near this number, the last bit is worth 2^-32. Adding it converts a weight.
_TO_FIXED_POINT = 1.5 * 2.0**20
_LARGEST_WEIGHT = 256
_SIGN = 1 << 63
_multiply = int.__mul__


class Policy:
    """An encoder of int64 scalars, dense ReLU layers and the largest score, in format 2 or 3.

    Attributes:
        names: The inputs, in the order of the encoder's operands.
        actions: The number of scores.
    """

    def __init__(self, content: bytes) -> None:
        start = content.index(b"\n") + 1
        end = content.index(b"\n", start)
        body = memoryview(content)[start:]
        ending = b"%d %d\n" % (len(body), zlib.crc32(body))
        expected = (b"tfops-runtime 2 " + ending, b"tfops-runtime 3 " + ending)
        _require(content[:start] in expected and sys.byteorder == "little")
        self.description = description = quickjson.loads(content[start:end].decode())
        self._arrays = memoryview(content)[end + 1 :]
        _require(description["structure"] == "single")
        _require(not description.get("state") and "schema" not in description)

        nodes = description["nodes"]
        choice = nodes[description["outputs"][0]["node"]]
        _require(choice["op"] == "argmax" and choice["first"] == 0 and _is_one(choice["shape"]))
        node = nodes[choice["inputs"][0]]
        self._layers: list[dict[str, Any]] = []
        while node["op"] == "dense":
            _require(_is_one(node["shape"][:-1]) and node["activation"] in (None, "Relu"))
            self._layers.insert(0, node)
            node = nodes[node["inputs"][0]]
        _require(node["op"] == "encode" and node["groups"] == 1 and self._layers and node["inputs"])
        sources = [nodes[index] for index in node["inputs"]]
        for each in sources:
            _require(each["op"] == "input" and each["dtype"] == "int64" and _is_one(each["shape"]))
        self._features = node["features"]
        self.names: list[str] = [source["name"] for source in sources]
        self.actions: int = self._layers[-1]["shape"][-1]

    def bind(self, names: Collection[str]) -> Callable[[bytes], int]:
        """From one int64 for each name to the action. A huge value raises OverflowError."""
        _require(set(names) >= set(self.names))
        parameters = self._array(self.description["parameters"])
        first, *others = (Dense(layer, parameters) for layer in self._layers)
        shares: dict[str, Shares] = {}
        constant, row = first.bias, 0
        for feature in self._features:
            if feature.get("operand") is None:
                columns = self._array(feature["constant"]) if "constant" in feature else ()
                constant += first.product(first.rows[row:], columns)
                row += len(columns)
            else:
                name = self.names[feature["operand"]]
                _require(name not in shares)
                shares[name] = Shares(feature, self._array, first, row)
                constant += shares[name].at_zero
                row += shares[name].width
        _require(row == len(first.rows))
        in_order = [shares[name] for name in names if name in shares]
        unpack = struct.Struct("=" + "".join("q" if n in shares else "8x" for n in names)).unpack

        def decide(observation: bytes) -> int:
            parts = map(dict.__getitem__, in_order, unpack(observation))
            outputs = first.outputs(sum(filter(None, parts), constant))
            for layer in others:
                outputs = layer(outputs)
            return outputs.index(max(outputs))

        return decide

    def _array(self, reference: dict[str, Any]) -> Sequence[Any]:
        code, start = _CODES[reference["dtype"]], reference["offset"]
        end = start + math.prod(reference["shape"]) * struct.calcsize(code)
        return self._arrays[start:end].cast(code)


def _require(condition: object) -> None:
    if not condition:
        raise NotImplementedError


def _is_one(shape: Sequence[int]) -> bool:
    return math.prod(shape) == 1


class Dense:
    """One `dense` node. An input or weight that could overflow a lane raises OverflowError."""

    def __init__(self, node: dict[str, Any], parameters: Sequence[float]) -> None:
        units, fan_in = node["shape"][-1], node["fan_in"]
        self._nbytes = units * _LANE_BYTES
        self._relu = node["activation"] == "Relu"
        self._pack = struct.Struct("<" + "d4x" * units).pack
        self._unpack = struct.Struct("<" + "4xq" * units).unpack
        self._zeros = int.from_bytes(self._pack(*[_TO_FIXED_POINT] * units), "little")
        self._signs = int.from_bytes((bytes(_LANE_BYTES - 1) + b"\x80") * units, "little")
        self.limit = _SIGN // _LARGEST_WEIGHT // (fan_in + 1)
        starts = range(node["kernel"], node["kernel"] + fan_in * units, units)
        self.rows = [self._lanes(parameters[start : start + units]) for start in starts]
        bias = 0 if node["bias"] is None else self._lanes(parameters[node["bias"] :][:units])
        # With its top bit added, a negative lane borrows nothing from the next.
        self.bias = bias * int(_VALUE_SCALE) + self._signs

    def __call__(self, inputs: Sequence[int]) -> Sequence[int]:
        if math.hypot(*inputs) > self.limit:
            raise OverflowError
        return self.outputs(sum(filter(None, map(_multiply, inputs, self.rows)), self.bias))

    def product(self, rows: Sequence[int], columns: Sequence[float]) -> int:
        """What the inputs `columns`, whose weights are `rows`, add to the layer's sum."""
        if not math.hypot(*columns) * _VALUE_SCALE <= self.limit:
            raise OverflowError
        return sum([int(x * _VALUE_SCALE) * rows[i] for i, x in enumerate(columns) if x])

    def outputs(self, total: int) -> Sequence[int]:
        """The units' values, from the sum of `bias` and every input's product."""
        if self._relu:
            positive = total & self._signs
            total &= positive - (positive >> 63)
        else:
            total ^= self._signs
        return self._unpack(total.to_bytes(self._nbytes, "little"))

    def _lanes(self, weights: Sequence[float]) -> int:
        if not math.hypot(*weights) <= _LARGEST_WEIGHT:
            raise OverflowError
        packed = self._pack(*[weight + _TO_FIXED_POINT for weight in weights])
        return int.from_bytes(packed, "little") - self._zeros


class Shares(dict[int, int]):
    """A feature's value -> what it adds to the first layer's sum, beyond what 0 adds.

    A feature takes few values in one module, so each is worked out once. Most are 0.
    """

    def __init__(self, feature: dict[str, Any], read: ReadArray, layer: Dense, row: int) -> None:
        self.width, self._products = 0, []
        for stored in feature["tables"]:
            table = stored | {
                key: read(stored[key]) for key in stored.keys() & scalar_tables.ARRAYS
            }
            weights = layer.rows[row + self.width :][: len(table["names"])]
            self._products.append(_ramps(table, weights) or _product(table, weights, layer))
            self.width += len(table["names"])
        self.at_zero = sum([product(0) for product in self._products])

    def __missing__(self, value: int) -> int:
        share = self[value] = sum([product(value) for product in self._products]) - self.at_zero
        return share


def _product(table: dict[str, Any], weights: Sequence[int], layer: Dense) -> Product:
    columns = scalar_tables.evaluator(table, least=-(2**63))
    return lambda x: layer.product(weights, columns(x))


def _ramps(table: dict[str, Any], weights: Sequence[int]) -> Product | None:
    """A short cut for lines from 0 to 1 that rise one after another, so that one is under way."""
    if table.keys() != {"names", "rows", "slopes", "origins", "bounds"} or any(table["rows"]):
        return None
    slopes = [slope for slope in table["slopes"] if slope]
    origins = table["origins"]
    starts = origins[: len(slopes)]
    rests = origins[len(weights) :]
    gaps = zip(starts, starts[1:], slopes, strict=False)
    in_turn = all((after - start) * slope > 1 - 1e-9 for start, after, slope in gaps)
    if table["bounds"] != [0, 1] or any(rests) or not in_turn:
        return None
    if min(table["slopes"][: len(slopes)], default=0) <= 0:
        return None
    below = [0, *itertools.accumulate(weights)]

    def product(x: int) -> int:
        at = max(bisect.bisect_right(starts, x) - 1, 0)
        part = min(max(scalar_tables.distance(x, starts[at]) * slopes[at], 0), 1)
        return below[at] * int(_VALUE_SCALE) + int(part * _VALUE_SCALE) * weights[at]

    return product
