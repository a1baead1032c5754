"""Reads JSON Lines into blocks.

pyarrow parses each chunk. It cannot give a key values of several types, or an integer past 2^63,
so such a chunk goes to Python's `json`. That takes five times as long, and can name a bad line.
"""

import contextlib
import itertools
import json
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from tfops.data import ahead, blocks, lines, paths
from tfops.data.options import Selection
from tfops.schema.errors import Where

MAX_DEPTH = 32
# pyarrow recurses with no limit, and would crash. So it gets no line with more brackets than this.
_MOST_BRACKETS = 500
_NOT_OPENING = bytes(set(range(256)) - set(b"[{\n"))

_Columns = dict[str, pa.Array | np.ndarray]


class _Table(NamedTuple):
    columns: _Columns
    rows: int
    where: Where


def read(path: paths.File, selection: Selection) -> Iterator[blocks.Block]:
    """One row for each line. A key that a line lacks is a missing value."""
    source, encoding = str(path), selection.options.encoding
    keys: dict[str, None] = {}

    def tables() -> Iterator[_Table]:
        chunks = lines.chunks(path, encoding, lambda: len(keys))
        with lines.decoding(path, encoding):
            yield from ahead.mapped(lambda chunk: _parse(chunk, source), chunks)

    # A key may first appear on any line, so the file is read once for its keys alone.
    for table in tables():
        keys |= dict.fromkeys(table.columns)
    names = list(keys)
    for table in tables():
        columns = {
            name: table.columns.get(names[position], pa.nulls(table.rows))
            for position, name in selection.choose(names, source).items()
        }
        yield blocks.Block(source, table.where, columns, table.rows, origin="json")


def _parse(chunk: lines.Chunk, source: str) -> _Table:
    text = chunk.content.decode("utf-8-sig")
    every_line = list(map(str.strip, text.split("\n")))
    filled = list(filter(None, every_line))

    def where(row: int) -> str:
        numbers = itertools.compress(itertools.count(chunk.line), every_line)
        return f"{source}, line {next(itertools.islice(numbers, row, None), chunk.line)}"

    columns = _by_arrow(text.encode(), filled)
    return _Table(_by_python(filled, where) if columns is None else columns, len(filled), where)


def _by_arrow(content: bytes, filled: list[str]) -> _Columns | None:
    def parse(schema: pa.Schema | None) -> pa.Table:
        return pyarrow.json.read_json(
            pa.BufferReader(content),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema),
        )

    brackets = max(map(len, content.translate(None, _NOT_OPENING).split(b"\n")))
    if brackets > _MOST_BRACKETS or not all(line[0] + line[-1] == "{}" for line in filled):
        return None
    with contextlib.suppress(pa.ArrowException):
        table = parse(None)
        if len(table) != len(filled) or _depth(pa.struct(table.schema)) > MAX_DEPTH:
            return None
        # pyarrow takes some text for times, and would not give it back as it was written.
        if times := [field.name for field in table.schema if pa.types.is_timestamp(field.type)]:
            table = parse(pa.schema(dict.fromkeys(times, pa.string()))).select(table.column_names)
        while any(pa.types.is_struct(field.type) for field in table.schema):
            table = table.flatten()
        if not any(map(_may_be_rounded, table.columns)):
            columns = [column.combine_chunks() for column in table.columns]
            return dict(zip(table.column_names, columns, strict=True))
    return None


def _depth(kind: pa.DataType) -> int:
    inner = [_depth(kind.field(index).type) for index in range(kind.num_fields)]
    return 1 + max(inner, default=0) if pa.types.is_nested(kind) else 0


def _may_be_rounded(column: pa.ChunkedArray) -> bool:
    """Whether a column of floats has a value so large that it may have been a longer integer."""
    while pa.types.is_list(column.type):
        column = pc.list_flatten(column)
    return column.type == pa.float64() and (pc.max(pc.abs(column)).as_py() or 0) >= 2**53


def _by_python(filled: list[str], where: Where) -> _Columns:
    records = []
    for row, line in enumerate(filled):
        try:
            record = json.loads(line)
            if not isinstance(record, dict):
                raise ValueError("it is no object")
            _check_depth(record, MAX_DEPTH)
        except RecursionError:
            message = f"{where(row)}: values may be nested at most {MAX_DEPTH} deep."
            raise ValueError(message) from None
        except ValueError as error:
            fix = " Write an array's objects one to a line." if line[0] == "[" else ""
            raise ValueError(
                f"{where(row)}: each line must be one whole JSON object, but "
                f"{line[:60]!r} is not: {getattr(error, 'msg', error)}.{fix}"
            ) from None
        records.append(dict(_flatten(record, "")))
    keys = dict.fromkeys(itertools.chain.from_iterable(records))
    return {key: np.fromiter((r.get(key) for r in records), object, len(records)) for key in keys}


def _check_depth(nested: dict[str, object] | list[object], levels: int) -> None:
    if not levels:
        raise RecursionError
    values = nested.values() if isinstance(nested, dict) else nested
    for value in values:
        if isinstance(value, dict | list):
            _check_depth(value, levels - 1)


def _flatten(record: dict[str, object], prefix: str) -> Iterator[tuple[str, object]]:
    """The values, with a nested object's under keys such as "a.b"."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
