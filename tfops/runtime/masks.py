"""Finds the action masks in a policy's nodes, so that a row with no allowed action is refused."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from tfops.runtime.operations import Node

# A mask gives a forbidden action a score below this.
_FORBIDDEN = -1e30


@dataclasses.dataclass(frozen=True)
class Mask:
    """The flags behind one `argmax` node.

    Attributes:
        feature: The input that they come from.
        node: The node that holds them, and `size` how many it holds.
        positions: Which of them belong to each choice, as [choices, actions].
    """

    feature: str
    node: int
    size: int
    positions: np.ndarray

    @property
    def wanted(self) -> Node:
        """What to ask `Policy.evaluate` for."""
        return {"node": self.node, "shape": [self.size]}

    def require_an_action(self, flags: np.ndarray) -> None:
        """Refuses the flags of one row or of a batch, if they leave a choice no action."""
        rows = flags.reshape(-1, self.size)
        allowed = np.all(rows.take(self.positions, axis=1).any(axis=2), axis=1)
        if not allowed.all():
            where = f" in row {allowed.argmin()}" if len(rows) > 1 else ""
            raise ValueError(
                f"The mask {self.feature!r} must allow an action. Received all zeros{where}."
            )


def find(nodes: Sequence[Node]) -> list[Mask]:
    """A mask for each choice among scores of which an input forbids some."""
    found = (_mask_of(node, nodes) for node in nodes if node["op"] == "argmax")
    return [mask for mask in found if mask is not None]


def _mask_of(choice: Node, nodes: Sequence[Node]) -> Mask | None:
    node = nodes[choice["inputs"][0]]
    positions = np.moveaxis(_numbered(node), choice["axis"], -1)
    while node["op"] in ("convert", "take"):
        if node["op"] == "take":
            positions = node["settings"]["positions"].ravel()[positions]
        node = nodes[node["inputs"][0]]
    if node["op"] != "SelectV2":
        return None
    flags, _, forbidden = (nodes[at] for at in node["inputs"])
    if forbidden["op"] != "constant" or not (forbidden["value"] < _FORBIDDEN).all():
        return None
    source = flags
    while source["inputs"]:
        source = nodes[source["inputs"][0]]
    if source["op"] != "input":
        return None
    positions = np.broadcast_to(_numbered(flags), node["shape"]).ravel()[positions]
    by_choice = positions.reshape(-1, positions.shape[-1])
    return Mask(source["name"], node["inputs"][0], math.prod(flags["shape"]), by_choice)


def _numbered(node: Node) -> np.ndarray:
    return np.arange(math.prod(node["shape"])).reshape(node["shape"])
