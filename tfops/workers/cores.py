"""Counts the cores that a job may use."""

import functools
import math
import os
import threading
from pathlib import Path

_CONTROL_GROUP = Path("/sys/fs/cgroup")
# A quota of microseconds and its period, in version 2 and in version 1 of Linux's control groups.
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])
_this_thread = threading.local()


def usable_cores() -> int:
    """The cores that this process may run on, within its container's quota.

    On a thread of `threads.in_order` it is that thread's share, so nested work does not pile up.
    """
    if hasattr(_this_thread, "cores"):
        return int(_this_thread.cores)
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(min(allowed or 1, _quota(_CONTROL_GROUP)))


def limit_this_thread(cores: int) -> None:
    """Sets what `usable_cores` gives on the calling thread."""
    _this_thread.cores = max(cores, 1)


@functools.cache
def _quota(group: Path) -> float:
    for names in _QUOTA_FILES:
        if all((group / name).is_file() for name in names):
            quota, period = " ".join((group / name).read_text() for name in names).split()
            if quota not in ("max", "-1"):
                return math.ceil(int(quota) / int(period))
    return math.inf
