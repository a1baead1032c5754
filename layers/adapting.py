"""Reads what `adapt` is given as a stream of batches."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import tensorflow as tf

_VALUES_A_BATCH = 2**16


def batches(data: Any) -> Iterator[Any]:
    """The batches of a dataset or an iterator, less any labels. Anything else is one batch."""
    if isinstance(data, tf.data.Dataset):
        data = _batched(data)
    elif isinstance(data, str | bytes) or not (isinstance(data, Iterable) or tf.is_tensor(data)):
        raise ValueError(f"`adapt` needs arrays or a dataset. Received {data!r:.60}.")
    elif _is_one_batch(data):
        yield data
        return
    for batch in data:
        yield batch[0] if isinstance(batch, tuple) else batch


def has_names(batch: Any) -> bool:
    """Whether `batch` is a dict or a table."""
    return isinstance(batch, Mapping) or hasattr(batch, "columns")


def _is_one_batch(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return not (data and has_names(data[0]))
    return has_names(data) or hasattr(data, "__array__")


def _batched(data: tf.data.Dataset) -> tf.data.Dataset:
    """Batches a dataset whose elements are single rows."""
    count = data.cardinality()
    if count == tf.data.INFINITE_CARDINALITY:
        raise ValueError("The dataset must end. Received one that repeats; use `.take(n)`.")
    sizes = [spec.shape.num_elements() for spec in tf.nest.flatten(data.element_spec)]
    if None in sizes or count == 1 or _was_batched(data):
        return data
    return data.batch(1 + _VALUES_A_BATCH // max(*sizes, 1))


def _was_batched(data: tf.data.Dataset) -> bool:
    """Shapes cannot tell rows from batches made with `drop_remainder`; the pipeline can."""
    step = type(data).__name__.lower()
    return "unbatch" not in step and ("batch" in step or any(map(_was_batched, data._inputs())))
