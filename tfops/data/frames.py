"""Takes data that is in memory, from any library: frames, dicts of arrays, and streams of them."""

import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from tfops.data import blocks
from tfops.schema import cells

# Small batches are joined to this many rows, since a column's kind is judged from a block.
_JOINED_ROWS = 8192
# How much of a stream that can be read only once is kept, to look ahead in.
_KEPT_BLOCKS = 16

# tfops imports no library of frames, so their classes cannot be named.
Frame = Any
# A NumPy or Arrow array, or a pandas Series.
Column = Any


def is_table(source: object) -> bool:
    """Whether `source` is a table in memory, such as a pandas or Polars frame or an Arrow table.

    >>> import pyarrow as pa
    >>> is_table(pa.table({"x": [1]})), is_table({"x": [1]})
    (True, False)

    Args:
        source: Any object.
    """
    kind = type(source)
    # A lazy frame has columns, but no stream until it is collected.
    if hasattr(kind, "columns"):
        return True
    # A single column has Arrow's stream protocol too, and so has a reader that runs only once.
    is_other = hasattr(kind, "dtype") or hasattr(kind, "type") or hasattr(kind, "__next__")
    return hasattr(kind, "__arrow_c_stream__") and not is_other


def is_pandas(source: object) -> bool:
    return hasattr(type(source), "iloc")


def named_columns(part: Frame | Mapping[str, Column]) -> list[tuple[str, Column]]:
    """The columns of a frame or a dict. Names may repeat.

    Frames come through Arrow's stream protocol, but for those of pandas, whose columns of mixed
    objects Arrow would refuse or cut short.
    """
    if is_pandas(part) or isinstance(part, Mapping):
        return [(str(name), column) for name, column in part.items()]
    import pyarrow as pa

    table = pa.table(part.collect() if hasattr(part, "collect") else part)
    return list(zip(table.column_names, table.columns, strict=True))


def has_names(source: object) -> bool:
    """Whether `source` is one table or one dict of columns."""
    return isinstance(source, Mapping) or is_table(source)


def _is_dataset(source: object) -> bool:
    return "tensorflow" in sys.modules and hasattr(source, "element_spec")


def parts(source: Any) -> Iterator[Frame]:
    """The dicts and tables in a dict, a table, a `tf.data.Dataset` or an iterable of these."""
    if has_names(source) or isinstance(source, str | bytes | os.PathLike):
        source = [source]
    elif _is_dataset(source) and hasattr(source, "cardinality"):
        tf = sys.modules["tensorflow"]
        if source.cardinality() == tf.data.INFINITE_CARDINALITY:
            raise ValueError("The dataset must end. Received one that repeats; use `.take(n)`.")
        if all(spec.shape.rank == 0 for spec in tf.nest.flatten(source.element_spec)):
            source = source.batch(_JOINED_ROWS)
    if not isinstance(source, Iterable):
        source = [source]
    for part in source:
        if type(part) is tuple and part and has_names(part[0]):
            part = part[0]  # (features, labels), as Keras takes them.
        if not has_names(part):
            raise ValueError(
                "The data must be a frame, a dict of arrays, or an iterable of them such as "
                f"`tfops.data.read(paths)`. Received {type(part).__name__} {part!r:.60}."
            )
        yield part


def as_array(column: Column) -> np.ndarray:
    """One column from any library. Integers with gaps are masked, so that they stay exact."""
    if isinstance(column, np.ndarray):
        return column
    if is_pandas(column) and isinstance(column.dtype, np.dtype):
        return np.asarray(column)
    if any(hasattr(column, name) for name in ("__arrow_c_stream__", "__arrow_c_array__", "isna")):
        return cells.as_column(column).to_numpy()
    if hasattr(column, "flat_values"):  # A RaggedTensor.
        column = column.flat_values
    elif hasattr(column, "dense_shape"):
        column = sys.modules["tensorflow"].sparse.to_dense(column)
    if not isinstance(column, list | tuple):
        return np.asarray(column)
    try:
        values = np.asarray(column)
        # NumPy would spell the numbers beside a word as text, and True as 1 beside a number,
        # and would round large integers beside a float.
        is_exact = values.dtype.kind == "f" and (np.abs(values) < 2**53).all()
        has_booleans = values.dtype.kind != "b" and bool in set(map(type, column))
        if (values.dtype.kind in "biuM" or is_exact) and not has_booleans:
            return values
    except ValueError:  # Rows of different lengths.
        pass
    return np.fromiter(column, object, len(column))


class Stream:
    """Dicts and tables that are read as one source. An iterator can be read in full only once."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self.once = isinstance(source, Iterator)
        if self.once:
            self._rest: Iterator[Any] | None = _joined(source)
            self._start = list(itertools.islice(self._rest, _KEPT_BLOCKS))

    def __str__(self) -> str:
        return "the frame" if is_table(self._source) else "the data"

    def format(self, chosen: str | None) -> str:
        return "memory"

    def kept(self) -> "Stream":
        """What can be looked at without using the stream up: of an iterator, only the start."""
        return Stream(self._start) if self.once else self

    def __iter__(self) -> Iterator[Frame]:
        if not self.once:
            return _joined(self._source)
        rest, self._rest = self._rest, None
        if rest is None:
            raise ValueError(
                "The data must be read more than once here, which an iterator cannot be. "
                "Pass a list, a frame or a path."
            )
        return itertools.chain(self._start, rest)


def _joined(source: Any) -> Iterator[Any]:
    """Tables as they are, and dicts as arrays with a common number of rows."""
    for names, run in itertools.groupby(parts(source), lambda p: None if is_table(p) else set(p)):
        if names is None:
            yield from run
            continue
        waiting, rows = [], 0
        for batch in map(_rows, run):
            waiting.append(batch)
            rows += blocks.size(batch)
            if rows >= _JOINED_ROWS:
                yield blocks.join(waiting)
                waiting, rows = [], 0
        if waiting:
            yield blocks.join(waiting)


def _rows(part: Mapping[Any, Any]) -> blocks.Batch:
    batch = {str(name): np.atleast_1d(as_array(column)).view() for name, column in part.items()}
    for column in batch.values():
        column.flags.writeable = False  # It may be the caller's.
    lengths = {len(column): name for name, column in batch.items()}
    if len(lengths) != 1:
        found = ", ".join(f"{rows} in {name!r}" for rows, name in lengths.items()) or "no columns"
        raise ValueError(f"Columns must all have the same number of rows. Received {found}.")
    return batch
