"""Checks a FeatureEncoder's inputs and lays each feature out as [rows, elements]."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import tensorflow as tf

from tfops.encodings.evaluation.arrays import Array
from tfops.formats import arguments
from tfops.layers.backend import tensors
from tfops.layers.backend.framework import keras
from tfops.layers.backend.tensors import shape_of
from tfops.layers.fused import graph


def nearest(name: object, known: Iterable[str]) -> str:
    """A sentence that names the most similar of `known`, if there are any."""
    return arguments.nearest(name, known, "The nearest known name is {}.")


def check_names(given: Collection[str], known: Collection[str], needed: Iterable[str]) -> None:
    """Refuses an input that the encoder does not know, and the lack of one that it needs."""
    missing = [name for name in needed if name not in given]
    for name in given:
        if name not in known:
            raise ValueError(
                f"Input {name!r} has no vocabulary.{nearest(name, missing or known)} To use it "
                "as it is or to ignore it, give it `Identity()` or `Discard()` in `ops`."
            )
    if missing:
        others = f", and {len(missing) - 1} more" if len(missing) > 1 else ""
        raise ValueError(f"Input {missing[0]!r} is missing{others}.{nearest(missing[0], given)}")


def count_batch_axes(inputs: Mapping[str, Array]) -> int:
    """One, or as many as it takes to cover every axis of unknown size. Scalars have none."""
    axes = 0
    for name, x in inputs.items():
        if (shape := shape_of(x)).rank is None:
            raise ValueError(f"Input {name!r} must have a known rank. Set it with `ensure_shape`.")
        unknown = [axis + 1 for axis, size in enumerate(shape) if size is None]
        axes = max(axes, min(shape.rank, 1), *unknown)
    return axes


def check_batches(shapes: Mapping[str, Sequence[int | None]], axes: int) -> None:
    """Refuses inputs whose first `axes` axes differ."""
    first = next(iter(shapes))
    for name, shape in shapes.items():
        leading = tf.TensorShape(shape[:axes])
        if len(shape) < axes or not leading.is_compatible_with(shapes[first][:axes]):
            raise ValueError(
                f"All inputs must share their first {axes} batch axes. Received shape "
                f"{tuple(shape)} for {name!r} and {tuple(shapes[first])} for {first!r}."
            )


def align(inputs: Mapping[str, Array], axes: int) -> tuple[dict[str, Array], Array]:
    """Repeats scalars and one-row constants for every row. Also returns a tensor with all rows."""

    def stands_for_all(x: Array) -> bool:
        one_row = len(x.shape) >= axes and shape_of(x)[:axes].num_elements() == 1
        return not len(x.shape) or (one_row and graph.is_constant(x))

    full = {name: x for name, x in inputs.items() if not stands_for_all(x)}
    full = full or {name: x for name, x in inputs.items() if len(x.shape)} or dict(inputs)
    check_batches({name: shape_of(x).as_list() for name, x in full.items()}, axes)
    like, aligned = next(iter(full.values())), dict(inputs)
    for name in inputs.keys() - full.keys():
        x, batch = inputs[name], like.shape[:axes]
        if isinstance(like, tf.Tensor) and not batch.is_fully_defined():
            batch = tf.unstack(tf.shape(like)[:axes])
        library = np if isinstance(x, np.ndarray) else tf if tf.is_tensor(x) else keras.ops
        aligned[name] = library.broadcast_to(x, [*batch, *x.shape[axes:]])
    return aligned, like


def element_shape(name: str, x: Array, axes: int) -> tuple[int, ...]:
    """The shape of one row of a feature."""
    if not shape_of(x)[axes:].is_fully_defined():
        raise ValueError(
            f"Input {name!r} must have known sizes after its {axes} batch axes. "
            f"Received shape {x.shape}."
        )
    return tuple(x.shape[axes:])


def as_rows(x: Array, axes: int, shape: Sequence[int]) -> Array:
    """`x` as [rows, *shape], with no op where it already is."""
    if axes == 1 and tuple(x.shape[1:]) == tuple(shape):
        return x
    if math.prod(shape):
        return tensors.reshape(x, [-1, *shape])
    rows = tf.reduce_prod(tf.shape(x)[:axes]) if tf.is_tensor(x) else math.prod(x.shape[:axes])
    return tensors.reshape(x, [rows, *shape])
