"""Sorts input columns into groups that share their ops, and puts the results back in order."""

import contextlib
import dataclasses
import itertools
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.encodings import Definition, Piecewise, Quantile, Raw, Zeros
from tfops.encodings.scale import Scale
from tfops.layers.fused import buckets, keys, lines

# With fewer input values than this, compiling takes longer than it is likely to save.
COMPILE_FROM = 2**12
_PASS_THROUGH = {"BroadcastTo", "Cast", "ExpandDims", "Identity", "Reshape", "Squeeze"}


@dataclasses.dataclass(frozen=True)
class Block:
    """A tensor of [rows, len(definitions)], or of [rows] with one definition."""

    values: tf.Tensor
    definitions: Sequence[Definition]
    label: str = "The input"

    def __post_init__(self) -> None:
        dtype = self.values.dtype
        numeric = dtype.is_floating or dtype.is_integer or dtype.is_bool
        if not numeric and not all(isinstance(each, Zeros) for each in self.definitions):
            raise ValueError(
                f"{self.label} must hold real numbers. Received {dtype.name}. For text, give "
                "FeatureEncoder a layer such as `StringLookup` or `Discard` in `ops`."
            )


@dataclasses.dataclass(frozen=True)
class _Column:
    block: int
    position: int
    definition: Any
    buckets: buckets.Buckets | None


def is_constant(x: tf.Tensor) -> bool:
    """Whether `x` is known while the graph is built."""
    while tf.is_symbolic_tensor(x) and x.op.type in _PASS_THROUGH:
        x = x.op.inputs[0]
    return not tf.is_symbolic_tensor(x) or x.op.type == "Const"


def encode_each(x: tf.Tensor, definitions: Sequence[Definition], may_compile: bool) -> tf.Tensor:
    """Columns on a new last axis. With several definitions, each has a slot of x's last axis."""
    flat = tf.reshape(x, [-1, len(definitions)])
    encoded = encode([Block(flat, definitions)], may_compile)
    return restore_axes(encoded, x, x.shape.rank, len(definitions[0].names))


def restore_axes(encoded: tf.Tensor, like: tf.Tensor, axes: int | None, width: int) -> tf.Tensor:
    """Reshapes `encoded` to the first `axes` axes of `like`, then `width`."""
    known = like.shape[:axes].concatenate([width])
    if axes == 1 and encoded.shape[-1] == width:
        return encoded
    if known.is_fully_defined():
        return tf.reshape(encoded, known)
    if known.rank and known.as_list().count(None) == 1 and 0 not in known.as_list():
        return tf.reshape(encoded, [size or -1 for size in known])
    restored = tf.reshape(encoded, tf.concat([tf.shape(like)[:axes], [width]], axis=0))
    restored.set_shape(known)
    return restored


def encode(blocks: Sequence[Block], may_compile: bool) -> tf.Tensor:
    """The columns of all blocks, in order, as [rows, width].

    The ops are marked for XLA rather than wrapped in a compiled function. So Grappler and
    the TFLite converter see plain ops, and TensorFlow stops compiling by itself when every
    batch has a new size.
    """
    columns = _columns(blocks)
    integers = [each for each in columns if not blocks[each.block].values.dtype.is_floating]
    direct = buckets.choose_direct(list(dict.fromkeys(c.buckets for c in integers if c.buckets)))
    # Constants stay apart from inputs, so that Grappler can fold them.
    constant = [is_constant(block.values) for block in blocks]
    groups: dict[Hashable, list[int]] = {}
    for at, column in enumerate(columns):
        kind = _kind(column.definition), column.buckets in direct
        source = blocks[column.block].values.dtype, constant[column.block]
        groups.setdefault((kind, source), []).append(at)

    sizes = [block.values.shape.num_elements() for block in blocks]
    large = None in sizes or sum(sizes) >= COMPILE_FROM
    compiled = may_compile and large and not tf.executing_eagerly()
    pieces: dict[int, tf.Tensor] = {}
    with tf.xla.experimental.jit_scope() if compiled else contextlib.nullcontext():
        for members in groups.values():
            group = [columns[at] for at in members]
            encoded = _encode_group(blocks, group, group[0].buckets in direct)
            runs = _runs(members)
            widths = [sum(len(columns[at].definition.names) for at in run) for run in runs]
            parts = tf.split(encoded, widths, axis=1) if len(runs) > 1 else [encoded]
            pieces.update(zip((run[0] for run in runs), parts, strict=True))
        if len(pieces) > 1:
            return tf.concat([pieces[at] for at in sorted(pieces)], axis=1)
    return pieces[0] if pieces else tf.zeros([tf.shape(blocks[0].values)[0], 0])


