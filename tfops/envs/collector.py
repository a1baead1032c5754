"""Hands out episodes to workers, with seeds that do not depend on who plays them."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfops import workers as pools
from tfops.envs import making
from tfops.envs.player import Episode, Player
from tfops.envs.spaces import Spaces

MIN_SUCCESS = 0.4
MAX_BAD_ROUNDS = 3
_TRAINING, _VALIDATION = range(2)


class StartError(ValueError, RuntimeError):
    """An environment raised when it was made, or has a space that no policy can take."""


class Harvest(NamedTuple):
    """The episodes with at least one step, and how many others failed."""

    episodes: list[Episode]
    failures: int


class Score(NamedTuple):
    """Orders policies so that none gains from failing its hard episodes.

    `error` is the standard error of the mean return.
    """

    finished: int
    mean_return: float
    error: float = 0.0


def open_pool(
    environment_fn: Any,
    *,
    mask: str | None,
    max_steps: int,
    num_workers: int,
    scheduler: str | None,
    timeout: float | None,
    width: int | None = None,
) -> pools.Pool:
    """Players on a Dask cluster, in `num_workers` local processes, or in this process for 0."""
    factory = functools.partial(Player, making.factory(environment_fn), mask, max_steps, width)
    return pools.open_pool(factory, num_workers, scheduler, timeout)


class Collector:
    """Plays rounds of episodes on a pool of `Player`s.

    Args:
        tasks: What training episodes are about. Each is given one, drawn at random.
        validation_tasks: Each is played once for a score. By default, draws from `tasks`.
        side_by_side: Episodes in one call to a player. They fail together.
        validation_rounds: A call for validation has this many times as many.
    """

    def __init__(
        self,
        pool: pools.Pool,
        seed: int,
        tasks: Sequence[Any] | None = None,
        validation_tasks: Sequence[Any] | None = None,
        side_by_side: int = 1,
        validation_rounds: int = 1,
    ) -> None:
        for name, given in (("tasks", tasks), ("validation_tasks", validation_tasks)):
            if given is not None and not len(given):
                raise ValueError(f"`{name}` must hold at least one task. Received none.")
        self._pool = pool
        self._seed = seed
        self._side_by_side, self._validation_rounds = side_by_side, validation_rounds
        self._tasks = tasks
        self._validation_tasks = validation_tasks

    def spaces(self) -> Spaces:
        (outcome,) = self._pool.map("spaces", [()])
        if outcome.error:
            raise StartError(f"The environment could not start. {outcome.error}")
        spaces: Spaces = outcome.value
        return spaces

    def actions(self) -> Any:
        return self.spaces().actions

    def collect(
        self, policy: bytes | None, iteration: int, episodes: int, min_steps: int, spread: Any = 1.0
    ) -> Harvest:
        """Plays rounds of `episodes` until there are `min_steps` steps.

        A round in which under 40% succeed is dropped, since those left are a biased sample.
        """
        random = np.random.default_rng([self._seed, _TRAINING, iteration])
        kept: list[Episode] = []
        steps = failures = bad_rounds = empty = 0
        while steps < max(min_steps, 1):
            # Short episodes of a cheap environment would take more time to hand out than to play.
            rounds = 1
            if steps and self._side_by_side > 1:
                rounds = min(-(-(min_steps - steps) * len(kept) // (steps * episodes)), 64)
            tasks = self._draw(random, episodes * rounds)
            played, error = self._run("play", policy, random, tasks, rounds, spread)
            failures += len(tasks) - len(played)
            if len(played) < MIN_SUCCESS * len(tasks):
                bad_rounds += 1
                if bad_rounds == MAX_BAD_ROUNDS:
                    raise RuntimeError(
                        f"Under {MIN_SUCCESS:.0%} of episodes succeeded in {bad_rounds} rounds "
                        f"in a row. The last error: {error}"
                    )
                continue
            played = [episode for episode in played if len(episode)]
            bad_rounds, empty = 0, 0 if played else empty + episodes
            if empty >= 100:
                raise RuntimeError(f"{empty} episodes in a row ended before any decision.")
            kept += played
            steps += sum(map(len, played))
        return Harvest(kept, failures)

    def validate(self, policy: bytes, episodes: int) -> Score:
        """Scores the policy's best actions, on the same episodes every time."""
        random = np.random.default_rng([self._seed, _VALIDATION])
        given = self._validation_tasks
        tasks = self._draw(random, episodes) if given is None else given
        returns, error = self._run("score", policy, random, tasks, self._validation_rounds)
        if not returns:
            raise RuntimeError(f"No validation episode succeeded. {error}")
        error_of_mean = np.std(returns) / max(len(returns) - 1, 1) ** 0.5
        return Score(len(returns), float(np.mean(returns)), float(error_of_mean))

    def _draw(self, random: np.random.Generator, count: int) -> list[Any]:
        if self._tasks is None:
            return [None] * count
        return [self._tasks[int(i)] for i in random.integers(len(self._tasks), size=count)]

    def _run(
        self,
        method: str,
        policy: bytes | None,
        random: np.random.Generator,
        tasks: Iterable[Any],
        rounds: int = 1,
        *more: Any,
    ) -> tuple[list[Any], str | None]:
        """The results of the episodes that succeeded, and the last error."""
        starts = [(int(random.integers(2**31)), task) for task in tasks]
        size = self._side_by_side * rounds
        groups = [(policy, starts[at : at + size], *more) for at in range(0, len(starts), size)]
        outcomes = self._pool.map(method, groups)
        errors = [outcome.error for outcome in outcomes if outcome.error]
        results = [each for outcome in outcomes if not outcome.error for each in outcome.value]
        return results, errors[-1] if errors else None
