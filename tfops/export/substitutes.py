"""Replaces the ops that TFLite or XLA lack, or compute badly, with ops that both have."""

import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfops.export import float64, folding
from tfops.export.type_names import NodeDef

TABLE_READS = ("LookupTableFindV2", "LookupTableSizeV2")
BINCOUNTS = ("Bincount", "DenseBincount")

# The name and the type of each tensor that a node reads.
Operands = list[tuple[str, tf.DType]]


def table_contents(
    handle: tf.Tensor, key: tf.DType, value: tf.DType
) -> tuple[np.ndarray, np.ndarray]:
    """The sorted keys of a lookup table, and their values. `key` and `value` are their types."""
    keys, values = tf.raw_ops.LookupTableExportV2(table_handle=handle, Tkeys=key, Tvalues=value)
    order = np.argsort(keys.numpy(), axis=None)
    return keys.numpy().ravel()[order], values.numpy()[order]


def make_portable(body: folding.Body) -> list[tf.lookup.StaticHashTable]:
    """Restates the computation in other ops, and returns the tables of words that it now reads.

    A table is copied as it stands, so an export needs neither its owner nor its vocabulary file.
    """
    graph = _Graph(body)
    for node in list(body.graph.node):
        if node.op == "Softplus":
            graph.call(node, _softplus, [(node.input[0], node.attr["T"].type)])
        elif node.op == "OneHot" and node.attr["TI"].type == tf.int64.as_datatype_enum:
            types = [tf.int64, tf.int32, *[node.attr["T"].type] * 2]
            one_hot = functools.partial(_one_hot, axis=node.attr["axis"].i)
            graph.call(node, one_hot, list(zip(node.input, types, strict=False)))
        elif node.op in BINCOUNTS:
            graph.replace_bincount(node)
        elif call := float64.substitute(node, graph.constant):
            graph.call(node, *call)
    for name in list(body.captures):
        graph.replace_table(name)
    if graph.changed:
        body.simplify()
    return graph.tables


def _softplus(x: tf.Tensor) -> tf.Tensor:
    """TFLite's own form overflows past 88."""
    return tf.nn.relu(x) + tf.math.log1p(tf.exp(-tf.abs(x)))


def _one_hot(
    x: tf.Tensor, depth: tf.Tensor | int, on: tf.Tensor, off: tf.Tensor, axis: int = -1
) -> tf.Tensor:
    """TFLite's own form reads only the low 32 bits of an index."""
    inside = tf.expand_dims((x >= 0) & (x < tf.cast(depth, x.dtype)), axis)
    return tf.where(inside, tf.one_hot(x, depth, on, off, axis), off)


def _bincount(
    x: tf.Tensor, *weights: tf.Tensor, depth: int, binary: bool, dtype: tf.DType
) -> tf.Tensor:
    flags = _one_hot(x, depth, tf.ones([], dtype), tf.zeros([], dtype))
    for weight in weights:
        flags = tf.where(flags > 0, tf.expand_dims(weight, -1), tf.zeros([], dtype))
    return tf.reduce_max(flags, -2) if binary else tf.reduce_sum(flags, -2)


def _find_integer(x: tf.Tensor, *, keys: np.ndarray, values: np.ndarray) -> tf.Tensor:
    """A binary search. The last of `values` is for a key that is not found."""
    known, at = tf.constant(keys), tf.zeros_like(x, tf.int32)
    for bit in reversed(range((len(keys) - 1).bit_length())):
        later = tf.minimum(at + (1 << bit), len(keys) - 1)
        at = tf.where(tf.gather(known, later) <= x, later, at)
    return tf.gather(values, tf.where(tf.equal(tf.gather(known, at), x), at, len(keys)))


def _find_word(x: tf.Tensor, handle: tf.Tensor, *, values: np.ndarray) -> tf.Tensor:
    """TFLite's tables of words hold int64 only, so ours holds positions in `values`."""
    absent = tf.constant(len(values) - 1, tf.int64)
    at = tf.raw_ops.LookupTableFindV2(table_handle=handle, keys=x, default_value=absent)
    return tf.gather(values, tf.reshape(at, tf.shape(x)))


