"""The readers, and any other NumPy batches, as `tf.data` datasets."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

import numpy as np

from tfops.arguments import require_count
from tfops.data import blocks, sources
from tfops.data.options import Options, ReadOptions

if TYPE_CHECKING:
    import tensorflow as tf

# An array, or a dict or tuple of nests.
Nest: TypeAlias = Any

_LARGEST_EXACT_FLOAT = 2**53


def dataset(
    paths: sources.Sources,
    batch_size: int = 256,
    *,
    fill: int | None = None,
    shuffle: int = 0,
    seed: int | None = 0,
    drop_remainder: bool = False,
    **options: Unpack[ReadOptions],
) -> "tf.data.Dataset":
    """`read` as a dataset of dicts of tensors.

    A tensor has one type and no mask, so a table is read once here to settle its types, and an
    integer column with missing cells becomes float64 with NaN. A date is int64 seconds since 1970.

    >>> [batch["x"].numpy().tolist() for batch in dataset({"x": [1, 2, 3]}, batch_size=2)]
    [[1, 2], [3]]

    Args:
        paths: What `read` takes, but for an iterator, which could be read only once.
        batch_size: The rows in a batch.
        fill: Keeps integers with missing cells as integers, with this value in those cells.
        shuffle: Mixes rows, at least this many at a time, differently on each pass.
        seed: Fixes the order of every pass.
        drop_remainder: Leaves out a last batch that is not full.
        **options: Those of `read`.
    """
    require_count("batch_size", batch_size)
    stream = TypedStream(paths, Options(**options), fill)
    return from_batches(
        lambda: (chunk.batch for chunk in stream),
        batch_size,
        shuffle=shuffle,
        seed=seed,
        drop_remainder=drop_remainder,
        like=stream.examples,
    )


def from_batches(
    batches: Iterable[Nest] | Callable[[], Iterable[Nest]],
    batch_size: int = 256,
    *,
    shuffle: int = 0,
    seed: int | None = 0,
    drop_remainder: bool = False,
    rows: int | None = None,
    like: Nest = None,
) -> "tf.data.Dataset":
    """A fast dataset of the rows in NumPy batches of any size. Large batches are the fastest.

    >>> import numpy as np
    >>> pairs = [({"city": np.array(["Oslo", "Rome", "Bern"], object)}, np.array([1, 0, 1]))]
    >>> [label.numpy().tolist() for features, label in from_batches(pairs, 2)]
    [[1, 0], [1]]

    Args:
        batches: A list of batches, or a function that gives them anew for each pass. A batch is
            an array, or a dict or tuple of batches. Words become string tensors, and dates
            int64 seconds since 1970.
        batch_size: The rows in each of the dataset's batches.
        shuffle: Mixes rows, at least this many at a time, differently on each pass.
        seed: Fixes the order of every pass. None gives another order on each run.
        drop_remainder: Leaves out a last batch that is not full.
        rows: The number of rows, if known, so that Keras knows the length of an epoch.
        like: A batch with the types and shapes that all have; by default, the first.
    """
    import tensorflow as tf

    from tfops.data import feeding, iterating

    require_count("batch_size", batch_size)
    if shuffle is True:
        raise ValueError("`shuffle` must be the number of rows to mix at a time, not True.")
    require_count("shuffle", shuffle or 0, least=0)
    if isinstance(batches, Iterator):
        raise ValueError("`batches` must be a list or a function: an iterator runs only once.")
    start = batches if callable(batches) else lambda: batches
    if like is None and (like := next(iter(start()), None)) is None:
        raise ValueError("`batches` must hold at least one batch. Received none.")
    layout = feeding.Layout(like)
    random = np.random.default_rng(seed)

    def one_pass() -> Iterator[blocks.Batch]:
        parts = map(layout.flatten, start())
        mixed = blocks.shuffled(parts, shuffle, random.spawn(1)[0]) if shuffle else parts
        for group in blocks.regroup(mixed, batch_size):
            count, short = divmod(blocks.size(group), batch_size)
            if count or not drop_remainder:
                shape = (count, batch_size) if count else (1, short)
                yield {key: array.reshape(*shape, *array.shape[1:]) for key, array in group.items()}

    # Crossing from Python costs far more than slicing, so many batches cross at once.
    stacks = feeding.dataset(one_pass, layout, batch_size if drop_remainder else None)
    sliced = stacks.prefetch(2).unbatch()
    if rows is not None:
        count = rows // batch_size if drop_remainder else -(-rows // batch_size)
        sliced = sliced.apply(tf.data.experimental.assert_cardinality(count))
    return iterating.DenseDataset(sliced.prefetch(4))


class TypedStream:
    """Chunks that can be read again and again, whose columns each keep one unmasked type."""

    def __init__(self, paths: sources.Sources, options: Options, fill: int | None) -> None:
        self._sources = sources.resolve(paths, options)
        self._fill = fill
        if any(source.once for source in self._sources):
            raise ValueError(
                "A dataset reads its source on each pass, so it cannot be an iterator."
            )
        self._options = options.silenced()
        chunks = sources.chunks(self._sources, options)
        first = next(chunks)
        self.examples = {name: np.ma.getdata(c)[:0].copy() for name, c in first.batch.items()}
        # A trace's first records show its types; a table's first rows need not.
        is_table = first.episode_lengths is None
        surveyed = itertools.chain([first], chunks) if is_table else [first]
        largest = dict.fromkeys(self.examples, 0)
        incomplete: dict[str, str] = {}
        for chunk in surveyed:
            for name, column in chunk.batch.items():
                self.examples[name] = self.examples[name].astype(column.dtype, copy=False)
                if column.dtype.kind in "iu":
                    values = np.ma.filled(column, 0)
                    largest[name] = max(largest[name], int(values.max()), -int(values.min()))
                if np.ma.is_masked(column) and fill is None:
                    incomplete.setdefault(name, chunk.source)
        for name, source in incomplete.items():
            if largest[name] > _LARGEST_EXACT_FLOAT:
                raise ValueError(
                    f"Column {name!r} of {source} has missing cells, and integers as large as "
                    f"{largest[name]}, which float64 would round. Pass `fill` to keep it as "
                    "integers, with that value in the missing cells."
                )
            self.examples[name] = self.examples[name].astype(np.float64)
        self.first = self._typed(first)

    def __iter__(self) -> Iterator[sources.Chunk]:
        return map(self._typed, sources.chunks(self._sources, self._options))

    def _typed(self, chunk: sources.Chunk) -> sources.Chunk:
        batch = {}
        for name, column in chunk.batch.items():
            dtype = self.examples[name].dtype
            if not np.can_cast(column.dtype, dtype):
                raise ValueError(
                    f"Column {name!r} holds {column.dtype} in {chunk.source}, after {dtype}."
                )
            column = blocks.convert(column, dtype)
            if np.ma.is_masked(column) and self._fill is None:
                raise ValueError(
                    f"Column {name!r} of {chunk.source} has missing integers. "
                    "Pass `fill`, the value to put in their place."
                )
            batch[name] = np.ma.filled(column, self._fill)
        return dataclasses.replace(chunk, batch=batch)
