"""Reads from a tfops layer which definition it applies to which values."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import tensorflow as tf

from tfops import encodings, layers
from tfops.export.type_names import Layer
from tfops.layers.base.column import ColumnLayer
from tfops.layers.base.exact import ExactLayer
from tfops.layers.fused.graph import Block


@dataclasses.dataclass(frozen=True)
class Part:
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
    whole: bool = True
    preprocessed: tf.Tensor | None = None

    @property
    def tensors(self) -> list[tf.Tensor]:
        return [tensor for tensor in (self.values, self.preprocessed) if tensor is not None]


def is_ours(layer: Layer) -> bool:
    """Whether `layer` is a tfops layer."""
    return isinstance(layer, ExactLayer)


def definitions_of(layer: Layer) -> list[Sequence[encodings.Encoding]]:
    """The state that `adapt` replaces."""
    inner = layer.feature_layers.values() if isinstance(layer, layers.FeatureEncoder) else [layer]
    return [each.encodings() for each in inner if isinstance(each, ColumnLayer)]


def parts(blocks: Sequence[Block]) -> list[Part]:
    """The features of some blocks, in the order of their columns."""
    return [part for block in blocks for part in _runs(block)]


def _runs(block: Block) -> Iterator[Part]:
    """A part for each run of elements with one name and one definition."""
    start = 0
    slots = zip(itertools.cycle(block.names), block.encodings)
    for (name, definition), run in itertools.groupby(slots):
        elements = range(start, start := start + len(list(run)))
        values = None if isinstance(definition, encodings.Zeros) else block.values
        preprocessed = block.given(definition.function) if definition.function else None
        whole = len(elements) == len(block.encodings)
        yield Part(name, definition, values, elements, whole, preprocessed)
