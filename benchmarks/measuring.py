"""Timing, peak memory and Markdown tables, the same way in every benchmark."""

import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence

import psutil


def race(
    contenders: Mapping[str, Callable[[], object]], *, rounds: int = 9, seconds: float = 0.1
) -> dict[str, float]:
    """Median seconds a call, after a warm-up. Contenders take turns, so drift hits all."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for call in contenders.values():
        call()
    for _ in range(rounds):
        for name, call in contenders.items():
            start, calls = time.perf_counter(), 0
            while not calls or time.perf_counter() - start < seconds:
                call()
                calls += 1
            times[name].append((time.perf_counter() - start) / calls)
    return {name: statistics.median(each) for name, each in times.items()}


def peak_megabytes(call: Callable[[], object]) -> float:
    """The process's largest resident size during `call`, sampled every millisecond."""
    process, finished = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def sample() -> None:
        while not finished.wait(0.001):
            sizes.append(process.memory_info().rss)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        call()
    finally:
        finished.set()
        sampler.join()
    return max(*sizes, process.memory_info().rss) / 1e6


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a table in the form that docs/performance.md uses."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def whole_process(command: Sequence[object]) -> tuple[float, float, float]:
    """The seconds, the CPU seconds and the peak megabytes of a command, which must succeed."""
    # A child's peak starts at its parent's size, so a small process in between starts it.
    between = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1e3)"
    )
    run = subprocess.run(
        [sys.executable, "-c", between, *map(str, command)], capture_output=True, text=True
    )
    if run.returncode:
        raise RuntimeError(run.stderr[-4000:])
    seconds, cpu_seconds, megabytes = map(float, run.stdout.split())
    return seconds, cpu_seconds, megabytes
