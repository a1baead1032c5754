"""Makes the dataset that a TableEncoder's model trains on, with labels and weights."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tfops import schema
from tfops.data import blocks, sources
from tfops.layers.backend.framework import tree
from tfops.layers.inputs import datasets
from tfops.layers.inputs.datasets import Batch
from tfops.layers.table.labels import MOST_VALUES, Label, as_weights, is_known
from tfops.layers.table.reading import Source

# A table whose arrays take no more than this is read once and kept. A larger one is streamed.
_BYTES_KEPT = 2**27
_BYTES_BESIDE_A_WORD = 57  # Its pointer, and the header of a `str`.


@dataclasses.dataclass
class Targets:
    """The columns beside the inputs.

    Attributes:
        weights: The rule of the sample weights by their name, if there are any.
        is_single: Whether a batch holds the one label itself, and not a dict of labels.
        rows, skipped: The rows with and without their labels, which `count` finds.
        values: Each label's words in the order of their numbers, or some of its different numbers.
    """

    labels: Sequence[Label]
    weights: Mapping[str, schema.Rule]
    is_single: bool
    rows: int = 0
    skipped: int = 0
    values: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    @property
    def rules(self) -> dict[str, schema.Rule]:
        return {label.name: label.rule for label in self.labels} | dict(self.weights)

    def labelled(self, chunk: sources.Chunk) -> sources.Chunk:
        """The rows that have all their labels."""
        known = np.all([is_known(chunk.batch[label.name]) for label in self.labels], axis=0)
        if known.all():
            return chunk
        return dataclasses.replace(chunk, batch=blocks.take(chunk.batch, known))

    def of(self, chunk: sources.Chunk) -> Iterator[Batch]:
        """The labels and the weights of labelled rows, as far as there are any."""
        batch, source = chunk.batch, chunk.source
        if self.labels:
            yield self.packed({e.name: e.targets(batch[e.name], source) for e in self.labels})
        for name in self.weights:
            yield as_weights(batch[name], f"The weight {name!r} of {source}").astype(np.float32)

    def packed(self, labels: dict[str, np.ndarray]) -> Batch:
        """The labels in the form in which a batch holds them."""
        return labels[self.labels[0].name] if self.is_single else labels

    def count(self, chunks: Iterable[sources.Chunk]) -> Iterator[sources.Chunk]:
        """The labelled rows of `chunks`, which are counted on their way through."""
        self.rows = self.skipped = 0
        self.values = {label.name: np.array(label.words or ()) for label in self.labels}
        for whole in chunks:
            chunk = self.labelled(whole)
            self.rows += blocks.size(chunk.batch)
            self.skipped += blocks.size(whole.batch) - blocks.size(chunk.batch)
            for name in (label.name for label in self.labels if not label.words):
                if len(self.values[name]) <= MOST_VALUES:
                    self.values[name] = np.union1d(self.values[name], chunk.batch[name])
            yield chunk


def dataset(
    source: Source,
    rules: Mapping[str, schema.Rule],
    inputs: Callable[[sources.Chunk], blocks.Batch],
    targets: Targets,
    **batching: Any,
) -> datasets.Dataset:
    """Checks and counts the labels now, so that Keras knows the length of an epoch."""

    def as_batch(chunk: sources.Chunk) -> Batch:
        return (inputs(chunk), *targets.of(chunk)) if targets.labels else inputs(chunk)

    def stream() -> Iterator[Batch]:
        return map(as_batch, map(targets.labelled, source.read(every_rule)))

    every_rule = {**targets.rules, **rules}
    like, kept = _keep_if_small(map(as_batch, targets.count(source.read(every_rule))))
    if kept is None:
        some_rules = targets.rules or dict(itertools.islice(rules.items(), 1))
        for chunk in targets.count(source.read(some_rules)):
            list(targets.of(chunk))  # Refuses a wrong label or weight before any training.
    if not targets.rows:
        raise ValueError(f"{source} has no row with a label.")
    if targets.skipped:
        rows = "row" if targets.skipped == 1 else "rows"
        source.options.notice(f"Skipped {targets.skipped:,} {rows} of {source} with no label.")
    batches = datasets.from_batches(kept or stream, rows=targets.rows, like=like, **batching)
    # `hooks.labels` checks these against the model that is to be trained.
    batches.label_values = targets.packed(targets.values) if targets.labels else None
    return batches


def _keep_if_small(batches: Iterator[Batch]) -> tuple[Batch, list[Batch] | None]:
    """A batch with no rows, which shows their form, and all the batches unless they are large."""
    kept, size, like = [], 0, None
    for batch in batches:
        like = tree.map_structure(lambda x: x[:0].copy(), batch)
        kept.append(batch)
        size += sum(map(_bytes_in, tree.flatten(batch)))
        if size > _BYTES_KEPT:
            return like, None
    return like, kept


def _bytes_in(array: np.ndarray) -> int:
    if array.dtype != object:
        return array.nbytes
    return sum(map(len, array.ravel().tolist())) + array.size * _BYTES_BESIDE_A_WORD
