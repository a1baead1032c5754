"""Spreads a fit over the cores: a column to each, or one long column to all of them."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

_Result = TypeVar("_Result")

# Threads pay from this many values in all, and this many in a job.
_VALUES = 1 << 18
_VALUES_A_JOB = 1 << 16
_share = threading.local()


def _cores() -> int:
    """The cores that this thread may use: its part of them, if `each` started it."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return getattr(_share, "cores", usable or 1)


def each(work: Callable[..., _Result], jobs: Sequence[Sequence[Any]], values: int) -> list[_Result]:
    """Runs the jobs: on threads, if they hold enough `values` to pay for them."""
    if values < max(_VALUES, _VALUES_A_JOB * len(jobs)) or (size := min(len(jobs), _cores())) < 2:
        return [work(*job) for job in jobs]
    with ThreadPoolExecutor(size, "tfops", setattr, (_share, "cores", _cores() // size)) as pool:
        return list(pool.map(lambda job: work(*job), jobs))


def sort(values: np.ndarray) -> np.ndarray:
    """Sorts `values` in place, and returns it."""
    if values.size < _VALUES or _cores() < 2:
        values.sort()
    else:
        middle = values.size // 2
        values.partition(middle)
        each(sort, [(values[:middle],), (values[middle:],)], values.size)
    return values
