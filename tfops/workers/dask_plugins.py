"""The parts of a DaskPool that live on the cluster."""

import asyncio

import distributed

from tfops.workers.process import Crew
from tfops.workers.recipe import Recipe
from tfops.workers.resident import Reply


class Host(distributed.WorkerPlugin):
    """Keeps a pool's processes on each Dask worker, also on those that join later."""

    def __init__(self, recipe: Recipe, timeout: float | None) -> None:
        self._recipe = recipe
        self._timeout = timeout

    def setup(self, worker: distributed.Worker) -> None:
        self.crew = Crew(self._recipe, self._timeout)

    async def teardown(self, worker: distributed.Worker) -> None:
        await asyncio.to_thread(self.crew.close)


class Janitor(distributed.SchedulerPlugin):
    """Clears a pool off the cluster when its client goes, even by SIGKILL."""

    def __init__(self, pool: str, client: str) -> None:
        self._pool = pool
        self._client = client

    def remove_client(self, scheduler: distributed.Scheduler, client: str) -> None:
        if client != self._client:
            return
        scheduler.remove_plugin(self._pool)
        if self._pool in scheduler.worker_plugins:
            scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self._pool)


def call(arguments: bytes, *, pool: str, method: str) -> Reply:
    host = distributed.get_worker().plugins[pool]
    assert isinstance(host, Host)
    return host.crew.call(method, arguments)
