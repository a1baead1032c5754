"""Turns one TensorFlow op into the runtime's nodes.

A value is an array if it is the same for all inputs and parameters, and otherwise the index
of a node. A lookup table's value is its handle.
"""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfops.export import eager, einsum, substitutes
from tfops.export.nodes import Nodes
from tfops.runtime import observations
from tfops.runtime.elementwise import ELEMENTWISE
from tfops.runtime.operations import REDUCTIONS, Node

Value = np.ndarray | int

_SAME_ELEMENTS = {
    *("Cast", "CheckNumerics", "EnsureShape", "ExpandDims", "Identity", "PreventGradient"),
    *("ReadVariableOp", "Reshape", "Snapshot", "Squeeze", "StopGradient"),
}
_MOVES = {
    *("BroadcastTo", "GatherV2", "ReverseV2", "Slice", "Split", "SplitV", "StridedSlice"),
    *("Tile", "Transpose", "Unpack"),
}
_FROM_SHAPE_ALONE = {"OnesLike", "Rank", "Shape", "ShapeN", "Size", "ZerosLike"}
_ALIASES = {"BiasAdd": "AddV2", "Select": "SelectV2"}
_WITHOUT_SETTINGS = {"Softmax": "softmax", "LogSoftmax": "log_softmax"}


class Unsupported(Exception):
    """The runtime has no node for an op, or for this use of it."""


def lower(op: tf.Operation, values: Sequence[Value], nodes: Nodes) -> list[Value]:
    """The values of an op's outputs, given those of its inputs."""
    live = [i for i, value in enumerate(values) if isinstance(value, int)]
    if op.type in substitutes.TABLE_READS:
        return [_read_table(op, values, nodes)]
    if any(map(tf.is_tensor, values)):
        raise Unsupported(op.type)
    if op.type == "Minimum" and _at_least(values[1], values[0], nodes):
        return [values[0]]  # As in Keras' count of bins, min(depth, max(depth, largest + 1)).
    if op.type == "IdentityN" or (op.type == "ReadVariableOp" and not live):
        return list(values)
    if op.type in _FROM_SHAPE_ALONE or not (live or op.op_def.is_stateful):
        return list(_run(op, [_sample(value, nodes) for value in values]))
    if op.type in _MOVES and len(live) == 1 and live[0] == (op.type == "Split"):
        return _moved(op, values, live[0], nodes)
    if op.type == "Einsum" and len(values) == 2:
        equation = op.get_attr("equation").decode()
        x, y = (node_of(value, nodes) for value in values)
        if (product := einsum.lower(equation, x, y, nodes)) is not None:
            return [product]
    if (described := _describe(op, values, nodes)) is None:
        raise Unsupported(op.type)
    kind, operands, details = described
    output = op.outputs[0]
    shape = output.shape
    if not shape.is_fully_defined():
        shape = _run(op, [_sample(value, nodes) for value in values])[0].shape
    inputs = [node_of(value, nodes) for value in operands]
    return [nodes.add(kind, inputs, shape, dtype_of(output), **details)]


def node_of(value: Value, nodes: Nodes) -> int:
    """The index of a node that gives `value`."""
    if isinstance(value, int):
        return value
    if value.dtype.kind not in "biufOS":
        raise Unsupported(f"{value.dtype} values")
    return nodes.constant(observations.plain(value))


def dtype_of(tensor: tf.Tensor) -> str:
    """The NumPy name of a tensor's type."""
    dtype = tensor.dtype
    usual = dtype.is_bool or dtype.is_integer or dtype.is_floating or dtype == tf.string
    if not usual or dtype == tf.bfloat16:
        raise Unsupported(f"{dtype.name} values")
    return np.dtype(dtype.as_numpy_dtype).name


def _read_table(op: tf.Operation, values: Sequence[Value], nodes: Nodes) -> Value:
    if op.type == "LookupTableSizeV2":
        return np.asarray(tf.raw_ops.LookupTableSizeV2(table_handle=values[0]).numpy())
    handle, x, default = values
    if isinstance(default, int) or (default.ndim and isinstance(x, int)):
        raise Unsupported("a table whose default is not one constant")
    if not isinstance(x, int):
        find = tf.raw_ops.LookupTableFindV2
        return np.asarray(find(table_handle=handle, keys=x, default_value=default).numpy())
    keys, results = substitutes.table_contents(handle, op.get_attr("Tin"), op.get_attr("Tout"))
    results = np.append(results, default.astype(results.dtype))
    settings = {"keys": observations.plain(keys), "values": observations.plain(results)}
    return nodes.add("find", [x], nodes[x]["shape"], dtype_of(op.outputs[0]), settings=settings)


def _at_least(index: Value, bound: Value, nodes: Nodes) -> bool:
    """Whether a node is the larger of the constant `bound` and another integer."""
    if not isinstance(index, int) or isinstance(bound, int):
        return False
    node = nodes[index]
    if node["op"] != "Maximum" or bound.dtype.kind != "i" or node["shape"] != list(bound.shape):
        return False
    return np.array_equal(nodes[node["inputs"][0]].get("value", ()), bound)


