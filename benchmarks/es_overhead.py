"""What ES adds to evaluations of 100 ms, and where a large cluster would meet a limit.

python -m benchmarks.es_overhead
"""

import concurrent.futures
import dataclasses
import functools
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import distributed
import numpy as np
import psutil

from benchmarks.loopback_cluster import loopback_cluster
from benchmarks.measuring import print_table
from tfops import es

SECONDS = 0.1
STEPS = 2
DIRECTIONS = 16
# About an inlining policy, and a middling module.
WEIGHTS = np.zeros(12_000, np.float32)
MODULES = [SimpleNamespace(name=f"m{i}", loaded_ir=bytes([i]) * 100_000) for i in range(4)]


@dataclasses.dataclass
class Busy:
    """Keeps a core busy, so that it has to share the machine with the trainer."""

    seconds: float

    def compile(self, policy: bytes | None, modules: Sequence[Any]) -> float:
        end = time.thread_time() + self.seconds
        size = 100.0 + (0 if policy is None else float(np.frombuffer(policy, np.float32)[0]))
        while time.thread_time() < end:
            pass
        return size


@dataclasses.dataclass(frozen=True)
class Timing:
    """Seconds for each evaluation: by the clock, and of the trainer's and scheduler's CPU."""

    wall: float
    trainer: float
    scheduler: float
    weights: bytes


def measure(
    seconds: float,
    steps: int = STEPS,
    directions: int = DIRECTIONS,
    scheduler_pid: int | None = None,
    **workers: Any,
) -> Timing:
    marks = []

    def mark(step: es.Step) -> None:
        scheduler = sum(psutil.Process(scheduler_pid).cpu_times()[:2]) if scheduler_pid else 0.0
        marks.append(np.array([time.perf_counter(), time.process_time(), scheduler]))

    with tempfile.TemporaryDirectory() as out:
        result = es.evolve(
            WEIGHTS,
            es.SamplingEvaluator(MODULES),
            out,
            worker=functools.partial(Busy, seconds),
            gradient=es.Gradient(directions),
            steps=steps,
            on_step=mark,
            **workers,
        )
    # Step 0 starts the workers and compiles the baselines. The last step also validates.
    wall, trainer, scheduler = (marks[-1] - marks[0]) / (steps * 2 * directions + len(MODULES))
    return Timing(wall, trainer, scheduler, result.weights.tobytes())


def alone(pool: concurrent.futures.Executor) -> float:
    """The same calls on two workers, with no ES, time limits, isolation or checkpoints."""
    calls, compile = 2 * DIRECTIONS, Busy(SECONDS).compile
    list(pool.map(compile, [None] * 2, [MODULES[:1]] * 2))
    start = time.perf_counter()
    for _ in range(STEPS):
        list(pool.map(compile, [WEIGHTS.tobytes()] * calls, [MODULES[:1]] * calls))
    return (time.perf_counter() - start) / (STEPS * calls)


def main() -> None:
    with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        peers = {("ProcessPoolExecutor alone", 2): alone(pool)}
    timings = {("tfops, local", n): measure(SECONDS, num_workers=n) for n in (1, 2)}
    with loopback_cluster(1) as cluster:
        timings["tfops, Dask", 1] = measure(SECONDS, scheduler=cluster.address)
    with loopback_cluster(2) as cluster:
        timings["tfops, Dask", 2] = measure(SECONDS, scheduler=cluster.address)
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        with distributed.Client(cluster.address) as client:
            peers["Dask alone", 2] = alone(client.get_executor(pure=False))
        flat_out = measure(0, 2, 250, cluster.scheduler_pid, scheduler=cluster.address)
    assert len({timing.weights for timing in timings.values()}) == 1, "the weights differ"
    walls = {key: timing.wall for key, timing in timings.items()} | peers

    rows = []
    for (pool, n), wall in walls.items():
        gain = f"{walls[pool, 1] / wall:.2f}×" if n > 1 and (pool, 1) in walls else ""
        cpu = f"{timings[pool, n].trainer * 1e3:.1f} ms" if (pool, n) in timings else ""
        overhead = f"{wall * n / SECONDS - 1:.1%}"
        rows.append((pool, n, f"{wall * n * 1e3:.1f} ms", overhead, gain, cpu))
    header = ["Pool", "Workers", "A 100 ms evaluation takes", "Overhead (target under 5%)"]
    print_table([*header, "Against one worker (target 1.8×)", "Trainer's CPU for each"], rows)
    print(f"The final weights are identical. The trainer peaked at {megabytes:.0f} MB.\n")

    serial = flat_out.trainer + flat_out.scheduler
    print(
        f"On Dask an evaluation costs {flat_out.trainer * 1e3:.1f} ms of the trainer's CPU and "
        f"{flat_out.scheduler * 1e3:.1f} ms of the scheduler's. An estimate from these:\n"
    )
    print_table(
        ["An evaluation takes", "100 workers are busy", "1,000 workers are busy", "Half idle at"],
        [
            (
                f"{each:g} s",
                *(f"{each / (each + n * serial):.0%}" for n in (100, 1000)),
                f"{float(f'{each / serial:.2g}'):,.0f} workers",
            )
            for each in (0.1, 1, 10, 60)
        ],
    )


if __name__ == "__main__":
    main()
