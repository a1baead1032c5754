"""Spreads a fit over the cores: a column to each, or one long column to all of them."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from tfops.workers.cores import usable_cores
from tfops.workers.threads import in_order

_Result = TypeVar("_Result")

# Threads pay from this many values in all, and this many in a job.
_VALUES = 1 << 18
_VALUES_A_JOB = 1 << 16


def each(work: Callable[..., _Result], jobs: Sequence[Sequence[Any]], values: int) -> list[_Result]:
    """Runs the jobs: on threads, if they hold enough `values` to pay for them."""
    if values < max(_VALUES, _VALUES_A_JOB * len(jobs)) or min(len(jobs), usable_cores()) < 2:
        return [work(*job) for job in jobs]
    threads = min(len(jobs), usable_cores())
    return list(in_order(lambda job: work(*job), jobs, threads, ahead=len(jobs)))


def sort(values: np.ndarray) -> np.ndarray:
    """Sorts `values` in place, and returns it."""
    if values.size < _VALUES or usable_cores() < 2:
        values.sort()
    else:
        middle = values.size // 2
        values.partition(middle)
        each(sort, [(values[:middle],), (values[middle:],)], values.size)
    return values
