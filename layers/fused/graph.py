"""Hands tensors and their tables to the evaluator, in the back end that holds the tensors."""

import contextlib
import contextvars
import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from tfops.encodings import Encoding, Zeros
from tfops.encodings.evaluation import plan
from tfops.encodings.evaluation.arrays import NUMPY
from tfops.layers.backend import precision, tensors
from tfops.layers.backend.framework import Array, is_tf_tensor, tf

# With fewer input values than this, compiling takes longer than it is likely to save.
COMPILE_FROM = 2**12
_MOST_GRAPHS = 32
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
        dtype = tensors.dtype_of(self.values)
        if dtype.kind not in "biufV" and not all(isinstance(e, Zeros) for e in self.encodings):
            raise ValueError(
                f"{self.label} must hold real numbers. Received {tensors.type_name(self.values)}. "
                "For text, give FeatureEncoder a layer such as `Category`, `StringLookup` or "
                "`Discard` in `ops`."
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


def restore_axes(encoded: Array, like: Array, axes: int | None, *last: int) -> Array:
    """Reshapes `encoded` to the first `axes` axes of `like`, or all if None, and then `last`."""
    has_rows = tensors.has_known_rank(like) and len(like.shape[:axes]) == 1
    if has_rows and last == (encoded.shape[-1],):
        return encoded
    if not is_tf_tensor(like):
        return tensors.reshape(encoded, (*like.shape[:axes], *last))
    known = like.shape[:axes].concatenate(last)
    if known.is_fully_defined():
        return tf.reshape(encoded, known)
    if known.rank and known.as_list().count(None) == 1 and 0 not in known.as_list():
        return tf.reshape(encoded, [size or -1 for size in known])
    restored = tf.reshape(encoded, tf.concat([tf.shape(like)[:axes], last], axis=0))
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
        for encoding in dict.fromkeys(block.encodings):
            precision.check_type(encoding, sources[at].dtype, block.label, block.guarded, is_narrow)
        given = {}  # What each function of the user's makes of the values is one more source.
        for position, encoding in enumerate(block.encodings):
            function = encoding.function
            if function and function not in given:
                given[function] = len(values)
                values.append(dataclasses.replace(block, values=values[at]).given(function))
                sources.append(sources[at]._replace(dtype=np.dtype(np.float32)))
            slots.append(plan.Slot(at, position, encoding.tables, function and given[function]))
    if not on_tensorflow:
        return tensors.native(plan.cached(ops, tuple(sources), tuple(slots))(values))
    sizes = [x.shape.num_elements() for x in values]
    is_large = None in sizes or sum(sizes) >= COMPILE_FROM
    compiles = may_compile and is_large and not tf.executing_eagerly()
    with tf.xla.experimental.jit_scope() if compiles else contextlib.nullcontext():
        encoded = plan.build(ops, sources, slots)(values)
    return see(blocks, encoded) if (see := observer.get()) else encoded


def same_rows(inputs: Sequence[Array], axes: int) -> bool:
    """Whether eager tensors agree in their first `axes` axes."""
    return len({x._shape_tuple()[:axes] for x in inputs}) <= 1


def run_traced(
    graphs: dict[Hashable, Any],
    key: Hashable,
    build: Callable[[Sequence[Array], bool], Array],
    inputs: Sequence[Array],
    free_axes: int,
) -> Array:
    """`build(inputs, may_compile)` on eager tensors, traced once for any first `free_axes` sizes.

    It stands in for `tf.function`, whose argument binding takes longer than encoding a small batch
    does, and so uses private methods of tensors and concrete functions.
    """
    shapes = [x._shape_tuple() for x in inputs]
    is_large = inputs[0]._num_elements() * len(inputs) >= COMPILE_FROM
    signature = tuple([(len(shape), shape[free_axes:]) for shape in shapes])
    key = key, is_large, signature, tuple([x._datatype_enum() for x in inputs])
    graph = graphs.get(key)
    if graph is None:
        specs = [
            tf.TensorSpec([None] * len(shape[:free_axes]) + list(shape[free_axes:]), x.dtype)
            for x, shape in zip(inputs, shapes, strict=True)
        ]
        function = tf.function(lambda *traced: build(traced, is_large), autograph=False)
        if len(graphs) >= _MOST_GRAPHS:
            graphs.clear()
        graph = graphs[key] = function.get_concrete_function(*specs)
    return graph._call_flat(list(inputs), graph.captured_inputs)


def _is_words(x: Array) -> bool:
    return isinstance(x, np.ndarray) and tensors.is_text(x)
