"""Feeds NumPy batches to `tf.data`.

`Dataset.from_generator` would do, but its op retunes the process's allocator, which makes
every large array cost fresh pages from then on.
"""

import itertools
import threading
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from tfops.data import blocks

# tf.data does not say when a pass is abandoned, so the one idle for longest makes room.
MAX_OPEN_PASSES = 16


class _Passes:
    """The passes over one dataset that are under way, by number."""

    def __init__(self, start: Callable[[], Iterator[blocks.Batch]], examples: blocks.Batch) -> None:
        self._start, self._examples = start, examples
        self._open: dict[int, Iterator[blocks.Batch]] = {}
        self._numbers, self._lock = itertools.count(), threading.Lock()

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
            return [np.array(False), *(example[:0] for example in self._examples.values())]
        with self._lock:
            self._open[int(number)] = batches
        return [np.array(True), *(batch[name] for name in self._examples)]


def dataset(start: Callable[[], Iterator[blocks.Batch]], examples: blocks.Batch) -> tf.data.Dataset:
    """The batches of `start()`, which have the types and step shapes of `examples`."""
    passes = _Passes(start, examples)
    dtypes = [tf.string if each.dtype == object else each.dtype for each in examples.values()]

    def advance(number: tf.Tensor) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
        more, *columns = tf.numpy_function(passes.advance, [number], [tf.bool, *dtypes])
        for column, example in zip(columns, examples.values(), strict=True):
            column.set_shape((None, *example.shape[1:]))
        return tf.reshape(more, []), dict(zip(examples, columns, strict=True))

    def one_pass(_: tf.Tensor) -> tf.data.Dataset:
        number = tf.reshape(tf.numpy_function(passes.begin, [], tf.int64), [])
        steps = tf.data.Dataset.from_tensors(number).repeat().map(plain(advance))
        return steps.take_while(plain(lambda more, _: more)).map(plain(lambda _, batch: batch))

    plain = tf.autograph.experimental.do_not_convert
    return tf.data.Dataset.range(1).flat_map(plain(one_pass))
