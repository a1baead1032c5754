"""Worker pools: objects that live in other processes, keep their state and may fail."""

from tfops.es.pools.cluster import DaskPool
from tfops.es.pools.local import LocalPool
from tfops.es.pools.pool import Outcome, Pool

__all__ = ["DaskPool", "LocalPool", "Outcome", "Pool"]
