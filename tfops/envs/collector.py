"""Hands out episodes to workers, with seeds that do not depend on who plays them."""

import dataclasses
import functools
import logging
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from tfops import arguments, workers
from tfops.envs import actors, making, masks
from tfops.envs.actors import Actor, Start
from tfops.envs.environments import UnusableError
from tfops.envs.player import Episode, Player
from tfops.envs.spaces import Spaces
from tfops.workers.local import HelpedPool
from tfops.workers.pool import checked_timeout

# Below this share of successes, a result says more about faults than about the policy.
LEAST_SUCCESS = 0.4
DEFAULT_MAX_STEPS = 10_000
# A decision for 32 episodes costs little more than one for 8.
WIDEST = 32
_MOST_BAD_ROUNDS = 3
_MOST_EMPTY_EPISODES = 100
_MOST_FAILED_STARTS = 10
_MOST_WARNINGS = 5
# Each use of episodes draws its seeds from a stream of its own.
TRAINING, VALIDATION, EVALUATION, _MEETING = range(4)
_logger = logging.getLogger(__name__)

# Episodes that one worker plays together.
Call = tuple[Actor, Sequence[Start]]


class Harvest(NamedTuple):
    """The episodes with at least one step, how many others failed, and how often NaN was seen."""

    episodes: list[Episode]
    failures: int
    nan_observations: int


def open_pool(
    environment: making.Source,
    *,
    num_workers: int | None = 0,
    scheduler: str | None = None,
    timeout: float | None = None,
) -> workers.Pool:
    """Players on a Dask cluster, in `num_workers` local processes, or in this process for 0."""
    in_trainer = num_workers == 0 and scheduler is None
    player = functools.partial(Player, making.of(environment), checked_timeout(timeout), in_trainer)
    return workers.open_pool(player, num_workers, scheduler, timeout)


def with_helper(
    own: workers.Pool, environment: making.Source, timeout: float | None
) -> workers.Pool:
    """Adds a player in another process to the one in this, if the environment can have copies."""
    (outcome,) = own.map("makes_copies", [()])
    if not outcome.value:
        return own
    # As in this process, the time limit is on a step, and not on a whole call.
    player = functools.partial(Player, making.of(environment), checked_timeout(timeout), True)
    return HelpedPool(own, workers.LocalPool(player, 1))


