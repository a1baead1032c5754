"""Makes an advisor from the runtime's file, without NumPy where the policy allows.

The usual inlining policy is an encoder, dense ReLU layers and the largest score. Any other, and
any file or compiler that is at fault, goes to `tfops.runtime`, which evaluates or explains it.
"""

from __future__ import annotations

import math
import os
import struct
import sys
import zlib

from tfops.formats import quickjson
from tfops.llvm import channel, linkage
from tfops.llvm.wrapper import encoding, network

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from tfops.formats import logformat

_FILE_NAME = "policy.tfops"
_CODES: dict[str, Any] = {"float32": "f", "float64": "d", "int64": "q", "uint64": "Q"}


def load(directory: str) -> tuple[channel.Advisor, channel.Decision]:
    """The advisor for an export's folder, or for a run that holds one, and what it decides."""
    if not os.path.exists(directory):
        relative = "" if os.path.isabs(directory) else f" in {os.getcwd()}; give its full path"
        raise FileNotFoundError(
            "TFOPS_POLICY must be `default` or an exported policy's folder. "
            f"There is no {directory}{relative}."
        )
    if not os.path.exists(f"{directory}/{_FILE_NAME}") and os.path.isdir(f"{directory}/policy"):
        directory = f"{directory}/policy"
    try:
        with open(os.path.join(directory, _FILE_NAME), "rb") as file:
            chain = Chain(file.read())
    except (NotImplementedError, OSError, ValueError, LookupError, TypeError, struct.error):
        return _with_numpy(directory)

    def advisor(header: logformat.Header) -> Callable[[bytes], int]:
        slowly: list[Callable[[bytes], int]] = []
        try:
            quickly = chain.bind(header)
        except (NotImplementedError, OverflowError):
            return _with_numpy(directory)[0](header)

        def decide(observation: bytes) -> int:
            try:
                return quickly(observation)
            except OverflowError:
                if not slowly:
                    slowly.append(_with_numpy(directory)[0](header))
                return slowly[0](observation)

        return decide

    plain = set(chain.names).isdisjoint(linkage.FEATURES)
    return advisor, channel.INLINING if plain else channel.INLINING_WITH_LINKAGE


def _with_numpy(directory: str) -> tuple[channel.Advisor, channel.Decision]:
    # One decision at a time gains nothing from threads, and the build has other uses for cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from tfops.llvm import advisors

    return advisors.load(directory)


class Chain:
    """The usual inlining policy. Raises NotImplementedError for any other."""

    def __init__(self, content: bytes) -> None:
        start = content.index(b"\n") + 1
        end, body = content.index(b"\n", start), memoryview(content)[start:]
        expected = b"tfops-runtime 1 %d %d\n" % (len(body), zlib.crc32(body))
        if content[:start] != expected or sys.byteorder != "little":
            raise NotImplementedError
        description = quickjson.loads(content[start:end].decode())
        self._arrays = memoryview(content)[end + 1 :]
        nodes, (output,) = description["nodes"], description["outputs"]
        node = nodes[output["node"]]
        if (description["structure"], node["op"], node.get("first")) != ("single", "argmax", 0):
            raise NotImplementedError
        self._layers: list[dict[str, Any]] = []
        while (node := nodes[node["inputs"][0]])["op"] == "dense":
            if node["activation"] not in (None, "Relu") or set(node["shape"][:-1]) - {1}:
                raise NotImplementedError
            self._layers.insert(0, node)
        sources = [nodes[index] for index in node["inputs"]]
        if node["op"] != "encode" or self._layers[-1]["shape"][-1] != 2:
            raise NotImplementedError
        if any(
            (s["op"], s["dtype"]) != ("input", "int64") or set(s["shape"]) - {1} for s in sources
        ):
            raise NotImplementedError
        self.names = [source["name"] for source in sources]
        self._features, self._parameters = node["features"], description["parameters"]

    def bind(self, header: logformat.Header) -> Callable[[bytes], int]:
        """The action for an observation. A value too large for it raises OverflowError."""
        if any((spec.code, spec.size) != ("q", 1) for spec in header.features.values()):
            raise NotImplementedError
        if not header.features.keys() >= set(self.names):
            raise NotImplementedError
        parameters = self._array(self._parameters)
        first, *others = (network.Dense(layer, parameters) for layer in self._layers)
        shares: dict[str, encoding.Shares] = {}
        constant, row = first.bias, 0
        for feature in self._features:
            if feature.get("operand") is None:
                columns = self._array(feature["constant"]) if "constant" in feature else ()
                constant += first.product(first.rows[row:], columns)
                row += len(columns)
            else:
                share = encoding.shares(feature, self._array, first, row)
                if shares.setdefault(self.names[feature["operand"]], share) is not share:
                    raise NotImplementedError
                constant += share.at_zero
                row += share.width
        if row != len(first.rows):
            raise NotImplementedError
        in_order = [shares[name] for name in header.features if name in shares]
        layout = "".join("q" if name in shares else "8x" for name in header.features)
        unpack = struct.Struct(f"={layout}").unpack

        def decide(observation: bytes) -> int:
            parts = map(dict.__getitem__, in_order, unpack(observation))
            outputs = first.outputs(sum(filter(None, parts), constant))
            for layer in others:
                outputs = layer(outputs)
            return int(outputs[1] > outputs[0])

        return decide

    def _array(self, reference: dict[str, Any]) -> Sequence[float]:
        code, start = _CODES[reference["dtype"]], reference["offset"]
        end = start + math.prod(reference["shape"]) * struct.calcsize(code)
        return self._arrays[start:end].cast(code)
