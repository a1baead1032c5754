"""One step of evolution strategies, and all that must be kept between two."""

import collections
import dataclasses
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tfops.envs.collector import LEAST_SUCCESS
from tfops.es.evaluators.evaluator import Evaluator
from tfops.es.optimizers import Moments
from tfops.es.searches import Ascent, Bounds, Search
from tfops.formats import versions
from tfops.training import runs
from tfops.workers import Outcome, Pool

# Version 1 also held the step, the time and the best weights, which the run now keeps.
# Version 2 held an environment's quantiles by feature, and only the first starting weights.
VERSION = 3
_MOMENT = "optimizer."


@dataclasses.dataclass
class Standing:
    """What a run has counted, and the step of its last validation score."""

    evaluations: int = 0
    failed_evaluations: int = 0
    dropped_pairs: int = 0
    skipped_steps: int = 0
    validated_step: int | None = None


@dataclasses.dataclass(frozen=True)
class Step:
    """The curve's row for one step of the search. Step 0 only scores the starting policy.

    >>> from tfops import es
    >>> rows = []
    >>> _ = es.evolve([0.0], lambda w: w[0], steps=2, num_workers=0, on_step=rows.append)
    >>> [row.step for row in rows], rows[0].validation
    ([0, 1, 2], 0.0)

    Args:
        step: The number of steps done.
        seconds: The time so far, over all resumes.
        reward: The mean over the evaluations that were used.
        validation: The score of the weights after this step, if they were scored.
        best_score: The score of the best weights so far.
        failed_evaluations: How many of this step's evaluations gave no reward.
        dropped_pairs: How many pairs were left out for that.
        skipped: Whether so many failed that the weights were left as they were.
        error: The most frequent failure of this step, if any.
        environment_steps: The steps taken in an environment so far, if there is one.
        nan_observations: How many of this step's observations held NaN, in an environment.
        validation_error: The standard error of `validation`, in an environment.
        validation_episodes: The number of episodes behind it.
        clear_gain: Whether these weights clearly beat the best before them, in an environment.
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
    environment_steps: int | None = None
    nan_observations: int | None = None
    validation_error: float | None = None
    validation_episodes: int | None = None
    clear_gain: bool = False


class Learner:
    """Draws its random numbers from (seed, step) alone, so a run can resume anywhere."""

    # For each setting that an older checkpoint lacks, the value that its run had.
    former: Mapping[str, object] = {}

    def __init__(
        self, weights: np.ndarray, evaluator: Evaluator, search: Search, bounds: Bounds, seed: int
    ) -> None:
        self.weights = bounds.clip(weights)
        self.standing = Standing()
        # The weights that each call has begun with.
        self._starts = [digest(self.weights.tobytes())]
        self._evaluator = evaluator
        self._search = search
        self._bounds = bounds
        self._seed = seed
        self._moments: Moments = {}

    def step(self, pool: Pool, run: runs.Run) -> Step:
        run.step += 1
        random = np.random.default_rng([self._seed, run.step])
        report = Step(run.step)

        def judge(groups: Sequence[Sequence[np.ndarray]]) -> np.ndarray | None:
            nonlocal report
            policies = [[weights.tobytes() for weights in group] for group in groups]
            outcomes = self._evaluator.rewards(pool, policies, random)
            rewards = np.array([[_or_nan(each) for each in group] for group in outcomes], float)
            report = self._count(run.step, rewards, (each for group in outcomes for each in group))
            return None if report.skipped else rewards

        self.weights, self._moments = self._search.step(
            self.weights, self._moments, self._bounds, random, judge
        )
        if not np.isfinite(self.weights).all():
            raise RuntimeError(
                f"The weights overflowed at step {run.step}. Lower the learning rate, "
                "or let `Gradient.shaping` scale the rewards."
            )
        return report

    def _count(self, step: int, rewards: np.ndarray, outcomes: Iterable[Outcome]) -> Step:
        failed = np.isnan(rewards)
        dropped = failed.any(axis=1) & isinstance(self._search, Ascent)
        used = rewards[~failed & ~dropped[:, None]]
        skipped = bool((~failed).mean() < LEAST_SUCCESS or not used.size)
        errors = collections.Counter(each.error for each in outcomes if each.error is not None)
        report = Step(
            step,
            reward=None if skipped else float(used.mean()),
            failed_evaluations=int(failed.sum()),
            dropped_pairs=int(dropped.sum()),
            skipped=skipped,
            error=errors.most_common(1)[0][0] if errors else None,
        )
        self.standing.evaluations += failed.size
        self.standing.failed_evaluations += report.failed_evaluations
        self.standing.dropped_pairs += report.dropped_pairs
        self.standing.skipped_steps += skipped
        return report

    def validate(self, pool: Pool, run: runs.Run, report: Step) -> Step:
        """Scores the present weights, offers them as the run's best, and adds that to `report`."""
        score = self._evaluator.validate(pool, self.weights.tobytes())
        if score.error is None:
            run.offer(score.value, {"parameters": self.weights})
        return dataclasses.replace(
            report, validation=score.value, error=report.error or score.error
        )

    @property
    def environment_steps(self) -> int | None:
        return None

    def settings(self) -> dict[str, Any]:
        """What decides the result. The workers and the length of the run do not."""
        parts = self._search.settings()
        parts[type(self._evaluator).__name__] = self._evaluator.settings()
        flat = {f"{part}.{name}": v for part, each in parts.items() for name, v in each.items()}
        if np.isfinite(self._bounds).any():
            flat["bounds"] = digest(np.array(self._bounds).tobytes())
        return flat | {"seed": self._seed, "number of weights": len(self.weights)}

    def saved(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The state and the arrays for a checkpoint."""
        state = {
            "version": VERSION,
            "standing": dataclasses.asdict(self.standing),
            "evaluator": self._evaluator.state(),
            "starts": self._starts,
        }
        moments = {_MOMENT + name: value for name, value in self._moments.items()}
        return state, {"weights": self.weights, **moments}

    def restore(self, run: runs.Run) -> None:
        if run.checkpoint is None:
            self._evaluator.restore({})
            return
        state, arrays = run.checkpoint.state, run.checkpoint.arrays
        versions.check(state["version"], VERSION, f"The ES run in {run.directory}")
        self.standing = Standing(**{name: state["standing"][name] for name in vars(self.standing)})
        self._evaluator.restore(state["evaluator"])
        (given,) = self._starts
        self._starts = state.get("starts", [state.get("start", given)])
        # A model in memory was left with the best weights, and comes back with them.
        own = [digest(each.tobytes()) for each in (arrays["weights"], *run.best_arrays.values())]
        if given not in [*self._starts, *own]:
            raise ValueError(
                f"{run.directory} holds a run that began with other weights than `policy` has. To "
                "resume it, give its starting weights, as a seed for a new model does, or its "
                "best. To start from these, choose another folder."
            )
        self._starts = sorted({*self._starts, given})
        self.weights = arrays["weights"]
        self._moments = {
            name.removeprefix(_MOMENT): value
            for name, value in arrays.items()
            if name.startswith(_MOMENT)
        }


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _or_nan(outcome: Outcome) -> Any:
    return outcome.value if outcome.error is None else np.nan
