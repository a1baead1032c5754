"""Dense layers at near-native speed in plain Python, with big integers standing in for vectors.

A row of weights is one integer, with a 96-bit lane for each unit. Multiplying it by an input
scales every lane at once, and adding such products is the layer. The arithmetic is fixed-point,
about as fine as float32, and gives the same result on every machine.
"""

from __future__ import annotations

import math
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

# A lane holds value * 2^24 * weight * 2^32. Its top 64 bits are then a value again.
VALUE_SCALE = 2.0**24
_LANE_BYTES = 12
# In a float64 near this number, the last bit is worth 2^-32. Adding it converts a weight.
_TO_FIXED_POINT = 1.5 * 2.0**20
_LARGEST_WEIGHT = 256
_SIGN = 1 << 63
_multiply = int.__mul__


class Dense:
    """One `dense` node. An input or weight that could overflow a lane raises OverflowError."""

    def __init__(self, node: dict[str, Any], parameters: Sequence[float]) -> None:
        units, fan_in = node["shape"][-1], node["fan_in"]
        self._nbytes, self._relu = units * _LANE_BYTES, node["activation"] == "Relu"
        self._pack = struct.Struct("<" + "d4x" * units).pack
        self._unpack = struct.Struct("<" + "4xq" * units).unpack
        self._zeros = int.from_bytes(self._pack(*[_TO_FIXED_POINT] * units), "little")
        self._signs = int.from_bytes((bytes(_LANE_BYTES - 1) + b"\x80") * units, "little")
        self.limit = _SIGN // _LARGEST_WEIGHT // (fan_in + 1)
        starts = range(node["kernel"], node["kernel"] + fan_in * units, units)
        self.rows = [self._lanes(parameters[start : start + units]) for start in starts]
        bias = 0 if node["bias"] is None else self._lanes(parameters[node["bias"] :][:units])
        # With its top bit added, a negative lane borrows nothing from the next.
        self.bias = bias * int(VALUE_SCALE) + self._signs

    def __call__(self, inputs: Sequence[int]) -> Sequence[int]:
        if math.hypot(*inputs) > self.limit:
            raise OverflowError
        return self.outputs(sum(filter(None, map(_multiply, inputs, self.rows)), self.bias))

    def product(self, rows: Sequence[int], columns: Sequence[float]) -> int:
        """What the inputs `columns`, whose weights are `rows`, add to the layer's sum."""
        if not math.hypot(*columns) * VALUE_SCALE <= self.limit:
            raise OverflowError
        return sum([int(x * VALUE_SCALE) * rows[i] for i, x in enumerate(columns) if x])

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
