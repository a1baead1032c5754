"""Reads from a tfops layer which definition it applies to which values."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from tfops import encodings as columns
from tfops import layers
from tfops.layers.base import ColumnLayer, ExactLayer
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
    definition: columns.Definition
    values: tf.Tensor | None
    elements: range
    whole: bool = True
    preprocessed: tf.Tensor | None = None

    @property
    def tensors(self) -> list[tf.Tensor]:
        return [tensor for tensor in (self.values, self.preprocessed) if tensor is not None]


def is_ours(layer: Any) -> bool:
    """Whether `layer` is a tfops layer."""
    return isinstance(layer, ExactLayer)


def definitions_of(layer: Any) -> list[Any]:
    """The state that `adapt` replaces."""
    inner = layer.feature_layers.values() if isinstance(layer, layers.FeatureEncoder) else [layer]
    return [each.definitions() for each in inner if isinstance(each, ColumnLayer)]


def parts(layer: Any, blocks: Sequence[Block], *, stacked: bool) -> list[Part]:
    """The features of the blocks that `layer` encodes, in the order of their columns.

    `stacked` tells that it was called on one tensor, not on a dict.
    """
    if not isinstance(layer, layers.FeatureEncoder):
        return [part for block in blocks for part in _runs(block, [getattr(layer, "name", "")])]
    known = layer.feature_layers
    kept = [n for n, each in known.items() if not _is_dropped(each)]
    if stacked and len(blocks) == 1 and len(blocks[0].definitions) == len(known):
        return list(_runs(blocks[0], list(known)))
    found = [p for name, block in zip(kept, blocks, strict=False) for p in _runs(block, [name])]
    found += [Part(name, columns.Zeros(), None, range(1)) for name in known if name not in kept]
    return sorted(found, key=lambda part: part.name)


def _is_dropped(layer: Any) -> bool:
    return isinstance(layer, layers.Discard) and not layer.definitions()[0].names


def _runs(block: Block, names: Sequence[str]) -> Iterator[Part]:
    """A part for each run of elements with one name and one definition."""
    start = 0
    slots = zip(itertools.cycle(names), block.definitions)
    for (name, definition), run in itertools.groupby(slots):
        elements = range(start, start := start + len(list(run)))
        values = None if isinstance(definition, columns.Zeros) else block.values
        function, preprocessed = getattr(definition, "preprocessing", None), None
        if callable(function) and "z" in definition.names:
            preprocessed = tf.cast(function(tf.cast(values, tf.float32)), tf.float32)
        whole = len(elements) == len(block.definitions)
        yield Part(name, definition, values, elements, whole, preprocessed)
