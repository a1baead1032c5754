"""Keras' own layers, such as StringLookup, as features of a FeatureEncoder."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.encodings import Raw
from tfops.layers.backend import tensors
from tfops.layers.backend.framework import keras
from tfops.layers.fused import graph
from tfops.layers.inputs import features

_RAW = Raw()


def needs_adapting(layer: keras.layers.Layer) -> bool:
    """Whether `layer` can adapt, and was not given its vocabulary, mean or boundaries."""
    if not hasattr(layer, "adapt") or getattr(layer, "num_bins", 0) is None:
        return False
    given = getattr(layer, "input_vocabulary", None), getattr(layer, "input_mean", None)
    return all(each is None for each in given) and not getattr(layer, "_has_input_vocabulary", 0)


def adapt(layer: keras.layers.Layer, batches: Sequence[np.ndarray], axes: int) -> None:
    """Adapts `layer` to a feature's values, shaped as `block` will pass them."""
    rows = [features.as_rows(tf.constant(x), axes, x.shape[axes:] or (1,)) for x in batches]
    layer.adapt(tf.data.Dataset.from_tensor_slices(tf.concat(rows, axis=0)).batch(4096))


def block(name: str, layer: keras.layers.Layer, x: tf.Tensor, axes: int) -> graph.Block:
    """The flattened result of `layer` on [rows, ...], where a scalar feature is [rows, 1]."""
    encoded = layer(features.as_rows(x, axes, features.element_shape(name, x, axes) or (1,)))
    if isinstance(encoded, tf.SparseTensor):
        encoded = tf.sparse.to_dense(encoded)
    is_dense = hasattr(encoded, "shape") and not isinstance(encoded, tf.RaggedTensor)
    width = tensors.shape_of(encoded)[1:].num_elements() if is_dense else None
    if width is None or tensors.is_text(encoded):
        raise ValueError(
            f"The layer for {name!r} must return one tensor of numbers, with a known width. "
            f"Received {encoded!r:.120}."
        )
    return graph.Block(features.as_rows(encoded, 1, [width]), [_RAW] * width, [name])


def column_labels(layer: Any, width: int) -> list[str]:
    """A lookup's tokens where it has a column for each, and numbers otherwise."""
    if getattr(layer, "output_mode", "int") != "int" and hasattr(layer, "get_vocabulary"):
        tokens = [str(token) for token in np.asarray(layer.get_vocabulary())]
        if len(set(tokens)) == len(tokens) == width:
            return tokens
    return [str(index) for index in range(width)]


def scalar_width(name: str, layer: Any) -> int:
    """The number of columns that `layer` gives a scalar feature."""
    if getattr(layer, "output_mode", "int") != "int" and hasattr(layer, "vocabulary_size"):
        padded = getattr(layer, "pad_to_max_tokens", False)
        return int(layer.max_tokens if padded else layer.vocabulary_size())
    try:
        return int(np.prod(tuple(layer.compute_output_shape((None, 1)))[1:]))
    except (NotImplementedError, TypeError) as error:
        raise ValueError(f"The columns of {name!r} are unknown until the first call.") from error
