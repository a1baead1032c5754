"""Ways to improve on a run's first policy. In gin: `optimize.method = @Flips()`.

A method's `labels` is how many decisions of each module to price while clang's own are recorded.
Its `improve` spends the study's time, and calls `finish_round` for each candidate.
"""

import dataclasses
import functools
import sys
import time
from typing import TypeAlias

import gin

from tfops import es
from tfops.llvm import decisions
from tfops.llvm.corpus import Corpus
from tfops.llvm.environment import CompilerEnvironment
from tfops.llvm.optimize.study import Study
from tfops.llvm.worker import InliningWorker
from tfops.workers.cores import usable_cores

# A round that is cut short by the clock must still be fitted, validated and exported.
_SECONDS_TO_EXPORT = 20.0


@gin.configurable(module="tfops.llvm")
@dataclasses.dataclass(frozen=True)
class Flips:
    """Policy iteration: price flipped decisions under the current policy, then fit a new one.

    Attributes:
        labels: Decisions to price in each module, each round.
        patience: Stop after this many rounds with no better policy.
    """

    labels: int = 100
    patience: int = 12

    def improve(self, study: Study) -> None:
        run, last, closing = study.run, study.job.rounds, 0.0

        def go_on() -> bool:
            study.report("flipping decisions")
            return study.seconds_left > closing + _SECONDS_TO_EXPORT

        while (last is None or run.step < last) and (
            run.step - study.standing.best_round < self.patience
        ):
            if run.step and not go_on():
                break
            if study.refines:
                study.learner.adopt(study.best)
            # A clone's first round learns from the labels that came with the recording.
            if run.step or study.refines:
                policy = study.learner.runtime.to_bytes()
                surveys = study.compilers.survey(policy, self.labels, run.step, go_on)
                study.absorb(surveys)
            began = time.monotonic()
            study.report("fitting")
            study.learner.fit(study.experience, run.step + 1)
            study.finish_round(run.step + 1)
            closing = time.monotonic() - began


@gin.configurable(module="tfops.llvm")
@dataclasses.dataclass(frozen=True)
class Evolution:
    """Evolution strategies, set up by the bindings of `evolve`. A round is one of its steps."""

    modules_per_pair: int = 2
    labels = 0

    def improve(self, study: Study) -> None:
        training, validation = _modules(study)
        job = study.job
        result = es.evolve(
            _clone(study),
            es.SamplingEvaluator(training, validation, self.modules_per_pair),
            study.run.directory / "es",
            worker=functools.partial(InliningWorker, timeout=job.timeout),
            steps=job.rounds,
            minutes=_minutes_after_cloning(study),
            seed=job.seed,
            num_workers=job.num_workers,
            scheduler=job.scheduler,
            export=False,
            on_step=lambda step: study.report(
                f"ES step {step.step}, {100 * (step.best_score or 0):.2f}% before linking"
            ),
        )
        study.learner.adopt(result.best_weights)
        study.finish_round(result.step)


@gin.configurable(module="tfops.llvm")
@dataclasses.dataclass(frozen=True)
class PPO:
    """PPO, set up by the bindings of `train_ppo`. A round is one of its iterations."""

    labels = 0

    def improve(self, study: Study) -> None:
        from tfops import agents
        from tfops.agents import networks

        training, validation = _modules(study)
        job, decision = study.job, decisions.INLINING_WITH_LINKAGE.name
        result = agents.train_ppo(
            functools.partial(CompilerEnvironment, decision=decision, timeout=job.timeout),
            study.run.directory / "ppo",
            initial_policy=_clone(study),
            tasks=training,
            validation_tasks=validation,
            iterations=sys.maxsize if job.rounds is None else job.rounds,
            minutes=_minutes_after_cloning(study),
            seed=job.seed,
            num_workers=job.num_workers or (0 if job.scheduler else usable_cores()),
            scheduler=job.scheduler,
            export=False,
            progress=lambda step, _, row: study.report(f"PPO iteration {step}"),
        )
        study.learner.adopt(networks.get_parameters(result.policy))
        study.finish_round(result.steps)


Method: TypeAlias = Flips | Evolution | PPO


def _clone(study: Study) -> str:
    """The folder of the policy to start from, which stays the same when the run resumes."""
    folder = study.run.directory / "clone"
    if study.run.step == 0:
        study.learner.runtime.save(folder)
    return str(folder)


def _minutes_after_cloning(study: Study) -> float | None:
    if study.job.minutes is None:
        return None
    spent = study.run.curve[0]["seconds"] + _SECONDS_TO_EXPORT
    return max(study.job.minutes * 60 - spent, 1.0) / 60


def _modules(study: Study) -> tuple[Corpus, Corpus]:
    """Those to train on, and those to validate on."""
    corpus, compilers = study.compilers.corpus, study.compilers
    return corpus.subset(compilers.split.training), corpus.subset(compilers.validation)
