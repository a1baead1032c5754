"""Turns any mix of files and frames into one stream of blocks with the same columns."""

import dataclasses
import functools
import importlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tfops.data import blocks, frames, kinds, paths
from tfops.data.options import Options, Selection, nearest
from tfops.schema import NUMBER, TAGS, TEXT, WORD, ColumnError, Rule, cells
from tfops.schema.errors import Notice

# A path, a folder, a glob, a frame or a dict of arrays; or an iterable of them.
Sources = Any
# One of those, once it has been found.
Source = paths.File | frames.Stream


class NoUsableColumn(ValueError):
    """Every column that was to be read had to be skipped."""


# Imported on first use, so that reading traces does not load pyarrow.
_READERS = {
    "tfrecord": "examples",
    "log": "logs",
    "csv": "delimited",
    "tsv": "delimited",
    "parquet": "tables",
    "memory": "tables",
    "jsonl": "json_lines",
    "xlsx": "sheets",
}
_CHOOSE_COLUMNS = "Name the columns to read with `columns` (--columns)."


@dataclasses.dataclass(frozen=True)
class Chunk:
    """A block whose columns are all arrays, and are the same as every other chunk's.

    The arrays may be the source's own, so nothing may write to them.

    Attributes:
        raw: The cells of the columns in the option `raw`, as the reader delivered them.
        rules: Gives each column's rule, by all that the pass has read when it is called.
    """

    source: str
    batch: blocks.Batch
    episode_lengths: Sequence[int] | None
    raw: dict[str, blocks.Column]
    rules: Callable[[], dict[str, Rule]]


def resolve(sources: Sources, options: Options) -> list[Source]:
    """The files and streams to read. A path that cannot be read fails here, before any work."""
    if _is_path(sources) or frames.has_names(sources) or not isinstance(sources, Iterable):
        sources = [sources]
    elif isinstance(sources, Iterator):
        start = list(itertools.islice(sources, 1))
        sources = itertools.chain(start, sources)
        if start and not _is_path(start[0]):
            return [frames.Stream(sources)]
    elif not (isinstance(sources, Sequence) or _is_path(next(iter(sources), None))):
        return [frames.Stream(sources)]
    given = list(sources)
    if not given:
        raise ValueError("`paths` must name at least one file. Received none.")
    found = iter(paths.find([*filter(_is_path, given)], options.format, options.notice))
    resolved: list[Source] = []
    for is_path, run in itertools.groupby(given, _is_path):
        if is_path:
            resolved += [file for _ in run for file in next(found)]
            continue
        parts = list(frames.parts(run))
        # Frames are sources of their own, as files are. Dicts are batches of one source.
        are_frames = all(map(frames.is_table, parts))
        resolved += map(frames.Stream, parts if are_frames else [parts])
    for source in resolved:
        source.format(options.format)
    return resolved


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def chunks(
    sources: Sequence[Source], options: Options, part: slice | None = None
) -> Iterator[Chunk]:
    """Reads resolved sources, or only `sources[part]`.

    The first block of the first source decides which columns there are, so all parts agree.
    """
    selection, empty = Selection(options), list[str]()
    layout = _Layout(sources, selection)

    def tell_of_empty() -> None:
        while empty:
            options.notice(f"Skipped {empty.pop(0)}: it has no rows of data.")

    for block in _blocks(sources, selection, empty.append):
        chunk = layout.conform(block)
        tell_of_empty()
        if part is not None:
            break
        yield chunk
    if not layout.source:
        others = f", nor have the {len(empty) - 1:,} other parts" if len(empty) > 1 else ""
        raise ValueError(f"{empty[0]} is empty: it has no rows of data{others}.")
    if part is not None:
        yield from map(layout.conform, _blocks(sources[part], selection, empty.append))
    tell_of_empty()


def names(sources: Sequence[Source], options: Options) -> list[str]:
    """The names of the columns that the first rows have, whatever they hold."""
    selection = Selection(options, only=())
    next(_blocks(sources, selection), None)
    return sorted(selection.seen - {""})


def _blocks(
    sources: Sequence[Source], selection: Selection, on_empty: Notice = lambda source: None
) -> Iterator[blocks.Block]:
    """The readers' blocks that have rows. `on_empty` is told of each source with none."""
    for source in sources:
        selection.plain = {}
        rows = 0
        reader = _READERS[source.format(selection.options.format)]
        for block in importlib.import_module(f"tfops.data.{reader}").read(source, selection):
            if isinstance(source, paths.File) and "=" in block.source:
                _add_partitions(block, source, selection)
            rows += block.rows
            if block.rows:
                yield block
        if not rows:
            on_empty(str(source))


def _add_partitions(block: blocks.Block, file: paths.File, selection: Selection) -> None:
    """Adds the columns that folders such as `year=2024` give, unless the file has them itself."""
    # One partition may be read alone, by a caller who needs all the columns of the whole.
    above = paths.partitions(file.path.parent.parts)
    named = {key: paths.typed([text])[0] for key, text in above.items() if key in selection.named}
    values = named | file.partitions
    keys = list(values)
    for position, name in selection.choose(keys, block.source).items():
        value = values[keys[position]]
        dtype = None if isinstance(value, int | float) else object
        block.columns.setdefault(name, np.full(block.rows, value, dtype))


