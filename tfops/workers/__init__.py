"""Worker pools: objects that live in other processes, keep their state and may fail."""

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
