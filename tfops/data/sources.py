"""Turns any mix of files and frames into one stream of blocks with the same columns."""

import contextlib
import dataclasses
import importlib
import itertools
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tfops.data import blocks, frames, kinds, paths
from tfops.data.options import Options, Selection, nearest
from tfops.schema import NUMBER, TAGS, TEXT, TIME, WORD, ColumnError, Rule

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
    "jsonl": "json_lines",
    "xlsx": "sheets",
}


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
    for file in resolved:
        if isinstance(file, paths.File):
            file.format(options.format)
    return resolved


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _read(source: Source, selection: Selection) -> Iterable[blocks.Block]:
    reader = "tables"
    if isinstance(source, paths.File):
        reader = _READERS[source.format(selection.options.format)]
    stream: Iterable[blocks.Block]
    stream = importlib.import_module(f"tfops.data.{reader}").read(source, selection)
    if isinstance(source, paths.File) and "=" in str(source):
        from tfops.data import partitions

        return partitions.complete(stream, source, selection)
    return stream


def _blocks(
    sources: Sequence[Source],
    selection: Selection,
    on_empty: Callable[[str], None] = lambda source: None,
) -> Generator[blocks.Block, None, None]:
    """The readers' blocks that have rows. `on_empty` is told of each source with none."""
    for source in sources:
        selection.plain = {}
        rows = 0
        for block in _read(source, selection):
            rows += block.rows
            if block.rows:
                yield block
        if not rows:
            on_empty(str(source))


def chunks(
    sources: Sequence[Source], options: Options, part: slice | None = None
) -> Iterator[Chunk]:
    """Reads resolved sources, or only `sources[part]`.

    The first block of the first source decides which columns there are, so all parts agree.
    """
    selection, empty = Selection(options), list[str]()
    converter = _converter(sources, selection)

    def tell_of_empty() -> None:
        while empty:
            options.notice(f"Skipped {empty.pop(0)}: it has no rows of data.")

    def as_chunk(block: blocks.Block, converted: blocks.Block) -> Chunk:
        tell_of_empty()
        raw = {name: block.columns.get(name) for name in options.raw}
        return Chunk(
            block.source, layout.conform(converted), block.episode_lengths, raw, layout.rules
        )

    with contextlib.closing(_blocks(sources, selection, empty.append)) as stream:
        if (first := next(stream, None)) is None:
            others = f", nor have the {len(empty) - 1:,} other parts" if len(empty) > 1 else ""
            raise ValueError(f"{empty[0]} is empty: it has no rows of data{others}.")
        if not first.sparse:
            selection.check_names(first.source)
        converted = converter.convert(first)
        layout = _Layout(converted, sources, selection, converter)
        if part is None:
            yield as_chunk(first, converted)
        del first, converted
        for block in stream if part is None else _blocks(sources[part], selection, empty.append):
            yield as_chunk(block, converter.convert(block))
        tell_of_empty()


def _converter(sources: Sequence[Source], selection: Selection) -> kinds.Converter:
    return kinds.Converter(
        selection, lambda name: _blocks(sources, _ahead(selection.options, [name]))
    )


