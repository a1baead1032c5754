"""Runs many compiles at once. The compilers do the work, so threads are enough."""

import os
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.pool import ThreadPool
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_order(
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int | None = None
) -> Iterator[Result]:
    """Like `map`, on `jobs` threads: by default one for each usable core."""
    # These threads, unlike an executor's, do not hold up the exit after Ctrl-C.
    with ThreadPool(jobs or len(os.sched_getaffinity(0))) as pool:
        yield from pool.imap(function, items)
