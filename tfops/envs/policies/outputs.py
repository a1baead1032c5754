"""Reads an exported policy's actions from the nodes that follow its scores."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from tfops import runtime
from tfops.envs import actions as kinds
from tfops.envs.spaces import Spaces
from tfops.runtime.operations import Node


def operand(nodes: Sequence[Node], node: Node, position: int = 0) -> Node:
    """The node behind one of `node`'s inputs, before any mere cast or reshape."""
    source = nodes[node["inputs"][position]]
    return operand(nodes, source) if source["op"] == "convert" else source


def actions_of(policy: runtime.Policy, name: str | None = None) -> kinds.AnyActions:
    """Refuses a policy that does not choose from a dense layer's scores as tfops' own do."""
    description = policy.description
    if description["structure"] == "list" or description.get("state"):
        raise ValueError("It must have one action, or a dict of them, and no state.")
    parts = {}
    for output, declared in itertools.zip_longest(
        description["outputs"], description.get("action_types", ())
    ):
        own_name = name if description["structure"] == "single" else None
        part, node = _part(description["nodes"], output, own_name)
        parts[output["name"]] = dataclasses.replace(part, declared=declared) if declared else part
        while node["op"] in ("SelectV2", "take"):
            node = operand(description["nodes"], node, 1 if node["op"] == "SelectV2" else 0)
        _expect(node, "dense")
    return kinds.NestedActions(parts) if description["structure"] == "dict" else parts.popitem()[1]


def check_start(policy: runtime.Policy, spaces: Spaces, source: object) -> None:
    """Refuses a starting policy that cannot go on learning in these spaces. `source` names it."""
    try:
        own = actions_of(policy)
    except ValueError as error:
        raise ValueError(f"{source} cannot be made into a trainable policy. {error}") from error
    if not _are_alike(own, spaces.actions):
        raise ValueError(
            f"{source} was made for other actions. It has {own}, and the environment has "
            f"{spaces.actions}."
        )
    if policy.mask != spaces.mask:
        raise ValueError(
            f"`mask` is {spaces.mask!r}, and {source} has {policy.mask!r}. Leave `mask` out, or "
            "clone the policy with that mask."
        )


def _are_alike(own: kinds.AnyActions, offered: kinds.AnyActions) -> bool:
    """Whether two sets of actions differ at most in their names and types."""
    if isinstance(own, kinds.NestedActions) and isinstance(offered, kinds.NestedActions):
        pairs = zip(own.parts.values(), offered.parts.values(), strict=False)
        return own.parts.keys() == offered.parts.keys() and all(_are_alike(*pair) for pair in pairs)
    if isinstance(own, kinds.NestedActions) or type(own) is not type(offered):
        return False
    return all(map(np.array_equal, own.bounds, offered.bounds))


def _part(nodes: Sequence[Node], output: Node, name: str | None) -> tuple[kinds.Part, Node]:
    """Walks back from an output. Returns its actions, and the node that gives their scores."""
    node = operand(nodes, {"inputs": [output["node"]]})
    shape = tuple(output["shape"])

    def step_back(op: str) -> np.ndarray:
        """Passes a node that applies a constant, and returns that constant."""
        nonlocal node
        value = _expect(operand(nodes, _expect(node, op), 1), "constant")["value"]
        node = operand(nodes, node)
        return np.ravel(value)

    if node["op"] == "Minimum":
        high, low, centre, scale = map(step_back, ("Minimum", "Maximum", "AddV2", "Mul"))
        box = kinds.between(low.reshape(shape), high.reshape(shape), shape, output["dtype"], name)
        if isinstance(box, kinds.BoxActions) and np.array_equal(box.line, (scale, centre)):
            return box, node
        raise ValueError("Its actions are scaled in a way of their own.")
    shift = step_back("AddV2") if node["op"] == "AddV2" else 0
    low = shift + _expect(node, "argmax")["first"]
    count = nodes[node["inputs"][0]]["shape"][node["axis"]]
    node = operand(nodes, node)
    if node["op"] == "SelectV2":
        node = operand(nodes, node, 1)
    if node["op"] != "AddV2":
        return kinds.Actions(count, np.asarray(low).item(), output["dtype"], name), node
    counts = (step_back("AddV2").reshape(*shape, -1) == 0).sum(-1)
    low = np.resize(low, shape)
    return kinds.between(low, low + counts - 1, shape, output["dtype"], name), node


def _expect(node: Node, op: str) -> Node:
    if node["op"] != op:
        raise ValueError(
            "It must end in a dense layer and the choice of an action, as a policy from "
            f"`make_policy` does. It has {node['op']} in place of {op}."
        )
    return node
