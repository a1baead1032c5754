"""CartPole by ES from the shipped gin file, with plain and skewed features. Takes minutes.

python -m benchmarks.cartpole_es
"""

import os
import sys
import time
from typing import NamedTuple

import gin

from benchmarks.measuring import print_table
from tfops import es
from tfops.cli import startup
from tfops.envs import cartpole
from tfops.es import balancing
from tfops.training import ginconfig

SEEDS = (1, 2, 3)
# Training draws its seeds below 2**31, and validation uses 0.
FRESH_EPISODES_SEED = 2**40


class Trial(NamedTuple):
    mean_return: float
    steps: int
    seconds: float
    cpu_seconds: float


def train(skewed: bool, encoding: str, seed: int, **budget: int) -> Trial:
    """Trains a policy, and plays the best weights for 100 fresh episodes."""
    from tfops import export  # Only once `main` has chosen legacy Keras.

    ginconfig.parse(["cartpole_es"], [f"SKEWED = {skewed}"])
    began, used = time.perf_counter(), sum(os.times()[:4])
    policy = balancing.cartpole_policy(encoding=encoding, seed=seed)
    result = es.evolve(policy, gin.REQUIRED, seed=seed, **budget)
    seconds, cpu = time.perf_counter() - began, sum(os.times()[:4]) - used
    best = export.to_runtime(policy)
    mean = cartpole.mean_return(best, 100, skewed=skewed, seed=FRESH_EPISODES_SEED + seed)
    trial = Trial(mean, result.step, seconds, cpu)
    print(f"skewed={skewed}, {encoding}, seed {seed}: {trial}", file=sys.stderr)
    return trial


def main() -> None:
    startup.start_tensorflow(agents=True)
    trials = {
        (skewed, "quantile"): [train(skewed, "quantile", seed) for seed in SEEDS]
        for skewed in (False, True)
    }
    # The other encodings get as many steps as the slowest run above took.
    steps = max(trial.steps for each in trials.values() for trial in each)
    for encoding in "zscore", "raw":
        trials[True, encoding] = [train(True, encoding, seed, steps=steps) for seed in SEEDS]
    rows = []
    for (skewed, encoding), each in trials.items():
        cells = (", ".join(f"{v:.0f}" for v in column) for column in zip(*each, strict=True))
        rows.append(["skewed" if skewed else "plain", encoding, *cells])
    header = ["Features", "Encoding", "Mean return (target 475)", "Steps"]
    print_table([*header, "Seconds (target under 300)", "CPU seconds"], rows)


if __name__ == "__main__":
    main()
