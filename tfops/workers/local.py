"""Workers on this machine: in processes of their own, in the calling process, or in both."""

import bdb
import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from tfops.arguments import require_count
from tfops.workers import threads
from tfops.workers.cores import usable_cores
from tfops.workers.pool import Calls, Outcome, Outcomes, Pool, checked_timeout, describe
from tfops.workers.process import Crew, pack, unpack
from tfops.workers.recipe import Recipe


class LocalPool(Pool):
    """Workers in other processes on this machine. A script needs no `__main__` guard.

    >>> with LocalPool(lambda: {"a": 1}, num_workers=2) as pool:
    ...     [outcome.value for outcome in pool.map("get", [("a",), ("b", 0)])]
    [1, 0]

    Args:
        worker_factory: A class, or a function that makes a worker. It runs in each process,
            under the gin bindings of this one.
        num_workers: The most processes to start, by default one for each usable core.
        timeout: A call that runs past this many seconds fails, and its worker is replaced.
    """

    def __init__(
        self,
        worker_factory: Callable[[], object],
        num_workers: int | None = None,
        timeout: float | None = None,
    ) -> None:
        self.size = usable_cores() if num_workers is None else num_workers
        require_count("num_workers", self.size)
        self._crew = Crew(Recipe.of(worker_factory), checked_timeout(timeout))

    def map(self, method: str, arguments: Calls) -> list[Outcome]:
        return list(self._outcomes(method, arguments, math.inf))

    def imap(self, method: str, arguments: Calls) -> Outcomes:
        return self._outcomes(method, arguments, 2 * self.size - 1)

    def _outcomes(self, method: str, arguments: Calls, ahead: float) -> Outcomes:
        def call(args: Sequence[object]) -> Outcome:
            return unpack(self._crew.call(method, pack(args)))

        try:
            yield from threads.in_order(call, arguments, self.size, ahead=ahead)
        except BaseException:
            self._crew.interrupt()
            raise

    def close(self) -> None:
        self._crew.close()


class InProcessPool(Pool):
    """One worker in the calling process, where a debugger can reach it. It has no time limit."""

    def __init__(self, worker_factory: Callable[[], object]) -> None:
        self._worker = worker_factory()
        self._closed = False

    def map(self, method: str, arguments: Calls) -> list[Outcome]:
        return [self._call(method, args) for args in arguments]

    def _call(self, method: str, args: Sequence[object]) -> Outcome:
        try:
            return Outcome(getattr(self._worker, method)(*args))
        except bdb.BdbQuit:
            raise
        except Exception as error:
            return Outcome(error=describe(error))

    def close(self) -> None:
        closed, self._closed = self._closed, True
        if not closed and hasattr(self._worker, "close"):
            self._worker.close()


class HelpedPool(Pool):
    """A worker in the calling process, and a helper in another that takes half of the calls.

    Calls from any other thread all go to the helper, and so leave the interpreter to the thread
    that made the pool.
    """

    def __init__(self, own: Pool, helper: Pool) -> None:
        self._own = own
        self._helper = helper
        self._owner = threading.current_thread()
        self._waiter = ThreadPoolExecutor(1)

    @property
    def size(self) -> int:  # type: ignore[override]
        return 2 if threading.current_thread() is self._owner else 1

    def map(self, method: str, arguments: Calls) -> list[Outcome]:
        if threading.current_thread() is not self._owner:
            return self._helper.map(method, arguments)
        calls = list(arguments)
        half = math.ceil(len(calls) / 2)
        helped = self._waiter.submit(self._helper.map, method, calls[half:])
        return self._own.map(method, calls[:half]) + helped.result()

    def close(self) -> None:
        self._helper.close()
        self._waiter.shutdown()
        self._own.close()
