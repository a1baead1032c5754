"""What runs inside a worker's process."""

import contextlib
import gc
import os
import sys
from multiprocessing.connection import Connection

import cloudpickle

from tfops.workers.pool import describe
from tfops.workers.recipe import Recipe

# The packed result and no error, or nothing and the error.
Reply = tuple[bytes, str | None]


def serve(descriptor: int) -> None:
    """Answers requests, each the name of a method of `_Resident` and its arguments."""
    os.set_inheritable(descriptor, False)
    resident = _Resident()
    with Connection(descriptor) as pipe, contextlib.suppress(EOFError, ConnectionError):
        while True:
            name, *arguments = pipe.recv()
            try:
                reply: Reply = cloudpickle.dumps(getattr(resident, name)(*arguments)), None
            except BaseException as error:
                stage = "The worker could not start: " if name == "build" else ""
                reply = b"", stage + describe(error)
            pipe.send(reply)


class _Resident:
    def build(self, recipe: Recipe) -> None:
        self._worker = recipe.build()

    def call(self, method: str, arguments: bytes) -> object:
        return getattr(self._worker, method)(*cloudpickle.loads(arguments))

    def retire(self) -> None:
        """Lets the worker clean up before its process is killed."""
        if hasattr(self._worker, "close"):
            self._worker.close()
        del self._worker
        gc.collect()
        sys.stdout.flush()
