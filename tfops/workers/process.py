"""Workers in processes of their own, which are replaced when they die or hang."""

import contextlib
import math
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterable

import cloudpickle
import psutil

from tfops.workers.pool import Outcome
from tfops.workers.recipe import Recipe
from tfops.workers.resident import Reply

_SECONDS_TO_START = 300.0
_SECONDS_TO_RETIRE = 5.0
_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_BOOT = (
    "import sys; sys.path[:] = sys.argv[2:]; del sys.argv[2:];"
    "from tfops.workers import resident; resident.serve(int(sys.argv.pop()))"
)


def pack(arguments: Iterable[object]) -> bytes:
    try:
        return cloudpickle.dumps(tuple(arguments))
    except Exception as error:
        raise ValueError(f"A call's arguments cannot be sent to a worker: {error}.") from error


def unpack(reply: Reply) -> Outcome:
    value, error = reply
    return Outcome(cloudpickle.loads(value)) if error is None else Outcome(error=error)


class _Process:
    """One worker, in a new interpreter.

    multiprocessing would fork a threaded parent or rerun its script, and loky replaces a
    process that has grown by 300 MB, which loses the worker's state.
    """

    def __init__(self, stderr: int) -> None:
        # The guard kills its process group when this process ends, even by SIGKILL. A thread
        # could not while the worker hangs in native code. A new session in place of a group
        # would escape the user's `nice`, where Linux schedules by session.
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", "read _; kill -KILL 0"], stdin=subprocess.PIPE, process_group=0
        )
        self._pipe, far_end = multiprocessing.Pipe()
        with far_end:
            self._worker = subprocess.Popen(
                [sys.executable, "-c", _BOOT, str(far_end.fileno()), *map(str, sys.path)],
                # Outside the terminal's process group, reading from it would stop the worker.
                stdin=subprocess.DEVNULL,
                stderr=stderr,
                pass_fds=[far_end.fileno()],
                process_group=self._guard.pid,
                env=dict.fromkeys(_THREAD_SETTINGS, "1") | dict(os.environ),
            )
        self._built = False
        self._ending = threading.Lock()

    def call(self, recipe: Recipe, method: str, arguments: bytes, timeout: float | None) -> Reply:
        if not self._built:
            reply = self._ask(max(timeout or 0, _SECONDS_TO_START), "build", recipe)
            if reply[1] is not None:
                return reply
            self._built = True
        return self._ask(timeout or math.inf, "call", method, arguments)

    def _ask(self, limit: float, *request: object) -> Reply:
        deadline, error = time.monotonic() + limit, None
        with contextlib.suppress(OSError, EOFError):
            self._pipe.send(request)
            # A forked child can hold the pipe open after the worker has died.
            while not self.lost and not error:
                if self._pipe.poll(max(min(deadline - time.monotonic(), 1), 0)):
                    reply: Reply = self._pipe.recv()
                    return reply
                if time.monotonic() >= deadline:
                    error = f"The worker passed its time limit of {limit:g} s and was ended."
        self.kill()
        return b"", error or "The worker died: it crashed, was killed, or ran out of memory."

    @property
    def lost(self) -> bool:
        return self._worker.poll() is not None

    def retire(self) -> None:
        if self._built:
            self._ask(_SECONDS_TO_RETIRE, "retire")
        self.kill()

    def kill(self) -> None:
        with self._ending:
            if self._guard.returncode is not None:
                return
            with contextlib.suppress(psutil.Error):
                # Children that have left the worker's process group are found only so.
                children = [] if self.lost else psutil.Process(self._worker.pid).children(True)
                for child in children:
                    with contextlib.suppress(psutil.Error):
                        child.kill()
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._guard.pid, signal.SIGKILL)
            self._worker.kill()
            self._worker.wait()
            self._guard.communicate()


class Crew:
    """As many worker processes as there are threads calling at once."""

    def __init__(self, recipe: Recipe, timeout: float | None) -> None:
        self._recipe = recipe
        self._timeout = timeout
        self._idle: list[_Process] = []
        self._busy: set[_Process] = set()
        self._closed = False
        # A worker may start while a command has silenced standard error, and must not keep that.
        self._stderr = os.fdopen(os.dup(2), "wb")
        self._lock = threading.Lock()

    def call(self, method: str, arguments: bytes) -> Reply:
        with self._lock:
            if self._closed:
                return b"", "The pool was closed."
            process = self._idle.pop() if self._idle else _Process(self._stderr.fileno())
            if process.lost:
                process.kill()
                process = _Process(self._stderr.fileno())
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
            self._stderr.close()
            idle, self._idle = self._idle, []
        self.interrupt()
        for process in idle:
            process.retire()
