"""`tfops es --env` with its defaults, and then 100 fresh episodes played from each export.

python -m benchmarks.control_es --seeds 10
python -m benchmarks.control_es --seeds 3 --readings plain rescaled exponential
python -m benchmarks.control_es --env HalfCheetah-v5 --minutes 10 --seeds 3
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks import playing
from benchmarks.measuring import print_table


class Trial(NamedTuple):
    fresh: float
    validation: float
    environment_steps: int
    seconds: float
    cpu_seconds: float
    environment_share: float


def trial(name: str, readings: str, seed: int, flags: list[str]) -> Trial:
    """Times the command from the start of its process to the end of its checked export."""
    with tempfile.TemporaryDirectory() as folder:
        env, out = playing.write_factory(Path(folder), name, readings), Path(folder, "run")
        command = ["tfops", "es", "--env", env, "--out", str(out), "--seed", str(seed), "--json"]
        began, used = time.perf_counter(), sum(os.times()[2:4])
        report = json.loads(subprocess.check_output([sys.executable, "-m", *command, *flags]))
        seconds, cpu = time.perf_counter() - began, sum(os.times()[2:4]) - used
        fresh = playing.play(out / "policy", playing.make(name, readings))
    steps = report["environment_steps"]
    share = steps * fresh.cpu_seconds_in_a_step / cpu
    result = Trial(fresh.mean_return, report["best_score"], steps, seconds, cpu, share)
    print(f"{name}, {readings}, seed {seed}: {result}", file=sys.stderr)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `tfops es`.")
    parser.add_argument("--env", default="CartPole-v1")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--readings", nargs="+", choices=playing.READINGS, default=["plain"])
    options, flags = parser.parse_known_args()
    seeds, rows = range(options.first_seed, options.first_seed + options.seeds), []
    for readings in options.readings:
        trials = [trial(options.env, readings, seed, flags) for seed in seeds]
        median = Trial(*map(statistics.median, zip(*trials, strict=True)))
        worst = min(each.fresh for each in trials)
        figures = median.fresh, worst, median.validation, *median[2:5]
        cells = [f"{figure:,.0f}" for figure in figures]
        rows.append([options.env, readings, len(seeds), *cells, f"{median.environment_share:.0%}"])
    header = ["Environment", "Readings", "Seeds", "Median return", "Worst", "Validation score"]
    print_table([*header, "Environment steps", "Seconds", "CPU seconds", "In `step`"], rows)


if __name__ == "__main__":
    main()
