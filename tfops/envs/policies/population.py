"""Plays one policy under many sets of weights at once, each episode under its own."""

import math
from collections.abc import Callable

import numpy as np

from tfops import runtime
from tfops.envs.policies import nodes
from tfops.envs.policies.network import Features
from tfops.runtime import operations
from tfops.runtime.elementwise import ELEMENTWISE


class Population:
    """Evaluates a policy's nodes up to its scores, with other parameters for each row."""

    def __init__(self, policy: runtime.Policy) -> None:
        self._nodes = policy.description["nodes"]
        self._order = nodes.needed_for(self._nodes, nodes.scores_node(policy))
        self._shared = {
            at: operations.build(self._nodes[at], policy.parameters)
            for at in self._order
            if self._nodes[at]["op"] not in ("input", "dense", "parameter")
        }

    def decider(
        self, weights: np.ndarray, owners: np.ndarray
    ) -> Callable[[Features, list[int]], np.ndarray]:
        """A function from the features of some episodes, and their positions, to their scores.

        Episode i is played by `weights[owners[i]]`.
        """
        playing: list[int] = []
        steps = dict(self._shared)

        def decide(features: Features, which: list[int]) -> np.ndarray:
            if which != playing:
                playing[:] = which
                steps.update(self._own_steps(weights[owners[which]]))
            values: dict[int, np.ndarray] = {}
            with np.errstate(all="ignore"):
                for at in self._order:
                    node = self._nodes[at]
                    if node["op"] == "input":
                        value = features[node["name"]]
                    else:
                        value = steps[at](*[values[each] for each in node["inputs"]])
                    value = value.reshape(len(value), *node["shape"])
                    values[at] = value.astype(node["dtype"], copy=False)
            return values[at].reshape(len(which), -1)

        return decide

    def _own_steps(self, weights: np.ndarray) -> dict[int, operations.Operation]:
        """The operations that depend on [rows, size] `weights`."""
        steps: dict[int, operations.Operation] = {}
        for at in self._order:
            node = self._nodes[at]
            if node["op"] == "dense":
                steps[at] = _dense(node, weights)
            elif node["op"] == "parameter":
                steps[at] = _part(weights, node["start"], node["shape"]).view
            elif node["op"] == "lookup":
                steps[at] = _lookup(self._shared[at])
        return steps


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


def _lookup(one_table: operations.Operation) -> operations.Operation:
    def lookup(tables: np.ndarray, indices: np.ndarray) -> np.ndarray:
        if len(tables) == 1:
            return one_table(tables, indices)
        indices = np.broadcast_to(indices, (len(tables), *indices.shape[1:]))
        return np.stack([one_table(t[None], i) for t, i in zip(tables, indices, strict=True)])

    return lookup