def _describe(
    op: tf.Operation, values: Sequence[Value], nodes: Nodes
) -> tuple[str, Sequence[Value], Node] | None:
    """The kind of node for an op, its operands and its details."""
    kind = _ALIASES.get(op.type, op.type)
    shapes = [_sample(value, nodes).shape for value in values]
    rank = len(shapes[0]) if shapes else 0

    def fixed(position: int) -> np.ndarray:
        value = values[position]
        if isinstance(value, int):
            raise Unsupported(f"{op.type} with a computed argument")
        return value

    def converted(position: int, shape: Sequence[int], dtype: str) -> Value:
        value = values[position]
        if isinstance(value, int):
            return nodes.add("convert", [value], shape, dtype)
        return value.astype(dtype).reshape(shape)

    if op.type == "BiasAdd" and op.get_attr("data_format") != b"NHWC":
        return None
    if op.type == "Select" and shapes[0] not in ((), shapes[1]):
        # Its condition chooses whole rows, where that of SelectV2 would broadcast from the end.
        condition = converted(0, [*shapes[0], *[1] * (len(shapes[1]) - 1)], "bool")
        return kind, [condition, *values[1:]], {}
    if kind in substitutes.BINCOUNTS:
        counted = [values[0], values[2]] if math.prod(shapes[2]) else [values[0]]
        if kind == "Bincount":
            counted[0] = converted(0, [math.prod(shapes[0])], "int32")
        # CategoryEncoding asserts that its input is in range before it asks for the bins.
        checks = [c for tensor in op.inputs[1].op.inputs for c in tensor.op.control_inputs]
        settings = {
            "depth": int(fixed(1)),
            "binary": kind == "DenseBincount" and op.get_attr("binary_output"),
            "name": op.name if any(check.type == "Assert" for check in checks) else None,
        }
        return "bincount", counted, {"settings": settings}
    if kind == "AsString" and op.inputs[0].dtype.is_integer and op.get_attr("width") < 0:
        return "spell", values, {}
    if kind == "StringToHashBucketFast":
        return "hash", values, {"settings": {"buckets": op.get_attr("num_buckets")}}
    if kind in _SAME_ELEMENTS:
        return "convert", values[:1], {}
    if kind == "LeakyRelu":
        return kind, values, {"settings": {"alpha": op.get_attr("alpha")}}
    if kind in ELEMENTWISE or kind in _WITHOUT_SETTINGS:
        return _WITHOUT_SETTINGS.get(kind, kind), values, {}
    if kind in REDUCTIONS:
        return kind, values[:1], {"axes": [int(axis) % rank for axis in fixed(1).ravel()]}
    if kind == "ArgMax":
        return "argmax", values[:1], {"axis": int(fixed(1)) % rank, "first": 0}
    if kind == "ArgMin":
        return "argmin", values[:1], {"settings": {"axis": int(fixed(1)) % rank}}
    if kind in ("MatMul", "BatchMatMulV2", "BatchMatMulV3"):
        flags = ("transpose_a", "transpose_b") if kind == "MatMul" else ("adj_x", "adj_y")
        x, y = map(op.get_attr, flags)
        # A quantized layer multiplies int8, and adds the products up in int32.
        wide = [converted(at, shapes[at], dtype_of(op.outputs[0])) for at in (0, 1)]
        return "matmul", wide, {"settings": {"transpose_x": x, "transpose_y": y}}
    if kind == "ConcatV2":
        return "concat", values[:-1], {"settings": {"axis": int(fixed(-1)) % rank}}
    if kind == "Pack":
        return "stack", values, {"settings": {"axis": op.get_attr("axis") % (rank + 1)}}
    if kind == "Bucketize":
        boundaries = np.array(op.get_attr("boundaries"), np.float32)
        if op.inputs[0].dtype == tf.float64:
            boundaries = boundaries.astype(np.float64)
        return "bucketize", values, {"settings": {"boundaries": boundaries}}
    if kind == "OneHot" and op.get_attr("axis") in (-1, rank):
        settings = {"depth": int(fixed(1)), "on": fixed(2), "off": fixed(3)}
        return "one_hot", values[:1], {"settings": settings}
    if kind in ("GatherV2", "ResourceGather") and not op.get_attr("batch_dims"):
        reached = nodes.reached_from([node_of(values[0], nodes)])
        shared = all(nodes[index]["op"] != "input" for index in reached)
        if shared and (kind == "ResourceGather" or int(fixed(2)) % rank == 0):
            return "lookup", values[:2], {"settings": {"name": op.name}}
    # Legacy Keras computes LayerNormalization this way, and scales it afterwards.
    normalizes = kind == "FusedBatchNormV3" and op.get_attr("is_training")
    if normalizes and (fixed(1) == 1).all() and not fixed(2).any():
        channel = op.get_attr("data_format").index(b"C")
        axes = [axis for axis in range(rank) if axis != channel]
        settings = {"axes": axes, "epsilon": op.get_attr("epsilon")}
        return "standardize", values[:1], {"settings": settings}
    return None


def _moved(op: tf.Operation, values: Sequence[Value], data: int, nodes: Nodes) -> list[Value]:
    """Learns where an op that only moves elements takes each from, by moving their indices."""
    source = node_of(values[data], nodes)
    samples = [_sample(value, nodes) for value in values]
    samples[data] = np.arange(samples[data].size).reshape(samples[data].shape)
    return [nodes.take(source, positions) for positions in _run(op, samples)]


def _sample(value: Value, nodes: Nodes) -> np.ndarray:
    if isinstance(value, int):
        dtype = nodes[value]["dtype"]
        return np.full(nodes[value]["shape"], b"" if dtype == "object" else 0, dtype)
    return value


def _run(op: tf.Operation, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    if not eager.can_run(op):
        raise Unsupported(op.type)
    return eager.run(op, arrays)
