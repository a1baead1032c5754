"""Workers on a Dask cluster."""

import contextlib
import secrets
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import gin

from tfops.arguments import require_positive
from tfops.workers.pool import Calls, Outcome, Outcomes, Pool, checked_timeout
from tfops.workers.process import pack, unpack
from tfops.workers.recipe import Recipe
from tfops.workers.threads import started_ahead

if TYPE_CHECKING:
    import distributed

_SECONDS_BETWEEN_ROLL_CALLS = 2.0


@gin.configurable(module="tfops.es", allowlist=["security", "patience"])
class DaskPool(Pool):
    """One worker process for each thread of the Dask cluster at `address`.

    Workers run beside Dask's own processes, so a crash or a hang costs the cluster nothing.

    >>> with DaskPool(dict, "tcp://127.0.0.1:8786") as pool:  # doctest: +SKIP
    ...     pool.map("get", [("a", 0)])
    [Outcome(value=0, error=None)]

    Args:
        worker_factory: A class, or a function that makes a worker.
        address: The scheduler's address.
        timeout: A call that runs past this many seconds fails, and its worker is replaced.
        security: A `distributed.Security`, or its arguments as a dict. By default TLS follows
            Dask's configuration.
        patience: The pool gives up after this many seconds without a scheduler, or without
            any Dask worker.
    """

    def __init__(
        self,
        worker_factory: Callable[[], object],
        address: str,
        timeout: float | None = None,
        *,
        security: "distributed.Security | dict[str, object] | None" = None,
        patience: float = 30.0,
    ) -> None:
        try:
            import distributed
        except ImportError as error:
            raise ImportError("A cluster needs Dask: pip install 'dask[distributed]'.") from error
        from tfops.workers import dask_plugins

        if not isinstance(address, str) or not address.strip():
            raise ValueError(
                "`address` must be a Dask scheduler's, such as tcp://127.0.0.1:8786. "
                f"Received {address!r}."
            )
        require_positive("patience", patience)
        self.address = address.strip()
        self.patience = patience
        self._name = f"tfops-{secrets.token_hex(8)}"
        host = dask_plugins.Host(Recipe.of(worker_factory), checked_timeout(timeout))
        # A client that fails to connect must still be closed, or it holds up Python's exit.
        self._client = distributed.Client.__new__(distributed.Client)
        try:
            settings = {"timeout": patience, "security": security, "set_as_default": False}
            distributed.Client.__init__(self._client, self.address, **settings)
        except (OSError, ValueError, TypeError) as error:
            with contextlib.suppress(Exception):
                self._client.close()
            raise ConnectionError(f"No Dask scheduler answers at {address}: {error}") from error
        try:
            self._client.register_plugin(
                dask_plugins.Janitor(self._name, self._client.id), name=self._name
            )
            self._client.register_plugin(host, name=self._name)
        except Exception as error:
            self._client.close()
            raise RuntimeError(
                f"The cluster at {address} refused the workers. Its scheduler and workers "
                f"need this version of tfops installed. It said: {error!r}"
            ) from error

    @property
    def size(self) -> int:  # type: ignore[override]
        return max(self._threads(), 1)

    def map(self, method: str, arguments: Calls) -> list[Outcome]:
        return self._gather(self._submit(method, arguments))

    def imap(self, method: str, arguments: Calls) -> Outcomes:
        calls = (self._submit(method, [args]) for args in arguments)
        # Dask drops the calls whose futures are no longer referred to.
        for futures in started_ahead(calls, lambda: 2 * self.size):
            yield from self._gather(futures)

    def _threads(self) -> int:
        return sum(self._client.nthreads().values()) if self._client.status == "running" else 0

    def _submit(self, method: str, arguments: Calls) -> list["distributed.Future"]:
        import dask

        from tfops.workers import dask_plugins

        packed = [pack(args) for args in arguments]
        if self._client.status != "running":
            raise ConnectionError(f"The connection to the Dask scheduler {self.address} is closed.")
        # Modules are meant to travel with their calls.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            return self._client.map(
                dask_plugins.call, packed, pure=False, pool=self._name, method=method
            )

    def _gather(self, futures: list["distributed.Future"]) -> list[Outcome]:
        try:
            self._wait(futures)
            finished = [future for future in futures if future.status == "finished"]
            replies = self._client.gather({f.key: f for f in finished}, errors="skip")
            return [
                unpack(replies.get(f.key) or (b"", f"Dask lost the call ({f.status})."))
                for f in futures
            ]
        finally:
            for future in futures:
                future.release()

    def _wait(self, futures: list["distributed.Future"]) -> None:
        import distributed

        staffed = time.monotonic()
        while True:
            try:
                with self._client.as_current():
                    distributed.wait(futures, timeout=_SECONDS_BETWEEN_ROLL_CALLS)
                return
            except TimeoutError:
                if self._threads():
                    staffed = time.monotonic()
            except distributed.client.FuturesCancelledError as error:
                raise ConnectionError(
                    f"The Dask scheduler {self.address} went away or cancelled the work."
                ) from error
            if time.monotonic() - staffed > self.patience:
                raise RuntimeError(
                    f"The Dask cluster at {self.address} has had no workers for "
                    f"{self.patience:g} s. Start some with `dask worker {self.address}`."
                )

    def close(self) -> None:
        if self._client.status == "running":
            with contextlib.suppress(OSError, ValueError):
                self._client.unregister_worker_plugin(self._name)
        self._client.close()
