"""Spreads work over threads, over processes that keep their state and may fail, and over Dask.

`threads` and `cores` need only the standard library. The pools need gin, cloudpickle and psutil,
which a slim install lacks, so their names load on first use.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tfops.workers.cluster import DaskPool
    from tfops.workers.jobs import Job, in_order, open_pool
    from tfops.workers.local import InProcessPool, LocalPool
    from tfops.workers.pool import Outcome, Pool

__all__ = [
    "DaskPool",
    "InProcessPool",
    "Job",
    "LocalPool",
    "Outcome",
    "Pool",
    "in_order",
    "open_pool",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tfops.workers import jobs, pool

    return getattr(pool if name == "Outcome" else jobs, name)
