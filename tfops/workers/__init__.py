"""Worker pools: objects that live in other processes, keep their state and may fail."""

from tfops.workers.cluster import DaskPool
from tfops.workers.local import LocalPool
from tfops.workers.pool import Outcome, Pool

__all__ = ["DaskPool", "LocalPool", "Outcome", "Pool"]
