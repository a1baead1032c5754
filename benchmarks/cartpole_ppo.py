"""PPO on CartPole, plain and with skewed features, for each way to encode them.

    python -m benchmarks.cartpole_ppo [--seeds 3]

Every run has the settings of the shipped `cartpole_ppo` config. It ends when 20 validation
episodes all last 500 steps, or after 30 iterations. The return is that of the NumPy form of
the chosen policy, over 100 episodes that neither training nor validation saw.
"""

import argparse
import resource
import statistics
import tempfile
import time

from benchmarks import measuring
from tfops.cli import console, startup

ROWS = [(False, "quantile"), (True, "quantile"), (True, "zscore"), (True, "raw")]


def run(skewed: bool, encoding: str, seed: int) -> tuple[float, int, float, float, float]:
    """The fresh return, environment steps, wall and CPU seconds, and peak megabytes so far."""
    from tfops import agents, envs, export
    from tfops.training import ginconfig

    ginconfig.parse(["cartpole_ppo"], [f"CartPoleEnvironment.skewed = {skewed}"])
    wall, cpu = time.perf_counter(), time.process_time()
    with tempfile.TemporaryDirectory() as out:
        result = agents.train_ppo(
            out=out, encoding=encoding, seed=seed, iterations=30, export=False
        )
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    policy = export.to_runtime(result.policy)
    fresh = envs.cartpole.mean_return(policy, 100, skewed=skewed, seed=[seed, 999])
    console.notice(f"skewed={skewed}, {encoding}, seed {seed}: {fresh:.1f} in {cpu:.0f} CPU s")
    return fresh, result.curve[-1]["environment_steps"], wall, cpu, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    startup.start_tensorflow(agents=True)

    def row(skewed: bool, encoding: str) -> list[str]:
        returns, steps, wall, cpu, peak = zip(
            *(run(skewed, encoding, s) for s in seeds), strict=True
        )
        return [
            "skewed" if skewed else "plain",
            encoding,
            ", ".join(f"{value:.0f}" for value in returns),
            f"{statistics.median(steps):,.0f}",
            f"{max(wall):.0f} s",
            f"{max(cpu):.0f} s",
            f"{max(peak):,.0f} MB",
        ]

    measuring.print_table(
        ["Features", "Encoding", "Return by seed", "Median steps", "Longest", "Most CPU", "Peak"],
        [row(*each) for each in ROWS],
    )


if __name__ == "__main__":
    main()
