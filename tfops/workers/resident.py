"""What runs inside a worker's process."""

import gc
import math
import os
import subprocess
import sys
import traceback
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
from loky import process_executor

from tfops.workers.recipe import Recipe

_worker: Any = None
_guard: subprocess.Popen[bytes] | None = None


def settle(lifeline: Connection) -> None:
    """Ties this process and its future children to the other end of `lifeline`."""
    global _guard
    # A new session would also escape the user's `nice`, where Linux schedules by session.
    os.setpgid(0, 0)
    # Outside the terminal's process group, reading from it would stop the worker.
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    # A thread could not do this while the worker hangs in native code, or once it is dead.
    _guard = subprocess.Popen(["/bin/sh", "-c", "read _; kill -KILL 0"], stdin=lifeline.fileno())
    # loky would replace a process that has grown by 300 MB, and its state would be lost.
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf


def build(recipe: Recipe) -> str | None:
    """Makes the worker, or returns why it cannot be made."""
    global _worker
    try:
        _worker = recipe.build()
    except BaseException as error:
        return f"The worker could not start: {_describe(error)}"
    return None


def call(method: str, arguments: bytes) -> tuple[bytes, str | None]:
    """Returns the packed result and no error, or nothing and the error."""
    try:
        return cloudpickle.dumps(getattr(_worker, method)(*cloudpickle.loads(arguments))), None
    except BaseException as error:
        return b"", _describe(error)


def retire() -> None:
    """Lets the worker clean up before its process is killed."""
    global _worker
    if hasattr(_worker, "close"):
        _worker.close()
    _worker = None
    gc.collect()
    sys.stdout.flush()
    if _guard:
        _guard.kill()
        _guard.wait()


def _describe(error: BaseException) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = f" ({os.path.basename(place.filename)}, line {place.lineno})"
    return f"{type(error).__name__}: {error}{'' if place.filename == __file__ else where}"
