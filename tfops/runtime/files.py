"""Streams files and frames through a saved model, into arrays or into one file of predictions."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfops import schema
from tfops.data import blocks, paths, sources
from tfops.data.options import Options
from tfops.outputs import atomic, table_files
from tfops.runtime import graph
from tfops.runtime.columns import Batch, is_sequence
from tfops.runtime.records import Predictor
from tfops.schema.words import spell
from tfops.workers import threads

Result = TypeVar("Result")


@dataclasses.dataclass
class Summary:
    """What a run wrote.

    Attributes:
        unused: The data's other columns.
        empty: The rows with no value in any input.
        not_finite: The rows whose prediction has NaN or an infinity.
        unusual: The columns with far more unseen, missing or extreme values than in training.
    """

    rows: int
    columns: list[str]
    unused: list[str]
    empty: int
    not_finite: int
    unusual: list[schema.Unusual]


class _Reading:
    """One pass over a source, which reads each column as it was read in training."""

    def __init__(
        self,
        predictor: Predictor,
        source: sources.Sources,
        order: Sequence[str],
        keep: Sequence[str],
        reading: Mapping[str, Any],
    ) -> None:
        options = Options(**reading, every_row=True)
        self._predictor = predictor
        self.parts = sources.resolve(source, options)
        present = sources.names(self.parts, options)
        self._binding = predictor.columns.bind(present or predictor.columns.inputs, order)
        self.rules = rules = predictor.columns.rules_of(self._binding)
        read = list(dict.fromkeys(itertools.chain(*self._binding.values())))
        # The readers give a column one name, so an input is kept under the input's spelling.
        inputs = {name.casefold(): name for name in read}
        self.kept = {}
        for name in keep:
            alike = inputs.get(name.casefold(), name)
            self.kept[name] = name if {name, alike} <= set(present) else alike
        self._options = dataclasses.replace(
            options,
            columns=read,
            kinds=rules,
            text=[name for name in read if name not in rules],
            raw=list(self.kept.values()),
        )
        used = {name.casefold() for name in (*read, *keep)}
        self.unused = [name for name in present if name.casefold() not in used]

    def map(self, finish: Callable[[sources.Chunk, Batch], Result]) -> Iterator[Result]:
        """`finish` of each block and its predictions, in order."""

        def answer(chunk: sources.Chunk) -> Result:
            try:
                predicted = self._predictor.answer(chunk.batch, self._binding)
            except ValueError as error:
                raise ValueError(f"{chunk.source}: {error}") from error
            return finish(chunk, predicted)

        # Reading, evaluating and writing overlap, so each product stays on its own thread.
        with graph.products_on_one_thread():
            yield from threads.in_order(answer, sources.chunks(self.parts, self._options))


def predict(
    predictor: Predictor, source: sources.Sources, order: Sequence[str], reading: Mapping[str, Any]
) -> Batch:
    """The predictions for all rows of files or frames. `reading` is as in `data.read`."""
    parts = _Reading(predictor, source, order, (), reading).map(lambda chunk, found: found)
    return blocks.join(list(parts))


def write(
    predictor: Predictor,
    files: Sequence[str],
    out: atomic.StrPath,
    *,
    keep: Sequence[str] = (),
    order: Sequence[str] = (),
    progress: Callable[[int], None] = lambda rows: None,
    **reading: Any,
) -> Summary:
    """Writes the predictions for each row of `files` to `out`, behind the columns to `keep`."""
    table_files.ending(out)
    names = predictor.predictions.names
    if clashing := [name for name in keep if name in names]:
        raise ValueError(
            f"Cannot keep {clashing[0]!r}: the predictions have a column of that name."
        )
    source = _Reading(predictor, files, order, keep, reading)
    atomic.check_file(out, [part.path for part in source.parts if isinstance(part, paths.File)])
    counts = schema.Counts(predictor.columns.trained)

    def as_table(chunk: sources.Chunk, predicted: Batch) -> tuple[pa.Table, int, int]:
        counts.add(chunk.batch)
        rows = blocks.size(predicted)
        finite = np.ones(rows, bool)
        for column in predicted.values():
            if column.dtype.kind == "f":
                finite &= np.isfinite(column)
        table = {name: _as_text(chunk.raw[own], rows, name) for name, own in source.kept.items()}
        for name, column in predicted.items():
            table[name] = pa.array(column, pa.string() if column.dtype == object else None)
        return pa.table(table), _empty_rows(chunk.batch, source.rules), int((~finite).sum())

    summary = Summary(0, [*source.kept, *names], source.unused, 0, 0, [])
    with table_files.writing(out) as write_rows:
        for table, empty, not_finite in source.map(as_table):
            write_rows(table)
            summary.rows += len(table)
            summary.empty += empty
            summary.not_finite += not_finite
            progress(summary.rows)
    summary.unusual = counts.unusual()
    return summary


def _empty_rows(batch: Batch, rules: Mapping[str, schema.Rule]) -> int:
    """The number of rows in which every value is missing."""
    empty = np.ones(blocks.size(batch), bool)
    for name, values in batch.items():
        if values.dtype == object:
            missing = values == ""
        elif name in rules and rules[name].kind in (schema.TEXT, schema.TAGS):
            missing = values == 0
        else:
            missing = np.ma.filled(np.isnan(values), True)
        empty &= missing.reshape(len(empty), -1).all(axis=1)
        if not empty.any():
            break
    return int(empty.sum())


def _as_text(cells: blocks.Column, rows: int, name: str) -> pa.Array:
    """A kept column as text, with every digit and no exponent. Bytes that are no text go in hex."""
    if cells is None:
        return pa.nulls(rows, pa.string())
    if isinstance(cells, blocks.Unusable):
        raise ValueError(f"Cannot keep {name!r}: it holds {cells.holds}.")
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    if isinstance(cells, pa.DictionaryArray):
        cells = cells.dictionary_decode()
    if isinstance(cells, pa.Array):
        kind = cells.type
        is_text = pa.types.is_string(kind) or pa.types.is_large_string(kind)
        if is_text or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
            return cells.cast(pa.string())
        if pa.types.is_temporal(kind) and not pa.types.is_duration(kind):
            # Python's times have no nanoseconds.
            return pc.replace_substring_regex(cells.cast(pa.string()), r"\.0+($|[Z+-])", r"\1")
        # Python's float would show a float32 with digits that it never had.
        is_float = pa.types.is_floating(kind)
        values = cells.to_numpy(zero_copy_only=False) if is_float else cells.to_pylist()
    else:
        values = cells
    return pa.array([_spelled(cell, name) or None for cell in values], pa.string())


def _spelled(cell: object, name: str) -> str:
    if isinstance(cell, bytes):
        text = cell.decode(errors="replace")
        return text if text.isprintable() and "\ufffd" not in text else cell.hex()
    if isinstance(cell, dict) or is_sequence(cell):
        raise ValueError(f"Cannot keep {name!r}: it has several values in each row.")
    return spell(cell)
