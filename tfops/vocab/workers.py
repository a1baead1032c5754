"""Runs a fit's shards on local processes or on a Dask cluster."""

import collections
import contextlib
import functools
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent import futures
from typing import Any, NamedTuple

_CONNECT_SECONDS = 15
_WORKER_SECONDS = 300


class Job(NamedTuple):
    """A call for a worker, and the name that an error gives it."""

    name: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


class _Pool(NamedTuple):
    submit: Callable[..., Any]
    # How many calls can run at once. A cluster's changes as workers come and go.
    capacity: Callable[[], int]
    # What a result raises when its worker has died.
    death: type[Exception]


def in_order(jobs: Sequence[Job], *, workers: int, dask: str | None) -> Generator[Any, None, None]:
    """Yields the jobs' results in order. Closing the generator stops the work."""
    waiting = collections.deque(jobs)
    running: collections.deque[Any] = collections.deque()
    with _processes(min(workers, len(jobs))) if dask is None else _cluster(dask) as pool:
        for job in jobs:
            try:
                # Running only a little ahead keeps finished sketches from piling up.
                for _ in range(min(len(waiting), 2 * pool.capacity() - len(running))):
                    ahead = waiting.popleft()
                    running.append(pool.submit(ahead.function, *ahead.arguments))
                result = running.popleft().result()
            except pool.death as error:
                raise RuntimeError(
                    f"A worker died before it finished {job.name}. It may have run out of memory."
                ) from error
            yield result


@contextlib.contextmanager
def _processes(count: int) -> Iterator[_Pool]:
    # Not fork: the caller may have threads, as TensorFlow and pyarrow do.
    context = multiprocessing.get_context("spawn")
    everyone = context.Barrier(count)
    with futures.ProcessPoolExecutor(count, context, _start_worker, (everyone,)) as executor:
        try:
            # The executor starts a process at each call, but watches it only from the next one.
            # So all are started here, or the death of the last could go unnoticed for ever.
            for _ in range(count + 1):
                executor.submit(int)
            yield _Pool(executor.submit, lambda: count, futures.BrokenExecutor)
        except BaseException:
            # Or an error would wait for every running shard. Python 3.14 makes this public.
            for process in list(executor._processes.values()):
                process.terminate()
            raise


def _start_worker(everyone: threading.Barrier) -> None:
    """Leaves Ctrl-C to the parent, and ends this process if the parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    everyone.wait()


@contextlib.contextmanager
def _cluster(address: str) -> Iterator[_Pool]:
    try:
        import distributed
    except ImportError as error:
        raise ImportError(
            "A fit on a cluster needs Dask: pip install 'dask[distributed]'."
        ) from error
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"No Dask scheduler answered at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError as error:
            raise RuntimeError(f"The Dask cluster at {address} has no workers.") from error
        try:
            yield _Pool(
                # Not pure: a file may have changed since an earlier fit of the same paths.
                functools.partial(client.submit, pure=False),
                lambda: max(1, sum(client.nthreads().values())),
                distributed.KilledWorker,
            )
        except futures.CancelledError as error:
            raise ConnectionError(f"The Dask cluster at {address} dropped the fit.") from error