class _Layout:
    """The columns of a stream, which its first block decides. `source` is where that came from."""

    def __init__(self, sources: Sequence[Source], selection: Selection) -> None:
        self.source = ""
        self._selection = selection
        self._options = selection.options
        self._converter = kinds.Converter(selection, functools.partial(_blocks, sources))
        self._is_read_once = any(source.once for source in sources)
        # Each column as an empty array of its type and shape.
        self._examples: blocks.Batch = {}

    def conform(self, block: blocks.Block) -> Chunk:
        """A block's values in this layout, or an error that says how its columns differ."""
        if not (self.source or block.sparse):
            self._selection.check_names(block.source)
        columns = self._converter.convert(block)
        if not self.source:
            self.source = block.source
            self._start(columns)
        for name, column in columns.items():
            if name in self._examples or name in self._selection.skipped or column is None:
                continue
            if not isinstance(column, blocks.Unusable):
                fault = f"{block.source} has a column {name!r} that {self.source} does not start"
                raise ColumnError(f"{fault} with. {_CHOOSE_COLUMNS}", name)
            self._skip(name, column.holds, block.source)
        batch = {name: self._column(name, columns, block) for name in self._examples}
        raw = {name: block.columns.get(name) for name in self._options.raw}
        return Chunk(block.source, batch, block.episode_lengths, raw, self._rules)

    def _start(self, first: dict[str, kinds.Converted]) -> None:
        selection = self._selection
        excluded = set(self._options.exclude)
        wanted = [name for name in self._options.columns or () if name not in excluded]
        columns = dict.fromkeys([*wanted, *first, *selection.given]) | first
        columns |= self._converter.first_values([n for n, c in columns.items() if c is None])
        for name, column in columns.items():
            if isinstance(column, np.ndarray):
                self._examples[name] = np.empty((0, *column.shape[1:]), column.dtype)
                if column.dtype == object and self._options.kinds is None:
                    selection.text.add(name)
                continue
            self._skip(name, column.holds if column else "no values", self.source)
            if column is None and self._is_read_once:
                # Only the start of an iterator was searched, so values may yet come.
                selection.skipped.remove(name)
        if not self._examples:
            holding = "numbers" if self._options.kinds is None else "numbers, words or dates"
            raise NoUsableColumn(f"{self.source} has no column of {holding} to read.")

    def _rules(self) -> dict[str, Rule]:
        """Text that is read as it is written counts as words."""
        known = self._converter.evidence
        return {n: known[n].learnt() if n in known else Rule(WORD) for n in self._examples}

    def _skip(self, name: str, holds: str, source: str) -> None:
        if name in self._selection.named:
            kind = self._selection.given.get(name, Rule(NUMBER)).kind
            raise ColumnError(f"Column {name!r} of {source} holds {holds}, not {kind}s.", name)
        self._selection.skipped.add(name)
        self._options.notice(f"Skipped column {name!r} of {source}: it holds {holds}.")

    def _column(
        self, name: str, columns: dict[str, kinds.Converted], block: blocks.Block
    ) -> np.ndarray:
        example = self._examples[name]
        column = columns.get(name)
        may_choose = self._options.columns is None
        if name not in columns and not block.sparse:
            fault = f"{block.source} has no column {name!r}, which {self.source} has."
            hint = nearest(name, columns.keys() - self._examples.keys())
            remedy = _CHOOSE_COLUMNS if may_choose else ""
            raise ColumnError(" ".join(filter(None, [fault, hint, remedy])), name)
        if column is None:
            missing = cells.missing_like(example, block.rows)
            rule = self._selection.given.get(name)
            # A row of text or tags with no values is all padding.
            return np.ma.getdata(missing) if rule and rule.kind in (TEXT, TAGS) else missing
        if isinstance(column, blocks.Unusable) or _describe(column) != _describe(example):
            remedy = " Leave it out with `exclude` (--exclude)." if may_choose else ""
            raise ColumnError(
                f"Column {name!r} holds {_describe(column)} in {block.source}, after "
                f"{_describe(example)} in {self.source}.{remedy}",
                name,
            )
        # A type only widens, so a column of floats stays one through a run of whole numbers.
        if column.dtype != example.dtype:
            self._examples[name] = example = example.astype(np.result_type(example, column))
            return blocks.convert(column, example.dtype)
        return column


def _describe(column: np.ndarray | blocks.Unusable) -> str:
    if isinstance(column, blocks.Unusable):
        return column.holds
    kind = {"O": "text", "M": "dates"}.get(column.dtype.kind, "numbers")
    if column.ndim > 1:
        return f"vectors of {' by '.join(map(str, column.shape[1:]))} {kind}"
    return kind
