"""Plays an export in a plain Gymnasium loop, and distorts an environment's readings."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np

READINGS = ("plain", "rescaled", "exponential")
# Training and validation draw their seeds below this.
_FRESH_SEEDS = 2**31


class Fresh(NamedTuple):
    mean_return: float
    cpu_seconds_in_a_step: float


def make(name: str, readings: str = "plain") -> gymnasium.Env[Any, Any]:
    """The environment, with each reading as it is, times 10^-3 to 10^3, or as exp(x)."""
    env = gymnasium.make(name, disable_env_checker=True)
    if readings == "plain":
        return env
    (size,) = env.observation_space.shape or ()
    factors = np.random.default_rng(0).permutation(np.logspace(-3, 3, size))
    change = {"rescaled": lambda x: x * factors, "exponential": lambda x: np.exp(x, dtype=float)}
    space = gymnasium.spaces.Box(-np.inf, np.inf, (size,), np.float64)
    return gymnasium.wrappers.TransformObservation(env, change[readings], space)


def write_factory(folder: Path, name: str, readings: str) -> str:
    """A value for `--env`, as a user would write one for an environment of their own."""
    if readings == "plain":
        return name
    code = f"from benchmarks import playing\nmake = lambda: playing.make({name!r}, {readings!r})\n"
    (folder / "distorted.py").write_text(code)
    return f"{folder}/distorted.py:make"


def play(export: Any, env: gymnasium.Env[Any, Any], episodes: int = 100, first: int = 0) -> Fresh:
    """The export's mean return on seeds that no run has met. A peer gives its function to act."""
    act, total, steps, seconds = export, 0.0, 0, 0.0
    if not callable(export):
        from tfops import runtime

        act = runtime.load(export).act
    for episode in range(first, first + episodes):
        (observation, _), over = env.reset(seed=_FRESH_SEEDS + episode), False
        while not over:
            action, began = act(observation), time.process_time()
            observation, reward, terminated, truncated, _ = env.step(action)
            seconds += time.process_time() - began
            total, steps, over = total + float(reward), steps + 1, terminated or truncated
    return Fresh(total / episodes, seconds / steps)


def returns(act: Callable[[Any], Any], env: gymnasium.Env[Any, Any], episodes: int) -> list[float]:
    """The return of each of the episodes that `play` plays."""
    return [play(act, env, 1, first=episode).mean_return for episode in range(episodes)]
