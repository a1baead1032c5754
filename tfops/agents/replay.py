"""Turns a part of a saved policy back into a layer that can be trained.

An export holds what an Embedding or a user's own layer computed, and not its class. As in
`tfops.runtime`, each value here has an axis for the rows in front of its node's shape.
"""

import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import tensorflow as tf

from tfops import layers
from tfops.envs.policies.nodes import needed_for
from tfops.runtime.elementwise import ELEMENTWISE
from tfops.runtime.operations import REDUCTIONS, Node


def _bincount(x: tf.Tensor, depth: int, binary: bool, name: str | None) -> tf.Tensor:
    return (tf.reduce_max if binary else tf.reduce_sum)(tf.one_hot(x, depth), -2)


def _standardize(x: tf.Tensor, axes: Sequence[int], epsilon: float) -> tf.Tensor:
    mean, variance = tf.nn.moments(x, [axis + 1 for axis in axes], keepdims=True)
    return (x - mean) / tf.sqrt(variance + epsilon)


def _same_rank(*operands: tf.Tensor) -> list[tf.Tensor]:
    """Pads shapes as broadcasting would, but behind the axis of rows."""
    rank = max(x.shape.rank for x in operands)
    return [tf.reshape(x, [-1, *[1] * (rank - x.shape.rank), *x.shape[1:]]) for x in operands]


def _matmul(x: tf.Tensor, y: tf.Tensor, transpose_x: bool, transpose_y: bool) -> tf.Tensor:
    x, y = _same_rank(x, y)
    # With oneDNN, TensorFlow corrupts memory on a shape such as [rows, 1, m, k] by [1, 1, k, n].
    idle = [axis for axis in range(1, x.shape.rank - 2) if x.shape[axis] == y.shape[axis] == 1]
    if idle:
        x, y = tf.squeeze(x, idle), tf.squeeze(y, idle)
    return tf.matmul(x, y, transpose_x, transpose_y)


_OTHERS: dict[str, Callable[..., tf.Tensor]] = {
    "AddN": lambda *terms: sum(terms[1:], terms[0]),
    "bincount": _bincount,
    "bucketize": lambda x, boundaries: tf.raw_ops.Bucketize(input=x, boundaries=[*boundaries]),
    "concat": lambda *parts, axis: tf.concat(parts, axis + 1),
    "convert": lambda x: x,
    "log_softmax": tf.nn.log_softmax,
    "lookup": lambda table, indices, name: tf.gather(table[0], indices),
    "matmul": _matmul,
    "one_hot": lambda x, depth, on, off: tf.one_hot(x, depth, on, off),
    "softmax": tf.nn.softmax,
    "stack": lambda *parts, axis: tf.stack(parts, axis + 1),
    "standardize": _standardize,
    "take": lambda x, positions: tf.gather(
        tf.reshape(x, [-1, np.prod(x.shape[1:])]), positions, axis=1
    ),
}
_GIVEN = ""
_OWN = ("input", "constant", "parameter", "dense", "encode", "find", "hash", "spell")


def _encode(
    parts: Sequence[Node], tables: Sequence[layers.Tabulated | None], *operands: tf.Tensor
) -> tf.Tensor:
    rows = [tf.reshape(x, [-1, math.prod(x.shape[1:])]) for x in operands]
    columns = []
    for part, table in zip(parts, tables, strict=True):
        if table:
            encoded = table(rows[part["operand"]][:, slice(*part.get("elements", [None]))])
            columns.append(tf.reshape(encoded, [-1, math.prod(encoded.shape[1:])]))
        elif part["constant"].size:
            columns.append(tf.zeros([tf.shape(rows[0])[0], part["constant"].size]))
    return tf.concat(columns, 1)


def _raw(op: str, *operands: tf.Tensor, **settings: object) -> tf.Tensor:
    function = getattr(tf.raw_ops, op)
    names = inspect.signature(function).parameters
    return function(**dict(zip(names, _same_rank(*operands), strict=False)), **settings)


