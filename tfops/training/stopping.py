"""When a run on an environment has nothing more to gain.

That is decided from the curve alone, so a resumed run decides as an unbroken one does.
"""

import dataclasses
import math
import statistics

from tfops import arguments
from tfops.training.runs import Budget, Run

# Columns of the curve.
STEPS = "environment_steps"
RETURN = "validation_return"
ERROR = "validation_error"
TRAINING, GAIN = "training_return", "clear_gain"
SOLVED, LEVEL, LIMIT = "solved", "level", "limit"
_LEAST_WAIT = 50_000


@dataclasses.dataclass(frozen=True)
class Stopping:
    """Ends a run at the user's limits. Without an amount of work or a score among those, it also
    ends a run that has solved its task, or that has no limit and has levelled off.

    Attributes:
        threshold: The return at which the environment counts as solved.
        most_steps, most_iterations: Where a run with no limit of its own ends at the latest.
        patience: The iterations without a gain before a run counts as level.
        columns: The curve's names for the returns of validation and of training.
    """

    budget: Budget
    environment_steps: int | None = None
    threshold: float | None = None
    most_steps: float = math.inf
    most_iterations: float = math.inf
    patience: int = 0
    columns: tuple[str, str] = (RETURN, TRAINING)

    def __post_init__(self) -> None:
        if self.environment_steps is not None:
            arguments.require_count("environment_steps", self.environment_steps, least=0)

    def ending(self, run: Run, steps: int) -> str | None:
        """Why the run ends after `steps` environment steps, or None if it goes on."""
        if self.budget.reached(run):
            return SOLVED
        if (self.budget.steps, self.environment_steps, self.budget.target) == (None, None, None):
            # A policy that earns the same in every episode has nothing left to gain.
            if run.best and self.passes(run) and (not run.best.error or self.is_level(run)):
                return SOLVED
            may_give_up = self.budget.minutes is None and not self._falls_short(run)
            if may_give_up and not run.stall() and self.is_level(run, self.patience):
                return LEVEL
        return LIMIT if self.share_done(run, steps) >= 1 else None

    def share_done(self, run: Run, steps: int) -> float:
        """How much of the nearest limit is spent, from 0 to 1."""
        limits = self.budget.steps, self.environment_steps, self.budget.minutes
        if limits == (None, None, None):
            shares = [run.step / self.most_iterations, steps / self.most_steps]
        else:
            spent = zip((run.step, steps, run.seconds / 60), limits, strict=True)
            shares = [done / limit if limit else 1 for done, limit in spent if limit is not None]
        return min(max(shares), 1)

    def passes(self, run: Run) -> bool:
        """Whether the best policy is past the threshold by two standard errors."""
        if self.threshold is None or run.best is None:
            return False
        return run.best.value - 2 * run.best.error >= self.threshold

    def _falls_short(self, run: Run) -> bool:
        """Whether the best is clearly below the threshold. That may lie at the very optimum."""
        if self.threshold is None:
            return False
        return run.best is None or run.best.value + 2 * run.best.error < self.threshold

    def is_level(self, run: Run, patience: int = 0) -> bool:
        """Whether the run has doubled in length, and by 50,000 steps, since its last clear gain.

        A gain is clear if it beats the last such one by more than a standard error, or if
        validation found it so on the same seeds. A few long failures can hide a gain from
        validation, so the training return must not be rising either.
        """
        column, curve = self.columns[0], run.curve
        scored = [at for at, row in enumerate(curve) if row.get(column) is not None]
        if not scored:
            return False
        gain, last = scored[0], scored[-1]
        for at in scored:
            row = curve[at]
            if row.get(GAIN) or row[column] > curve[gain][column] + (row.get(ERROR) or 0):
                gain = at
        waited = curve[last][STEPS] - curve[gain][STEPS] >= max(curve[gain][STEPS], _LEAST_WAIT)
        return waited and last - gain >= patience and not self._training_rises(run)

    def _training_rises(self, run: Run) -> bool:
        """Whether the run's last quarter beats the one before it by more than a standard error."""
        column, length = self.columns[1], run.curve[-1][STEPS]
        trained = [row for row in run.curve if row.get(column) is not None]
        before = [row[column] for row in trained if length / 2 < row[STEPS] <= length * 3 / 4]
        last = [row[column] for row in trained if length * 3 / 4 < row[STEPS]]
        if min(len(before), len(last)) < 2:
            return False
        error = math.sqrt(sum(statistics.variance(each) / len(each) for each in (before, last)))
        return statistics.fmean(last) - statistics.fmean(before) > error
