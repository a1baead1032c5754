"""Makes the dataset that a TableEncoder's model trains on, with labels and weights."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tfops import schema
from tfops.data import blocks, sources
from tfops.layers.backend.framework import tree
from tfops.layers.inputs import datasets
from tfops.layers.inputs.datasets import Batch
from tfops.layers.table.labels import MOST_VALUES, Label
from tfops.layers.table.reading import Source

# A table whose arrays take no more than this is read once and kept. A larger one is streamed.
_BYTES_KEPT = 2**27
_BYTES_BESIDE_A_WORD = 57  # Its pointer, and the header of a `str`.


@dataclasses.dataclass(frozen=True)
class Targets:
    """The columns beside the inputs.

    Attributes:
        weight: The name and the rule of the sample weights, if there are any.
        is_single: Whether a batch holds the one label itself, and not a dict of labels.
    """

    labels: Sequence[Label]
    weight: tuple[str, schema.Rule] | None
    is_single: bool

    @property
    def rules(self) -> dict[str, schema.Rule]:
        rules = {label.name: label.rule for label in self.labels}
        return rules | dict([self.weight] if self.weight else [])

    def of(self, chunk: sources.Chunk) -> tuple[list[Batch], np.ndarray]:
        """The labels and any weights, and which rows have all their labels."""
        labels, labelled = {}, np.ones(blocks.size(chunk.batch), bool)
        for label in self.labels:
            labels[label.name], gaps = label.targets(chunk.batch[label.name], chunk.source)
            labelled &= ~gaps.reshape(len(labelled), -1).any(axis=1)
        found = [self.packed(labels)] if labels else []
        if self.weight:
            name = self.weight[0]
            weights = np.ma.filled(chunk.batch[name].astype(np.float32), np.nan)
            wrong = weights[labelled & ~((weights >= 0) & (weights < np.inf))]
            if wrong.size:
                raise ValueError(
                    f"The weight {name!r} of {chunk.source} must be a number, zero or more. "
                    f"Received {wrong[0]}."
                )
            found.append(weights)
        return found, labelled

    def packed(self, labels: dict[str, np.ndarray]) -> Batch:
        """The labels in the form in which a batch holds them."""
        return labels[self.labels[0].name] if self.is_single else labels


class _Tally:
    """Counts a table's rows, and keeps some of each label's different values."""

    def __init__(self, targets: Targets) -> None:
        self.rows = self.skipped = 0
        self._targets = targets
        self._values = {label.name: np.zeros(0) for label in targets.labels if not label.words}

    def add(self, chunk: sources.Chunk) -> sources.Chunk:
        labelled = self._targets.of(chunk)[1]
        self.rows += int(labelled.sum())
        self.skipped += int((~labelled).sum())
        for name, values in self._values.items():
            if len(values) <= MOST_VALUES:
                found = np.ma.compressed(chunk.batch[name][labelled])
                self._values[name] = np.union1d(values, found)
        return chunk

    def label_values(self) -> Batch:
        """Each label's numbers, or all its words in the order in which they are numbered."""
        words = {each.name: np.array(each.words) for each in self._targets.labels if each.words}
        return self._targets.packed(self._values | words)


def dataset(
    source: Source,
    rules: Mapping[str, schema.Rule],
    inputs: Callable[[sources.Chunk], blocks.Batch],
    targets: Targets,
    **batching: Any,
) -> Any:
    """Checks and counts the labels now, so that Keras knows the length of an epoch."""

    def as_batch(chunk: sources.Chunk) -> Batch:
        others, labelled = targets.of(chunk)
        batch = (inputs(chunk), *others) if others else inputs(chunk)
        return batch if labelled.all() else tree.map_structure(lambda x: x[labelled], batch)

    def read() -> Iterator[sources.Chunk]:
        return source.read({**targets.rules, **rules})

    tally = _Tally(targets)
    first, kept = _keep_if_small(map(as_batch, map(tally.add, read())))
    if kept is None:
        tally = _Tally(targets)
        for chunk in source.read(targets.rules or dict(itertools.islice(rules.items(), 1))):
            tally.add(chunk)
    if not tally.rows:
        raise ValueError(f"{source} has no row with a label.")
    if tally.skipped:
        rows = "row" if tally.skipped == 1 else "rows"
        source.options.notice(f"Skipped {tally.skipped:,} {rows} of {source} with no label.")
    batches = datasets.from_batches(
        kept or (lambda: map(as_batch, read())), rows=tally.rows, like=first, **batching
    )
    # `fitting.prepare` checks these against the model that is to be trained.
    batches.label_values = tally.label_values() if targets.labels else None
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
