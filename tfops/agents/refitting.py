"""Edges that follow the observations which a learning policy meets."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from tfops import runtime, training
from tfops.agents import encoders
from tfops.envs import player
from tfops.runtime import features as described

# More of them make the steps between ranks uneven, and gained nothing.
QUANTILES = 17
# A refit waits until there are this many times the observations of the last one.
_GROWTH = 1.1
_EDGES, _FITTED_AT = "edges.", "edges_fitted_at"


class Statistics:
    """A sample of all the observations so far, and the edges that were last fitted to it.

    Only the features in `following` are fitted more than once.
    """

    def __init__(
        self,
        inputs: Mapping[str, Any],
        ops: Mapping[str, Any] | None,
        pooled: Any,
        following: Collection[str],
    ) -> None:
        self._choice, self._following = (inputs, ops, pooled), following
        self.reservoir = training.Reservoir()
        self.edges: dict[str, np.ndarray] = {}
        self._fitted_at = 0

    def add(self, seen: player.Features) -> bool:
        """Takes in observations, and says whether it has refitted the edges."""
        reservoir, count = self.reservoir, len(next(iter(seen.values())))
        # Each doubling of the run counts alike. With equal weights, the edges would crowd into
        # the state in which a good policy rests, and blur the way there.
        reservoir.fade(1 + count / (reservoir.count or count))
        reservoir.update(seen)
        if reservoir.count < _GROWTH * self._fitted_at:
            return False
        names = self._following if self._fitted_at else reservoir.rows
        entries = encoders.to_fit({n: reservoir.rows[n] for n in names}, *self._choice)
        flat = {name: values.reshape(-1) for name, values in entries.items()}
        found = training.reservoir.quantiles(flat, QUANTILES)
        self.edges |= {name: rows[0] for name, rows in found.items()}
        self._fitted_at = reservoir.count
        return True

    def edge_arrays(self) -> dict[str, np.ndarray]:
        return {_EDGES + name: edges for name, edges in self.edges.items()}

    def arrays(self) -> dict[str, np.ndarray]:
        fitted_at = {_FITTED_AT: np.array(self._fitted_at)}
        return {**self.reservoir.arrays(), **self.edge_arrays(), **fitted_at}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.reservoir.restore(arrays)
        self.edges, self._fitted_at = edges_in(arrays), int(arrays[_FITTED_AT])


def edges_in(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The edges among a checkpoint's arrays."""
    return {n.removeprefix(_EDGES): a for n, a in arrays.items() if n.startswith(_EDGES)}


def columns(policy: runtime.Policy, rows: Mapping[str, np.ndarray]) -> np.ndarray:
    """What the policy's encoder gives."""
    nodes = policy.description["nodes"]
    at = max(at for at, node in enumerate(nodes) if node["op"] == "dense")
    while nodes[at]["op"] == "dense":
        shape, at = [nodes[at]["fan_in"]], nodes[at]["inputs"][0]
    return policy.evaluate(rows, [{"node": at, "shape": shape}])[0]


def with_edges(
    policy: runtime.Policy, templates: Mapping[str, Any], edges: Mapping[str, np.ndarray]
) -> runtime.Policy:
    """A copy in which the features of `templates` have other edges. Nothing is traced."""
    nodes, parts = list(policy.description["nodes"]), []
    at = max(at for at, node in enumerate(nodes) if node["op"] == "encode")
    for part in nodes[at]["features"]:
        if (name := part["name"]) in templates:
            entry = name if name in edges else f"{name}[{part['elements'][0]}]"
            (definition,) = templates[name].fitted_to(edges[entry]).encodings()
            part = part | described.describe(definition)
        parts.append(part)
    nodes[at] = nodes[at] | {"features": parts}
    return runtime.Policy(policy.description | {"nodes": nodes})
