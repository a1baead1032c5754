"""Collects the runtime's nodes, and fuses the patterns that make up a usual policy."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfops.runtime.elementwise import ACTIVATIONS
from tfops.runtime.operations import Node


class Nodes:
    """A growing list of nodes. A fused node is a new one, so earlier indices stay valid."""

    def __init__(self) -> None:
        self._nodes: list[Node] = []

    def __getitem__(self, index: int) -> Node:
        return self._nodes[index]

    def add(
        self, op: str, inputs: Sequence[int], shape: Sequence[int], dtype: str, **details: Any
    ) -> int:
        """Returns the index of a node with the described value."""
        node = {"op": op, "inputs": list(inputs), "shape": list(shape), "dtype": dtype, **details}
        if op == "convert":
            for source in (inputs[0], self.unshaped(inputs[0])):
                if (self[source]["shape"], self[source]["dtype"]) == (node["shape"], dtype):
                    return source
            node["inputs"] = [source]
        self._nodes.append(self._fused(node) or node)
        return len(self._nodes) - 1

    def constant(self, value: np.ndarray) -> int:
        return self.add("constant", [], value.shape, value.dtype.name, value=value)

    def take(self, source: int, positions: np.ndarray) -> int:
        """A node with the elements of `source` at these flat positions."""
        form = positions.shape, self[source]["dtype"]
        if np.array_equal(positions.ravel(), np.arange(math.prod(self[source]["shape"]))):
            return self.add("convert", [source], *form)
        return self.add("take", [source], *form, settings={"positions": positions})

    def unshaped(self, index: int) -> int:
        """The node that holds the same elements as `index`, before any mere reshape."""
        node = self[index]
        if node["op"] == "convert" and self[node["inputs"][0]]["dtype"] == node["dtype"]:
            return self.unshaped(node["inputs"][0])
        return index

    def reached_from(self, roots: Sequence[int]) -> list[int]:
        """The indices that `roots` depend on, in order."""
        reached = set(roots)
        for index in reversed(range(max(roots) + 1)):
            if index in reached:
                reached.update(self[index]["inputs"])
        return sorted(reached)

    def _fused(self, node: Node) -> Node | None:
        if not node["inputs"]:
            return None
        first, *rest = (self[index] for index in node["inputs"])
        if node["op"] == "matmul":
            return self._dense(node, *rest)
        if first["op"] == "dense":
            return self._after_dense(node, first, rest)
        if first["op"] == "argmax" and np.dtype(node["dtype"]).kind in "iu":
            return self._after_argmax(node, first, rest)
        return None

    def _dense(self, node: Node, kernel: Node) -> Node | None:
        plain = not any(node["settings"].values()) and node["dtype"] == "float32"
        if not plain or kernel["op"] != "parameter" or len(kernel["shape"]) != 2:
            return None
        return {
            "op": "dense",
            "inputs": [self.unshaped(node["inputs"][0])],
            "shape": node["shape"],
            "dtype": "float32",
            "fan_in": kernel["shape"][0],
            "kernel": kernel["start"],
            "bias": None,
            "activation": None,
        }

    def _after_dense(self, node: Node, dense: Node, rest: list[Node]) -> Node | None:
        if node["dtype"] != dense["dtype"] or node["shape"][-1:] != dense["shape"][-1:]:
            return None
        if node["op"] == "convert":
            return {**dense, "shape": node["shape"]}
        if dense["activation"] or node["shape"] != dense["shape"]:
            return None
        if node["op"] in ACTIVATIONS:
            return {**dense, "activation": node["op"]}
        if node["op"] in ("Add", "AddV2") and dense["bias"] is None:
            (bias,) = rest
            if bias["op"] == "parameter" and bias["shape"] == dense["shape"][-1:]:
                return {**dense, "bias": bias["start"]}
        return None

    def _after_argmax(self, node: Node, argmax: Node, rest: list[Node]) -> Node | None:
        """Folds what TF-Agents does to an index: cast, shift, and clip to the action spec."""
        if any(other["op"] != "constant" or other["value"].size != 1 for other in rest):
            return None
        numbers = [other["value"].item() for other in rest]
        first = argmax["first"]
        last = first + self[argmax["inputs"][0]]["shape"][argmax["axis"]] - 1
        folded = {**argmax, "shape": node["shape"], "dtype": node["dtype"]}
        if node["op"] in ("Add", "AddV2"):
            return {**folded, "first": first + numbers[0]}
        idle = (
            node["op"] == "convert"
            or (node["op"] == "Minimum" and numbers[0] >= last)
            or (node["op"] == "Maximum" and numbers[0] <= first)
            or (node["op"] == "ClipByValue" and numbers[0] <= first and numbers[1] >= last)
        )
        return folded if idle else None
