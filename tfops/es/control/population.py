"""Plays one policy under many sets of weights at once, each episode under its own."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from tfops import runtime
from tfops.envs import actors, collector
from tfops.envs.player import Seat
from tfops.envs.policies import nodes
from tfops.envs.rows import Features, Inputs
from tfops.envs.spaces import Spaces
from tfops.runtime import operations
from tfops.runtime.elementwise import ELEMENTWISE

# The operation of each node, by its position.
Steps = dict[int, operations.Operation]


class Population(actors.Scored):
    """The bytes of a `runtime.Policy`, and a row of weights for each `Start.member`."""

    def __init__(self, structure: bytes, weights: np.ndarray) -> None:
        super().__init__(spread=None)
        self._structure, self._weights = structure, weights
        self._playing: list[int] = []

    def call(self, starts: Sequence[actors.Start]) -> collector.Call:
        """What a worker needs for these episodes, whose members are in order: only their rows."""
        first, last = starts[0].member, starts[-1].member
        own = Population(self._structure, self._weights[first : last + 1])
        return own, [start._replace(member=start.member - first) for start in starts]

    def prepare(self) -> Inputs:
        inputs, self._nodes, self._shared = _opened(self._structure)
        return inputs

    def scores(self, spaces: Spaces, seats: Sequence[Seat], features: Features) -> np.ndarray:
        members = [seat.start.member for seat in seats]
        if members != self._playing:
            self._playing, self._steps = members, self._steps_for(self._weights[members])
        values: dict[int, np.ndarray] = {}
        with np.errstate(all="ignore"):
            for at, node in self._nodes.items():
                if node["op"] == "input":
                    value = features[node["name"]]
                else:
                    value = self._steps[at](*[values[each] for each in node["inputs"]])
                value = value.reshape(len(value), *node["shape"])
                values[at] = value.astype(node["dtype"], copy=False)
        return values[at].reshape(len(seats), -1)

    def _steps_for(self, weights: np.ndarray) -> Steps:
        """The operations under which each row has its own row of `weights`."""
        steps = dict(self._shared)
        for at, node in self._nodes.items():
            if node["op"] == "dense":
                steps[at] = _dense(node, weights)
            elif node["op"] == "parameter":
                steps[at] = _part(weights, node["start"], node["shape"]).view
            elif node["op"] == "lookup":
                steps[at] = functools.partial(_lookup, steps[at])
        return steps


@functools.lru_cache(2)
def _opened(structure: bytes) -> tuple[Inputs, dict[int, operations.Node], Steps]:
    """The inputs, the nodes behind its scores, and the operations that need no weights."""
    policy = runtime.from_bytes(structure)
    every = policy.description["nodes"]
    needed = {at: every[at] for at in nodes.needed_for(every, nodes.scores_node(policy))}
    shared = {
        at: operations.build(node, policy.parameters)
        for at, node in needed.items()
        if node["op"] not in ("input", "dense", "parameter")
    }
    return policy.inputs, needed, shared


def _part(weights: np.ndarray, start: int, shape: list[int]) -> np.ndarray:
    return weights[:, start : start + math.prod(shape)].reshape(len(weights), *shape)


def _dense(node: operations.Node, weights: np.ndarray) -> operations.Operation:
    fan_in, units = node["fan_in"], node["shape"][-1]
    kernels = _part(weights, node["kernel"], [fan_in, units])
    biases = None if node["bias"] is None else _part(weights, node["bias"], [1, units])

    def dense(x: np.ndarray) -> np.ndarray:
        # BLAS may round differently on another worker's machine, and einsum does without it.
        y = np.einsum("rci,riu->rcu", x.reshape(len(x), -1, fan_in), kernels)
        if biases is not None:
            y += biases
        return ELEMENTWISE[node["activation"]](y) if node["activation"] else y

    return dense


def _lookup(one_table: operations.Operation, tables: np.ndarray, indices: np.ndarray) -> np.ndarray:
    if len(tables) == 1:
        return one_table(tables, indices)
    indices = np.broadcast_to(indices, (len(tables), *indices.shape[1:]))
    return np.stack([one_table(t[None], i) for t, i in zip(tables, indices, strict=True)])
