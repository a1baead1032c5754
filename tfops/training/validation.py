"""Chooses a run's best policy by playing as many episodes as the noise needs."""

import dataclasses
from collections.abc import Callable, Mapping

import numpy as np

from tfops import arguments
from tfops.envs import actors, collector, statistics
from tfops.training.checkpoints import Score
from tfops.training.runs import FIRST_RETURNS, RETURNS, Arrays, Run
from tfops.training.stopping import ERROR, GAIN, RETURN, STEPS

EPISODES, COST = "validation_episodes", "validation_steps"
_MOST_EPISODES = 4096
# A few short episodes may all tie, and miss the rare start on which one policy goes wrong.
_STEPS_FOR_A_TIE = 4000
# As shares of what the run has gained: a difference that is not worth more episodes, and a gain
# that shows that the run has not levelled off.
_NEGLIGIBLE, _NOTABLE = 0.005, 0.02


class NoScoreError(RuntimeError):
    """Every episode failed, and there is no earlier policy to fall back on."""


class Validator:
    """Plays a policy's best actions on the same seeds as the best policy so far.

    While their difference is within two standard errors, the episodes are doubled, for at most
    as many steps as training has taken since the last validation.

    Args:
        policy_of: Makes the policy that some arrays stand for.
        episodes: A fixed number of episodes, in place of that rule.
        least: The number of episodes to begin with.
        width: The episodes that one worker plays together.

    Attributes:
        failure: Why an episode of the latest validation failed, if one did.
    """

    def __init__(
        self,
        run: Run,
        players: collector.Collector,
        policy_of: Callable[[Arrays], actors.Policy],
        episodes: int | None = None,
        least: int = 32,
        width: int = collector.WIDEST,
    ) -> None:
        if episodes is not None:
            arguments.require_count("validation_episodes", episodes)
        self._run = run
        self._players = players
        self._policy_of = policy_of
        self._width = width
        self._least = episodes or least
        self._is_fixed = episodes is not None or players.validation_tasks is not None
        self.failure: str | None = None

    def _last(self) -> Mapping[str, float]:
        return next((row for row in reversed(self._run.curve) if row.get(ERROR) is not None), {})

    def is_due(self, steps: int) -> bool:
        """A young run changes fast, and is validated often. An old one spends a quarter on it."""
        last = self._last()
        cost = last.get(COST, 0)
        return steps - last.get(STEPS, 0) >= min(max(0.3 * steps, cost / 2), 3 * cost)

    def validate(self, arrays: Arrays, steps: int) -> dict[str, float]:
        """Keeps the policy if it is the best yet, and returns its columns for the curve.

        There are none if too few episodes finished.
        """
        run, began, self.failure = self._run, self._players.steps, None
        returns = self._extended(arrays, np.zeros(0), self._least)
        finished = statistics.mean_of(returns).episodes
        if run.best and finished < collector.LEAST_SUCCESS * len(returns):
            return {}
        if not finished:
            raise NoScoreError(f"No validation episode succeeded. {self.failure}")
        if run.best and RETURNS in run.best_arrays:
            last_step = began + steps - self._last().get(STEPS, 0)
            returns, lead = self._contest(arrays, returns, self._players.steps - began, last_step)
            # Among equals that have learned, as when every episode reaches the time limit, the
            # later is the surer.
            wins = lead.mean > 0 or (lead.mean == 0 and run.gain()[0] > 0)
            is_clear_gain = lead.mean > max(2 * lead.error, _NOTABLE * run.gain()[0])
        else:  # A run from before returns were kept has only its best's mean.
            wins = run.best is None or statistics.mean_of(returns).mean > run.best.value
            is_clear_gain = False
        mean, error, count = statistics.mean_of(returns)
        if wins:
            self._keep(Score(mean, run.step, error), arrays, returns)
        cost = self._players.steps - began
        return {RETURN: mean, ERROR: error, EPISODES: count, COST: cost, GAIN: int(is_clear_gain)}

    def _keep(self, score: Score, arrays: Arrays, returns: np.ndarray) -> None:
        run, kept = self._run, {**arrays, RETURNS: returns}
        if run.first is None or run.first.step == score.step:
            kept[FIRST_RETURNS] = returns
        elif FIRST_RETURNS in run.best_arrays:
            kept[FIRST_RETURNS] = run.best_arrays[FIRST_RETURNS]
        run.keep(score, kept)

    def _contest(
        self, arrays: Arrays, returns: np.ndarray, cost: float, last_step: float
    ) -> tuple[np.ndarray, statistics.Estimate]:
        """All the policy's returns, and its lead over the best. `cost` is that of `returns`."""
        negligible = _NEGLIGIBLE * abs(self._run.gain()[0])
        while True:
            self._measure_best(len(returns))
            lead = statistics.difference(returns, self._run.best_arrays[RETURNS][: len(returns)])
            is_tie = lead.error <= negligible and cost >= _STEPS_FOR_A_TIE
            is_clear = abs(lead.mean) > 2 * lead.error or is_tie
            is_spent = len(returns) >= _MOST_EPISODES or self._players.steps + cost > last_step
            if self._is_fixed or is_clear or is_spent:
                return returns, lead
            returns = self._extended(arrays, returns, 2 * len(returns))
            cost = 2 * cost

    def _measure_best(self, count: int) -> None:
        """Has the best policy catch up with a rival that has played `count` episodes."""
        best, arrays = self._run.best, self._run.best_arrays
        if best and len(arrays[RETURNS]) < count:
            returns = self._extended(arrays, arrays[RETURNS], count)
            mean, error, _ = statistics.mean_of(returns)
            score = dataclasses.replace(best, value=mean, error=error)
            self._keep(score, arrays, returns)

    def _extended(self, arrays: Arrays, returns: np.ndarray, count: int) -> np.ndarray:
        starts = self._players.starts(collector.VALIDATION, count)[len(returns) :]
        played = self._players.score(self._policy_of(arrays), starts, self._width)
        if errors := self._players.report_failures(played):
            self.failure = errors[-1]
        return np.concatenate([returns, [episode.total for episode in played]])
