"""Checks a FeatureEncoder's inputs and lays each feature out as [rows, elements]."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import cast

import numpy as np

from tfops import arguments
from tfops.layers.backend.framework import Array, Shape, is_tf_tensor, keras, tf
from tfops.layers.backend.tensors import reshape, shape_of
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
        shape = shape_of(x, f"Input {name!r}")
        unknown = [axis + 1 for axis, size in enumerate(shape) if size is None]
        axes = max(axes, min(len(shape), 1), *unknown)
    return axes


def check_batches(shapes: Mapping[str, Shape], axes: int) -> None:
    """Refuses inputs whose first `axes` axes differ."""
    first = next(iter(shapes))
    for name, shape in shapes.items():
        pairs = zip(shape[:axes], shapes[first], strict=False)
        if len(shape) < axes or any(None not in pair and pair[0] != pair[1] for pair in pairs):
            raise ValueError(
                f"All inputs must share their first {axes} batch axes. Received shape "
                f"{shape} for {name!r} and {shapes[first]} for {first!r}."
            )


def align(inputs: Mapping[str, Array], axes: int) -> tuple[dict[str, Array], Array]:
    """Repeats scalars and one-row constants for every row. Also returns a tensor with all rows."""
    shapes = {name: shape_of(x, f"Input {name!r}") for name, x in inputs.items()}

    def stands_for_all(name: str) -> bool:
        has_one_row = shapes[name][:axes] == (1,) * axes
        return not shapes[name] or (has_one_row and graph.is_constant(inputs[name]))

    full = {name: shape for name, shape in shapes.items() if not stands_for_all(name)}
    full = full or {name: shape for name, shape in shapes.items() if shape} or shapes
    check_batches(full, axes)
    like, aligned = inputs[next(iter(full))], dict(inputs)
    for name in inputs.keys() - full.keys():
        x, batch = inputs[name], tuple(like.shape[:axes])
        if is_tf_tensor(like) and None in batch:
            batch = tf.unstack(tf.shape(like)[:axes])
        library = np if isinstance(x, np.ndarray) else tf if is_tf_tensor(x) else keras.ops
        aligned[name] = library.broadcast_to(x, [*batch, *x.shape[axes:]])
    return aligned, like


def element_shape(name: str, x: Array, axes: int) -> tuple[int, ...]:
    """The shape of one row of a feature."""
    shape = shape_of(x)[axes:]
    if None in shape:
        raise ValueError(
            f"Input {name!r} must have known sizes after its {axes} batch axes. "
            f"Received shape {x.shape}."
        )
    return cast(tuple[int, ...], shape)


def as_rows(x: Array, axes: int, shape: Sequence[int]) -> Array:
    """`x` as [rows, *shape], with no op where it already is."""
    if axes == 1 and tuple(x.shape[1:]) == tuple(shape):
        return x
    if math.prod(shape):
        return reshape(x, [-1, *shape])
    rows = tf.reduce_prod(tf.shape(x)[:axes]) if is_tf_tensor(x) else math.prod(x.shape[:axes])
    return reshape(x, [rows, *shape])
