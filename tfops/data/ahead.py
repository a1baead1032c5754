"""Works ahead of a reader on other threads. pyarrow and NumPy let those run on every core."""

import itertools
from collections.abc import Callable, Iterable, Iterator

from tfops.workers.cores import usable_cores
from tfops.workers.threads import Item, Result, in_order

# Each thread holds a block, so this bounds the memory.
_MAX_THREADS = 8


def mapped(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int = _MAX_THREADS
) -> Iterator[Result]:
    """`map`, in order. Many callers want only the first result, so no thread starts before it."""
    items = iter(items)
    yield from map(function, itertools.islice(items, 1))
    yield from in_order(function, items, min(threads, usable_cores()))


def fetched(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, each made while the one before it is in use."""
    for taken in mapped(lambda _: list(itertools.islice(items, 1)), itertools.count(), threads=1):
        if not taken:
            return
        yield taken.pop()
