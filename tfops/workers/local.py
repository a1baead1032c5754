"""Workers on this machine."""

import concurrent.futures
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import loky

from tfops.workers.pool import Outcome, Pool, checked_timeout
from tfops.workers.process import Crew, pack, unpack
from tfops.workers.recipe import Recipe


class LocalPool(Pool):
    """Up to `num_workers` processes, by default one for each usable core.

    >>> with LocalPool(lambda: {"a": 1}, num_workers=2) as pool:
    ...     [outcome.value for outcome in pool.map("get", [("a",), ("b", 0)])]
    [1, 0]

    A call that runs past `timeout` seconds fails, and its worker is replaced.
    """

    def __init__(
        self,
        worker_factory: Callable[[], Any],
        num_workers: int | None = None,
        timeout: float | None = None,
    ) -> None:
        self.num_workers = loky.cpu_count() if num_workers is None else num_workers
        if not isinstance(self.num_workers, int) or self.num_workers < 1:
            raise ValueError(f"`num_workers` must be 1 or more. Received {num_workers!r}.")
        self._crew = Crew(Recipe.of(worker_factory), checked_timeout(timeout))
        self._threads = concurrent.futures.ThreadPoolExecutor(self.num_workers)

    def map(self, method: str, arguments: Iterable[Sequence[Any]]) -> list[Outcome]:
        def call(args: Sequence[Any]) -> Outcome:
            return unpack(self._crew.call(method, pack(args)))

        futures = []
        try:
            for args in arguments:
                futures.append(self._threads.submit(call, args))
            return [future.result() for future in futures]
        except BaseException:
            for future in futures:
                future.cancel()
            self._crew.interrupt()
            raise

    def close(self) -> None:
        self._crew.close()
        self._threads.shutdown(cancel_futures=True)
