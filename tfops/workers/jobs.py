"""Chooses a pool from a caller's settings, and runs plain functions on one."""

import contextlib
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple

from tfops.formats.arguments import warn_ignored
from tfops.workers.cluster import DaskPool
from tfops.workers.local import InProcessPool, LocalPool
from tfops.workers.pool import Pool

_CONNECT_SECONDS = 15.0
_WORKER_SECONDS = 300.0


def open_pool(
    worker_factory: Callable[[], Any],
    num_workers: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
) -> Pool:
    """Opens the pool that a trainer's settings ask for.

    >>> with open_pool(dict, num_workers=0) as pool:
    ...     type(pool).__name__
    'InProcessPool'

    Args:
        worker_factory: A class, or a function that makes a worker.
        num_workers: Local processes, by default one for each usable core. With 0, the
            calling process is the worker.
        scheduler: The address of a Dask scheduler, to use its workers instead.
        timeout: Seconds that one call may take in another process.
    """
    if scheduler is not None:
        warn_ignored("a cluster has its own workers", num_workers=num_workers)
        return DaskPool(worker_factory, scheduler, timeout)
    if num_workers == 0:
        return InProcessPool(worker_factory)
    return LocalPool(worker_factory, num_workers, timeout)


class Job(NamedTuple):
    """A call of a plain function, for `in_order`.

    >>> Job("the first file", len, ("abc",)).name
    'the first file'

    Args:
        name: What an error calls the job.
        function: What to call.
        arguments: Its positional arguments.
    """

    name: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


class _Caller:
    def call(self, job: Job) -> tuple[Any, Exception | None]:
        try:
            return job.function(*job.arguments), None
        except Exception as error:
            return None, error


def in_order(
    jobs: Sequence[Job], *, workers: int, dask: str | None = None
) -> Generator[Any, None, None]:
    """Yields the jobs' results in order, or raises a job's error. Closing it stops the work.

    >>> list(in_order([Job("a", abs, (-1,)), Job("b", abs, (-2,))], workers=1))
    [1, 2]

    Args:
        jobs: What to run.
        workers: The number of local processes.
        dask: The address of a Dask scheduler, to use its workers instead.
    """
    if dask is None:
        pool: Pool = LocalPool(_Caller, workers)
    else:
        pool = cluster = DaskPool(_Caller, dask, patience=_CONNECT_SECONDS)
        cluster.patience = _WORKER_SECONDS
    with pool, contextlib.closing(pool.imap("call", ((job,) for job in jobs))) as outcomes:
        for job, outcome in zip(jobs, outcomes, strict=True):
            if outcome.error is not None:
                raise RuntimeError(f"A worker did not finish {job.name}. {outcome.error}")
            result, error = outcome.value
            if error is not None:
                raise error
            yield result
