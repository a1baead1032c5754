"""Turns what users hand to a fit into batches, and each column into plain numbers."""

import numbers
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any

import numpy as np

_INT64 = np.iinfo(np.int64)


def _is(value: object, module: str, *path: str) -> bool:
    """`isinstance`, without importing a library that the caller has not loaded."""
    kind: Any = sys.modules.get(module)
    for name in path:
        kind = getattr(kind, name, None)
    return kind is not None and isinstance(value, kind)


def batches(data: Any) -> Iterator[Mapping[str, Any]]:
    """The dicts in a dict, a table, a `tf.data.Dataset` or an iterable of these."""
    if isinstance(data, Mapping) or _is_table(data):
        data = [data]
    elif _is(data, "tensorflow", "data", "Dataset"):
        if data.cardinality() == sys.modules["tensorflow"].data.INFINITE_CARDINALITY:
            raise ValueError("The dataset must end. Received one that repeats; use `.take(n)`.")
    elif isinstance(data, str | bytes | os.PathLike) or not isinstance(data, Iterable):
        raise _not_a_batch(data)
    for batch in data:
        if type(batch) is tuple and batch and isinstance(batch[0], Mapping):
            batch = batch[0]  # (features, labels), as Keras takes them.
        if isinstance(batch, Mapping):
            yield batch
        elif _is(batch, "pandas", "DataFrame"):
            from tfops.data import read

            yield from read(batch)
        elif _is_table(batch):
            yield dict(zip(batch.schema.names, batch.columns, strict=True))
        else:
            raise _not_a_batch(batch)


def _is_table(data: object) -> bool:
    tables = ("pandas", "DataFrame"), ("pyarrow", "Table"), ("pyarrow", "RecordBatch")
    return any(_is(data, *table) for table in tables)


def _not_a_batch(data: object) -> ValueError:
    return ValueError(
        "The data must be a dict of arrays, or an iterable of them such as "
        f"`tfops.data.read(paths)`. Received {type(data).__name__} {data!r:.60}."
    )


def flatten(name: str, column: Any) -> tuple[np.ndarray, int]:
    """A column's values, flat and as int64, float32 or float64, and how many were missing."""
    values, missing = (column, 0) if type(column) is np.ndarray else _unwrap(column)
    values = values.ravel()
    if values.dtype.kind == "O":
        values, absent = _from_objects(name, values)
        missing += absent
    kind = values.dtype.kind
    if kind in "bi" or (kind == "u" and int(values.max(initial=0)) <= _INT64.max):
        return values.astype(np.int64, copy=False), missing
    if kind not in "uf" and not np.can_cast(values.dtype, np.float32):  # bfloat16 can.
        if not values.size:
            return np.empty(0, np.int64), missing
        raise _not_a_number(name, values[0].item())
    values = values.astype(np.float32 if values.itemsize <= 4 else np.float64, copy=False)
    if values.size and np.isnan(values.min()):
        present = values[~np.isnan(values)]
        return present, missing + values.size - present.size
    return values, missing


def _unwrap(column: Any) -> tuple[np.ndarray, int]:
    """An array from any container. Nulls are taken out first, so integers stay integers."""
    if isinstance(column, np.ma.MaskedArray):
        return column.compressed(), int(np.ma.count_masked(column))
    if _is(column, "pandas", "Series"):
        return column.dropna().to_numpy(), int(column.isna().sum())
    if _is(column, "pyarrow", "Array") or _is(column, "pyarrow", "ChunkedArray"):
        return np.asarray(column.drop_null()), column.null_count
    if _is(column, "tensorflow", "RaggedTensor"):
        column = column.flat_values
    elif _is(column, "tensorflow", "SparseTensor"):
        column = sys.modules["tensorflow"].sparse.to_dense(column)
    if not isinstance(column, list | tuple):
        return np.asarray(column), 0
    try:
        values = np.asarray(column)
        # NumPy would spell the numbers beside a word as text, and round integers beside a NaN.
        if values.dtype.kind in "biu" or (values.dtype.kind == "f" and not np.isnan(values).any()):
            return values, 0
    except ValueError:  # Rows of different lengths.
        pass
    return np.fromiter(column, object, len(column)), 0


def _from_objects(name: str, cells: np.ndarray) -> tuple[np.ndarray, int]:
    found: list[Any] = []
    missing = 0
    for cell in cells:
        if isinstance(cell, list | tuple | np.ndarray):
            values, absent = flatten(name, cell)
            found += values.tolist()
            missing += absent
        elif cell is None or cell is getattr(sys.modules.get("pandas"), "NA", None):
            missing += 1
        elif not isinstance(cell, numbers.Real | Decimal | np.bool_):
            raise _not_a_number(name, cell)
        elif cell != cell:
            missing += 1
        else:
            found.append(cell)
    whole = all(
        isinstance(cell, numbers.Integral) and -(2**63) <= int(cell) < 2**63 for cell in found
    )
    try:
        return np.array(found, np.int64 if whole else np.float64), missing
    except OverflowError as error:
        raise ValueError(f"Feature {name!r} holds an integer too large for float64.") from error


def _not_a_number(name: str, value: object) -> ValueError:
    return ValueError(f"Feature {name!r} must hold real numbers. Received {value!r:.60}.")
