"""Workers in processes of their own, which are replaced when they die or hang."""

import concurrent.futures
import contextlib
import multiprocessing
import os
import signal
import threading
from typing import Any

import cloudpickle
import loky
import psutil

from tfops.workers import resident
from tfops.workers.pool import Outcome
from tfops.workers.recipe import Recipe

Reply = tuple[bytes, str | None]

_SECONDS_TO_START = 300.0
_SECONDS_TO_RETIRE = 5.0
_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def pack(arguments: Any) -> bytes:
    try:
        return cloudpickle.dumps(tuple(arguments))
    except Exception as error:
        raise ValueError(f"A call's arguments cannot be sent to a worker: {error}.") from error


def unpack(reply: Reply) -> Outcome:
    value, error = reply
    return Outcome(cloudpickle.loads(value)) if error is None else Outcome(error=error)


class _Process:
    """One worker behind an executor of its own, since a death breaks a whole executor.

    loky, unlike multiprocessing, neither forks a threaded parent nor reruns its script.
    """

    def __init__(self) -> None:
        far_end, self._lifeline = multiprocessing.Pipe(duplex=False)
        self._executor = loky.ProcessPoolExecutor(
            max_workers=1,
            initializer=resident.settle,
            initargs=(far_end,),
            env={name: os.environ.get(name, "1") for name in _THREAD_SETTINGS},
        )
        with far_end:
            self._pid = self._executor.submit(os.getpid)
        self._process: psutil.Process | None = None
        self._built = False
        self._ending = threading.Lock()

    def call(self, recipe: Recipe, method: str, arguments: bytes, timeout: float | None) -> Reply:
        limit: float | None = max(timeout or 0, _SECONDS_TO_START)
        try:
            if not self._built:
                if error := self._executor.submit(resident.build, recipe).result(limit):
                    return b"", error
                self._built = True
            limit = timeout
            reply: Reply = self._executor.submit(resident.call, method, arguments).result(limit)
            return reply
        except TimeoutError:
            self.kill()
            return b"", f"The worker passed its time limit of {limit:g} s and was ended."
        except (RuntimeError, concurrent.futures.CancelledError):
            self.kill()
            return b"", "The worker died: it crashed, was killed, or ran out of memory."

    def _running(self) -> psutil.Process | None:
        with contextlib.suppress(psutil.Error, RuntimeError, TimeoutError):
            self._process = self._process or psutil.Process(self._pid.result(0))
            if self._process.status() != psutil.STATUS_ZOMBIE:
                return self._process
        return None

    @property
    def lost(self) -> bool:
        return self._lifeline.closed or (self._pid.done() and not self._running())

    def retire(self) -> None:
        if self._built and not self.lost:
            with contextlib.suppress(Exception):
                self._executor.submit(resident.retire).result(_SECONDS_TO_RETIRE)
        self.kill()

    def kill(self) -> None:
        with self._ending:
            if self._lifeline.closed:
                return
            # Unlike its status, `is_running` notices that a pid has gone to another process.
            if (process := self._running()) and process.is_running():
                with contextlib.suppress(psutil.Error):
                    # Children that have left the worker's process group are found only so.
                    for child in process.children(recursive=True):
                        with contextlib.suppress(psutil.Error):
                            child.kill()
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            self._lifeline.close()
            self._executor.shutdown(wait=True, kill_workers=True)


class Crew:
    """As many worker processes as there are threads calling at once."""

    def __init__(self, recipe: Recipe, timeout: float | None) -> None:
        self._recipe = recipe
        self._timeout = timeout
        self._idle: list[_Process] = []
        self._busy: set[_Process] = set()
        self._closed = False
        self._lock = threading.Lock()

    def call(self, method: str, arguments: bytes) -> Reply:
        with self._lock:
            if self._closed:
                return b"", "The pool was closed."
            process = self._idle.pop() if self._idle else _Process()
            if process.lost:
                process.kill()
                process = _Process()
            self._busy.add(process)
        try:
            return process.call(self._recipe, method, arguments, self._timeout)
        finally:
            with self._lock:
                self._busy.discard(process)
                self._idle.append(process)

    def interrupt(self) -> None:
        """Ends the calls in progress."""
        with self._lock:
            busy = list(self._busy)
        for process in busy:
            process.kill()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            idle, self._idle = self._idle, []
        self.interrupt()
        for process in idle:
            process.retire()
