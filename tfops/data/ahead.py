"""Works ahead of a reader on other threads. pyarrow and NumPy let those run on every core."""

import collections
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# Each thread holds a block, so this bounds the memory.
_MAX_THREADS = 8


def mapped(
    function: Callable[[_Item], _Result], items: Iterable[_Item], threads: int = _MAX_THREADS
) -> Iterator[_Result]:
    """`map`, in order. No thread starts before the first result has been used."""
    items = iter(items)
    yield from map(function, itertools.islice(items, 1))
    threads = min(threads, os.cpu_count() or 1)
    pool = ThreadPoolExecutor(threads, "tfops.data")
    pending: collections.deque[Future[_Result]] = collections.deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        # The garbage collector may close an abandoned reader from one of these very threads.
        pool.shutdown(wait=False, cancel_futures=True)


def fetched(items: Iterator[_Item]) -> Iterator[_Item]:
    """The same items, each made while the one before it is in use."""
    for taken in mapped(lambda _: list(itertools.islice(items, 1)), itertools.count(), threads=1):
        if not taken:
            return
        yield taken.pop()
