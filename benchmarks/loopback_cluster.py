"""A Dask scheduler and its workers, each in its own process and on loopback only."""

import contextlib
import dataclasses
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import distributed

_ROOT = Path(__file__).parent.parent
_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
_SECONDS_TO_START = 300


@dataclasses.dataclass(frozen=True)
class Cluster:
    address: str
    scheduler_pid: int
    worker_pids: list[int]


@contextlib.contextmanager
def _dask(*arguments: str) -> Iterator[int]:
    with subprocess.Popen(
        [sys.executable, "-m", "dask", *arguments, *_LOOPBACK],
        cwd=_ROOT,
        env=os.environ | {"PYTHONPATH": str(_ROOT)},
        stderr=subprocess.DEVNULL,
        process_group=0,
    ) as process:
        try:
            yield process.pid
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def loopback_cluster(workers: int) -> Iterator[Cluster]:
    """Each worker has one thread, and the nanny that `dask worker` starts by default."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        file = Path(folder, "scheduler.json")
        found = ["--scheduler-file", str(file)]
        scheduler = stack.enter_context(_dask("scheduler", "--port", "0", *found))
        options = ["--nthreads", "1", "--local-directory", folder, *found]
        pids = [stack.enter_context(_dask("worker", *options)) for _ in range(workers)]
        deadline = time.monotonic() + _SECONDS_TO_START
        while not (file.exists() and file.read_text().endswith("}")):
            if time.monotonic() > deadline:
                raise RuntimeError("The Dask scheduler did not start.")
            time.sleep(0.05)
        address = json.loads(file.read_text())["address"]
        if workers:
            with distributed.Client(address, set_as_default=False) as client:
                client.wait_for_workers(workers, timeout=_SECONDS_TO_START)
        yield Cluster(address, scheduler, pids)
