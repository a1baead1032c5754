"""Hands tensors and their tables to the evaluator, in the back end that holds the tensors."""

import contextlib
import contextvars
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfops.encodings import Encoding, Zeros
from tfops.encodings.evaluation import plan
from tfops.encodings.evaluation.arrays import NUMPY, Array
from tfops.layers.backend import precision, tensors
from tfops.layers.backend.framework import (
    is_tf_tensor,
    tf,
)

# With fewer input values than this, compiling takes longer than it is likely to save.
COMPILE_FROM = 2**12
_PASS_THROUGH = {"BroadcastTo", "Cast", "ExpandDims", "Identity", "Reshape", "Squeeze"}


@dataclasses.dataclass(frozen=True)
class Block:
    """A tensor of [rows, len(encodings)], or of [rows] with one encoding.

    Attributes:
        names: The feature's name, or a name for each column.
        guarded: Whether to refuse values whose type cannot tell the edges apart. Only a direct
            call on edges that were typed in is taken as it comes.
    """

    values: Array
    encodings: Sequence[Encoding]
    names: Sequence[str] = ("",)
    label: str = "The input"
    guarded: bool = False

    def __post_init__(self) -> None:
        dtype = tensors.ops_of(self.values).dtype(self.values)
        if dtype.kind not in "biufV" and not all(isinstance(e, Zeros) for e in self.encodings):
            raise ValueError(
                f"{self.label} must hold real numbers. Received "
                f"{'string' if tensors.is_text(self.values) else dtype.name}. For text, give "
                "FeatureEncoder a layer such as `Category`, `StringLookup` or `Discard` in `ops`."
            )

    def given(self, function: Callable[[Array], Array]) -> Array:
        """What a user's function makes of the values."""
        ops = tensors.ops_of(self.values)
        return ops.cast(function(ops.cast(self.values, np.float32)), np.float32)


# The exporter sets this to see each result, which it may replace, beside the blocks behind it.
observer: contextvars.ContextVar[Callable[[Sequence[Block], Array], Array] | None]
observer = contextvars.ContextVar("observer", default=None)


def is_constant(x: Array) -> bool:
    """Whether `x` is known while a TensorFlow graph is built."""
    if not is_tf_tensor(x):
        return True
    while tf.is_symbolic_tensor(x) and x.op.type in _PASS_THROUGH:
        x = x.op.inputs[0]
    return not tf.is_symbolic_tensor(x) or x.op.type == "Const"


def restore_axes(encoded: Array, like: Array, axes: int | None, width: int) -> Array:
    """Reshapes `encoded` to the first `axes` axes of `like`, or all if None, then `width`."""
    if encoded.shape[-1] == width and tensors.has_known_rank(like) and len(like.shape[:axes]) == 1:
        return encoded
    if not is_tf_tensor(like):
        return tensors.reshape(encoded, (*like.shape[:axes], width))
    known = like.shape[:axes].concatenate([width])
    if known.is_fully_defined():
        return tf.reshape(encoded, known)
    if known.rank and known.as_list().count(None) == 1 and 0 not in known.as_list():
        return tf.reshape(encoded, [size or -1 for size in known])
    restored = tf.reshape(encoded, tf.concat([tf.shape(like)[:axes], [width]], axis=0))
    restored.set_shape(known)
    return restored


def encode(blocks: Sequence[Block], may_compile: bool) -> Array:
    """The columns of all blocks' tables, in order, as [rows, width].

    TensorFlow's ops are marked for XLA rather than wrapped in a compiled function. So Grappler
    and the TFLite converter see plain ops, and TensorFlow stops compiling by itself when every
    batch has a new size.
    """
    values = [block.values for block in blocks]
    if not all(isinstance(x, np.ndarray) for x in values):
        values = [tensors.native(np.zeros(x.shape, "f4") if _is_words(x) else x) for x in values]
    ops = tensors.ops_of(values[0])
    sources = [
        plan.Source(ops.dtype(x), len(block.encodings), is_constant(x))
        for x, block in zip(values, blocks, strict=True)
    ]
    on_tensorflow = is_tf_tensor(values[0])
    is_narrow = ops is not NUMPY and not on_tensorflow and precision.is_narrow()
    slots = []
    for at, block in enumerate(blocks):
        given: dict[Any, int | None] = {None: None}
        for position, encoding in enumerate(block.encodings):
            if encoding.function and encoding.function not in given:
                given[encoding.function] = len(values)
                values.append(
                    dataclasses.replace(block, values=values[at]).given(encoding.function)
                )
                sources.append(sources[at]._replace(dtype=np.dtype(np.float32)))
            slots.append(plan.Slot(at, position, encoding.tables, given[encoding.function]))
        for encoding in dict.fromkeys(block.encodings):
            precision.check_type(encoding, sources[at].dtype, block.label, block.guarded, is_narrow)
    if ops is NUMPY:
        return tensors.native(plan.cached(ops, tuple(sources), tuple(slots))(values))
    if not on_tensorflow:
        return ops.plan(  # type: ignore[attr-defined]
            tuple(sources), tuple(slots)
        )(values)
    sizes = [x.shape.num_elements() for x in values]
    large = None in sizes or sum(sizes) >= COMPILE_FROM
    compiled = may_compile and large and not tf.executing_eagerly()
    with tf.xla.experimental.jit_scope() if compiled else contextlib.nullcontext():
        encoded = plan.build(ops, sources, slots)(values)
    return see(blocks, encoded) if (see := observer.get()) else encoded


def _is_words(x: Array) -> bool:
    return isinstance(x, np.ndarray) and tensors.is_text(x)