class _Graph:
    """A body's nodes, edited in place."""

    def __init__(self, body: folding.Body) -> None:
        self._library = body.graph.library
        self._nodes = {node.name: node for node in body.graph.node}
        self._readers: dict[str, list[NodeDef]] = {}
        for node in body.graph.node:
            for name in node.input:
                self._readers.setdefault(name, []).append(node)
        self._captures = body.captures
        self.tables: list[tf.lookup.StaticHashTable] = []
        self.changed = False

    def call(self, node: NodeDef, function: Callable[..., tf.Tensor], inputs: Operands) -> None:
        """Makes `node` a call of `function`. `inputs` gives each tensor's name and type."""
        specs = [tf.TensorSpec(None, dtype) for _, dtype in inputs]
        traced = folding.concrete(lambda *x: function(*x), specs)
        self._library.function.append(traced.function_def)
        node.op = traced.function_def.signature.name
        waits = [name for name in node.input if name.startswith("^")]
        node.input[:] = [*(name for name, _ in inputs), *waits]
        node.ClearField("attr")
        self.changed = True

    def replace_bincount(self, node: NodeDef) -> None:
        """Keras asks for min(depth, max(depth, largest + 1)) bins, which is always `depth`."""
        x, size, weights = node.input[:3]
        depth = self.constant(size)
        if (least := self._nodes.get(size)) and least.op == "Minimum":
            most = self._nodes.get(least.input[1])
            depth = self.constant(least.input[0])
            if not most or most.op != "Maximum" or self.constant(most.input[0]) != depth:
                return
        if depth is None:
            return
        # Keras' assertion that x is in range hangs on the count of bins, which is dropped here.
        node.input.extend(self._waits_of(size, 2))
        dense = node.op == "DenseBincount"
        binary = dense and node.attr["binary_output"].b
        dtype = tf.as_dtype(node.attr["T"].type)
        count = functools.partial(_bincount, depth=int(depth), binary=binary, dtype=dtype)
        inputs = [(x, node.attr["Tidx"].type if dense else tf.int32)]
        if (known := self.constant(weights)) is None or known.size:
            inputs.append((weights, dtype))
        if dense:
            self.call(node, count, inputs)
        else:
            self.call(node, lambda *each: count(*(tf.reshape(t, [-1]) for t in each)), inputs)

    def replace_table(self, name: str) -> None:
        """Leaves alone a table that is written, or is read within a branch or a loop."""
        handle = self._captures[name]
        source = name.removesuffix(":0")
        readers = self._readers.get(source, [])
        finds = [node for node in readers if node.op == "LookupTableFindV2"]
        defaults = [self.constant(node.input[2]) for node in finds]
        if not finds or any(node.op not in TABLE_READS for node in readers):
            return
        if any(default is None or default.ndim for default in defaults):
            return
        key, value = (tf.as_dtype(finds[0].attr[each].type) for each in ("Tin", "Tout"))
        keys, values = table_contents(handle, key, value)
        for node in readers:
            if node.op == "LookupTableSizeV2":
                self.call(node, lambda: tf.constant(len(keys), tf.int64), [])
        del self._captures[name]
        if key == tf.string and len(keys):
            positions = tf.lookup.KeyValueTensorInitializer(keys, np.arange(len(keys)), key)
            self.tables.append(tf.lookup.StaticHashTable(positions, -1))
            self._captures[name] = self.tables[-1].resource_handle
        for node, default in zip(finds, defaults, strict=True):
            inputs = [(node.input[1], key)]
            results = np.append(values, np.asarray(default))
            if not len(keys):
                self.call(node, lambda x, last=results[0]: tf.fill(tf.shape(x), last), inputs)
            elif key == tf.string:
                find = functools.partial(_find_word, values=results)
                self.call(node, find, [*inputs, (source, tf.resource)])
            else:
                self.call(node, functools.partial(_find_integer, keys=keys, values=results), inputs)

    def _waits_of(self, name: str, depth: int) -> list[str]:
        """The control inputs of a node, and of those within `depth` steps behind it."""
        if name.startswith("^"):
            return [name]
        sources = self._nodes[name].input if depth >= 0 and name in self._nodes else []
        return sorted({wait for source in sources for wait in self._waits_of(source, depth - 1)})

    def constant(self, name: str) -> np.ndarray | None:
        """A tensor's value, if it is fixed."""
        node = self._nodes.get(name)
        if node is None or node.op != "Const":
            return None
        return np.asarray(tf.make_ndarray(node.attr["value"].tensor))
