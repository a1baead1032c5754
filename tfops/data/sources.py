"""Turns any mix of files and frames into one stream of blocks with the same columns."""

import contextlib
import dataclasses
import importlib
import itertools
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfops.data import blocks, paths
from tfops.data.options import Options, Selection, nearest

# A path, a folder, a glob, a pandas frame or a pyarrow table; or several of them.
Sources = Any

# Imported on first use, so that reading traces does not load pyarrow.
_READERS = {
    "tfrecord": "examples",
    "log": "logs",
    "csv": "delimited",
    "tsv": "delimited",
    "parquet": "tables",
    "jsonl": "json_lines",
}


@dataclasses.dataclass(frozen=True)
class Chunk:
    """A block whose columns are all arrays, and are the same as every other chunk's."""

    source: str
    batch: blocks.Batch
    episode_lengths: Sequence[int] | None


def resolve(sources: Sources, options: Options) -> list[Any]:
    """The files and frames to read. A path that cannot be read fails here, before any work."""
    several = isinstance(sources, Iterable) and not (isinstance(sources, str) or _is_frame(sources))
    if isinstance(sources, dict):
        raise ValueError("`paths` must be paths or frames. Received a dict, which needs no reader.")
    resolved = []
    for source in sources if several else [sources]:
        if _is_frame(source):
            resolved.append(source)
        elif isinstance(source, str | os.PathLike):
            for file in paths.files(source):
                paths.format_of(file, options.format)
                resolved.append(file)
        else:
            raise ValueError(f"`paths` must be paths or frames. Received {type(source).__name__}.")
    if not resolved:
        raise ValueError("`paths` must name at least one file. Received none.")
    return resolved


def _is_frame(source: object) -> bool:
    return hasattr(source, "columns")


def _blocks(sources: Sequence[Any], selection: Selection) -> Generator[blocks.Block, None, None]:
    for source in sources:
        is_file = isinstance(source, Path)
        module = (
            _READERS[paths.format_of(source, selection.options.format)] if is_file else "tables"
        )
        rows = 0
        for block in importlib.import_module(f"tfops.data.{module}").read(source, selection):
            rows += block.rows
            if block.rows:
                yield block
        if not rows:
            raise ValueError(f"{source if is_file else 'The frame'} has no rows of data.")


def chunks(sources: Sequence[Any], options: Options, part: slice | None = None) -> Iterator[Chunk]:
    """Reads resolved sources, or only `sources[part]`.

    The first block of the first source decides which columns there are, so all parts agree.
    """
    selection = Selection(options)
    with contextlib.closing(_blocks(sources, selection)) as stream:
        first = next(stream)
        layout = _Layout(first, sources, selection)
        wanted = (
            itertools.chain([first], stream) if part is None else _blocks(sources[part], selection)
        )
        for block in wanted:
            yield Chunk(block.source, layout.conform(block), block.episode_lengths)


class _Layout:
    """The columns of a stream, each as an empty array of its type and shape."""

    def __init__(self, first: blocks.Block, sources: Sequence[Any], selection: Selection) -> None:
        self._selection, self._source = selection, first.source
        options = selection.options
        columns = dict(first.columns)
        if options.columns is not None:
            wanted = [name for name in options.columns if name not in options.exclude]
            columns = {name: columns.get(name) for name in wanted} | columns
        if not first.sparse:
            selection.check_names(first.source)
        columns |= _first_values([n for n, c in columns.items() if c is None], sources, selection)

        self._examples: blocks.Batch = {}
        for name, column in columns.items():
            if isinstance(column, np.ndarray):
                self._examples[name] = np.empty((0, *column.shape[1:]), column.dtype)
                if column.dtype == object:
                    selection.text.add(name)
            else:
                self._skip(name, column or blocks.Unusable("no values"), first.source)
        if not self._examples:
            raise ValueError(f"{first.source} has no column of numbers to read.")

    def _skip(self, name: str, column: blocks.Unusable, source: str) -> None:
        if self._selection.keeps_text(name):
            raise ValueError(f"Column {name!r} of {source} holds {column.holds}, not numbers.")
        self._selection.skipped.add(name)
        self._selection.options.notice(
            f"Skipped column {name!r} of {source}: it holds {column.holds}."
        )

    def conform(self, block: blocks.Block) -> blocks.Batch:
        """A block's columns in this layout, or an error that says how they differ."""
        for name, column in block.columns.items():
            if name in self._examples or name in self._selection.skipped or column is None:
                continue
            if isinstance(column, np.ndarray):
                raise ValueError(
                    f"{block.source} has a column {name!r} that {self._source} does not start "
                    "with. Name the columns to read with `columns` (--columns)."
                )
            self._skip(name, column, block.source)
        return {name: self._column(name, block) for name in self._examples}

    def _column(self, name: str, block: blocks.Block) -> np.ndarray:
        example, column = self._examples[name], block.columns.get(name)
        if name not in block.columns and not block.sparse:
            raise ValueError(
                f"{block.source} has no column {name!r}, which {self._source} has. "
                f"{nearest(name, block.columns)} "
                "Name the columns to read with `columns` (--columns)."
            )
        if column is None:
            return blocks.missing_like(example, block.rows)
        if isinstance(column, blocks.Unusable) or _describe(column) != _describe(example):
            raise ValueError(
                f"Column {name!r} holds {_describe(column)} in {block.source}, after "
                f"{_describe(example)} in {self._source}. Leave it out with `exclude` (--exclude)."
            )
        # A type only widens, so a column of floats stays one through a run of whole numbers.
        if column.dtype != example.dtype:
            self._examples[name] = example = example.astype(np.result_type(example, column))
            return blocks.convert(column, example.dtype)
        return column


def _describe(column: np.ndarray | blocks.Unusable) -> str:
    if isinstance(column, blocks.Unusable):
        return column.holds
    kind = "text" if column.dtype == object else "numbers"
    return f"vectors of {column.shape[1]} {kind}" if column.ndim > 1 else kind


def _first_values(
    names: Sequence[str], sources: Sequence[Any], selection: Selection
) -> dict[str, blocks.Column]:
    """Reads ahead to the first values of columns that start with none."""
    found: dict[str, blocks.Column] = {}
    if not names:
        return found
    ahead = Selection(dataclasses.replace(selection.options, notice=lambda message: None))
    ahead.only = set(names)
    for block in _blocks(sources, ahead):
        found |= {name: column for name, column in block.columns.items() if column is not None}
        ahead.only -= found.keys()
        if not ahead.only:
            return found
    ahead.check_names(block.source)
    return found