class Collector:
    """Plays episodes on a pool of `Player`s. It meets the environment first, or refuses it.

    Args:
        tasks: What training episodes are about. Each is given one, drawn at random.
        validation_tasks: Each is played once for a score. By default, draws from `tasks`.
        max_steps: Episodes are cut short here. By default, at the registered limit or 10,000.

    Attributes:
        pool: Where episodes are played. It may be changed between calls.
        identity: Settings that tell this environment from others, for a resume's guard.
        steps: All the steps played so far.
    """

    def __init__(
        self,
        pool: workers.Pool,
        seed: int,
        tasks: Sequence[object] | None = None,
        validation_tasks: Sequence[object] | None = None,
        mask: masks.Wanted = None,
        max_steps: int | None = None,
    ) -> None:
        for name, given in (("tasks", tasks), ("validation_tasks", validation_tasks)):
            if given is not None and not len(given):
                raise ValueError(f"`{name}` must hold at least one task. Received none.")
        if max_steps is not None:
            arguments.require_count("max_steps", max_steps)
        self.pool, self._seed, self._max_steps = pool, seed, max_steps
        self._tasks, self.validation_tasks = tasks, validation_tasks
        self._warnings: dict[str, set[str]] = {}
        self.steps = 0
        self.spaces = spaces = self._meet(mask)
        self.identity = {"environment": spaces.name, "environment's ID": spaces.registered}

    def _meet(self, mask: masks.Wanted) -> Spaces:
        random = np.random.default_rng([self._seed, _MEETING])
        failures = 0
        for _ in range(_MOST_EMPTY_EPISODES):
            (outcome,) = self.pool.map("describe", [(mask, *self._draw(random, 1))])
            if isinstance(outcome.value, Spaces):
                return outcome.value
            error = outcome.error or outcome.value.error
            if outcome.error is None and outcome.value.is_refusal:
                raise UnusableError(error)
            failures += error is not None
            if failures == _MOST_FAILED_STARTS:
                raise UnusableError(f"{failures} episodes failed by their first step. {error}")
        raise RuntimeError(f"{_MOST_EMPTY_EPISODES} episodes in a row ended before any decision.")

    def _draw(self, random: np.random.Generator, count: int) -> list[Start]:
        tasks: list[object] = [None] * count
        if self._tasks is not None:
            tasks = [self._tasks[int(i)] for i in random.integers(len(self._tasks), size=count)]
        seeds = random.integers(2**31, size=count).tolist()
        return [Start(seed, task) for seed, task in zip(seeds, tasks, strict=True)]

    def starts(self, stream: int, count: int) -> list[Start]:
        """The first `count` of a list of episodes that is the same every time."""
        random = np.random.default_rng([self._seed, stream])
        if stream == VALIDATION and self.validation_tasks is not None:
            return [Start(int(random.integers(2**31)), task) for task in self.validation_tasks]
        if self._tasks is None:
            return self._draw(random, count)
        return [self._draw(random, 1)[0] for _ in range(count)]

    def play(
        self, calls: Sequence[Call], width: int = WIDEST, every: int | None = None
    ) -> list[Episode]:
        """An episode for each start, in order. With `every`, they come back `thinned`."""
        episodes = self._dispatch(calls, width, every)
        self.steps += sum(map(len, episodes))
        is_unlimited = self._max_steps is None and self.spaces.max_steps is None
        for episode in episodes:
            if episode.is_refusal:
                raise UnusableError(episode.error)
            for name in episode.nans:
                message = f"Feature {name!r} is NaN in some observations, and counts as missing."
                self._warn("NaN", message)
            if is_unlimited and len(episode) == DEFAULT_MAX_STEPS:
                self._warn(
                    "cut",
                    "The environment is registered with no time limit, so episodes are cut short "
                    f"at {DEFAULT_MAX_STEPS:,} steps. `max_steps` sets that.",
                )
        return episodes

    def _dispatch(self, calls: Sequence[Call], width: int, every: int | None) -> list[Episode]:
        limit = self._max_steps or self.spaces.max_steps or DEFAULT_MAX_STEPS
        spaces = dataclasses.replace(self.spaces, max_steps=limit)
        outcomes = self.pool.map("play", [(spaces, *call, width, every) for call in calls])
        episodes: list[Episode] = []
        for (actor, starts), outcome in zip(calls, outcomes, strict=True):
            if outcome.error is None:
                episodes += outcome.value
            elif len(starts) > 1:
                # The worker was lost with all its episodes, so each gets a chance on its own.
                episodes += self._dispatch([(actor, [start]) for start in starts], width, every)
            else:
                episodes.append(Episode(total=math.nan, error=outcome.error))
        return episodes

    def score(
        self,
        policy: actors.Policy,
        starts: Sequence[Start],
        width: int = WIDEST,
        every: int | None = 0,
    ) -> list[Episode]:
        """Plays the policy's best actions, as it will once deployed."""
        # Tasks are long, as a compile is, so they go out one by one.
        width = width if self._tasks is None and self.validation_tasks is None else 1
        return self.play(self._calls(policy, None, list(starts), width), width, every)

    def collect(
        self,
        policy: actors.Policy,
        iteration: int,
        episodes: int,
        min_steps: int,
        spread: npt.ArrayLike = 1.0,
        side_by_side: int = 1,
    ) -> Harvest:
        """Samples actions in rounds of `episodes`, until there are `min_steps` steps.

        A round in which under 40% succeed is dropped, since those left are a biased sample.
        `spread` is the standard deviation of a continuous choice.
        """
        random = np.random.default_rng([self._seed, TRAINING, iteration])
        kept: list[Episode] = []
        steps = failures = bad_rounds = empty = 0
        while steps < max(min_steps, 1):
            # Short episodes of a cheap environment would take more time to hand out than to play.
            rounds = 1
            if steps and side_by_side > 1:
                rounds = min(math.ceil((min_steps - steps) * len(kept) / (steps * episodes)), 64)
            starts = self._draw(random, episodes * rounds)
            size = side_by_side * rounds
            calls = self._calls(policy, spread, starts, size)
            played = self.play(calls, min(size, max(side_by_side, WIDEST)))
            errors = self.report_failures(played)
            failures += len(errors)
            if len(played) - len(errors) < LEAST_SUCCESS * len(played):
                bad_rounds += 1
                if bad_rounds == _MOST_BAD_ROUNDS:
                    raise RuntimeError(
                        f"Under {LEAST_SUCCESS:.0%} of episodes succeeded in {bad_rounds} rounds "
                        f"in a row. The last error: {errors[-1]}"
                    )
                continue
            played = [episode for episode in played if len(episode)]
            bad_rounds, empty = 0, 0 if played else empty + episodes
            if empty >= _MOST_EMPTY_EPISODES:
                raise RuntimeError(f"{empty} episodes in a row ended before any decision.")
            kept += played
            steps += sum(map(len, played))
        return Harvest(kept, failures, count_nans(kept))

    def _calls(
        self, policy: actors.Policy, spread: npt.ArrayLike | None, starts: list[Start], most: int
    ) -> list[Call]:
        """Calls of `most` episodes, or of fewer if that keeps more workers busy."""
        size = most
        # Another actor may round its scores in a way that depends on the batch.
        if starts and not isinstance(policy, Actor):
            size = min(most, math.ceil(len(starts) / self.pool.size))
        groups = [starts[at : at + size] for at in range(0, len(starts), size)]
        return [(actors.of(policy, spread, most), group) for group in groups]

    def report_failures(self, episodes: Sequence[Episode]) -> list[str]:
        """The errors of the failed episodes. The first few distinct ones get a warning."""
        errors = [episode.error for episode in episodes if episode.error]
        for error in errors:
            self._warn("failure", f"An episode failed, and is left out. {error}")
        return errors

    def _warn(self, topic: str, message: str) -> None:
        alike = self._warnings.setdefault(topic, set())
        if message not in alike and len(alike) < _MOST_WARNINGS:
            alike.add(message)
            _logger.warning("%s", message)


def count_nans(episodes: Sequence[Episode]) -> int:
    """How many observations held NaN. Each episode counts its worst feature."""
    return sum(max(episode.nans.values(), default=0) for episode in episodes)
