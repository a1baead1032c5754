"""Learning to choose among candidates, beside the rule to replace and sb3-contrib's MaskablePPO.

    make .venv-control/installed
    python -m benchmarks.candidates
    python -m benchmarks.candidates --rows scheduler --minutes 1 --seeds 0

"cloning" copies Smith's rule for 32 slots from 10,000 rows, and is scored on as many new ones.
"scheduler" and "cache" run `tfops train` with its defaults for `--minutes`. MaskablePPO, with
`VecNormalize`, then gets as long as that whole process took, export included. All play the same
fresh episodes. "taxi" trains until it stops by itself, with the mask that Taxi gives in `info`.
"""

import argparse
import functools
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import gymnasium
import numpy as np

from benchmarks import control, measuring, playing
from examples import cache, scheduler
from tfops import envs, runtime

# Each task's class, its one argument, and its rule.
TASKS = {
    "scheduler": (scheduler.Scheduler, "slots", scheduler.smiths_rule),
    "cache": (cache.Cache, "lines", cache.lru),
}
ROWS = "cloning", *TASKS, "taxi"
_TAXI = max(name for name in gymnasium.registry if name.startswith("Taxi-"))
_DECISIONS = 10_000


def _train(out: str, seed: int, *flags: object) -> tuple[runtime.Policy, int, float]:
    """The export of `tfops train`, its environment steps, and the process's seconds."""
    began = time.time()
    command = [sys.executable, "-m", "tfops", "train", "--out", out, "--seed", seed, "--json"]
    steps = control.last_line_of([*command, *flags])["environment_steps"]
    return runtime.load(out), steps, time.time() - began


def cloning(seed: int) -> Iterator[list[str]]:
    from tfops import agents

    make = functools.partial(scheduler.Scheduler, 32)
    taught, fresh = (
        envs.record(make, scheduler.smiths_rule, _DECISIONS, seed=each)
        for each in (seed, 1000 + seed)
    )
    for network in "shared", "flat":
        with tempfile.TemporaryDirectory() as out:
            agents.clone(taught, out, network=network, seed=seed)
            agreement = np.mean(runtime.load(out)(fresh.features) == fresh.actions)
        yield [f"clone, {network}", f"agrees on {agreement:.1%}", "", f"{_DECISIONS:,}", ""]


def against_the_rule(task: str, seed: int, given: argparse.Namespace) -> Iterator[list[str]]:
    kind, argument, rule = TASKS[task]
    size = getattr(given, argument)
    name = f"{kind.__module__}:{kind.__name__}"
    by_rule = np.array(playing.returns(rule, kind(size), given.episodes))

    def row(trainer: str, returns: list[float], steps: int, seconds: float) -> list[str]:
        gains = 100 * (np.array(returns) - by_rule) / abs(by_rule.mean())
        margin = 1.96 * gains.std(ddof=1) / len(gains) ** 0.5
        figures = f"{np.mean(returns):.2f}", f"{gains.mean():+.1f}% ± {margin:.1f}"
        return [trainer, *figures, f"{steps:,}", f"{seconds:.0f}"]

    yield [rule.__name__, f"{by_rule.mean():.2f}", "", "", ""]
    with tempfile.TemporaryDirectory() as out:
        flags = "--env", name, "--env-arg", f"{argument}={size}", "--minutes", given.minutes
        policy, steps, seconds = _train(out, seed, *flags)
    yield row("tfops", playing.returns(policy.act, kind(size), given.episodes), steps, seconds)
    if given.peer:
        words = name, size, seed, time.time() + seconds, given.episodes
        peers = control.last_line_of([given.peer, "-m", "benchmarks.candidates_peer", *words])
        yield row("MaskablePPO", peers["returns"], peers["steps"], seconds)


def _best_taxi_actions() -> np.ndarray:
    """The best action in each of Taxi's states, by value iteration on its table of outcomes."""
    table = gymnasium.make(_TAXI).unwrapped.P
    outcomes = np.array([[only for (only,) in state.values()] for state in table.values()])
    _, following, reward, is_over = outcomes.transpose(2, 0, 1)
    worth = np.zeros_like(reward)
    for _ in range(100):
        worth = reward + (1 - is_over) * worth.max(axis=1)[following.astype(int)]
    return worth.argmax(axis=1)


def taxi(seed: int, episodes: int) -> Iterator[list[str]]:
    actions = _best_taxi_actions()
    with tempfile.TemporaryDirectory() as out:
        _, steps, seconds = _train(out, seed, "--env", _TAXI)
        fresh, best = envs.evaluate(
            Path(out), _TAXI, episodes=episodes, against=lambda state: actions[state]
        )
    yield ["value iteration", f"{best.mean:.2f}", "", "", ""]
    forbidden = f"{fresh.forbidden_actions} forbidden actions"
    yield ["tfops", f"{fresh.mean:.2f}", forbidden, f"{steps:,}", f"{seconds:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--episodes", type=int, default=300, help="fresh ones, for each score")
    parser.add_argument("--slots", type=int, default=32, help="of the scheduler")
    parser.add_argument("--lines", type=int, default=16, help="of the cache")
    parser.add_argument("--peer", default=".venv-control/bin/python", help='its Python, or ""')
    given, table = parser.parse_args(), []
    for name in given.rows:
        for seed in given.seeds:
            if name in TASKS:
                rows = against_the_rule(name, seed, given)
            else:
                rows = cloning(seed) if name == "cloning" else taxi(seed, given.episodes)
            for row in rows:
                table.append([name, str(seed), *row])
                print(*table[-1], sep=" | ", file=sys.stderr, flush=True)
    header = "Task", "Seed", "Policy", "Return", "Gain on the rule, 95%", "Steps", "Seconds"
    measuring.print_table(header, table)


if __name__ == "__main__":
    main()
