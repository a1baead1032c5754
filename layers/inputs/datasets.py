"""NumPy batches as a dataset for `model.fit`, with TensorFlow or without it."""

import copy
import importlib.util
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from tfops import data
from tfops.arguments import require_count
from tfops.data import blocks
from tfops.layers.backend.framework import IS_LEGACY_KERAS, keras, tree

# An array, or a dict or tuple of batches.
Batch = Any
# A `tf.data.Dataset`, or `Passes`.
Dataset = Any
Batches = Iterable[Batch] | Callable[[], Iterable[Batch]]


def from_batches(batches: Batches, **batching: Any) -> Dataset:
    """`data.from_batches` where TensorFlow is installed, and the same rows as `Passes` if not."""
    make = data.from_batches if importlib.util.find_spec("tensorflow") else Passes
    return make(batches, **batching)


class Passes(keras.utils.Sequence if IS_LEGACY_KERAS else keras.utils.PyDataset):  # type: ignore[misc]
    """A dataset that is read from its start in each epoch, and so is quick only in order."""

    def __init__(
        self,
        batches: Batches,
        batch_size: int,
        shuffle: int,
        seed: int | None,
        rows: int,
        like: Batch,
    ) -> None:
        super().__init__()
        require_count("batch_size", batch_size)
        if shuffle is True:
            raise ValueError("`shuffle` must be the number of rows to mix at a time, not True.")
        require_count("shuffle", shuffle or 0, least=0)
        self._batches, self._like = batches, like
        self._size, self._shuffle, self._rows = batch_size, shuffle, rows
        self._seeds = np.random.SeedSequence(seed)
        self._position = 0
        self._changes: list[Callable[..., Batch]] = []
        self.on_epoch_end()

    def __len__(self) -> int:
        return -(-self._rows // self._size)

    def __iter__(self) -> Iterator[Batch]:
        return self._read(self._seeds.spawn(1)[0])

    def __getitem__(self, index: int) -> Batch:
        index = range(len(self))[index]
        if index < self._position:
            self._rest, self._position = self._read(self._seed), 0
        batch = next(itertools.islice(self._rest, index - self._position, None))
        self._position = index + 1
        return batch

    def map(self, change: Callable[..., Batch]) -> "Passes":
        """The same dataset with `change` applied to each batch, as in tf.data."""
        changed = copy.copy(self)
        changed._changes = [*self._changes, change]
        changed.on_epoch_end()
        return changed

    def on_epoch_end(self) -> None:
        self._seed = self._seeds.spawn(1)[0]
        self._rest, self._position = self._read(self._seed), 0

    def _read(self, seed: np.random.SeedSequence) -> Iterator[Batch]:
        batches = self._batches() if callable(self._batches) else self._batches
        parts: Iterable[blocks.Batch] = (
            {str(at): array for at, array in enumerate(tree.flatten(batch))} for batch in batches
        )
        if self._shuffle:
            parts = blocks.shuffled(parts, self._shuffle, np.random.default_rng(seed))
        for arrays in blocks.batches(parts, self._size):
            batch = tree.pack_sequence_as(self._like, list(arrays.values()))
            for change in self._changes:
                batch = change(*batch) if isinstance(batch, tuple) else change(batch)
            yield batch