class _Layout:
    """The columns of a stream, each as an empty array of its type and shape."""

    def __init__(
        self,
        first: blocks.Block,
        sources: Sequence[Source],
        selection: Selection,
        converter: kinds.Converter,
    ) -> None:
        self._selection, self._source, self._inference = (
            selection,
            first.source,
            converter.inference,
        )
        options = selection.options
        excluded = set(options.exclude)
        wanted = [name for name in options.columns or () if name not in excluded]
        columns = dict.fromkeys([*wanted, *first.columns, *selection.given]) | first.columns
        unknown = [name for name, column in columns.items() if column is None]
        columns |= self._first_values(unknown, sources)

        self._examples: blocks.Batch = {}
        for name, column in columns.items():
            if column is None and name in selection.given:
                rule = self._inference.rule(name)
                is_counted = rule.kind in (TEXT, TAGS, TIME) and not rule.settled
                column = (Rule(WORD) if is_counted else rule).apply([np.nan])
            if isinstance(column, np.ndarray):
                self._examples[name] = np.empty((0, *column.shape[1:]), column.dtype)
                if column.dtype == object and not selection.all_kinds:
                    selection.text.add(name)
                continue
            unusable = (
                column if isinstance(column, blocks.Unusable) else blocks.Unusable("no values")
            )
            self._skip(name, unusable, first.source)
            if column is None and any(getattr(source, "once", False) for source in sources):
                # Only the start of an iterator was searched, so values may yet come.
                selection.skipped.remove(name)
        if not self._examples:
            holding = "numbers, words or dates" if selection.all_kinds else "numbers"
            raise NoUsableColumn(f"{first.source} has no column of {holding} to read.")

    def _first_values(
        self, names: list[str], sources: Sequence[Source]
    ) -> dict[str, blocks.Column]:
        """Reads ahead to the first values of columns that start with none, for their kind."""
        found: dict[str, blocks.Column] = {}
        if not names:
            return found
        ahead = _ahead(self._selection.options, names)
        converter = _converter(sources, ahead)
        for block in _blocks(sources, ahead):
            for name, column in converter.convert(block).columns.items():
                if column is not None and name not in found:
                    found[name] = column
                    kind, is_on_trial = (
                        converter.inference.kind(name),
                        name in converter.inference.on_trial,
                    )
                    if kind and name not in self._selection.given:
                        self._inference.adopt(name, kind, on_trial=is_on_trial)
            ahead.only = set(names) - found.keys()
            if not ahead.only:
                return found
        ahead.check_names(block.source)
        return found

    def rules(self) -> dict[str, Rule]:
        """Each column's rule so far. Text that is read as it is written counts as words."""
        rules = self._inference.rules()
        return {name: rules.get(name) or Rule(WORD) for name in self._examples}

    def _skip(self, name: str, column: blocks.Unusable, source: str) -> None:
        if self._selection.is_named(name):
            kind = self._selection.given.get(name, NUMBER)
            raise ColumnError(
                f"Column {name!r} of {source} holds {column.holds}, not {kind}s.", name
            )
        self._selection.skipped.add(name)
        self._selection.options.notice(
            f"Skipped column {name!r} of {source}: it holds {column.holds}."
        )

    def conform(self, block: blocks.Block) -> blocks.Batch:
        """A block's columns in this layout, or an error that says how they differ."""
        for name, column in block.columns.items():
            if name in self._examples or name in self._selection.skipped or column is None:
                continue
            if not isinstance(column, blocks.Unusable):
                raise ColumnError(
                    f"{block.source} has a column {name!r} that {self._source} does not start "
                    "with. Name the columns to read with `columns` (--columns).",
                    name,
                )
            self._skip(name, column, block.source)
        return {name: self._column(name, block) for name in self._examples}

    def _column(self, name: str, block: blocks.Block) -> np.ndarray:
        example, column = self._examples[name], block.columns.get(name)
        may_choose = self._selection.options.columns is None
        if name not in block.columns and not block.sparse:
            hint = nearest(name, block.columns.keys() - self._examples.keys())
            remedy = "Name the columns to read with `columns` (--columns)." if may_choose else ""
            fault = f"{block.source} has no column {name!r}, which {self._source} has."
            raise ColumnError(" ".join(filter(None, [fault, hint, remedy])), name)
        if column is None:
            if example.dtype == np.int32 and self._inference.kind(name) in (TEXT, TAGS):
                return np.zeros((block.rows, *example.shape[1:]), example.dtype)
            return blocks.missing_like(example, block.rows)
        assert isinstance(column, np.ndarray | blocks.Unusable)
        if isinstance(column, blocks.Unusable) or _describe(column) != _describe(example):
            remedy = " Leave it out with `exclude` (--exclude)." if may_choose else ""
            raise ColumnError(
                f"Column {name!r} holds {_describe(column)} in {block.source}, after "
                f"{_describe(example)} in {self._source}.{remedy}",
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
    return (
        f"vectors of {' by '.join(map(str, column.shape[1:]))} {kind}" if column.ndim > 1 else kind
    )


def _ahead(options: Options, names: Iterable[str]) -> Selection:
    """What a silent pass over a few columns needs."""
    ahead = Selection(dataclasses.replace(options, notice=lambda message: None))
    ahead.only, ahead.is_ahead = set(names), True
    return ahead


def names(sources: Sequence[Source], options: Options) -> list[str]:
    """The names of the columns that the first rows have, whatever they hold."""
    ahead = _ahead(options, ())
    with contextlib.closing(_blocks(sources, ahead)) as stream:
        next(stream, None)
    return sorted(ahead.seen - {""})
