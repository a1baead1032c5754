"""Chooses a pool from a caller's settings, and runs plain functions on one."""

import contextlib
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple

from tfops.arguments import warn_ignored
from tfops.workers.cluster import DaskPool
from tfops.workers.local import InProcessPool, LocalPool
from tfops.workers.pool import Pool

_CONNECT_SECONDS = 15.0
_WORKER_SECONDS = 300.0


def open_pool(
    worker_factory: Callable[[], object],
    num_workers: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
) -> Pool:
    """Opens the pool that a trainer's settings ask for.

    There are `num_workers` local processes, by default one for each usable core. With 0, the
    calling process is the worker. With the address of a Dask `scheduler`, its workers are used
    instead. `timeout` is the seconds that one call may take in another process.
    """
    if scheduler is not None:
        warn_ignored("a cluster has its own workers", num_workers=num_workers)
        return DaskPool(worker_factory, scheduler, timeout)
    if num_workers == 0:
        return InProcessPool(worker_factory)
    return LocalPool(worker_factory, num_workers, timeout)


class Job(NamedTuple):
    """A call of a plain function, for `in_order`. `name` is what an error calls it."""

    name: str
    function: Callable[..., object]
    arguments: tuple[object, ...]


class _Caller:
    def call(self, job: Job) -> tuple[object, Exception | None]:
        try:
            return job.function(*job.arguments), None
        except Exception as error:
            return None, error


def in_order(
    jobs: Sequence[Job], *, workers: int, scheduler: str | None = None
) -> Generator[Any, None, None]:
    """Yields the jobs' results in order, or raises a job's error. Closing it stops the work.

    They run in `workers` local processes, or else on the Dask `scheduler` at that address.
    """
    if scheduler is None:
        pool: Pool = LocalPool(_Caller, workers)
    else:
        pool = cluster = DaskPool(_Caller, scheduler, patience=_CONNECT_SECONDS)
        cluster.patience = _WORKER_SECONDS
    with pool, contextlib.closing(pool.imap("call", ((job,) for job in jobs))) as outcomes:
        for job, outcome in zip(jobs, outcomes, strict=True):
            if outcome.error is not None:
                raise RuntimeError(f"A worker did not finish {job.name}. {outcome.error}")
            result, error = outcome.value
            if error is not None:
                raise error
            yield result
