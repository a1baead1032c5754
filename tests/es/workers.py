"""Workers for the tests. They live apart so that a worker's process need not import pytest."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import gin
import numpy as np
import psutil


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def ended(pids):
    def gone(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(gone, pids))


def pids_in(file):
    """The worker's and its child's, once `Probe.start_child` has written them."""
    text = wait_for(lambda: Path(file).exists() and Path(file).read_text())
    return [int(pid) for pid in text.split()]


class Probe:
    def __init__(self):
        self.calls = 0

    def count(self):
        self.calls += 1
        return self.calls

    def run(self, function, *args):
        return function(*args)

    def loaded(self, module):
        return module in sys.modules

    def start_child(self, file, then, own_session=False):
        child = subprocess.Popen(["sleep", "600"], start_new_session=own_session)
        Path(file).write_text(f"{os.getpid()} {child.pid}")
        if then == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if then == "hang":
            child.wait()
        if then == "hang in native code":
            # Unlike CDLL, PyDLL keeps the interpreter's lock, so no thread can run.
            import ctypes

            ctypes.PyDLL(None).sleep(600)

    def meet(self, folder, name, others):
        """Returns only once the calls named in `others` have begun."""
        Path(folder, name).touch()
        wait_for(lambda: all(Path(folder, other).exists() for other in others))
        return os.getpid()


def modules(*sizes):
    return [SimpleNamespace(name=f"m{i}", size=size) for i, size in enumerate(sizes)]


@gin.configurable
class Bowl:
    """Stateless. A module shrinks to half its size as the weights near 3.

    `faults` maps a module's name to what goes wrong when a policy compiles it.
    """

    def __init__(self, faults=None, log=None, seconds=0):
        self.faults, self.log, self.seconds = faults or {}, log, seconds
        self.calls = []

    def compile(self, policy, modules):
        (module,) = modules
        self.calls.append((policy, module.name))
        time.sleep(self.seconds)
        if policy is None:
            return module.size
        fault = self.faults.get(module.name)
        if fault == "raise":
            raise OSError("the disk is full")
        if fault in ("die", "hang"):
            Probe().start_child(Path(self.log, str(os.getpid())), fault)
        if fault == "nan":
            return float("nan")
        return module.size * (0.5 + np.mean((np.frombuffer(policy, np.float32) - 3.0) ** 2))

    def take_calls(self):
        calls, self.calls = self.calls, []
        return calls


gin.external_configurable(lambda: modules(*range(100, 1100, 100)), "ten_modules")
