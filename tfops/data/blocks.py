"""Blocks, which every format's reader yields, and how they are joined and cut into batches."""

import dataclasses
from collections.abc import Generator, Iterable, Iterator, Sequence

import numpy as np

from tfops.schema.cells import Cells, Place

Batch = dict[str, np.ndarray]

# Readers parse about this much at once: enough to hide Python's overhead, and no more.
BLOCK_BYTES = 4 << 20


@dataclasses.dataclass(frozen=True)
class Unusable:
    """Stands for a column that holds no numbers."""

    holds: str


# A reader delivers cells as its source has them. None is a column with no value in this block.
Column = Cells | Unusable | None


@dataclasses.dataclass(frozen=True)
class Block(Place):
    """Consecutive rows of one source.

    Attributes:
        episode_lengths: The steps of each episode, if the format has episodes. None is split.
        sparse: Whether a column that is absent here may be in the source's other blocks.
    """

    columns: dict[str, Column]
    rows: int
    episode_lengths: Sequence[int] | None = None
    sparse: bool = False


def block_bytes(columns: int) -> int:
    """How much to parse at once. Each column costs a little in each block, so wide ones grow."""
    return BLOCK_BYTES * (1 + columns // 1024)


def convert(column: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Changes a column's type. Masked integers become NaN in a float type."""
    column = column.astype(dtype, copy=False)
    return np.ma.filled(column, np.nan) if dtype.kind == "f" else column


def take(batch: Batch, rows: slice | np.ndarray) -> Batch:
    """Some rows of a batch. A column stays masked only if these rows lack a value."""
    if isinstance(rows, np.ndarray) and rows.dtype != bool:
        part = {name: column.take(rows, axis=0) for name, column in batch.items()}
    else:
        part = {name: column[rows] for name, column in batch.items()}
    for name, column in part.items():
        if isinstance(column, np.ma.MaskedArray) and not column.mask.any():
            part[name] = column.data
    return part


def size(batch: Batch) -> int:
    return len(next(iter(batch.values())))


def join(parts: Sequence[Batch]) -> Batch:
    if len(parts) == 1:
        return parts[0]
    return {name: _concatenate([part[name] for part in parts]) for name in parts[0]}


def _concatenate(columns: Sequence[np.ndarray]) -> np.ndarray:
    kinds = {"f" if column.dtype.kind in "biu" else column.dtype.kind for column in columns}
    if len(kinds) > 1:  # NumPy would spell numbers as text beside words.
        columns = [column.astype(object) for column in columns]
    if any(isinstance(column, np.ma.MaskedArray) for column in columns):
        joined = np.ma.concatenate(columns)
        return convert(joined, joined.dtype)
    return np.concatenate(columns)


def regroup(parts: Iterable[Batch], multiple: int) -> Iterator[Batch]:
    """The same rows in groups whose size is a multiple of `multiple`, but for the last."""
    waiting: list[Batch] = []
    rows = 0
    for part in parts:
        # Joining copies, so a large part lends only the rows that complete those before it.
        if waiting and size(part) >= 4 * multiple:
            yield join([*waiting, take(part, slice(multiple - rows))])
            part = take(part, slice(multiple - rows, None))
            waiting = []
            rows = 0
        waiting.append(part)
        rows += size(part)
        if rows >= multiple:
            joined, whole = join(waiting), rows - rows % multiple
            yield take(joined, slice(whole))
            rows -= whole
            waiting = [take(joined, slice(whole, None))] if rows else []
    if rows:
        yield join(waiting)


def batches(parts: Iterable[Batch], batch_size: int) -> Generator[Batch, None, None]:
    """The same rows in batches of `batch_size`; the last may be smaller."""
    for group in regroup(parts, batch_size):
        for start in range(0, size(group), batch_size):
            yield take(group, slice(start, start + batch_size))


def shuffled(parts: Iterable[Batch], buffer: int, random: np.random.Generator) -> Iterator[Batch]:
    """The same rows in random order, mixed at least `buffer` at a time."""
    # Rows are held back to mix with the next ones, so that a sorted table leaves no runs.
    held: list[Batch] = []
    rows = 0
    for part in parts:
        if rows >= 2 * buffer:
            joined, order = join(held), random.permutation(rows)
            yield take(joined, order[buffer:])
            held, rows = [take(joined, order[:buffer])], buffer
        held.append(part)
        rows += size(part)
    if rows:
        yield take(join(held), random.permutation(rows))
