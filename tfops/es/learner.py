"""One step of evolution strategies, and all that must be kept between two."""

import collections
import dataclasses
import functools
from collections.abc import Mapping, Sequence

import numpy as np

from tfops.envs.collector import LEAST_SUCCESS
from tfops.es.evaluators import Evaluator
from tfops.es.optimizers import Moments
from tfops.es.policies import Start, digest
from tfops.es.results import Standing, Step
from tfops.es.searches import Ascent, Bounds, Search
from tfops.formats import versions
from tfops.training import checkpoints, runs
from tfops.workers import Pool

# Version 1 also held the step, the time and the best weights, which the run now keeps.
# Version 2 held an environment's quantiles by feature, and only the first starting weights.
VERSION = 3
_MOMENT = "optimizer."


class Learner:
    """Draws its random numbers from (seed, step) alone, so a run can resume anywhere.

    Attributes:
        former: For each setting that an older checkpoint lacks, the value that its run had.
    """

    former: Mapping[str, object] = {}

    def __init__(
        self, start: Start, evaluator: Evaluator, search: Search, bounds: Bounds, seed: int
    ) -> None:
        self._evaluator = evaluator
        self._search = search
        self._bounds = bounds
        self._seed = seed
        self.start = start
        self.weights = bounds.clip(start.weights)
        self.standing = Standing()
        # The weights that each call has begun with.
        self._starts = [digest(self.weights.tobytes())]
        self._moments: Moments = {}

    def step(self, pool: Pool, number: int) -> Step:
        random = np.random.default_rng([self._seed, number])
        self._report = Step(number)
        judge = functools.partial(self._judge, pool, random)
        weights, self._moments = self._search.step(
            self.weights, self._moments, self._bounds, random, judge
        )
        self.weights = self._bounds.clip(weights)
        if not np.isfinite(self.weights).all():
            raise RuntimeError(
                f"The weights overflowed at step {number}. Lower the learning rate, "
                "or let `Gradient.shaping` scale the rewards."
            )
        return self._report

    def _judge(
        self, pool: Pool, random: np.random.Generator, groups: Sequence[Sequence[np.ndarray]]
    ) -> np.ndarray | None:
        """A `searches.Judge`, which also fills in the step's report."""
        policies = [[self._bounds.clip(each).tobytes() for each in group] for group in groups]
        outcomes = [x for group in self._evaluator.rewards(pool, policies, random) for x in group]
        rewards = np.array([x.value if x.error is None else np.nan for x in outcomes], float)
        rewards = rewards.reshape(len(groups), -1)
        failed = np.isnan(rewards)
        dropped = failed.any(axis=1) & isinstance(self._search, Ascent)
        used = rewards[~failed & ~dropped[:, None]]
        skipped = bool((~failed).mean() < LEAST_SUCCESS or not used.size)
        errors = collections.Counter(each.error for each in outcomes if each.error is not None)
        self._report = report = Step(
            self._report.step,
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
        return None if skipped else rewards

    def validate(self, pool: Pool, run: runs.Run, report: Step) -> Step:
        """Scores the present weights, offers them as the run's best, and adds that to `report`."""
        score = self._evaluator.validate(pool, self.weights.tobytes())
        if score.error is None:
            run.offer(score.value, {"parameters": self.weights})
        error = report.error or score.error
        return dataclasses.replace(report, validation=score.value, error=error)

    @property
    def environment_steps(self) -> int | None:
        return None

    def settings(self) -> dict[str, object]:
        """What decides the result. The workers and the length of the run do not."""
        parts = self._search.settings()
        parts[type(self._evaluator).__name__] = self._evaluator.settings()
        flat = {f"{part}.{name}": v for part, each in parts.items() for name, v in each.items()}
        if np.isfinite(self._bounds).any():
            flat["bounds"] = digest(np.array(self._bounds).tobytes())
        return flat | {"seed": self._seed, "number of weights": len(self.weights)}

    def saved(self) -> tuple[dict[str, object], dict[str, np.ndarray]]:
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
        self._moments = checkpoints.under(_MOMENT, arrays)
