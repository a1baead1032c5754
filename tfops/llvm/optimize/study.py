"""The state of one `tfops optimize` run, which every method of improvement shares."""

import dataclasses
from collections.abc import Callable

import numpy as np

from tfops import data, vocab
from tfops.llvm import decisions, sizes
from tfops.llvm.optimize import start
from tfops.llvm.optimize.compilers import Compilers
from tfops.llvm.optimize.experience import Experience
from tfops.llvm.optimize.explorer import Survey
from tfops.llvm.optimize.settings import Job, Learning
from tfops.training import runs

POLICY, VOCABULARY, TRACES = "policy", "vocab", "traces.tfrecord.gz"
# Recording must leave time to learn from it.
_SHARE_FOR_RECORDING = 0.4


@dataclasses.dataclass(frozen=True)
class Standing:
    """How far a run has come. Bytes are of the validation modules, after linking."""

    baseline_bytes: int
    policy_bytes: int | None
    best_round: int
    round: int
    labels: int
    seconds: float

    @property
    def percent_smaller(self) -> float | None:
        if self.policy_bytes is None:
            return None
        return sizes.percent_smaller(self.baseline_bytes, self.policy_bytes)


Progress = Callable[[Standing, str], object]


class Study:
    """Opens or resumes a run: after this, the default is recorded and the vocabulary fitted.

    Attributes:
        learner: Holds the policy of the latest round.
        refines: Whether round 0 is a trained policy, rather than a clone of clang.
    """

    def __init__(
        self,
        run: runs.Run,
        compilers: Compilers,
        job: Job,
        learning: Learning,
        labels: int,
        progress: Progress,
    ) -> None:
        from tfops.llvm.optimize.learning import Learner  # It loads TensorFlow.

        self.run, self.compilers, self.job = run, compilers, job
        self._progress, saved = progress, run.checkpoint
        self._baseline = saved.state["standing"]["baseline_bytes"] if saved else 0
        self._labels = len(saved.arrays["costs"]) if saved else 0
        self.refines = learning.start is not None
        if saved:
            self.names = saved.state["names"]
            compilers.validation = saved.state["validation"]
            self.experience = Experience.from_arrays(saved.arrays)
        else:
            self._record(0 if self.refines else labels)
        first = None
        if learning.start is not None:
            first = start.load(learning.start, run.directory, self.names, resumed=bool(saved))
        fitted = vocab.load(run.directory / VOCABULARY)
        self.learner = Learner(self.names, fitted, learning, job.seed, first)
        if saved:
            self.learner.adopt(saved.arrays["parameters"])
            return
        if not first:
            self.report("cloning clang")
            self.learner.fit(self.experience.unlabelled(), 0)
        self.finish_round(0)

    @property
    def standing(self) -> Standing:
        run, best = self.run, self.run.best
        smallest, at = (round(-best.value), best.step) if best else (None, 0)
        return Standing(self._baseline, smallest, at, run.step, self._labels, run.seconds)

    @property
    def best(self) -> np.ndarray:
        """The parameters that gave `standing.policy_bytes`, or else the latest."""
        return self.run.best_arrays.get("parameters", self.learner.runtime.parameters)

    @property
    def seconds_left(self) -> float:
        return runs.Budget(minutes=self.job.minutes).seconds_left(self.run)

    def report(self, activity: str) -> None:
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
        found = Experience.of(surveys, self.run.step, self.job.projects)
        self.experience = self.experience.then(found)

    def finish_round(self, number: int) -> None:
        """Scores the learner's policy on validation, keeps it if it is the best, and saves."""
        self.report("validating")
        current = self.learner.runtime
        size = self.compilers.linked_bytes(current.to_bytes())
        self.run.step, self._labels = number, len(self.experience.costs)
        if size is not None:
            self.run.offer(-size, {"parameters": current.parameters})
        standing = self.standing
        self.report("saving")
        self.run.log(
            round=number,
            seconds=standing.seconds,
            labels=standing.labels,
            percent_smaller=dataclasses.replace(standing, policy_bytes=size).percent_smaller,
        )
        state = {"names": self.names, "validation": self.compilers.validation}
        self.run.save(
            {**state, "standing": dataclasses.asdict(standing)},
            {**vars(self.experience), "parameters": current.parameters},
        )

    def export(self) -> None:
        """Saves the best policy."""
        if self.run.best is None:
            cause = next(reversed(self.compilers.failures.values()), "")
            raise RuntimeError(
                f"No policy compiled every validation module, so none is saved. {cause}"
            )
        self.report("exporting")
        self.learner.adopt(self.best)
        in_backends = self.compilers.corpus.module_specs[0].has_thinlto
        kind = decisions.INLINING_IN_BACKENDS if in_backends else decisions.INLINING_WITH_LINKAGE
        self.learner.save(self.run.directory / POLICY, kind, self.experience.states)
        self.report("done")

    def _record(self, labels: int) -> None:
        self.report("measuring clang's own size")
        self._baseline = self.compilers.baseline()
        reserve = (1 - _SHARE_FOR_RECORDING) * 60 * (self.job.minutes or 0)

        def go_on() -> bool:
            self.report("recording clang's decisions")
            return self.seconds_left > reserve

        go_on()
        surveys = [s for s in self.compilers.survey(None, labels, 0, go_on) if s.trace.calls]
        self.names = list(surveys[0].trace.names)
        self.experience = Experience.of(surveys, 0, self.job.projects)
        episodes = [_episode(survey) for survey in surveys]
        data.write_episodes(self.run.directory / TRACES, episodes)
        features = ({name: episode[name] for name in self.names} for episode in episodes)
        vocab.fit(features).save(self.run.directory / VOCABULARY)


def _episode(survey: Survey) -> dict[str, np.ndarray]:
    trace = survey.trace
    return {
        **dict(zip(trace.names, trace.observations.T, strict=True)),
        decisions.INLINING.action: trace.actions.astype(np.int64),
        "reward": np.zeros(len(trace.actions), np.float32),
    }
