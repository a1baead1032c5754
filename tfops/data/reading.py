"""Batches and episodes as NumPy arrays."""

import itertools
from collections.abc import Iterator
from typing import Unpack

import numpy as np

from tfops.data import blocks, sources
from tfops.data.options import Options, ReadOptions


def check_positive(name: str, value: int) -> None:
    """Refuses anything but a whole number above 0."""
    if not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"`{name}` must be a positive integer. Received {value!r}.")


def read(
    paths: sources.Sources, batch_size: int = 65_536, **options: Unpack[ReadOptions]
) -> Iterator[blocks.Batch]:
    """Streams rows as dicts of `[batch]` or `[batch, n]` arrays; the last batch may be smaller.

    A missing float is NaN. Integers with missing cells come as a `numpy.ma.MaskedArray`.

    Args:
        paths: a file, folder, glob, pandas frame or pyarrow table, or a list of them.
        batch_size: rows in a batch. A trace has one row for each step.
        columns: the columns to read; by default, all that hold numbers.
        exclude: columns to leave out.
        text: columns to read as text, whatever they hold.
        notice: called with a sentence about anything skipped; by default, a warning.
        format: tfrecord, log, csv, tsv, parquet or jsonl; by default, from the extension.
        separator: what stands between a text table's cells; by default, found from the file.
        decimal: the decimal mark, "." or ","; by default, found from the file.
        header_line: the line with the column names, or 0 if there is none.
        encoding: the encoding of text files.
        missing: words for a missing value, besides the usual ones such as NA.
    """
    check_positive("batch_size", batch_size)
    settings = Options(**options)
    chunks = sources.chunks(sources.resolve(paths, settings), settings)
    return blocks.batches((chunk.batch for chunk in chunks), batch_size)


def episodes(paths: sources.Sources, **options: Unpack[ReadOptions]) -> Iterator[blocks.Batch]:
    """Streams a dict of `[steps, ...]` arrays for each `SequenceExample` or log context.

    Episodes with no steps are left out. `read` describes the options.
    """
    settings = Options(**options)
    chunks = sources.chunks(sources.resolve(paths, settings), settings)
    return (
        blocks.take(chunk.batch, slice(start, end))
        for chunk in chunks
        for start, end in itertools.pairwise([0, *np.cumsum(episode_lengths(chunk))])
    )


def episode_lengths(chunk: sources.Chunk) -> np.ndarray:
    """The steps of each episode in a chunk, which must come from a trace."""
    if chunk.episode_lengths is None:
        raise ValueError(
            f"{chunk.source} has rows but no episodes, which come from SequenceExample records "
            "and LLVM logs. Use `data.read` or `data.dataset` for it."
        )
    return np.asarray(chunk.episode_lengths)
