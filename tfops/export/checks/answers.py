"""What a runtime gives for a batch of rows, in one form for all of them."""

import dataclasses
from collections.abc import Callable, Mapping

import numpy as np

from tfops.runtime import observations

Rows = Mapping[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Intermediate:
    """A tensor inside a runtime, as [rows, size], and the features it is computed from."""

    features: frozenset[str] | None
    values: np.ndarray


@dataclasses.dataclass(frozen=True)
class Answers:
    """Arrays of [rows, size].

    Attributes:
        intermediates: The tensors that might be a tfops layer's columns. Converters rename
            and merge tensors, so the columns are recognized by their values.
        magnitude: For each row, the largest number that went into or came out of a sum.
            Rounding errors are in proportion to it.
        margin: For each row, how close the closest of its choices was. It tells a near-tie
            where there are several choices, and so no one array of `logits`.
    """

    outputs: dict[str, np.ndarray]
    logits: np.ndarray | None = None
    intermediates: list[Intermediate] = dataclasses.field(default_factory=list)
    magnitude: np.ndarray | None = None
    margin: np.ndarray | None = None


Runner = Callable[[Rows], Answers]


def row_count(rows: Rows) -> int:
    """The length of every array in `rows`."""
    return len(next(iter(rows.values())))


def by_row(values: object, rows: int) -> np.ndarray:
    """`values` as [rows, size]."""
    array = observations.plain(np.asarray(values))
    return array.reshape(rows, array.size // rows)


def in_blocks(rows: int, block: int) -> np.ndarray:
    """The rows' indices as [blocks, block]. The last block is filled up with the first rows."""
    return np.resize(np.arange(rows), (-(-rows // block), block))
