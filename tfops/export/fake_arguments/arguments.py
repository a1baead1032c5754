"""Chooses shapes for a function's inputs and draws their values."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.export import internals
from tfops.export.fake_arguments import ranges, sort_keys
from tfops.export.fake_arguments.inlining import NO_DATA, Inlined
from tfops.export.fake_arguments.ranges import Range
from tfops.export.type_names import Concrete

_OPEN_SIZE = 4
_MAX_OTHER_SIZES = 8
_MAX_GUESSED_ELEMENTS = 1 << 24
# Integers that nothing bounds are drawn from this many values.
_FREE_VALUES = 100

# An array for each input, or a tensor or variable that stands in for one.
Arguments = list[Any]


def fake_arguments(concrete_fn: Concrete, seed: int = 0) -> Arguments:
    """Valid inputs for a `ConcreteFunction`: one NumPy array for each flat input, in order.

    >>> import tensorflow as tf
    >>> from tfops.export import fake_arguments
    >>> lookup = tf.function(lambda i: tf.gather([10.0, 20.0, 30.0], i))
    >>> (index,) = fake_arguments(lookup.get_concrete_function(tf.TensorSpec([5], tf.int32)))
    >>> bool(index.max() < 3)
    True

    An index is in range for every op that uses it, and sort keys have no duplicates. A
    resource or variant input gets a tensor or variable to stand in for it, not an array.

    Args:
        concrete_fn: The function, from `get_concrete_function` or `specialize`.
        seed: The same seed gives the same values.

    Raises:
        ValueError: if no value is valid. The message names the ops that conflict.
    """
    if not hasattr(concrete_fn, "captured_inputs"):
        raise ValueError(
            "`concrete_fn` must be a ConcreteFunction, from `get_concrete_function` or "
            f"`export.specialize`. Received {type(concrete_fn).__name__}."
        )
    return draws(concrete_fn, seed, 1)[0]


def draws(function: Concrete, seed: int, count: int) -> list[Arguments]:
    """Several sets of fake arguments, from one reading of the graph."""
    parameters = function.inputs[: len(function.inputs) - len(function.captured_inputs)]
    attempts: list[list[Arguments] | ValueError] = []
    for size in _open_sizes(function, parameters):
        graph = Inlined(function, [_shape(tensor.shape, size) for tensor in parameters])
        try:
            drawn = list(itertools.islice(_drawn(function, graph, seed), count))
        except ValueError as error:
            attempts.append(error)
            continue
        if graph.shapes_fit:
            return drawn
        attempts.append(drawn)
    if isinstance(attempts[0], ValueError):
        raise attempts[0]
    return attempts[0]


def _shape(shape: tf.TensorShape, open_size: int) -> list[int]:
    return [open_size if size is None else size for size in shape] if shape.rank else []


def _open_sizes(function: Concrete, parameters: Sequence[tf.Tensor]) -> Iterator[int]:
    """Sizes to try for `None` dimensions: a small one, then those that the graph mentions."""
    yield _OPEN_SIZE
    if all(tensor.shape.is_fully_defined() for tensor in parameters):
        return
    tensors = [tensor for op in function.graph.get_operations() for tensor in op.outputs]
    mentioned = {size for tensor in tensors if tensor.shape.rank for size in tensor.shape if size}
    for size in [*sorted(mentioned - {_OPEN_SIZE})[-_MAX_OTHER_SIZES:], 64, 1024]:
        shapes = [_shape(tensor.shape, size) for tensor in parameters]
        if max(np.prod(shape, dtype=float) for shape in shapes) <= _MAX_GUESSED_ELEMENTS:
            yield size


def _drawn(function: Concrete, graph: Inlined, seed: int) -> Iterator[Arguments]:
    """One set of arguments after another."""
    random = np.random.default_rng(seed)
    names = [tensor.op.name for tensor in function.inputs]
    required = ranges.input_ranges(graph, cautious=False)
    cautious = ranges.input_ranges(graph, cautious=True)
    settled = [
        _settle(tensor, name, needed, safe) if safe and tensor.dtype not in NO_DATA else None
        for tensor, name, needed, safe in zip(graph.inputs, names, required, cautious, strict=False)
    ]
    sorts = sort_keys.find(graph)
    specs = tf.nest.flatten(function.structured_input_signature)
    has_variables = any(type(spec).__name__ == "VariableSpec" for spec in specs)
    while True:
        values = []
        for tensor, bounds in zip(graph.inputs, settled, strict=True):
            values.append(_free(tensor.dtype, tensor.shape.num_elements(), random))
            if bounds:
                _bound(values[-1], bounds, random)
        sort_keys.make_distinct(sorts, values, required, names, random)
        yield [
            _stand_in(t, has_variables, random) if t.dtype in NO_DATA else flat.reshape(t.shape)
            for t, flat in zip(graph.inputs, values, strict=True)
        ]


def _free(dtype: tf.DType, size: int, random: np.random.Generator) -> np.ndarray:
    if dtype in NO_DATA:
        return np.empty(0)
    if dtype == tf.string:
        return random.integers(_FREE_VALUES, size=size).astype(bytes).astype(object)
    values: np.ndarray
    if dtype.is_floating:
        values = random.standard_normal(size)
    elif dtype.is_complex:
        values = random.standard_normal(2 * size).view(np.complex128)
    else:
        values = random.integers(2 if dtype.is_bool else _FREE_VALUES, size=size)
    return values.astype(dtype.as_numpy_dtype)


def _settle(tensor: tf.Tensor, name: str, needed: Range | None, safe: Range) -> Range:
    """The safe range of each element, or the required one where the safe one is empty."""
    needed = needed or Range.of(safe.low.size)
    fits = Range.of(1, *ranges.type_range(tensor.dtype), f"its type, {tensor.dtype.name},")
    bounded = np.flatnonzero(np.isfinite(safe.low) | np.isfinite(safe.high))
    one_sided = np.isinf(safe.low) | np.isinf(safe.high)
    for each in (needed, safe):
        each.narrow(fits, np.zeros_like(bounded), bounded)
    for element in np.flatnonzero(needed.low > needed.high)[:1]:
        index = [int(i) for i in np.unravel_index(element, tensor.shape)]
        low, high = needed.low_cause[element], needed.high_cause[element]
        raise ValueError(
            f"No valid value for {name!r}{index or ''}: {low} needs at least "
            f"{int(needed.low[element])}, and {'also' if high == low else high} at most "
            f"{int(needed.high[element])}."
        )
    usable = safe.low <= safe.high
    low = np.where(usable, safe.low, needed.low)
    high = np.where(usable, safe.high, needed.high)
    # A negative index counts from the end in some ops only, so it is the last resort.
    low = np.where(high >= 0, np.maximum(low, 0), low)
    low = np.where(one_sided & (high < 0), np.maximum(low, high - _FREE_VALUES), low)
    is_open = one_sided | ~usable & (high > 2**30)
    high = np.where(is_open, np.minimum(high, low + _FREE_VALUES), high)
    low[np.setdiff1d(np.arange(low.size), bounded)] = -np.inf
    return safe.between(low, high)


def _bound(flat: np.ndarray, bounds: Range, random: np.random.Generator) -> None:
    bounded = np.isfinite(bounds.low)
    low, high = (np.minimum(end[bounded], 2**63 - 1) for end in (bounds.low, bounds.high))
    flat[bounded] = random.integers(low.astype(np.int64), high.astype(np.int64), endpoint=True)


def _stand_in(tensor: tf.Tensor, variable: bool, random: np.random.Generator) -> Any:
    """A fresh variable, or its handle, for a resource; an empty optional for a variant."""
    if tensor.dtype == tf.variant:
        return tf.raw_ops.OptionalNone()
    held = internals.held_by(tensor)
    reads = [op for op in tensor.consumers() if "dtype" in op.node_def.attr]
    if held:
        dtype = tf.as_dtype(held[0].dtype)
        shape = _shape(tf.TensorShape(held[0].shape), _OPEN_SIZE)
    else:
        dtype = reads[0].get_attr("dtype") if reads else tf.float32
        shape = []
    fresh = tf.Variable(_free(dtype, int(np.prod(shape)), random).reshape(shape))
    return fresh if variable and held else fresh.handle
