"""Recognises the usual policy: an encoder of int64 features, dense layers, the largest score.

The compiler wrapper loads this module, so it imports nothing.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any


class Chain:
    """The parts of such a policy's description. Any other raises NotImplementedError.

    Attributes:
        sources: The input nodes, in the order of the encoder's operands.
        features: The encoder's features.
        layers: The dense nodes, in order.
        first_action: The action for the first score, or None if the scores are the output.
    """

    def __init__(self, description: Mapping[str, Any]) -> None:
        if description["structure"] != "single" or description.get("state"):
            raise NotImplementedError
        nodes, (output,) = description["nodes"], description["outputs"]
        node = nodes[output["node"]]
        self.first_action: int | None = None
        self.layers: list[dict[str, Any]] = []
        if node["op"] == "argmax" and set(node["shape"]) <= {1}:
            node, self.first_action = nodes[node["inputs"][0]], node["first"]
        while node["op"] == "dense" and set(node["shape"][:-1]) <= {1}:
            self.layers.insert(0, node)
            node = nodes[node["inputs"][0]]
        self.sources = [nodes[index] for index in node["inputs"]]
        kinds = {(source["op"], source["dtype"]) for source in self.sources}
        if node["op"] != "encode" or node["groups"] != 1 or not self.layers:
            raise NotImplementedError
        if kinds != {("input", "int64")}:
            raise NotImplementedError
        self.names: list[str] = [source["name"] for source in self.sources]
        self.features: list[dict[str, Any]] = node["features"]
