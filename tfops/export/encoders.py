"""Reads from a tfops layer which definition it applies to which values."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from tfops import encodings, layers
from tfops.export.type_names import Layer
from tfops.layers.base.column import ColumnLayer
from tfops.layers.base.exact import ExactLayer
from tfops.layers.fused.graph import Block


class Part(NamedTuple):
    """One feature of a layer's call.

    Attributes:
        values: A tensor of [rows, n] or [rows], or None if the feature is discarded.
        elements: Which of the n are this feature's, and `whole` whether that is all.
        preprocessed: p(values), if z goes through a function of the user's.
    """

    name: str
    definition: encodings.Encoding
    values: tf.Tensor | None
    elements: range
    whole: bool
    preprocessed: tf.Tensor | None

    @property
    def tensors(self) -> list[tf.Tensor]:
        return [tensor for tensor in (self.values, self.preprocessed) if tensor is not None]


def is_ours(layer: Layer) -> bool:
    """Whether `layer` is a tfops layer."""
    return isinstance(layer, ExactLayer)


def definitions_of(layer: Layer) -> list[encodings.Encoding]:
    """The state that `adapt` replaces."""
    inner = layer.feature_layers.values() if isinstance(layer, layers.FeatureEncoder) else [layer]
    return [e for each in inner if isinstance(each, ColumnLayer) for e in each.encodings()]


def parts(blocks: Sequence[Block]) -> list[Part]:
    """A part for each run of elements with one name and one definition, in the columns' order."""
    found = []
    for block in blocks:
        start = 0
        slots = zip(itertools.cycle(block.names), block.encodings)
        for (name, definition), run in itertools.groupby(slots):
            elements = range(start, start := start + len(list(run)))
            values = None if isinstance(definition, encodings.Zeros) else block.values
            preprocessed = block.given(definition.function) if definition.function else None
            whole = len(elements) == len(block.encodings)
            found.append(Part(name, definition, values, elements, whole, preprocessed))
    return found
