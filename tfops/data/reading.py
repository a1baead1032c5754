"""Batches and episodes as NumPy arrays."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Unpack

import numpy as np

from tfops.arguments import require_count
from tfops.data import blocks, frames, sources
from tfops.data.options import Options, ReadOptions
from tfops.schema import Rule, old_formats


class Batches(Iterator[blocks.Batch]):
    """The batches of one `read`."""

    def __init__(self, chunks: Iterable[sources.Chunk], batch_size: int) -> None:
        # Gives each column's rule so far.
        self.rules: Callable[[], dict[str, Rule]] = dict
        self._batches = blocks.batches(map(self._note, chunks), batch_size)

    def _note(self, chunk: sources.Chunk) -> blocks.Batch:
        self.rules = chunk.rules
        return chunk.batch

    @property
    def found(self) -> dict[str, old_formats.Description]:
        """What each column holds, once a batch has been read."""
        return {name: old_formats.describe(rule) for name, rule in self.rules().items()}

    def __next__(self) -> blocks.Batch:
        # A joined column is new. Any other may be part of the caller's frame, or read-only.
        batch = next(self._batches)
        return {name: c if c.flags.writeable else c.copy() for name, c in batch.items()}

    def close(self) -> None:
        self._batches.close()


def read(
    paths: sources.Sources, batch_size: int = 65_536, **options: Unpack[ReadOptions]
) -> Batches:
    """Streams rows as dicts of `[batch]` or `[batch, n]` arrays; the last batch may be smaller.

    A missing float is NaN, and integers with missing cells come as a `numpy.ma.MaskedArray`.
    With `kinds`, words come as `str` objects ("" if missing) and dates as `datetime64[s]` in UTC
    (NaT if missing). The iterator's `found` then describes each column, in a form that JSON can
    store and `kinds` takes, so that new rows are read as these were.

    >>> from pathlib import Path
    >>> _ = Path("homes.csv").write_text("price,zip,sold\\n9.5,01234,13/02/2024\\n")
    >>> batches = read("homes.csv", kinds="all")
    >>> next(batches)["zip"].tolist()
    ['01234']
    >>> batches.found["sold"]
    {'kind': 'date', 'day_first': True}

    Args:
        paths: A file, folder, glob, frame (pandas, Polars or Arrow) or dict of arrays, a list of
            them, or an iterable or `tf.data.Dataset` of dicts.
        batch_size: The rows in a batch. A trace has one row for each step.
        **options: Any of the following.
        columns: The columns to read; by default, all that hold numbers, or all with `kinds`.
        exclude: Columns to leave out.
        kinds: "all" reads words and dates as well as numbers, and finds each column's kind. A
            dict does the same, but fixes some columns as "number", "word" or "date". A `Schema`,
            or a `Rule` in the dict, reads columns just as a fit read them.
        day_first: Whether 01/02/2024 is in February, for all columns or as a dict for some. By
            default it is found from the other dates in the column.
        year_first: Whether 24-03-13 is in 2024, likewise.
        last_year: The latest year that two digits can stand for. By default they mean 1969 and
            later, and a year more than five years from now is refused.
        text: Columns to read as text, exactly as they are written.
        notice: Called with a sentence about anything skipped; by default, a warning.
        format: tfrecord, log, csv, tsv, parquet, jsonl or xlsx; by default, from the extension.
        separator: What stands between a text table's cells; by default, found from the file.
        decimal: The decimal mark, "." or ","; by default, found from the file.
        header_line: The line with the column names, or 0 if there is none.
        encoding: The encoding of text files.
        sheet: The name of the sheet to read in a workbook; by default, the largest.
        missing: Marks for a missing value. A number or a date counts in any spelling and type.
        default_missing: Whether the usual marks, such as NA, stand for a missing value too.
    """
    require_count("batch_size", batch_size)
    settings = Options(**options)
    return Batches(sources.chunks(sources.resolve(paths, settings), settings), batch_size)


def to_batches(source: sources.Sources) -> Iterator[blocks.Batch]:
    """Turns data in memory, from any library, into dicts of NumPy arrays.

    A frame is read as `read` reads it. A dict's columns are only converted, so they may have any
    shapes, and nothing in them is parsed or left out.

    >>> [batch["x"].tolist() for batch in to_batches([{"x": [1, 2]}, ({"x": [3]}, "label")])]
    [[1, 2], [3]]

    Args:
        source: A dict of columns, a frame (pandas, Polars or Arrow), or an iterable or
            `tf.data.Dataset` of them. Of a pair `(features, labels)`, the features are taken.
    """
    for part in frames.parts(source):
        if frames.is_table(part):
            yield from read(part)
        else:
            yield {name: frames.as_array(column) for name, column in part.items()}


def episodes(paths: sources.Sources, **options: Unpack[ReadOptions]) -> Iterator[blocks.Batch]:
    """Streams a dict of `[steps, ...]` arrays for each `SequenceExample` or log context.

    >>> from tfops import data
    >>> _ = data.write_episodes("runs.tfrecord", [{"x": [1, 2]}, {"x": [3]}])
    >>> [episode["x"].tolist() for episode in data.episodes("runs.tfrecord")]
    [[1, 2], [3]]

    Args:
        paths: TFRecord files or LLVM logs, as for `read`. Episodes with no steps are left out.
        **options: Those of `read`.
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
