"""One step of evolution strategies, and all that must be kept between two."""

import collections
import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from tfops.es.evaluators.evaluator import LEAST_SUCCESS, Evaluator
from tfops.es.gradients import Gradient
from tfops.es.optimizers import Moments, Optimizer
from tfops.formats import versions
from tfops.training import runs
from tfops.workers import Outcome, Pool

VERSION = 1
_MOMENT = "optimizer."


@dataclasses.dataclass
class Standing:
    """Where a run stands. Scores are on validation data, and None until there is one."""

    step: int = 0
    seconds: float = 0.0
    evaluations: int = 0
    failed_evaluations: int = 0
    dropped_pairs: int = 0
    skipped_steps: int = 0
    validated_step: int | None = None
    start_score: float | None = None
    best_score: float | None = None
    best_step: int | None = None


@dataclasses.dataclass(frozen=True)
class Step:
    """A row of the learning curve. Step 0 only scores the starting policy.

    Attributes:
        reward: The mean over the pairs that were used.
        validation: The score of the weights after this step, if they were scored.
        error: The most frequent failure of this step, if any.
    """

    step: int
    seconds: float = 0.0
    reward: float | None = None
    validation: float | None = None
    best_score: float | None = None
    failed_evaluations: int = 0
    dropped_pairs: int = 0
    skipped: bool = False
    error: str | None = None


class Learner:
    """Draws its random numbers from (seed, step) alone, so a run can resume anywhere."""

    def __init__(
        self,
        weights: np.ndarray,
        evaluator: Evaluator,
        gradient: Gradient,
        optimizer: Optimizer,
        seed: int,
    ) -> None:
        self.weights = self.best_weights = weights
        self.standing = Standing()
        self._evaluator = evaluator
        self._gradient = gradient
        self._optimizer = optimizer
        self._seed = seed
        self._moments: Moments = {}

    def step(self, pool: Pool) -> Step:
        standing = self.standing
        standing.step += 1
        random = np.random.default_rng([self._seed, standing.step])
        directions = self._gradient.sample(len(self.weights), random)
        pairs = [[w.tobytes() for w in self._gradient.pair(self.weights, d)] for d in directions]
        outcomes = self._evaluator.rewards(pool, pairs, random)

        succeeded = np.array([[each.error is None for each in pair] for pair in outcomes])
        whole = succeeded.all(axis=1)
        skipped = bool(succeeded.mean() < LEAST_SUCCESS or not whole.any())
        reward = None
        if not skipped:
            rewards = np.array(
                [[each.value for each in outcomes[i]] for i in np.flatnonzero(whole)]
            )
            self._ascend(self._gradient.estimate(directions[whole], rewards))
            reward = float(rewards.mean())
        report = Step(
            standing.step,
            reward=reward,
            failed_evaluations=int((~succeeded).sum()),
            dropped_pairs=int((~whole).sum()),
            skipped=skipped,
            error=_commonest_error(each for pair in outcomes for each in pair),
        )
        standing.evaluations += succeeded.size
        standing.failed_evaluations += report.failed_evaluations
        standing.dropped_pairs += report.dropped_pairs
        standing.skipped_steps += skipped
        return report

    def _ascend(self, gradient: np.ndarray) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            change, self._moments = self._optimizer.ascend(gradient, self._moments)
            self.weights = (self.weights + change).astype(np.float32)
        if not np.isfinite(self.weights).all():
            raise RuntimeError(
                f"The weights overflowed at step {self.standing.step}. Lower the learning rate, "
                "or let `Gradient.shaping` scale the rewards."
            )

    def validate(self, pool: Pool) -> Outcome:
        """Scores the present weights, and keeps them if they are the best yet."""
        standing = self.standing
        score = self._evaluator.validate(pool, self.weights.tobytes())
        if score.error is None:
            standing.validated_step = standing.step
            if standing.step == 0:
                standing.start_score = score.value
            if standing.best_score is None or score.value > standing.best_score:
                standing.best_score, standing.best_step = score.value, standing.step
                self.best_weights = self.weights
        return score

    def settings(self) -> dict[str, Any]:
        """What decides the result. The workers and the length of the run do not."""
        parts = {
            "Gradient": dataclasses.asdict(self._gradient),
            type(self._optimizer).__name__: dataclasses.asdict(self._optimizer),
            type(self._evaluator).__name__: self._evaluator.settings(),
        }
        flat = {f"{part}.{name}": v for part, each in parts.items() for name, v in each.items()}
        return flat | {"seed": self._seed, "number of weights": len(self.weights)}

    def save(self, run: runs.Run) -> None:
        state = {
            "version": VERSION,
            "standing": dataclasses.asdict(self.standing),
            "evaluator": self._evaluator.state(),
        }
        moments = {_MOMENT + name: value for name, value in self._moments.items()}
        run.save(state, {"weights": self.weights, "best_weights": self.best_weights, **moments})

    def restore(self, run: runs.Run) -> None:
        if run.checkpoint is None:
            self._evaluator.restore({})
            return
        state, arrays = run.checkpoint.state, run.checkpoint.arrays
        versions.check(state["version"], VERSION, f"The ES run in {run.directory}")
        self.standing = Standing(**state["standing"])
        self._evaluator.restore(state["evaluator"])
        self.weights, self.best_weights = arrays["weights"], arrays["best_weights"]
        self._moments = {
            name.removeprefix(_MOMENT): value
            for name, value in arrays.items()
            if name.startswith(_MOMENT)
        }


def _commonest_error(outcomes: Iterable[Outcome]) -> str | None:
    errors = collections.Counter(each.error for each in outcomes if each.error is not None)
    return errors.most_common(1)[0][0] if errors else None
