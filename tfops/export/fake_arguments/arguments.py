"""Chooses shapes for a function's inputs and draws their values."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.export import internals
from tfops.export.fake_arguments import ranges, sort_keys
from tfops.export.fake_arguments.inlining import NO_DATA, Inlined

_OPEN_SIZE = 4
_MAX_OTHER_SIZES = 8
_MAX_GUESSED_ELEMENTS = 1 << 24
# Integers that nothing bounds are drawn from this many values.
_FREE_VALUES = 100


def fake_arguments(concrete_fn: Any, seed: int = 0) -> list[Any]:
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
    parameters = concrete_fn.inputs[: len(concrete_fn.inputs) - len(concrete_fn.captured_inputs)]
    fallback: list[Any] | ValueError | None = None
    for size in _open_sizes(concrete_fn, parameters):
        graph = Inlined(concrete_fn, [_shape(tensor.shape, size) for tensor in parameters])
        try:
            arguments = _draw(concrete_fn, graph, np.random.default_rng(seed))
        except ValueError as error:
            fallback = error if fallback is None else fallback
            continue
        if graph.shapes_fit:
            return arguments
        fallback = arguments if fallback is None else fallback
    if isinstance(fallback, ValueError):
        raise fallback
    return fallback or []


def _shape(shape: tf.TensorShape, open_size: int) -> list[int]:
    return [open_size if size is None else size for size in shape] if shape.rank else []


def _open_sizes(function: Any, parameters: Sequence[tf.Tensor]) -> Iterator[int]:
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


def _draw(function: Any, graph: Inlined, random: np.random.Generator) -> list[Any]:
    names = [tensor.op.name for tensor in function.inputs]
    required = ranges.input_ranges(graph, cautious=False)
    cautious = ranges.input_ranges(graph, cautious=True)
    values = []
    for tensor, name, needed, safe in zip(graph.inputs, names, required, cautious, strict=False):
        size = tensor.shape.num_elements()
        flat = _free(tensor.dtype, size, random)
        if safe and tensor.dtype not in NO_DATA:
            _bound(flat, _settle(tensor, name, needed or ranges.Range.of(size), safe), random)
        values.append(flat)
    sort_keys.make_distinct(sort_keys.find(graph), values, required, names, random)

    specs = tf.nest.flatten(function.structured_input_signature, expand_composites=False)
    has_variables = any(type(spec).__name__ == "VariableSpec" for spec in specs)
    return [
        _stand_in(tensor, has_variables, random)
        if tensor.dtype in NO_DATA
        else flat.reshape(tensor.shape)
        for tensor, flat in zip(graph.inputs, values, strict=True)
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


def _settle(tensor: tf.Tensor, name: str, needed: ranges.Range, safe: ranges.Range) -> ranges.Range:
    """The safe range of each element, or the required one where the safe one is empty."""
    fits = ranges.Range.of(1, *ranges.type_range(tensor.dtype), f"its type, {tensor.dtype.name},")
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
    low, high = np.where(usable, safe.low, needed.low), np.where(usable, safe.high, needed.high)
    # A negative index counts from the end in some ops only, so it is the last resort.
    low = np.where(high >= 0, np.maximum(low, 0), low)
    low = np.where(one_sided & (high < 0), np.maximum(low, high - _FREE_VALUES), low)
    high = np.where(
        one_sided | ~usable & (high > 2**30), np.minimum(high, low + _FREE_VALUES), high
    )
    low[np.setdiff1d(np.arange(low.size), bounded)] = -np.inf
    return safe.between(low, high)


def _bound(flat: np.ndarray, bounds: ranges.Range, random: np.random.Generator) -> None:
    bounded = np.isfinite(bounds.low)
    low, high = (np.minimum(end[bounded], 2**63 - 1) for end in (bounds.low, bounds.high))
    flat[bounded] = random.integers(low.astype(np.int64), high.astype(np.int64), endpoint=True)


def _stand_in(tensor: tf.Tensor, variable: bool, random: np.random.Generator) -> Any:
    """A fresh variable, or its handle, for a resource; an empty optional for a variant."""
    if tensor.dtype == tf.variant:
        return tf.raw_ops.OptionalNone()
    held = internals.held_by(tensor)
    reads = [op for op in tensor.consumers() if "dtype" in op.node_def.attr]
    dtype = (
        tf.as_dtype(held[0].dtype) if held else reads[0].get_attr("dtype") if reads else tf.float32
    )
    shape = _shape(tf.TensorShape(held[0].shape), _OPEN_SIZE) if held else []
    fresh = tf.Variable(_free(dtype, int(np.prod(shape)), random).reshape(shape))
    return fresh if variable and held else fresh.handle
