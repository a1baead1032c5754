"""Reads JSON Lines into blocks.

pyarrow parses each chunk. One that it refuses goes through Python's `json` instead, which
takes mixed types and can tell the line of a fault.
"""

import contextlib
import itertools
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.json

from tfops.data import ahead, blocks, kinds, lines, paths, typed
from tfops.data.options import Selection

# Nested objects become columns such as "a.b". pyarrow recurses with no limit, and would crash.
MAX_DEPTH = 32
_STRING = re.compile(rb'"[^"]*"?')
_NOT_BRACKETS = bytes(set(range(256)) - set(b'[]{}"\n'))


def read(path: paths.File, selection: Selection) -> Iterator[blocks.Block]:
    """One row for each line. A key that a line lacks is a missing value."""
    source, encoding = str(path), selection.options.encoding
    # A key may first appear on any line, so the file is read once for its keys alone.
    keys: dict[str, None] = {}
    for table, _, _ in _tables(path, encoding, keys.__len__):
        keys |= dict.fromkeys(table)
    names = list(keys)
    converter = kinds.Converter(selection, source, is_text_file=True)
    for table, rows, where in _tables(path, encoding, keys.__len__):
        named = {
            name: table[names[i]] if names[i] in table else pa.nulls(rows)
            for i, name in selection.choose(names, source).items()
        }
        yield blocks.Block(source, converter.convert(named, where), rows)


def _tables(
    path: paths.File, encoding: str, width: Callable[[], int]
) -> Iterator[tuple[dict[str, pa.Array], int, Callable[[int], str]]]:
    def parse(chunk: lines.Chunk) -> tuple[dict[str, pa.Array], int, Callable[[int], str]]:
        with lines.decoding(path, encoding):
            text, first = chunk.content.decode("utf-8-sig"), chunk.line

        def where(row: int) -> str:
            found = itertools.islice(_numbered_lines(text, first), row, None)
            return f"{path}, line {next(found, (first, ''))[0]}"

        return *(_by_arrow(text) or _by_python(text, first, path)), where

    return ahead.mapped(parse, lines.chunks(path, encoding, width))


def _numbered_lines(text: str, first: int) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(text.split("\n"), first) if line.strip())


def _by_arrow(text: str) -> tuple[dict[str, pa.Array], int] | None:
    content = text.encode()
    if not _is_shallow(content):
        return None

    def parse(schema: pa.Schema | None) -> pa.Table:
        return pyarrow.json.read_json(
            pa.BufferReader(content),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema),
        )

    with contextlib.suppress(pa.ArrowException, UnicodeError):
        table = parse(None)
        # pyarrow takes some text for times, and would not give it back as it was written.
        if times := [field.name for field in table.schema if pa.types.is_timestamp(field.type)]:
            table = parse(pa.schema(dict.fromkeys(times, pa.string()))).select(table.column_names)
        while any(pa.types.is_struct(field.type) for field in table.schema):
            table = table.flatten()
        columns = [column.combine_chunks() for column in table.columns]
        return dict(zip(table.column_names, columns, strict=True)), len(table)
    return None


def _is_shallow(content: bytes) -> bool:
    """Whether every line is an object, nested no deeper than the limit."""
    if not content.lstrip().startswith(b"{"):
        return False
    # Quotes and brackets alone decide, and most lines have the same ones.
    unescaped = re.sub(rb"\\.", b"", content)
    for outline in set(unescaped.translate(None, _NOT_BRACKETS).split(b"\n")):
        brackets = _STRING.sub(b"", outline)
        depths = [0, *itertools.accumulate(1 if mark in b"[{" else -1 for mark in brackets)]
        if max(depths) > MAX_DEPTH or depths[-1]:
            return False
    return True


def _by_python(text: str, first: int, path: paths.File) -> tuple[dict[str, pa.Array], int]:
    records = []
    for number, line in _numbered_lines(text, first):
        try:
            record = json.loads(line)
            if not isinstance(record, dict):
                raise ValueError("it is no object")
            if not _is_shallow(line.encode()):
                raise RecursionError
        except RecursionError:
            raise ValueError(
                f"{path}, line {number}: values may be nested at most {MAX_DEPTH} deep."
            ) from None
        except ValueError as error:
            fix = " Write an array's objects one to a line." if line.lstrip()[0] == "[" else ""
            raise ValueError(
                f"{path}, line {number}: each line must be one whole JSON object, but "
                f"{line[:60]!r} is not: {getattr(error, 'msg', error)}.{fix}"
            ) from None
        records.append(dict(_flatten(record, "")))
    keys = dict.fromkeys(itertools.chain.from_iterable(records))
    return {k: typed.from_objects([r.get(k) for r in records]) for k in keys}, len(records)


def _flatten(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
