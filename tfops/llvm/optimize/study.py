"""The state of one `tfops optimize` run, which every method of improvement shares."""

import dataclasses
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from tfops import data, vocab
from tfops.llvm import channel, evaluation
from tfops.llvm.optimize import start
from tfops.llvm.optimize.compilers import Compilers
from tfops.llvm.optimize.experience import Experience
from tfops.llvm.optimize.explorer import Survey
from tfops.llvm.optimize.learning import Learner, Learning
from tfops.training import runs

VOCABULARY, TRACES = "vocab", "traces.tfrecord.gz"
# Recording must leave time to learn from it.
_SHARE_FOR_RECORDING = 0.4


@dataclasses.dataclass
class Standing:
    """How far a run has come. Bytes are of the validation modules, after linking."""

    baseline_bytes: int = 0
    policy_bytes: int | None = None
    best_round: int = 0
    round: int = 0
    labels: int = 0
    seconds: float = 0.0

    @property
    def percent_smaller(self) -> float | None:
        if self.policy_bytes is None:
            return None
        return evaluation.percent_smaller(self.baseline_bytes, self.policy_bytes)


Progress = Callable[[Standing, str], object]


@dataclasses.dataclass(frozen=True)
class Budget:
    """When to stop, counted over all resumes, and where to compile."""

    minutes: float | None
    rounds: int | None
    num_workers: int | None
    scheduler: str | None
    timeout: float


class Study:
    """Opens or resumes a run: after this, the default is recorded and the vocabulary fitted.

    Attributes:
        learner: Holds the policy of the latest round.
        best: The parameters that gave `standing.policy_bytes`.
        refines: Whether round 0 is a trained policy, rather than a clone of clang.
    """

    def __init__(
        self,
        run: runs.Run,
        compilers: Compilers,
        budget: Budget,
        learning: Learning,
        *,
        labels: int,
        seed: int,
        progress: Progress,
    ) -> None:
        self.run, self.compilers, self.budget, self.seed = run, compilers, budget, seed
        self._progress, saved = progress, run.checkpoint
        self.standing = Standing(**saved.state["standing"]) if saved else Standing()
        self._began = time.monotonic() - self.standing.seconds
        self.refines = learning.start is not None
        if saved:
            self.names, compilers.validation = saved.state["names"], saved.state["validation"]
            self.experience = Experience.from_arrays(saved.arrays)
        else:
            self._record(0 if self.refines else labels)
        first = None
        if learning.start is not None:
            first = start.load(learning.start, run.directory, self.names, resumed=bool(saved))
        fitted = vocab.load(run.directory / VOCABULARY)
        self.learner = Learner(self.names, fitted, learning, seed, first)
        if saved:
            self.best = saved.arrays["best"]
            self.learner.adopt(saved.arrays["parameters"])
        elif first:
            self.best = first.parameters
            self.finish_round(0)
        else:
            self.report("cloning clang")
            self.best = self.learner.fit(self.experience.unlabelled(), 0)
            self.finish_round(0)

    @property
    def seconds_left(self) -> float:
        minutes = self.budget.minutes
        return math.inf if minutes is None else minutes * 60 - (time.monotonic() - self._began)

    def report(self, activity: str) -> None:
        self.standing.seconds = time.monotonic() - self._began
        self._progress(self.standing, activity)

    def absorb(self, surveys: list[Survey]) -> None:
        """Adds this round's labels to the experience."""
        for survey in surveys:
            if survey.trace.calls and list(survey.trace.names) != self.names:
                changed = sorted({*survey.trace.names} ^ {*self.names}) or "their order"
                raise ValueError(
                    f"The run in {self.run.directory} was recorded with other features than the "
                    f"compiler sent for {survey.name}. They differ in {changed}. Resume it with "
                    "the clang that started it, or choose another --out."
                )
        found = Experience.of(surveys, self.standing.round, self.compilers.projects)
        self.experience = self.experience.then(found)

    def finish_round(self, number: int) -> None:
        """Scores the learner's policy on validation, keeps it if it is the best, and saves."""
        self.report("validating")
        standing, current = self.standing, self.learner.runtime
        size = self.compilers.linked_bytes(current.to_bytes())
        if size is not None and (standing.policy_bytes is None or size < standing.policy_bytes):
            standing.policy_bytes, standing.best_round = size, number
            self.best = current.parameters.copy()
        standing.round, standing.labels = number, len(self.experience.costs)
        self.report("saving")
        self.run.log(
            round=number,
            seconds=standing.seconds,
            labels=standing.labels,
            percent_smaller=dataclasses.replace(standing, policy_bytes=size).percent_smaller,
        )
        state: dict[str, Any] = {"names": self.names, "validation": self.compilers.validation}
        self.run.save(
            {**state, "standing": dataclasses.asdict(standing)},
            {**self.experience.arrays(), "best": self.best, "parameters": current.parameters},
        )

    def _record(self, labels: int) -> None:
        self.report("measuring clang's own size")
        self.standing.baseline_bytes = self.compilers.baseline()
        reserve = (1 - _SHARE_FOR_RECORDING) * 60 * (self.budget.minutes or 0)

        def go_on() -> bool:
            self.report("recording clang's decisions")
            return self.seconds_left > reserve

        go_on()
        surveys = [s for s in self.compilers.survey(None, labels, 0, go_on) if s.trace.calls]
        self.names = list(surveys[0].trace.names)
        self.experience = Experience.of(surveys, 0, self.compilers.projects)
        episodes = [_episode(survey) for survey in surveys]
        data.write_episodes(self.run.directory / TRACES, episodes)
        features = ({name: episode[name] for name in self.names} for episode in episodes)
        vocab.fit(features).save(self.run.directory / VOCABULARY)


def _episode(survey: Survey) -> dict[str, np.ndarray]:
    trace = survey.trace
    return {
        **dict(zip(trace.names, trace.observations.T, strict=True)),
        channel.INLINING.action: trace.actions.astype(np.int64),
        "reward": np.zeros(len(trace.actions), np.float32),
    }
