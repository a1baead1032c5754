"""An ordered `map` on threads, for work that NumPy, pyarrow or another program does."""

import collections
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tfops.workers.cores import limit_this_thread, usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_order(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int | None = None,
    *,
    ahead: float | None = None,
) -> Generator[Result, None, None]:
    """Like `map`, on threads. Closing the generator drops the calls that have not started.

    Args:
        function: What to call. Inside it, `usable_cores` gives the thread's share of the cores.
        items: Its arguments. They are taken on the calling thread, as they are needed.
        threads: How many calls run at once; by default, one for each usable core.
        ahead: How many calls may be under way or finished beyond the result that is in use. The
            default, one for each thread, bounds the memory. `math.inf` keeps every thread busy.
    """
    cores = usable_cores()
    threads = threads or cores
    room = 1 + (threads if ahead is None else ahead)
    pool = ThreadPoolExecutor(threads, "tfops", limit_this_thread, (cores // threads,))
    try:
        calls = (pool.submit(function, item) for item in items)
        yield from map(Future.result, started_ahead(calls, lambda: room))
    finally:
        # The garbage collector may close an abandoned generator from one of these very threads.
        pool.shutdown(wait=False, cancel_futures=True)


def commands_in_order(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Iterator[Result]:
    """`in_order` for a function that waits for another program, such as a compiler.

    Python does not wait for these threads when it exits, so Ctrl-C takes effect at once. That is
    not safe for threads that run native code.
    """
    from multiprocessing.pool import ThreadPool

    with ThreadPool(threads or usable_cores()) as pool:
        yield from pool.imap(function, items)


def started_ahead(calls: Iterable[Item], room: Callable[[], float]) -> Iterator[Item]:
    """Yields `calls`, which start when they are taken, and keeps `room()` of them started."""
    started: collections.deque[Item] = collections.deque()
    for call in calls:
        started.append(call)
        while started and len(started) >= room():
            yield started.popleft()
    while started:
        yield started.popleft()
