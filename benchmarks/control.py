"""`tfops train --env` beside Stable-Baselines3's PPO, each timed as a whole process.

    make control-bench
    python -m benchmarks.control --envs Hopper-v5 --minutes 15 --runs tfops

A run "to the target" stops once 32 validation episodes reach the task's target. The others run
as a user who knows no target would run them: tfops until it stops by itself, and
Stable-Baselines3 for its published number of steps. Every return is a mean over 100 fresh
episodes, which tfops plays from its export.
"""

import argparse
import itertools
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks import measuring, playing

TARGETS = {"CartPole-v1": 475, "Acrobot-v1": -90, "Pendulum-v1": -200, "Hopper-v5": 2000}
RUNS = "tfops", "tfops-to-target", "sb3", "sb3-to-target"


def last_line_of(command: list[Any]) -> dict[str, Any]:
    done = subprocess.run([*map(str, command)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return dict(json.loads(done.stdout.splitlines()[-1]))


def _cpu_of_children() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _timed(command: list[Any]) -> dict[str, Any]:
    """What a process prints as JSON, with the seconds and the CPU seconds that it took."""
    began, cpu = time.time(), _cpu_of_children()
    printed = last_line_of(command)
    return {**printed, "seconds": time.time() - began, "cpu": _cpu_of_children() - cpu}


def ours(python: str, name: str, readings: str, flags: list[Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        env, out = playing.write_factory(Path(folder), name, readings), Path(folder, "run")
        run = _timed([python, "-m", "tfops", "train", "--env", env, "--out", out, "--json", *flags])
        fresh = playing.play(out / "policy", playing.make(name, readings))
    figures = {"steps": run["environment_steps"], "return": fresh.mean_return}
    return figures | {"seconds": run["seconds"], "cpu": run["cpu"]}


def peers(python: str, name: str, readings: str, flags: list[Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        command = [python, "-m", "benchmarks.control_peer", name, readings, folder]
        return _timed([*command, *flags]) | last_line_of([*command, "--score"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", nargs="+", choices=TARGETS, default=[*TARGETS][:3])
    parser.add_argument("--readings", nargs="+", choices=playing.READINGS, default=["plain"])
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=RUNS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[*range(9)])
    parser.add_argument("--minutes", type=float, help="for tfops")
    parser.add_argument("--binding", action="append", default=[], help="for tfops, in gin")
    parser.add_argument("--python", default=sys.executable, help="the one that trains with tfops")
    parser.add_argument("--peer", default=".venv-control/bin/python", help="its Python")
    given, rows = parser.parse_args(), []

    def once(name: str, readings: str, run: str, seed: int) -> dict[str, Any]:
        flags: list[Any] = ["--seed", seed]
        has_target = run.endswith("target")
        if run.startswith("sb3"):
            if has_target:
                flags.append(f"--target={TARGETS[name]}")
            return peers(given.peer, name, readings, flags)
        flags += [f"--gin-binding={binding}" for binding in given.binding]
        if has_target:
            flags.append(f"--gin-binding=train_ppo.target_return = {TARGETS[name]}")
        if given.minutes:
            flags += ["--minutes", given.minutes]
        return ours(given.python, name, readings, flags)

    for task in itertools.product(given.envs, given.readings):
        results: dict[str, list[dict[str, Any]]] = {run: [] for run in given.runs}
        for seed, run in itertools.product(given.seeds, given.runs):
            results[run].append(once(*task, run, seed))
            print(*task, run, seed, results[run][-1], file=sys.stderr, flush=True)
        for run, each in results.items():
            median = {key: statistics.median(r[key] for r in each) for key in each[0]}
            figures = median["return"], min(r["return"] for r in each), median["steps"]
            times = median["seconds"], max(r["seconds"] for r in each), median["cpu"]
            cells = [f"{figure:,.0f}" for figure in figures] + [f"{each:.1f}" for each in times]
            rows.append([*task, run, *cells])
    header = "Task, Readings, Run, Median return, Worst, Steps, Seconds, Longest, CPU seconds"
    measuring.print_table(header.split(", "), rows)


if __name__ == "__main__":
    main()
