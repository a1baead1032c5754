"""Checks a FeatureEncoder's inputs and lays each feature out as [rows, elements]."""

import difflib
import math
from collections.abc import Collection, Iterable, Mapping, Sequence

import tensorflow as tf

from tfops.layers.fused import graph


def nearest(name: object, known: Iterable[str]) -> str:
    """A sentence that names the most similar of `known`, if there are any."""
    by_case = {each.casefold(): each for each in known}
    match = difflib.get_close_matches(str(name).casefold(), by_case, n=1, cutoff=0)
    return f" The nearest known name is {by_case[match[0]]!r}." if match else ""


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


def count_batch_axes(tensors: Mapping[str, tf.Tensor]) -> int:
    """One, or as many as it takes to cover every axis of unknown size. Scalars have none."""
    axes = 0
    for name, x in tensors.items():
        if x.shape.rank is None:
            raise ValueError(f"Input {name!r} must have a known rank. Set it with `ensure_shape`.")
        unknown = [axis + 1 for axis, size in enumerate(x.shape) if size is None]
        axes = max(axes, min(x.shape.rank, 1), *unknown)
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


def align(tensors: Mapping[str, tf.Tensor], axes: int) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
    """Repeats scalars and one-row constants for every row. Also returns a tensor with all rows."""

    def stands_for_all(x: tf.Tensor) -> bool:
        one_row = x.shape.rank >= axes and x.shape[:axes].num_elements() == 1
        return x.shape.rank == 0 or (one_row and graph.is_constant(x))

    full = {name: x for name, x in tensors.items() if not stands_for_all(x)}
    full = full or {name: x for name, x in tensors.items() if x.shape.rank} or dict(tensors)
    check_batches({name: x.shape.as_list() for name, x in full.items()}, axes)
    like, aligned = next(iter(full.values())), dict(tensors)
    for name in tensors.keys() - full.keys():
        x, batch = tensors[name], like.shape[:axes]
        batch = batch.as_list() if batch.is_fully_defined() else tf.unstack(tf.shape(like)[:axes])
        aligned[name] = tf.broadcast_to(x, [*batch, *x.shape[axes:]])
    return aligned, like


def element_shape(name: str, x: tf.Tensor, axes: int) -> tuple[int, ...]:
    """The shape of one row of a feature."""
    if not x.shape[axes:].is_fully_defined():
        raise ValueError(
            f"Input {name!r} must have known sizes after its {axes} batch axes. "
            f"Received shape {x.shape}."
        )
    return tuple(x.shape[axes:])


def as_rows(x: tf.Tensor, axes: int, shape: Sequence[int]) -> tf.Tensor:
    """`x` as [rows, *shape], with no op where it already is."""
    if axes == 1 and tuple(x.shape[1:]) == tuple(shape):
        return x
    rows = -1 if math.prod(shape) else tf.reduce_prod(tf.shape(x)[:axes])
    return tf.reshape(x, [rows, *shape])
