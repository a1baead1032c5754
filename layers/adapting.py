"""Reads what `adapt` is given as a stream of batches."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf


def batches(data: Any) -> Iterator[Any]:
    """The batches of a dataset or an iterator, less any labels. Anything else is one batch."""
    if isinstance(data, tf.data.Dataset):
        if data.cardinality() == tf.data.INFINITE_CARDINALITY:
            raise ValueError("The dataset must end. Received one that repeats; use `.take(n)`.")
    elif isinstance(data, str | bytes) or not isinstance(data, Iterable):
        raise ValueError(f"`adapt` needs arrays or a dataset. Received {data!r:.60}.")
    elif _is_one_batch(data):
        data = [data] if not isinstance(data, tuple) else [list(data)]
    for batch in data:
        yield batch[0] if isinstance(batch, tuple) else batch


def _is_one_batch(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return not (data and (isinstance(data[0], Mapping) or hasattr(data[0], "columns")))
    return isinstance(data, Mapping) or hasattr(data, "__array__")


def matrices(data: Any) -> Iterator[np.ndarray]:
    """Each batch as an array. The rows of an unbatched dataset are gathered into larger ones."""
    spec = tf.nest.flatten(data.element_spec)[0] if isinstance(data, tf.data.Dataset) else None
    if spec is not None and spec.shape.is_fully_defined() and spec.shape.rank == 0:
        data = data.batch(4096)
    for batch in batches(data):
        if isinstance(batch, Mapping):
            raise ValueError(
                "This layer adapts to arrays; FeatureEncoder adapts to dicts. "
                f"Received a dict of {list(itertools.islice(batch, 5))}."
            )
        yield np.asanyarray(batch)
