"""What each kind of node computes.

A node's `shape` is that of its value for one observation. At run time every value has one
more axis in front, for the rows; a value that no row affects has length 1 there.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfops.runtime import features, observations
from tfops.runtime.elementwise import ELEMENTWISE

Node = dict[str, Any]
Operation = Callable[..., np.ndarray]

REDUCTIONS: dict[str, Operation] = {
    "All": np.all,
    "Any": np.any,
    "Max": np.max,
    "Mean": np.mean,
    "Min": np.min,
    "Prod": np.prod,
    "Sum": np.sum,
}


def build(node: Node, parameters: np.ndarray, by_row: bool = False) -> Operation:
    """The function from a node's operands to its value. It holds views of `parameters`.

    A matrix product rounds a row in a way that depends on the rows around it. `by_row` gives each
    row a product of its own, which is slower on a large batch.
    """
    op = node["op"]
    if op == "constant":
        return lambda: node["value"][None]
    if op == "parameter":
        weights = view(parameters, node["start"], node["shape"])[None]
        return lambda: weights
    if op == "dense":
        return _dense(node, parameters, by_row)
    if op == "encode":
        return functools.partial(features.Encoder(node["features"]), groups=node["groups"])
    if op == "find":
        return _finder(**node["settings"])
    if op == "argmax":
        return lambda x: x.argmax(node["axis"] + 1) + node["first"]
    if op in ELEMENTWISE:
        function = functools.partial(ELEMENTWISE[op], **node.get("settings", {}))
        return lambda *operands: function(*_same_rank(operands))
    if op in REDUCTIONS:
        return functools.partial(REDUCTIONS[op], axis=tuple(a + 1 for a in node["axes"]))
    return functools.partial(OTHERS[op], **node.get("settings", {}))


def depends_on_inputs(nodes: Sequence[Node]) -> list[bool]:
    """For each node, whether its value may differ from row to row."""
    varies: list[bool] = []
    for node in nodes:
        varies.append(node["op"] == "input" or any(varies[at] for at in node["inputs"]))
    return varies


def view(parameters: np.ndarray, start: int, shape: Sequence[int]) -> np.ndarray:
    """One variable within the flat parameters."""
    return parameters[start : start + int(np.prod(shape))].reshape(shape)


def _dense(node: Node, parameters: np.ndarray, by_row: bool) -> Operation:
    fan_in, units = node["fan_in"], node["shape"][-1]
    kernel = view(parameters, node["kernel"], [fan_in, units])
    bias = None if node["bias"] is None else view(parameters, node["bias"], [units])
    activation = node["activation"] and ELEMENTWISE[node["activation"]]
    zeros = np.zeros(units, np.float32)

    def dense(x: np.ndarray) -> np.ndarray:
        y = x.reshape((len(x), -1, fan_in) if by_row else (-1, fan_in)) @ kernel
        if bias is not None:
            y += bias
        if node["activation"] == "Relu":
            np.maximum(y, zeros, out=y)  # NumPy has a vector loop for an array, and none for 0.
        elif activation:
            y = activation(y)
        return y.reshape(len(x), *node["shape"])

    return dense


def _same_rank(operands: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Pads shapes as broadcasting would, but behind the axis of rows."""
    rank = max(x.ndim for x in operands)
    return [x.reshape(len(x), *[1] * (rank - x.ndim), *x.shape[1:]) for x in operands]


def _same_rows(operands: Sequence[np.ndarray]) -> list[np.ndarray]:
    (rows,) = np.broadcast_shapes(*(x.shape[:1] for x in operands))
    return [x if len(x) == rows else np.broadcast_to(x, (rows, *x.shape[1:])) for x in operands]


def _matmul(x: np.ndarray, y: np.ndarray, *, transpose_x: bool, transpose_y: bool) -> np.ndarray:
    x, y = _same_rank([x, y])
    return (x.mT if transpose_x else x) @ (y.mT if transpose_y else y)


def _log_softmax(x: np.ndarray) -> np.ndarray:
    shifted = x - x.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def _softmax(x: np.ndarray) -> np.ndarray:
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def _check_indices(indices: np.ndarray, count: int, name: str) -> None:
    if (outside := indices[(indices < 0) | (indices >= count)]).size:
        raise ValueError(f"{name} takes indices from 0 to {count - 1}. Received {outside[0]}.")


def _lookup(table: np.ndarray, indices: np.ndarray, *, name: str) -> np.ndarray:
    _check_indices(indices, table.shape[1], name)
    return table[0].take(indices, axis=0)


def _finder(keys: np.ndarray, values: np.ndarray) -> Operation:
    """Looks words or sorted integers up. The last of `values` is for a key that is not found."""
    positions = dict(zip(keys.tolist(), itertools.count())) if keys.dtype == object else {}

    def find_words(x: np.ndarray) -> np.ndarray:
        found = map(positions.get, x.ravel().tolist(), itertools.repeat(-1))
        return values.take(np.fromiter(found, np.intp, x.size)).reshape(x.shape)

    def find_integers(x: np.ndarray) -> np.ndarray:
        at = keys.searchsorted(x)
        return values.take(np.where(keys.take(at, mode="clip") == x, at, -1))

    return find_integers if len(keys) and not positions else find_words


def _bincount(
    x: np.ndarray, weights: np.ndarray | None = None, *, depth: int, binary: bool, name: str | None
) -> np.ndarray:
    """Counts along the last axis. A value out of range is left out, or refused under `name`."""
    if name:
        _check_indices(x, depth, name)
    if weights is not None:
        x, weights = _same_rows([x, weights])
    lists = math.prod(x.shape[:-1])
    inside = (x >= 0) & (x < depth)
    places = x + np.arange(0, lists * depth, depth).reshape(*x.shape[:-1], 1)
    weights = None if weights is None else weights.reshape(x.shape)[inside]
    counts = np.bincount(places[inside], weights, lists * depth)
    return (counts > 0 if binary else counts).reshape(*x.shape[:-1], depth)


def _hash(x: np.ndarray, *, buckets: int) -> np.ndarray:
    import farmhash  # Few models hash, and the others start without it.

    hashes = map(farmhash.Fingerprint64, observations.as_bytes(x).ravel())
    return (np.fromiter(hashes, np.uint64, x.size) % np.uint64(buckets)).reshape(x.shape)


def _standardize(x: np.ndarray, *, axes: list[int], epsilon: float) -> np.ndarray:
    over = tuple(axis + 1 for axis in axes)
    return (x - x.mean(over, keepdims=True)) / np.sqrt(x.var(over, keepdims=True) + epsilon)


OTHERS: dict[str, Operation] = {
    "argmin": lambda x, axis: x.argmin(axis + 1),
    "bincount": _bincount,
    "bucketize": lambda x, boundaries: boundaries.searchsorted(x.astype(boundaries.dtype), "right"),
    "concat": lambda *parts, axis: np.concatenate(_same_rows(parts), axis + 1),
    # Every value is cast and reshaped to what its node declares, so this does both.
    "convert": lambda x: x,
    "hash": _hash,
    "log_softmax": _log_softmax,
    "lookup": _lookup,
    "matmul": _matmul,
    "one_hot": lambda x, depth, on, off: np.where(x[..., None] == np.arange(depth), on, off),
    "softmax": _softmax,
    "spell": lambda x: x.astype(str),
    "stack": lambda *parts, axis: np.stack(_same_rows(parts), axis + 1),
    "standardize": _standardize,
    "take": lambda x, positions: x.reshape(len(x), int(np.prod(x.shape[1:])))[:, positions],
}
