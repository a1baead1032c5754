"""Follows elements backwards through ops that only move them, such as reshapes and slices."""

import numpy as np
import tensorflow as tf

from tfops.export import eager
from tfops.export.fake_arguments import inlining

_KEEP_ORDER = {
    *("Identity", "StopGradient", "PreventGradient", "Snapshot", "EnsureShape", "CheckNumerics"),
    *("Reshape", "Squeeze", "ExpandDims", "XlaSharding"),
}
_FIRST = slice(1)
# The inputs whose elements an op moves. Its other inputs say where to.
_MOVED = {
    **dict.fromkeys(("Transpose", "ReverseV2", "Roll", "Tile", "BroadcastTo", "Pad"), _FIRST),
    **dict.fromkeys(("Slice", "StridedSlice", "Unpack", "SplitV", "GatherV2", "GatherNd"), _FIRST),
    "Split": slice(1, 2),
    "Fill": slice(1, 2),
    "Pack": slice(None),
    "ConcatV2": slice(-1),
}

# An input of an op, some flat positions in the op's output, and where in the input each was.
Origin = tuple[tf.Tensor, np.ndarray, np.ndarray]


def moved_inputs(tensor: tf.Tensor) -> list[tf.Tensor]:
    """The inputs whose elements make up `tensor`; none if its op computes new values."""
    op = tensor.op
    if op.type == "IdentityN":
        return [op.inputs[tensor.value_index]]
    return list(op.inputs)[_FIRST if op.type in _KEEP_ORDER else _MOVED.get(op.type, slice(0))]


def origins(tensor: tf.Tensor, graph: inlining.Inlined) -> list[Origin] | None:
    """Where each element of `tensor` came from, or None if that is not known before a run."""
    op, moved = tensor.op, moved_inputs(tensor)
    if not moved or not all(each.shape.is_fully_defined() for each in (tensor, *moved)):
        return None
    if op.type not in _MOVED:
        everywhere = np.arange(tensor.shape.num_elements())
        return [(moved[0], everywhere, everywhere)]

    # The op itself tells, when it is run on the elements' numbers. Padding gives 0.
    inputs: list[np.ndarray | None] = [None] * len(op.inputs)
    firsts = np.cumsum([1, *(each.shape.num_elements() for each in moved)])
    positions = range(len(inputs))[_MOVED[op.type]]
    for position, each, first, end in zip(positions, moved, firsts, firsts[1:], strict=False):
        inputs[position] = np.arange(first, end, dtype=np.int64).reshape(each.shape)
    inputs = [graph.constant(t) if v is None else v for t, v in zip(op.inputs, inputs, strict=True)]
    if any(each is None for each in inputs):
        return None
    numbers = eager.run(op, inputs)[tensor.value_index].ravel()
    found = []
    for each, first, end in zip(moved, firsts, firsts[1:], strict=False):
        here = np.flatnonzero((numbers >= first) & (numbers < end))
        found.append((each, here, numbers[here] - first))
    return found


def broadcast(source: tf.Tensor, result: tf.Tensor) -> Origin | None:
    """The origin of each element of an elementwise op's `result` in its input `source`."""
    if not (source.shape.is_fully_defined() and result.shape.is_fully_defined()):
        return None
    numbers = np.arange(source.shape.num_elements()).reshape(source.shape)
    spread = np.broadcast_to(numbers, result.shape).ravel()
    return source, np.arange(spread.size), spread