def _columns(blocks: Sequence[Block]) -> list[_Column]:
    steps: dict[tuple[Definition, tf.DType], buckets.Buckets] = {}
    columns = []
    for index, block in enumerate(blocks):
        for position, definition in enumerate(block.definitions):
            key = definition, block.values.dtype
            if key not in steps and isinstance(definition, Quantile) and definition.with_quantile:
                _warn_if_narrowed(definition, block)
                steps[key] = buckets.Buckets.of(definition, block.values.dtype)
            if definition.names:
                columns.append(_Column(index, position, definition, steps.get(key)))
    return columns


def _warn_if_narrowed(definition: Quantile, block: Block) -> None:
    """Keras casts a model's inputs to the type of its Input, which is float32 by default."""
    dtype, edges = block.values.dtype, definition.edges
    if not dtype.is_floating or dtype == tf.float64 or definition.round_edges:
        return
    with np.errstate(over="ignore", invalid="ignore"):
        lost = edges[edges.astype(dtype.as_numpy_dtype).astype(edges.dtype) != edges]
    if lost.size and np.abs(lost).max() <= 2**64 and (edges == np.round(edges)).all():
        warnings.warn(
            f"{block.label} is {dtype.name}, which cannot hold the edge {int(lost[0])}. If the "
            'values are integers, keep them so, as with `keras.Input(..., dtype="int64")`.',
            RuntimeWarning,
            stacklevel=2,
        )


def _kind(definition: Definition) -> Hashable:
    if isinstance(definition, Quantile):
        return Quantile, definition.names, definition.preprocessing
    return type(definition).__name__


def _runs(numbers: Sequence[int]) -> list[list[int]]:
    """Splits rising numbers wherever they skip one."""
    by_gap = itertools.groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0])
    return [[number for _, number in run] for _, run in by_gap]


def _side_by_side(blocks: Sequence[Block], group: Sequence[_Column]) -> tf.Tensor:
    """The group's inputs as one tensor of [rows, len(group)]."""
    parts = []
    for index, columns in itertools.groupby(group, key=lambda column: column.block):
        block, positions = blocks[index], [column.position for column in columns]
        values = keys.widen(block.values)
        whole = len(positions) == len(block.definitions)
        parts.append(values if whole else _select(values, positions))
    if len(parts) > 1 and all(part.shape.rank == 1 for part in parts):
        return _rearrange(tf.stack, parts)
    parts = [tf.expand_dims(part, 1) if part.shape.rank == 1 else part for part in parts]
    return _rearrange(tf.concat, parts) if len(parts) > 1 else parts[0]


def _select(x: tf.Tensor, positions: Sequence[int]) -> tf.Tensor:
    return _rearrange(lambda parts, axis: tf.gather(parts[0], positions, axis=axis), [x])


def _rearrange(op: Callable[..., tf.Tensor], parts: Sequence[tf.Tensor]) -> tf.Tensor:
    """`op` along axis 1. TFLite can move float64 and uint64 only in the guise of int64."""
    if parts[0].dtype not in (tf.float64, tf.uint64):
        return op(parts, axis=1)
    return tf.bitcast(op([tf.bitcast(part, tf.int64) for part in parts], axis=1), parts[0].dtype)


def _encode_group(blocks: Sequence[Block], group: Sequence[_Column], direct: bool) -> tf.Tensor:
    first = group[0].definition
    width = sum(len(column.definition.names) for column in group)
    if isinstance(first, Zeros):
        return tf.zeros([tf.shape(blocks[group[0].block].values)[0], width])
    x = _side_by_side(blocks, group)
    if isinstance(first, Raw):
        return lines.to_float32(x)
    if isinstance(first, Piecewise):
        return _piecewise(x, [column.definition for column in group])
    parts = []
    if first.with_quantile:
        features = [column.buckets for column in group if column.buckets]
        parts.append((buckets.look_up if direct else buckets.bisect)(x, features))
    if first.with_z_score:
        z = lines.z_score(x, [column.definition.scale for column in group], first.preprocessing)
        parts.append(tf.expand_dims(z, 2))
    if first.with_missing:
        parts.append(tf.expand_dims(tf.cast(lines.is_missing(x), tf.float32), 2))
    # XLA makes this concatenation and all that feeds it a single loop.
    return tf.reshape(tf.concat(parts, axis=2), [-1, width])


def _piecewise(x: tf.Tensor, definitions: Sequence[Piecewise]) -> tf.Tensor:
    sources: list[int] = []
    ramps: list[Scale] = []
    flags: list[bool] = []
    for position, definition in enumerate(definitions):
        sources += [position] * len(definition.names)
        ramps += definition.ramps + definition.ramps[:1] * definition.with_missing
        flags += [name == "missing" for name in definition.names]
    x = _select(x, sources)
    encoded = lines.ramps(x, ramps)
    if any(flags):
        encoded = tf.where(flags, tf.cast(lines.is_missing(x), tf.float32), encoded)
    return encoded