class Replay(tf.keras.layers.Layer):
    """Computes node `end` of a policy's `nodes` from a dict of features.

    The node `given` is not computed. It is one more feature, named `_GIVEN`.
    """

    def __init__(self, nodes: Sequence[Node], end: int, given: int | None = None) -> None:
        super().__init__(autocast=False)
        own = {index: nodes[index] for index in needed_for(nodes, end, given)}
        if given is not None:
            own[given] = nodes[given] | {"op": "input", "name": _GIVEN, "inputs": []}
        self.parts: list[tf.keras.layers.Layer] = []
        shapes = {}
        for node in own.values():
            op = node["op"]
            if op not in (*_OWN, *_OTHERS, *ELEMENTWISE, *REDUCTIONS):
                raise ValueError(f"It uses {op}.")
            if op == "parameter":
                shapes[node["start"]] = node["shape"]
            if op == "dense":
                units = node["shape"][-1]
                shapes |= {node["kernel"]: [node["fan_in"], units], node["bias"]: [units]}
        starts = sorted(start for start in shapes if start is not None)
        shared = {at: tf.Variable(tf.zeros(shapes[at]), name=f"parameter_{at}") for at in starts}
        self.parameters = [shared[start] for start in starts]
        # Closures, so that Keras does not wrap the nodes' dicts and lists.
        steps = [(index, node, self._operation(node, shared)) for index, node in own.items()]
        self._steps, self.places = lambda: steps, lambda: starts

    def _operation(self, node: Node, shared: dict[int, tf.Variable]) -> Callable[..., tf.Tensor]:
        op, settings = node["op"], node.get("settings", {})
        if op in ("constant", "parameter"):
            value = node["value"] if op == "constant" else shared[node["start"]]
            return lambda: tf.convert_to_tensor(value)
        if op == "dense":

            def dense(x: tf.Tensor) -> tf.Tensor:
                y = tf.reshape(x, [-1, node["fan_in"]]) @ shared[node["kernel"]]
                y = y if node["bias"] is None else y + shared[node["bias"]]
                return _raw(node["activation"], y) if node["activation"] else y

            return dense
        if op == "encode":
            tables = [
                layers.Tabulated.of_tables([p["tables"]]) if "operand" in p else None
                for p in node["features"]
            ]
            self.parts += filter(None, tables)
            return functools.partial(_encode, node["features"], tables)
        if op == "find":
            keys = settings["keys"]
            values = np.roll(settings["values"], 1)
            keras = tf.keras.layers
            kind = keras.StringLookup if keys.dtype == object else keras.IntegerLookup
            self.parts.append(finder := kind(vocabulary=keys.tolist()))
            return lambda x: tf.gather(values, finder(tf.reshape(x, [-1, 1])))
        if op == "hash":
            return lambda x: tf.strings.to_hash_bucket_fast(x, settings["buckets"])
        if op == "spell":
            return tf.strings.as_string
        if op in REDUCTIONS:
            reduce = getattr(tf, f"reduce_{op.lower()}")
            return lambda x: reduce(x, [axis + 1 for axis in node["axes"]])
        return functools.partial(_OTHERS.get(op) or functools.partial(_raw, op), **settings)

    @tf.autograph.experimental.do_not_convert
    def call(self, inputs: Mapping[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        values: dict[int, tf.Tensor] = {}
        for index, node, operation in self._steps():
            operands = [values[each] for each in node["inputs"]]
            value = inputs[node["name"]] if node["op"] == "input" else operation(*operands)
            value = tf.reshape(value, [-1, *node["shape"]])
            values[index] = value if value.dtype == tf.string else tf.cast(value, node["dtype"])
        return tf.reshape(values[index], [-1, math.prod(node["shape"])])


class ReplayedScores(Replay):
    """Computes a policy's scores from its encoder's columns, at node `given`, and its mask.

    `mask_places` says which of the flags for the scores each element of the mask is.
    """

    def __init__(
        self, nodes: Sequence[Node], end: int, given: int, mask: str | None, mask_places: np.ndarray
    ) -> None:
        super().__init__(nodes, end, given)
        self._mask, self._mask_places = mask, mask_places

    def call(self, inputs: tf.Tensor, mask: tf.Tensor | None, training: bool) -> tf.Tensor:
        known = {_GIVEN: inputs}
        if self._mask is not None:
            known[self._mask] = tf.gather(mask, self._mask_places, axis=1)
        return super().call(known)
