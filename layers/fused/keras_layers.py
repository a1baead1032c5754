"""Keras' own layers, such as StringLookup, as features of a FeatureEncoder."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np

from tfops.encodings import Raw
from tfops.layers.backend import tensors
from tfops.layers.backend.framework import Array, Layer, tensorflow_is_loaded, tf
from tfops.layers.fused import graph
from tfops.layers.inputs import features

_RAW = Raw()


def needs_adapting(layer: Layer) -> bool:
    """Whether `layer` can adapt, and was not given its vocabulary, mean or boundaries."""
    if not hasattr(layer, "adapt") or getattr(layer, "num_bins", 0) is None:
        return False
    given = getattr(layer, "input_vocabulary", None), getattr(layer, "input_mean", None)
    return all(each is None for each in given) and not getattr(layer, "_has_input_vocabulary", 0)


def adapt(layer: Layer, batches: Sequence[np.ndarray], axes: int) -> None:
    """Adapts `layer` to a feature's values, shaped as `block` will pass them."""
    rows = np.concatenate([x.reshape(-1, *x.shape[axes:] or (1,)) for x in batches])
    if tensorflow_is_loaded():  # Legacy Keras would take an array 32 rows at a time.
        rows = tf.data.Dataset.from_tensor_slices(rows).batch(4096)
    layer.adapt(rows)


def block(name: str, layer: Layer, x: Array, axes: int) -> graph.Block:
    """The flattened result of `layer` on [rows, ...], where a scalar feature is [rows, 1]."""
    encoded = layer(features.as_rows(x, axes, features.element_shape(name, x, axes) or (1,)))
    if tensorflow_is_loaded() and isinstance(encoded, tf.SparseTensor):
        encoded = tf.sparse.to_dense(encoded)
    is_dense = hasattr(encoded, "shape") and not hasattr(encoded, "row_splits")
    row = tuple(encoded.shape)[1:] if is_dense and tensors.has_known_rank(encoded) else (None,)
    if None in row or tensors.is_text(encoded):
        raise ValueError(
            f"The layer for {name!r} must return one tensor of numbers, with a known width. "
            f"Received {encoded!r:.120}."
        )
    width = math.prod(row)
    return graph.Block(features.as_rows(encoded, 1, [width]), [_RAW] * width, [name])


@dataclasses.dataclass(frozen=True)
class _Position(Raw):
    """One of a layer's positions. The first stands for all `width` of the layer's columns."""

    width: int = 0

    @property
    def outputs(self) -> Sequence[str]:
        return [str(at) for at in range(self.width)]


def first_step(name: str, layer: Layer, x: Array, axes: int) -> graph.Block:
    """As much of `block` as needs no weight.

    A layer with weights must have `to_positions(x)`, which gives numbers as [rows, n], and
    `from_positions`, which turns them as float32 into its [rows, width] columns.
    """
    if not hasattr(layer, "to_positions"):
        whole = block(name, layer, x, axes)
        if layer.trainable_weights:
            raise ValueError(f"The layer for {name!r} has weights, so it has no positions.")
        return whole
    rows = features.as_rows(x, axes, features.element_shape(name, x, axes) or (1,))
    positions = layer.to_positions(rows)
    width = len(block(name, layer, x[:1], axes).encodings)
    encodings = [_Position(width), *[_Position()] * (positions.shape[1] - 1)]
    return graph.Block(positions, encodings, [name])


def second_step(layer: Layer) -> Callable[[Array, object], Array] | None:
    """What turns the result of `first_step` into the layer's columns, if anything must."""
    if not hasattr(layer, "to_positions"):
        return None
    return lambda positions, encodings: layer.from_positions(positions)


def column_labels(layer: Layer, width: int) -> list[str]:
    """A lookup's tokens where it has a column for each, and numbers otherwise."""
    if getattr(layer, "output_mode", "int") != "int" and hasattr(layer, "get_vocabulary"):
        tokens = [str(token) for token in np.asarray(layer.get_vocabulary())]
        if len(set(tokens)) == len(tokens) == width:
            return tokens
    return [str(index) for index in range(width)]


def scalar_width(name: str, layer: Layer) -> int:
    """The number of columns that `layer` gives a scalar feature."""
    if getattr(layer, "output_mode", "int") != "int" and hasattr(layer, "vocabulary_size"):
        padded = getattr(layer, "pad_to_max_tokens", False)
        return int(layer.max_tokens if padded else layer.vocabulary_size())
    try:
        return int(np.prod(tuple(layer.compute_output_shape((None, 1)))[1:]))
    except (NotImplementedError, TypeError) as error:
        raise ValueError(f"The columns of {name!r} are unknown until the first call.") from error
