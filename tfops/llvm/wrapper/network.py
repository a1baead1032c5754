"""Dense layers at near-native speed in plain Python, with big integers standing in for vectors.

A row of weights is one integer, with a 104-bit lane for each unit. Multiplying it by an input
scales every lane at once, and adding such products is the layer. The arithmetic is fixed-point
and finer than float32, and gives the same result on every machine.
"""

from __future__ import annotations

import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

# A lane holds value * weight. Its top 64 bits are then a value again, with the same scale.
_VALUE_SCALE = 2.0**24
_WEIGHT_BYTES = 5
_WEIGHT_SCALE = 2.0 ** (8 * _WEIGHT_BYTES)
_LANE_BYTES = _WEIGHT_BYTES + 8
# Added to a signed number so that it borrows nothing from the next lane.
_HALF = 1 << 63


class Dense:
    """One `dense` node. An input that could overflow a lane raises OverflowError."""

    def __init__(self, node: dict[str, Any], parameters: Sequence[float]) -> None:
        units, fan_in = node["shape"][-1], node["fan_in"]
        self._units, self._relu = units, node["activation"] == "Relu"
        self._pack = struct.Struct("<" + f"Q{_WEIGHT_BYTES}x" * units).pack
        self._unpack = struct.Struct("<" + f"{_WEIGHT_BYTES}xQ" * units).unpack
        self._halves = int.from_bytes(self._pack(*[_HALF] * units), "little")
        self._kernel = parameters[node["kernel"] : node["kernel"] + fan_in * units]
        bias = (0.0,) * units if node["bias"] is None else parameters[node["bias"] :][:units]
        largest = max(max(self._kernel), -min(self._kernel), max(bias), -min(bias), 1.0)
        if largest * _WEIGHT_SCALE >= _HALF:
            raise OverflowError
        self._limit = _HALF / 2 / largest / fan_in
        self._rows = _Rows(lambda row: self._lanes(self._kernel[row * units : (row + 1) * units]))
        self.bias = self._lanes(bias) * int(_VALUE_SCALE) + (self._halves << 8 * _WEIGHT_BYTES)

    def __call__(self, inputs: list[int]) -> list[int]:
        if max(inputs) > self._limit or min(inputs) < -self._limit:
            raise OverflowError
        rows = self._rows
        return self.outputs(sum([x * rows[i] for i, x in enumerate(inputs) if x], self.bias))

    def product(self, first_row: int, columns: Sequence[float]) -> int:
        """What some neighbouring inputs add to the layer's sum."""
        total = 0
        for row, column in enumerate(columns, first_row):
            if column:
                if abs(x := round(column * _VALUE_SCALE)) > self._limit:
                    raise OverflowError
                total += x * self._rows[row]
        return total

    def outputs(self, total: int) -> list[int]:
        """The units' values, from the sum of `bias` and every input's product."""
        lanes = self._unpack(total.to_bytes(self._units * _LANE_BYTES, "little"))
        if self._relu:
            return [lane - _HALF if lane > _HALF else 0 for lane in lanes]
        return [lane - _HALF for lane in lanes]

    def _lanes(self, weights: Sequence[float]) -> int:
        packed = self._pack(*[int(weight * _WEIGHT_SCALE) + _HALF for weight in weights])
        return int.from_bytes(packed, "little") - self._halves


class _Rows(dict[int, int]):
    """Packs a row when it is first used: in a small module, many never are."""

    def __init__(self, pack: Callable[[int], int]) -> None:
        self._pack = pack

    def __missing__(self, row: int) -> int:
        packed = self[row] = self._pack(row)
        return packed


class Shares(dict[int, int]):
    """A feature's value -> what its columns add to the first layer's sum.

    `parts` holds the first row and the encoder of each run of its columns.
    """

    def __init__(self, layer: Dense) -> None:
        self._layer = layer
        self.parts: list[tuple[int, Callable[[int], Sequence[float]]]] = []

    def __missing__(self, value: int) -> int:
        share = self[value] = sum(self._layer.product(row, f(value)) for row, f in self.parts)
        return share
