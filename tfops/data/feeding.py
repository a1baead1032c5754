"""Feeds NumPy batches to `tf.data`.

`Dataset.from_generator` would do, but its op retunes the process's allocator, which makes
every large array cost fresh pages from then on.
"""

import itertools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.data import blocks

# tf.data does not say when a pass is abandoned, so the one idle for longest makes room.
MAX_OPEN_PASSES = 16


class Layout:
    """The structure of a batch, and the type and row shape of each array in it."""

    def __init__(self, like: Any) -> None:
        leaves = [_as_tensor_type(np.asanyarray(leaf)[:0]) for leaf in tf.nest.flatten(like)]
        self.examples = {str(i): np.ma.getdata(leaf).copy() for i, leaf in enumerate(leaves)}
        self.structure = tf.nest.pack_sequence_as(like, list(self.examples))

    def flatten(self, batch: Any) -> blocks.Batch:
        """A batch's arrays by position, in this layout's types."""
        tf.nest.assert_same_structure(self.structure, batch, check_types=False)
        flat: blocks.Batch = {}
        for (key, example), leaf in zip(self.examples.items(), tf.nest.flatten(batch), strict=True):
            array = _as_tensor_type(np.asanyarray(leaf))
            fits = np.can_cast(array.dtype, example.dtype, "same_kind")
            if fits:
                array = blocks.convert(array, example.dtype)
            rows = len(next(iter(flat.values()), array))
            if not fits or np.ma.is_masked(array) or array.shape != (rows, *example.shape[1:]):
                raise ValueError(
                    f"Each batch must have the types and row shapes of the first, with no masked "
                    f"integers, and as many rows in each array. Received {array.dtype} of shape "
                    f"{array.shape} in place of {example.dtype} of shape "
                    f"{(rows, *example.shape[1:])}, at {key!r} in {self.structure!r:.200}."
                )
            flat[key] = np.ma.getdata(array)
        return flat


def _as_tensor_type(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind == "M":
        return array.astype("datetime64[s]", copy=False).view(np.int64)
    return array.astype(object) if array.dtype.kind in "SUT" else array


class _Passes:
    """The passes over one dataset that are under way, by number."""

    def __init__(self, start: Callable[[], Iterator[blocks.Batch]], examples: blocks.Batch) -> None:
        self._start, self._examples = start, examples
        self._open: dict[int, Iterator[blocks.Batch]] = {}
        self._numbers = itertools.count()
        self._lock = threading.Lock()

    def begin(self) -> np.int64:
        with self._lock:
            if len(self._open) >= MAX_OPEN_PASSES:
                del self._open[next(iter(self._open))]
            number = next(self._numbers)
            self._open[number] = self._start()
        return np.int64(number)

    def advance(self, number: np.int64) -> list[np.ndarray]:
        """Whether the pass has another batch, and then that batch's columns."""
        with self._lock:
            batches = self._open.pop(int(number), None)
        if batches is None:
            raise RuntimeError(f"A dataset may have {MAX_OPEN_PASSES} passes under way at once.")
        batch = next(batches, None)
        if batch is None:
            return [np.array(False), *self._examples.values()]
        with self._lock:
            self._open[int(number)] = batches
        return [np.array(True), *(batch[name] for name in self._examples)]


def dataset(
    start: Callable[[], Iterator[blocks.Batch]], layout: Layout, rows: int | None
) -> tf.data.Dataset:
    """What `start()` gives, in `layout`'s structure: stacks of batches that each have `rows`."""
    examples = layout.examples
    passes = _Passes(
        start, {k: np.empty((0, rows or 0, *e.shape[1:]), e.dtype) for k, e in examples.items()}
    )
    dtypes = [tf.string if each.dtype == object else each.dtype for each in examples.values()]

    def advance(number: tf.Tensor) -> tuple[tf.Tensor, Any]:
        more, *columns = tf.numpy_function(passes.advance, [number], [tf.bool, *dtypes])
        for column, example in zip(columns, examples.values(), strict=True):
            column.set_shape((None, rows, *example.shape[1:]))
        return tf.reshape(more, []), tf.nest.pack_sequence_as(layout.structure, columns)

    def one_pass(_: tf.Tensor) -> tf.data.Dataset:
        number = tf.reshape(tf.numpy_function(passes.begin, [], tf.int64), [])
        steps = tf.data.Dataset.from_tensors(number).repeat().map(plain(advance))
        return steps.take_while(plain(lambda more, _: more)).map(plain(lambda _, batch: batch))

    plain = tf.autograph.experimental.do_not_convert
    return tf.data.Dataset.range(1).flat_map(plain(one_pass))
