"""Evolution strategies in NumPy, on local processes or a Dask cluster."""

from tfops.es.pools import DaskPool, LocalPool, Outcome, Pool

__all__ = ["DaskPool", "LocalPool", "Outcome", "Pool"]
