"""The range that each op allows for the inputs that it uses as indices."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfops.export import internals
from tfops.export.fake_arguments.inlining import Inlined

_DIVISIONS = ("FloorDiv", "FloorMod", "Div", "Mod", "TruncateDiv", "TruncateMod")


class Use(NamedTuple):
    """`low <= tensor <= high`, with both ends broadcast to the tensor's shape."""

    tensor: tf.Tensor
    low: Any
    high: Any
    # False where the range is a safe choice, and values outside it may be valid too.
    required: bool = True


def _sizes(tensor: tf.Tensor) -> np.ndarray:
    """A tensor's or variable's dimensions. One that depends on data counts as 1."""
    shape = tensor.shape
    if tensor.dtype == tf.resource:
        held = internals.held_by(tensor)
        shape = tf.TensorShape(held[0].shape if held else None)
    return np.array([1 if size is None else size for size in shape] if shape.rank else [], np.int64)


def uses(op: tf.Operation, graph: Inlined) -> Iterator[Use]:
    """What `op` asks of its inputs."""
    kind, inputs = op.type, list(op.inputs)
    if kind in ("Slice", "XlaDynamicSlice"):
        yield from _slice(graph, *inputs)
    elif kind == "XlaDynamicUpdateSlice":
        yield _start(inputs[2], inputs[0], _sizes(inputs[1]))
    elif kind in ("StridedSlice", "TensorStridedSliceUpdate", "ResourceStridedSliceAssign"):
        yield from _strided_slice(op)
    elif kind == "GatherV2":
        axis = graph.constant(inputs[2])
        if axis is None:
            yield Use(inputs[2], 0, len(_sizes(inputs[0])) - 1, required=False)
        yield _along(inputs[1], inputs[0], axis)
    elif kind == "ResourceGather":
        yield _along(inputs[1], inputs[0], op.get_attr("batch_dims"))
    elif kind == "ScatterNd":
        shape = graph.constant(inputs[2])
        yield _coordinates(inputs[0], _sizes(op.outputs[0]) if shape is None else shape)
    elif kind.startswith(("GatherNd", "ResourceGatherNd", "TensorScatter", "ResourceScatterNd")):
        yield _coordinates(inputs[1], _sizes(inputs[0]))
    elif kind == "Gather" or kind.startswith(("ResourceScatter", "Inplace")):
        yield _along(inputs[1], inputs[0], 0)
    elif kind.startswith("UnsortedSegment"):
        yield _along(inputs[1], op.outputs[0], 0)
    elif kind.startswith("SparseSegment") and "Grad" not in kind:
        yield _along(inputs[1], inputs[0], 0)
    elif kind == "SparseSoftmaxCrossEntropyWithLogits":
        yield _along(inputs[1], inputs[0], -1)
    elif kind == "OneHot":
        yield _along(inputs[0], op.outputs[0], op.get_attr("axis"))._replace(required=False)
    elif kind == "TopKV2":
        yield Use(inputs[1], 0, _along(inputs[1], inputs[0], -1).high + 1)
    elif kind in _DIVISIONS and inputs[1].dtype.is_integer:
        yield Use(inputs[1], 1, np.inf, required=False)


def _along(index: tf.Tensor, operand: tf.Tensor, axis: Any) -> Use:
    sizes = _sizes(operand)
    if not sizes.size:
        return Use(index, 0, 0, required=False)
    if axis is None:
        return Use(index, 0, sizes.min() - 1, required=False)
    known = operand.dtype == tf.resource or operand.shape[int(axis)] is not None
    return Use(index, 0, sizes[int(axis)] - 1, required=known)


def _coordinates(index: tf.Tensor, sizes: np.ndarray) -> Use:
    depth = index.shape[-1] if index.shape.rank else None
    if depth is None or len(sizes) < depth:
        return Use(index, 0, 0, required=False)
    return Use(index, 0, sizes[:depth] - 1)


def _start(start: tf.Tensor, operand: tf.Tensor, window: np.ndarray) -> Use:
    if operand.shape.rank != len(window):
        return Use(start, 0, 0, required=False)
    known = [size is not None for size in operand.shape]
    return Use(start, 0, np.where(known, _sizes(operand) - window, 0))


def _slice(graph: Inlined, operand: tf.Tensor, start: tf.Tensor, size: tf.Tensor) -> Iterator[Use]:
    window = graph.constant(size)
    first = graph.constant(start)
    sizes = _sizes(operand)
    if window is not None:
        # A size of -1 takes the rest; starting inside keeps that from being empty.
        yield _start(start, operand, np.where(window < 0, np.minimum(sizes, 1), window))
    elif not sizes.size:
        yield from (Use(each, 0, 0, required=False) for each in (start, size))
    elif first is not None:
        yield Use(size, 0, sizes - first)
    else:
        # Part of the size may be constant. The other dimensions are shared out.
        partly = tf.get_static_value(size, partial=True)
        parts = [None] * len(sizes) if partly is None else partly
        room = [n - n // 2 if part is None else part for n, part in zip(sizes, parts, strict=True)]
        yield Use(start, 0, sizes - np.maximum(room, 0), required=False)
        yield Use(size, 0, room, required=False)


def _strided_slice(op: tf.Operation) -> Iterator[Use]:
    """`x[i]` needs i in range. `x[i:j]` takes any i and j, but those in range select something."""
    operand, begin, end, strides = list(op.inputs)[:4]
    sizes, count = _sizes(operand), begin.shape.num_elements()
    if not sizes.size or not count:
        return
    ellipsis, new, single = (
        (op.get_attr(f"{name}_mask") >> np.arange(count)) & 1 == 1
        for name in ("ellipsis", "new_axis", "shrink_axis")
    )
    spans = np.where(ellipsis, len(sizes) - np.sum(~new & ~ellipsis), ~new)
    size = sizes[np.minimum(np.cumsum(spans) - spans, len(sizes) - 1)]
    yield Use(begin, np.where(single, -size, -np.inf), np.where(single, size - 1, np.inf))
    yield Use(begin, 0, size - 1, required=False)
    yield Use(end, 0, size, required=False)
    yield Use(strides, 1, size, required=False)
