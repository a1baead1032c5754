"""Turns any mix of files and frames into one stream of blocks with the same columns."""

import contextlib
import dataclasses
import importlib
import itertools
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tfops.data import blocks, frames, paths
from tfops.data.options import DATE, NUMBER, WORD, Options, Selection, nearest

# A path, a folder, a glob, a frame or a dict of arrays; or an iterable of them.
Sources = Any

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
_DTYPES = {NUMBER: "float64", WORD: "object", DATE: "datetime64[s]"}


@dataclasses.dataclass(frozen=True)
class Chunk:
    """A block whose columns are all arrays, and are the same as every other chunk's.

    The arrays may be the source's own, so nothing may write to them. `found` is each column's
    kind, as `read` describes it.
    """

    source: str
    batch: blocks.Batch
    episode_lengths: Sequence[int] | None
    found: dict[str, dict[str, Any]]


def resolve(sources: Sources, options: Options) -> list[Any]:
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
    resolved: list[Any] = []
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


def _blocks(sources: Sequence[Any], selection: Selection) -> Generator[blocks.Block, None, None]:
    for source in sources:
        is_file = isinstance(source, paths.File)
        module = _READERS[source.format(selection.options.format)] if is_file else "tables"
        stream = importlib.import_module(f"tfops.data.{module}").read(source, selection)
        is_trace = module in ("examples", "logs")
        if is_file and "=" in str(source):
            from tfops.data import partitions

            stream = partitions.complete(stream, source, selection)
        rows, converter = 0, None
        selection.plain = {}
        for block in stream:
            rows += block.rows
            if block.rows and block.where and (selection.all_kinds or not is_trace):
                from tfops.data import kinds

                converter = converter or kinds.Converter(
                    selection,
                    block.source,
                    separator=block.separator,
                    loose=block.origin == "pandas",
                    is_text_file=block.origin in ("text", "json"),
                )
                raw = {
                    name: column
                    for name, column in block.columns.items()
                    if not isinstance(column, blocks.Unusable | None)
                }
                columns = block.columns | converter.convert(raw, block.where)
                block = dataclasses.replace(block, columns=columns)
                names = dict(enumerate(raw))
                types = converter.plain_types(names)
                selection.plain = {
                    names[i]: "int64" if kind == "int64" else "float64" for i, kind in types.items()
                }
                selection.plain_gaps = converter.numbers.usual_gaps
                selection.seeks_codes = converter.seeks_codes
            if block.rows:
                yield block
        if not rows:
            selection.on_empty(str(source))


def chunks(sources: Sequence[Any], options: Options, part: slice | None = None) -> Iterator[Chunk]:
    """Reads resolved sources, or only `sources[part]`.

    The first block of the first source decides which columns there are, so all parts agree.
    """
    selection = Selection(options)
    selection.text_ahead = lambda name: _text_ahead(name, sources, options)
    empty: list[str] = []
    selection.on_empty = empty.append
    with contextlib.closing(_blocks(sources, selection)) as stream:
        if (first := next(stream, None)) is None:
            others = f", nor have the {len(empty) - 1:,} other parts" if len(empty) > 1 else ""
            raise ValueError(f"{empty[0]} is empty: it has no rows of data{others}.")
        selection.on_empty = lambda name: options.notice(f"Skipped {name}: it has no rows of data.")
        for name in empty:
            selection.on_empty(name)
        layout = _Layout(first, sources, selection)
        wanted = (
            itertools.chain([first], stream) if part is None else _blocks(sources[part], selection)
        )
        del first
        for block in wanted:
            yield Chunk(block.source, layout.conform(block), block.episode_lengths, layout.found)


class _Layout:
    """The columns of a stream, each as an empty array of its type and shape."""

    def __init__(self, first: blocks.Block, sources: Sequence[Any], selection: Selection) -> None:
        self._selection, self._source = selection, first.source
        options = selection.options
        columns = dict(first.columns)
        if options.columns is not None:
            excluded = set(options.exclude)
            columns = {n: columns.get(n) for n in options.columns if n not in excluded} | columns
        columns |= {name: None for name in selection.found if name not in columns}
        if not first.sparse:
            selection.check_names(first.source)
        columns |= _first_values([n for n, c in columns.items() if c is None], sources, selection)

        self._examples: blocks.Batch = {}
        for name, column in columns.items():
            if isinstance(column, np.ndarray):
                self._examples[name] = np.empty((0, *column.shape[1:]), column.dtype)
                if column.dtype == object and not selection.all_kinds:
                    selection.text.add(name)
            elif column is None and name in selection.forced:
                self._examples[name] = np.empty(0, _DTYPES[selection.found[name]["kind"]])
            else:
                self._skip(name, column or blocks.Unusable("no values"), first.source)
                if column is None and any(getattr(source, "once", False) for source in sources):
                    # Only the start of an iterator was searched, so values may yet come.
                    selection.skipped.remove(name)
        if not self._examples:
            wanted = "numbers, words or dates" if selection.all_kinds else "numbers"
            raise ValueError(f"{first.source} has no column of {wanted} to read.")
        self.found = {
            name: selection.found.get(name) or {"kind": WORD if example.dtype == object else NUMBER}
            for name, example in self._examples.items()
        }

    def _skip(self, name: str, column: blocks.Unusable, source: str) -> None:
        if self._selection.is_named(name):
            kind = self._selection.found.get(name, {}).get("kind", NUMBER)
            raise ValueError(f"Column {name!r} of {source} holds {column.holds}, not {kind}s.")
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
    kind = {"O": "text", "M": "dates"}.get(column.dtype.kind, "numbers")
    return (
        f"vectors of {' by '.join(map(str, column.shape[1:]))} {kind}" if column.ndim > 1 else kind
    )


def _ahead(options: Options, names: Iterable[str], **changes: Any) -> Selection:
    """What a silent pass over a few columns needs."""
    ahead = Selection(dataclasses.replace(options, notice=lambda message: None, **changes))
    ahead.only, ahead.is_ahead = set(names), True
    return ahead


def names(sources: Sequence[Any], options: Options) -> list[str]:
    """The names of the columns that the first rows have, whatever they hold."""
    ahead = _ahead(options, ())
    with contextlib.closing(_blocks(sources, ahead)) as stream:
        next(stream, None)
    return sorted(ahead._seen - {""})


def _text_ahead(name: str, sources: Sequence[Any], options: Options) -> Iterator[np.ndarray]:
    for block in _blocks(sources, _ahead(options, [name], text=[name])):
        if isinstance(column := block.columns.get(name), np.ndarray):
            yield column.ravel()


def _first_values(
    names: Sequence[str], sources: Sequence[Any], selection: Selection
) -> dict[str, blocks.Column]:
    """Reads ahead to the first values of columns that start with none."""
    found: dict[str, blocks.Column] = {}
    if not names:
        return found
    ahead = _ahead(selection.options, names)
    ahead.found, ahead.text_ahead = selection.found, selection.text_ahead
    for block in _blocks(sources, ahead):
        found |= {name: column for name, column in block.columns.items() if column is not None}
        ahead.only = set(names) - found.keys()
        if not ahead.only:
            return found
    ahead.check_names(block.source)
    return found
