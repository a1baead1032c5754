"""Samplers, and functions on the batches that they give.

>>> sampler, spec = build_sampler("bfs", num_samples=100, length=16, seed=0)
>>> sampler.next(32).outputs
[DataPoint('pi', node, pointer, shape=(32, 16))]
"""

import itertools
import numbers
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import psutil

from tfops.clrs import problems, specs, tasks
from tfops.clrs.batches import batch_hints, batch_io, process_permutations, process_random_pos
from tfops.clrs.probing import Features, Feedback
from tfops.clrs.trace import Trace

if TYPE_CHECKING:
    import tensorflow as tf

__all__ = [
    "Features",
    "Feedback",
    "Sampler",
    "batch_hints",
    "batch_io",
    "build_sampler",
    "process_permutations",
    "process_random_pos",
]

# The names under which dm-clrs users know them.
_batch_io = batch_io
_batch_hints = batch_hints

_ON_THE_FLY = -1


class Sampler:
    """Batches of one task, from a fixed set or made on the fly. `build_sampler` makes one."""

    def __init__(
        self, task: tasks.Task, source: problems.Source, num_samples: int, track_max_steps: bool
    ) -> None:
        self._task, self._source = task, source
        self._spec = specs.SPECS[task.name]
        self._track_max_steps, self._max_steps = track_max_steps, 0
        self._memory = psutil.virtual_memory().total
        self._stored = None if num_samples == _ON_THE_FLY else self._solve(num_samples)

    def next(self, batch_size: int | None = None) -> Feedback:
        """All samples, or a batch: drawn with replacement from a fixed set, or else new.

        The arrays are the caller's own; changing them does not touch the sampler.
        """
        if self._stored is not None and batch_size is None:
            return self._stored.expand(self._spec)
        size = _integer("batch_size", batch_size, 1)
        if self._stored is None:
            trace = self._solve(size)
            if self._track_max_steps:
                self._max_steps = max(self._max_steps, int(trace.lengths.max()))
            return trace.expand(self._spec, min_steps=self._max_steps)
        count = len(self._stored.lengths)
        if size > count:
            raise ValueError(
                f"`batch_size` must be at most `num_samples`, which is {count}. Received {size}."
            )
        return self._stored.expand(self._spec, self._source.rng.randint(count, size=size))

    def dataset(self, batch_size: int, *, time_major: bool = False) -> "tf.data.Dataset":
        """Batches as dicts of `inputs`, `hints` and `outputs` by name, `lengths` and `mask`.

        A fixed set is read once, in order; on the fly, the dataset is endless. Hints and the
        mask of real steps are `[B, T, ...]`, as Keras expects, unless `time_major` is set.
        """
        from tfops.clrs import datasets

        size = _integer("batch_size", batch_size, 1)
        stored = self._stored
        if stored is None:
            # A stream of its own, so that finding the shapes does not use up a sample.
            spare = problems.Source(np.random.RandomState(0), self._source.length)
            example = self._solve(1, spare).expand(self._spec)
            return datasets.from_batches(
                lambda: map(self.next, itertools.repeat(size)), None, example, time_major
            )
        rows = np.arange(len(stored.lengths))
        parts = np.split(rows, rows[size::size])

        def in_order() -> Iterator[Feedback]:
            return (stored.expand(self._spec, part) for part in parts)

        example = stored.expand(self._spec, rows[:1])
        return datasets.from_batches(in_order, len(parts), example, time_major)

    def _solve(self, count: int, source: problems.Source | None = None) -> Trace:
        source = source or self._source
        needed = 8 * count * source.length**self._task.growth
        if needed > self._memory:
            raise ValueError(
                f"The samples must fit in this machine's {self._memory // 10**9} GB of memory. "
                f"Received {count} of {self._task.name} at length {source.length}, which need "
                f"about {needed // 10**9:,} GB or more."
            )
        return self._task.solve(*self._task.draw(source, count))


def build_sampler(
    name: str,
    num_samples: int,
    length: int,
    seed: int | None = None,
    *,
    p: float | Sequence[float] | None = None,
    length_needle: int | None = None,
    track_max_steps: bool = True,
) -> tuple[Sampler, specs.Spec]:
    """Returns a sampler of one task, and the task's spec.

    Args:
        name: one of `specs.CLRS_30_ALGS`.
        num_samples: the size of a fixed set, or -1 for new samples at every call.
        length: the number of nodes. `optimal_bst` has one more, and `segments_intersect` four.
        seed: fixes every batch. NumPy's global seed has no effect.
        p: for graph tasks, the chance of an edge, or several to choose from for each sample.
        length_needle: for the matchers, the pattern's length, or -k for any from 1 to k.
        track_max_steps: on the fly, pad hints to the longest sample so far, so that their
            shape seldom changes, rather than to the longest in the batch.
    """
    task = tasks.find(name)
    length = _integer("length", length, task.min_length, f" for {name}")
    if num_samples != _ON_THE_FLY:
        num_samples = _integer("num_samples", num_samples, 1, ", or -1 to sample on the fly")
    if length_needle is not None and task.draw is problems.text_and_pattern:
        _check_needle(length_needle, length)
    source = problems.Source(np.random.RandomState(seed), length, _chances(p), length_needle)
    return Sampler(task, source, num_samples, track_max_steps), dict(specs.SPECS[name])


def _integer(name: str, value: object, least: int, remark: str = "") -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(
            f"`{name}` must be an integer of at least {least}{remark}. Received {value!r}."
        )
    return int(value)


def _check_needle(length_needle: int, length: int) -> None:
    if not isinstance(length_needle, numbers.Integral) or length_needle == 0:
        raise ValueError(f"`length_needle` must be a nonzero integer. Received {length_needle!r}.")
    _integer("length", length, 2 * abs(length_needle) + 1, f" for {length_needle=}")


def _chances(p: float | Sequence[float] | None) -> tuple[float, ...]:
    if p is None:
        return ()
    chances = tuple(np.ravel(p).tolist())
    if not chances or not all(isinstance(c, int | float) and 0 <= c <= 1 for c in chances):
        raise ValueError(f"`p` must be one or more numbers from 0 to 1. Received {p!r}.")
    return chances
