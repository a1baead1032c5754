"""A policy's network as the runtime's nodes: how to make them, and how to find their parts."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from tfops import encodings, runtime
from tfops.envs.policies import columns
from tfops.envs.policies.network import Network
from tfops.runtime import features
from tfops.runtime.operations import Node

Encodings = Mapping[str, Sequence[encodings.Encoding]]


class _Builder:
    def __init__(self, network: Network) -> None:
        self.nodes: list[Node] = []
        self._network = network

    def add(self, op: str, inputs: list[int], shape: list[int], **details: object) -> int:
        """Returns the new node's index. Shapes are those of a trace of one row, as in an export."""
        node = {"op": op, "inputs": inputs, "shape": [1, *shape], "dtype": "float32", **details}
        self.nodes.append(node)
        return len(self.nodes) - 1

    def input(self, name: str) -> int:
        reading = self._network.readings[name]
        return self.add("input", [], list(reading.shape), dtype=reading.dtype.name, name=name)

    def columns(self, edges: columns.Edges) -> int:
        """Neighbours share an `encode` node. A wide category gives a position, and then its row."""
        network = self._network
        defined = self._network.encodings(edges)
        blocks = []
        names = [name for name in defined if network.widths[name]]
        for rows, group in itertools.groupby(names, lambda name: defined[name][0].rows):
            own = {name: defined[name] for name in group}
            width = sum(network.widths[name] for name in own)
            if rows is None:
                blocks.append(self._encode(own, width))
                continue
            positions = self._encode(own, width // rows.count)
            settings = {"depth": rows.count, "on": np.array(1, "f4"), "off": np.array(0, "f4")}
            blocks.append(self.add("one_hot", [positions], [width], settings=settings))
        if len(blocks) == 1:
            return blocks[0]
        return self.add("concat", blocks, [sum(network.widths.values())], settings={"axis": 1})

    def _encode(self, defined: Encodings, width: int) -> int:
        parts = []
        for operand, (name, each) in enumerate(defined.items()):
            for at, encoding in enumerate(each):
                elements = {"elements": [at, at + 1]} if len(each) > 1 else {}
                parts.append({"name": name, "operand": operand, **elements})
                parts[-1] |= features.describe(encoding)
        inputs = [self.input(name) for name in defined]
        return self.add("encode", inputs, [width], groups=1, features=parts)

    def scores(self, values: int) -> int:
        network, start, rows = self._network, 0, []
        if network.candidates:
            selection = network.selection()
            rows = [network.actions.outputs]
            values = self.add(
                "take", [values], [*selection.shape], settings={"positions": selection}
            )
        for layer in network.layers:
            shape = [*rows, layer.units]
            activation = layer.activation and layer.activation.title()
            kernel = start
            bias = start + layer.fan_in * layer.units
            start = start + layer.size
            dense = functools.partial(self.add, "dense", fan_in=layer.fan_in, activation=None)
            if not layer.pools:
                values = dense([values], shape, kernel=kernel, bias=bias, activation=activation)
                continue
            own = dense([values], shape, kernel=kernel, bias=bias)
            mean = self._mean(values)
            pooled = dense([mean], [1, layer.units], kernel=bias + layer.units, bias=None)
            values = self.add(str(activation), [self.add("AddV2", [own, pooled], shape)], shape)
        return values

    def _mean(self, values: int) -> int:
        """The mean over the allowed candidates."""
        _, count, width = self.nodes[values]["shape"]
        if self._network.mask is None:
            return self.add("Mean", [values], [1, width], axes=[1])
        allowed = self.add("convert", [self.input(self._network.mask)], [count, 1], dtype="bool")
        zero = self.add("constant", [], [], value=np.zeros(1, np.float32))
        kept = self.add("SelectV2", [allowed, values, zero], [count, width])
        total = self.add("Sum", [kept], [1, width], axes=[1])
        present = self.add("Sum", [allowed], [1, 1], axes=[1])
        return self.add("DivNoNan", [total, present], [1, width])

    def policy(self, last: int, weights: np.ndarray) -> runtime.Policy:
        """The policy whose one output is the node `last`."""
        shape = [math.prod(self.nodes[last]["shape"])]
        outputs = [{"name": "output", "node": last, "shape": shape, "dtype": "float32"}]
        inputs = [
            {"name": name, "shape": list(each.shape), "dtype": each.dtype.name}
            for name, each in self._network.readings.items()
        ]
        ends = {"inputs": inputs, "outputs": outputs, "structure": "single", "logits": None}
        return runtime.Policy({**ends, "parameters": weights, "nodes": self.nodes})


def build(network: Network, edges: columns.Edges, weights: np.ndarray) -> runtime.Policy:
    """The network for playing episodes. It gives the scores, before any mask."""
    builder = _Builder(network)
    return builder.policy(builder.scores(builder.columns(edges)), weights)


def build_encoder(network: Network, edges: columns.Edges) -> runtime.Policy:
    """The network's first part, which gives its columns."""
    builder = _Builder(network)
    return builder.policy(builder.columns(edges), np.zeros(0))


def scores_node(policy: runtime.Policy) -> int:
    """The node that gives a policy's scores. Every network ends in a dense layer."""
    nodes = policy.description["nodes"]
    return max(at for at, node in enumerate(nodes) if node["op"] == "dense")


def needed_for(nodes: Sequence[Node], end: int, given: int | None = None) -> list[int]:
    """The nodes from which `end` is computed, in order, if the value of `given` is known."""
    needed = {end}
    for index in range(end, -1, -1):
        if index in needed and index != given:
            needed.update(nodes[index]["inputs"])
    return sorted(needed)


def columns_node(policy: runtime.Policy, width: int, mask: str | None) -> int:
    """The node that gives the encoder's `width` columns: the scores need only it and the mask."""
    nodes = policy.description["nodes"]
    scores = scores_node(policy)
    for at, node in enumerate(nodes):
        if node["op"] == "input" or (math.prod(node["shape"]), node["dtype"]) != (width, "float32"):
            continue
        rest = needed_for(nodes, scores, given=at)
        if {nodes[each]["name"] for each in rest if nodes[each]["op"] == "input"} <= {mask}:
            return at
    raise ValueError(f"It has no encoder of {width:,} columns.")


def with_encodings(policy: runtime.Policy, defined: Encodings) -> runtime.Policy:
    """A copy in which the features of `defined` have these encodings, with as many columns."""

    def replaced(part: Node) -> Node:
        if part["name"] not in defined or "operand" not in part:
            return part
        each = defined[part["name"]]
        return part | features.describe(each[part["elements"][0] if len(each) > 1 else 0])

    nodes = [
        node | {"features": [replaced(part) for part in node["features"]]}
        if node["op"] == "encode"
        else node
        for node in policy.description["nodes"]
    ]
    return runtime.Policy(policy.description | {"nodes": nodes})
