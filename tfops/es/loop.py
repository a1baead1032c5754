"""The course of a run: steps, validation, checkpoints and the files that it leaves."""

import dataclasses
import logging
import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from tfops import workers
from tfops.es.learner import Learner
from tfops.es.results import Result, Step
from tfops.outputs import atomic
from tfops.training import Stopping, runs

POLICY = "policy"
_STRUCTURE = "policy's structure"
_WEIGHTS = {"best weights": "best_weights.npy", "final weights": "final_weights.npy"}
_VALIDATE_EVERY, _EARLY_VALIDATIONS = 10, (2, 4, 7)
_SECONDS_BETWEEN_CHECKPOINTS = 1.0
# A long run need not end before its user hears that it is getting nowhere.
_STEPS_BEFORE_A_STALL_IS_NEWS = 100
_logger = logging.getLogger(__name__)


def open_run(folder: Path, learner: Learner) -> runs.Run:
    def upgrade(saved: runs.Checkpoint) -> Mapping[str, object]:
        if saved.state.get("version") != 1:
            return saved.settings
        return saved.settings | {_STRUCTURE: learner.start.released_fingerprint(folder / POLICY)}

    settings = learner.settings() | {_STRUCTURE: learner.start.fingerprint()}
    return runs.Run(folder, "es", settings, [*_WEIGHTS.values()], upgrade, learner.former)


@dataclasses.dataclass
class Loop:
    learner: Learner
    pool: workers.Pool
    run: runs.Run
    stopping: Stopping
    on_step: Callable[[Step], object] | None
    _saved_at: float = -math.inf

    def train(self, validate_every: int | None, max_skipped_steps: int) -> None:
        """Takes steps until the budget is spent. The run then has a best policy."""
        learner = self.learner
        run = self.run
        every = validate_every or _VALIDATE_EVERY
        has_early = validate_every is None and learner.environment_steps is not None
        learner.restore(run)
        last = None if run.checkpoint else self._record(Step(0), validate=True)
        skipped = 0
        while not self._is_over():
            if run.step == _STEPS_BEFORE_A_STALL_IS_NEWS and (stall := self._stall()):
                _logger.warning("%s It goes on.", stall)
            run.step += 1
            step = learner.step(self.pool, run.step)
            over = self._is_over()
            skipped = skipped + 1 if step.skipped else 0
            due = over or run.step % every == 0 or (has_early and run.step in _EARLY_VALIDATIONS)
            last = self._record(step, validate=due and not step.skipped)
            none_worked = over and learner.standing.skipped_steps == run.step
            if skipped >= max_skipped_steps or none_worked:
                count = "1 step" if skipped == 1 else f"{skipped} steps"
                raise RuntimeError(
                    f"Too few evaluations succeeded in {count} in a row. "
                    f"The workers said: {step.error}"
                )
            if due and not run.best and run.step >= every * max_skipped_steps:
                break  # Validation that has never worked is not worth waiting for.
        if learner.standing.validated_step != run.step:
            last = self._record(Step(run.step), validate=True)
        run.save(*learner.saved())
        if not run.best:
            raise RuntimeError(
                "No policy could be scored on validation data, so none is saved as best. "
                f"The workers said: {last and last.error}"
            )

    def _is_over(self) -> bool:
        return self.stopping.ending(self.run, self.learner.environment_steps or 0) is not None

    def _record(self, step: Step, validate: bool) -> Step:
        learner, run = self.learner, self.run
        if validate:
            step = learner.validate(self.pool, run, step)
        if step.validation is not None:
            learner.standing.validated_step = run.step
        best = run.best.value if run.best else None
        step = dataclasses.replace(
            step, seconds=run.seconds, best_score=best, environment_steps=learner.environment_steps
        )
        run.log(**dataclasses.asdict(step))
        # Skipped steps stay out of the checkpoint, so a run stopped by a fault retries them.
        due = time.monotonic() - self._saved_at >= _SECONDS_BETWEEN_CHECKPOINTS
        if due and (step.reward is not None or step.validation is not None):
            run.save(*learner.saved())
            self._saved_at = time.monotonic()
        if self.on_step:
            self.on_step(step)
        return step

    def _stall(self) -> str | None:
        has_arrived = self.stopping.budget.reached(self.run) or self.stopping.passes(self.run)
        return None if has_arrived else self.run.stall()

    def finish(self, *, keep: bool, export: bool) -> Result:
        """Gives the starting policy the best weights. With `keep`, the run's files are written."""
        learner, run = self.learner, self.run
        assert run.first and run.best
        best, files = run.best_arrays["parameters"], {}
        if keep:
            for (name, file), values in zip(_WEIGHTS.items(), (best, learner.weights), strict=True):
                files[name] = run.directory / file
                with atomic.new_file(files[name]) as staged:
                    np.save(staged, values)
            axis = "step" if learner.environment_steps is None else "environment_steps"
            files["curve"] = run.directory / runs.CURVE
            files["plot"] = run.plot(axis, ["reward", "validation"])
        if stall := self._stall():
            _logger.warning("%s", stall)
        seconds = run.seconds
        learner.start.adopt(run.best_arrays)
        if export:
            files["policy"] = run.directory / POLICY
            learner.start.export(files["policy"])
        return Result(
            **vars(learner.standing),
            step=run.step,
            seconds=seconds,
            start_score=None if run.first.step else run.first.value,
            best_score=run.best.value,
            best_step=run.best.step,
            weights=learner.weights,
            best_weights=best,
            curve=run.curve,
            resumed_from=run.checkpoint.step if run.checkpoint else None,
            files=files,
            stall=stall,
            environment_steps=learner.environment_steps,
            solved=self.stopping.passes(run),
        )
