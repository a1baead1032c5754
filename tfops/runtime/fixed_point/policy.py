"""Reads the runtime's file, and decides from a buffer of int64 features."""

from __future__ import annotations

import math
import struct
import sys
import zlib

from tfops.formats import quickjson
from tfops.runtime.fixed_point import network, tables
from tfops.runtime.fixed_point.chain import Chain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Sequence
    from typing import Any

_CODES: dict[str, Any] = {"float32": "f", "float64": "d", "int64": "q", "uint64": "Q", "bool": "?"}


class Policy:
    """An encoder of scalars, dense ReLU layers and the largest score, in format version 2 or 3."""

    def __init__(self, content: bytes) -> None:
        start = content.index(b"\n") + 1
        end, body = content.index(b"\n", start), memoryview(content)[start:]
        ending = b"%d %d\n" % (len(body), zlib.crc32(body))
        expected = (b"tfops-runtime 2 " + ending, b"tfops-runtime 3 " + ending)
        if content[:start] not in expected or sys.byteorder != "little":
            raise NotImplementedError
        self.description = quickjson.loads(content[start:end].decode())
        self._arrays, self._chain = memoryview(content)[end + 1 :], Chain(self.description)
        chain = self._chain
        if "schema" in self.description:
            raise NotImplementedError
        if chain.first_action != 0 or any(set(source["shape"]) - {1} for source in chain.sources):
            raise NotImplementedError
        if any(layer["activation"] not in (None, "Relu") for layer in chain.layers):
            raise NotImplementedError
        self.names, self.actions = chain.names, chain.layers[-1]["shape"][-1]

    def bind(self, names: Collection[str]) -> Callable[[bytes], int]:
        """From one int64 for each name to the action. A huge value raises OverflowError."""
        if not set(names) >= set(self.names):
            raise NotImplementedError
        parameters = self._array(self.description["parameters"])
        first, *others = (network.Dense(layer, parameters) for layer in self._chain.layers)
        shares: dict[str, tables.Shares] = {}
        constant, row = first.bias, 0
        for feature in self._chain.features:
            if feature.get("operand") is None:
                columns = self._array(feature["constant"]) if "constant" in feature else ()
                constant += first.product(first.rows[row:], columns)
                row += len(columns)
            else:
                share = tables.Shares(feature, self._array, first, row)
                if shares.setdefault(self.names[feature["operand"]], share) is not share:
                    raise NotImplementedError
                constant += share.at_zero
                row += share.width
        if row != len(first.rows):
            raise NotImplementedError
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
