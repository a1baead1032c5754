"""Streams data files through a saved model, into one file of predictions."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import threadpoolctl

from tfops.data import blocks, sources
from tfops.data.options import NUMBER, Options
from tfops.formats import atomic, table_files
from tfops.runtime import binding
from tfops.runtime.policy import Policy

# Blocks that are read and not yet written. This bounds the memory.
_IN_FLIGHT = 3


@dataclasses.dataclass
class Summary:
    """What a run wrote. `unused` names the data's other columns."""

    rows: int
    columns: list[str]
    unused: list[str]
    not_finite: int


def predict(
    policy: Policy,
    files: Sequence[str],
    out: atomic.StrPath,
    *,
    keep: Sequence[str] = (),
    order: Sequence[str] = (),
    progress: Callable[[int], None] = lambda rows: None,
    **reading: Any,
) -> Summary:
    """Writes one row for each row of `files`, in order. `reading` is as in `data.read`."""
    if policy.initial_state:
        raise ValueError(
            "This policy has state, so its rows are not independent. "
            "Play each episode with `runtime.load(...).act`."
        )
    table_files.ending(out)
    options = Options(**reading)
    resolved = sources.resolve(files, options)
    atomic.check_file(out, [file.path for file in resolved])
    present = sources.names(resolved, options)
    bound = binding.sources(policy, present, order) if present else {}
    options = _reading(policy, bound, keep, options) if present else options
    classes, described = policy.description.get("classes"), policy.description["outputs"]
    if classes and not (len(described) == 1 and binding.fits(described[0], classes)):
        options.notice(
            f"The label had {len(classes)} classes, but the model does not end in one output with "
            "a score for each. The predictions are its outputs as they are."
        )
    read = {name.casefold() for name in options.columns or ()}
    summary = Summary(0, [], [name for name in present if name.casefold() not in read], 0)
    answer = functools.partial(_answer, policy, binding.inputs(policy, bound), keep)

    # Reading, evaluating and writing overlap, so each product stays on its own thread.
    with (
        table_files.writing(out) as write,
        threadpoolctl.threadpool_limits(1, "blas"),
        ThreadPoolExecutor(_IN_FLIGHT - 1) as pool,
    ):
        waiting: collections.deque[Future[tuple[pa.Table, int]]] = collections.deque()

        def write_oldest() -> None:
            table, not_finite = waiting.popleft().result()
            write(table)
            summary.rows += len(table)
            summary.not_finite += not_finite
            summary.columns = table.column_names
            progress(summary.rows)

        for chunk in sources.chunks(resolved, options):
            waiting.append(pool.submit(answer, chunk))
            if len(waiting) >= _IN_FLIGHT:
                write_oldest()
        while waiting:
            write_oldest()
    return summary


def _reading(
    policy: Policy, bound: Mapping[str, Sequence[str]], keep: Sequence[str], options: Options
) -> Options:
    """Reads each column as it was read in training. Other text stays as it is written."""
    trained, kinds, text = policy.description.get("columns", {}), {}, []
    for name, columns in bound.items():
        for column in columns:
            if column in trained or policy.inputs[name].dtype != object:
                kinds[column] = trained.get(column, NUMBER)
            else:
                text.append(column)
    text += [name for name in keep if name not in kinds]
    missing = [*options.missing, *policy.description.get("missing", ())]
    columns = list(dict.fromkeys([*kinds, *text]))
    return dataclasses.replace(options, columns=columns, kinds=kinds, text=text, missing=missing)


def _answer(
    policy: Policy, inputs: Callable[[Any], Any], keep: Sequence[str], chunk: sources.Chunk
) -> tuple[pa.Table, int]:
    """The rows to write for a block, and how many of them have NaN or an infinity."""
    try:
        values = policy.evaluate(inputs(chunk.batch), policy.description["outputs"])
    except ValueError as error:
        raise ValueError(f"{chunk.source}: {error}") from error
    predicted, finite = binding.outputs(policy, values), np.ones(blocks.size(chunk.batch), bool)
    for value in values:
        if value.dtype.kind == "f":
            finite &= np.isfinite(value).reshape(len(value), -1).all(axis=1)
    columns = {}
    for name in keep:
        if name in predicted:
            raise ValueError(f"Cannot keep {name!r}: the predictions have a column of that name.")
        if chunk.batch[name].ndim > 1:
            raise ValueError(f"Cannot keep {name!r}: it has several values in each row.")
        columns[name] = pa.array(chunk.batch[name], from_pandas=True).cast(pa.string())
    columns |= {name: pa.array(column) for name, column in predicted.items()}
    return pa.table(columns), int((~finite).sum())
