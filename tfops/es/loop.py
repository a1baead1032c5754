"""The course of a run: steps, validation, checkpoints and the files that it leaves."""

import contextlib
import dataclasses
import logging
import math
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tfops import arguments, workers
from tfops.es.learner import Learner, Step
from tfops.es.policies import Start
from tfops.outputs import atomic
from tfops.runtime import manifest
from tfops.training import Stopping, runs

POLICY = "policy"
_STRUCTURE = "policy's structure"
_WEIGHTS = {"best weights": "best_weights.npy", "final weights": "final_weights.npy"}
_SECONDS_BETWEEN_CHECKPOINTS = 1.0
# A long run need not end before its user hears that it is getting nowhere.
_STEPS_BEFORE_A_STALL_IS_NEWS = 100
_logger = logging.getLogger(__name__)


@dataclasses.dataclass
class Result:
    """How a run ended.

    >>> from tfops import es
    >>> result = es.evolve([0.0], lambda w: w[0], "run", steps=10, num_workers=0)
    >>> result.start_score, result.best_step, result.files["curve"].name
    (0.0, 10, 'curve.jsonl')

    Args:
        step: The number of steps done.
        seconds: The time that they took, over all resumes.
        evaluations: How many policies were scored for training.
        failed_evaluations: How many of them gave no reward.
        dropped_pairs: How many pairs were left out for that.
        skipped_steps: How many steps left the weights as they were.
        validated_step: The last step that has a validation score.
        start_score: The validation score of the starting policy, if it has one.
        best_score: The validation score of the best policy.
        best_step: The step that earned it.
        weights: The weights after the last step, flat.
        best_weights: Those that earned `best_score`.
        curve: A dict with the fields of `Step` for each step.
        resumed_from: The step of the checkpoint that this call began at, if any.
        files: What was written, by name: "policy", "best weights", "curve" and so on.
        stall: A sentence that says that the run is not learning, or None.
        environment_steps: The steps taken in an environment, validation included, or None.
        solved: Whether the best policy clearly reaches the environment's `reward_threshold`.
    """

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
    _: dataclasses.KW_ONLY
    weights: np.ndarray
    best_weights: np.ndarray
    curve: list[dict[str, Any]] = dataclasses.field(repr=False)
    resumed_from: int | None
    files: dict[str, Path]
    stall: str | None = None
    environment_steps: int | None = None
    solved: bool = False


@dataclasses.dataclass(frozen=True)
class Schedule:
    stopping: Stopping
    validate_every: int
    max_skipped_steps: int
    validate_also_at: tuple[int, ...]

    def __post_init__(self) -> None:
        arguments.require_count("validate_every", self.validate_every)
        arguments.require_count("max_skipped_steps", self.max_skipped_steps)

    def over(self, learner: Learner, run: runs.Run) -> bool:
        return self.stopping.ending(run, learner.environment_steps or 0) is not None


@contextlib.contextmanager
def open_run(
    out: atomic.StrPath | None, learner: Learner, start: Start, *, exporting: bool
) -> Iterator[runs.Run]:
    """Refuses, before any work, a folder in which the results would replace a user's files."""

    def upgrade(saved: runs.Checkpoint) -> dict[str, Any]:
        if out is None or saved.state.get("version") != 1:
            return saved.settings
        return saved.settings | {_STRUCTURE: start.released_fingerprint(Path(out, POLICY))}

    settings = learner.settings() | {_STRUCTURE: start.fingerprint()}
    with contextlib.ExitStack() as stack:
        if out is None:
            out = stack.enter_context(tempfile.TemporaryDirectory())
        elif exporting:
            atomic.check_directory(Path(out, POLICY), manifest.POLICY_OUTPUT)
        yield stack.enter_context(
            runs.Run(out, "es", settings, [*_WEIGHTS.values()], upgrade, learner.former)
        )


def train(
    learner: Learner,
    pool: workers.Pool,
    run: runs.Run,
    schedule: Schedule,
    on_step: Callable[[Step], object] | None,
) -> None:
    """Takes steps until the budget is spent. The run then has a best policy."""
    learner.restore(run)
    saved, skipped = -math.inf, 0

    def record(step: Step, validate: bool) -> Step:
        nonlocal saved
        if validate:
            step = learner.validate(pool, run, step)
            if step.validation is not None:
                learner.standing.validated_step = run.step
        best = run.best.value if run.best else None
        step = dataclasses.replace(
            step, seconds=run.seconds, best_score=best, environment_steps=learner.environment_steps
        )
        run.log(**dataclasses.asdict(step))
        # Skipped steps stay out of the checkpoint, so a run stopped by a fault retries them.
        due = time.monotonic() - saved >= _SECONDS_BETWEEN_CHECKPOINTS
        if due and (step.reward is not None or step.validation is not None):
            run.save(*learner.saved())
            saved = time.monotonic()
        if on_step:
            on_step(step)
        return step

    last = None if run.checkpoint else record(Step(0), validate=True)
    while not schedule.over(learner, run):
        if run.step == _STEPS_BEFORE_A_STALL_IS_NEWS and (stall := _stall(run, schedule)):
            _logger.warning("%s It goes on.", stall)
        step = learner.step(pool, run)
        skipped = skipped + 1 if step.skipped else 0
        over = schedule.over(learner, run)
        due = (
            run.step % schedule.validate_every == 0 or run.step in schedule.validate_also_at or over
        )
        last = record(step, validate=due and not step.skipped)
        none_worked = over and learner.standing.skipped_steps == run.step
        if skipped >= schedule.max_skipped_steps or none_worked:
            count = "1 step" if skipped == 1 else f"{skipped} steps"
            raise RuntimeError(
                f"Too few evaluations succeeded in {count} in a row. The workers said: {step.error}"
            )
        # Validation that has never worked is not worth waiting for.
        if (
            due
            and not run.best
            and run.step >= schedule.validate_every * schedule.max_skipped_steps
        ):
            break
    if learner.standing.validated_step != run.step:
        last = record(Step(run.step), validate=True)
    run.save(*learner.saved())
    if not run.best:
        raise RuntimeError(
            "No policy could be scored on validation data, so none is saved as best. "
            f"The workers said: {last and last.error}"
        )


def _stall(run: runs.Run, schedule: Schedule) -> str | None:
    stopping = schedule.stopping
    return None if stopping.budget.reached(run) or stopping.passes(run) else run.stall()


def result(learner: Learner, run: runs.Run, schedule: Schedule, *, keep: bool) -> Result:
    """Sums a run up. With `keep` it also writes the weights and draws the curve."""
    assert run.first and run.best
    best, files = run.best_arrays["parameters"], {}
    if keep:
        for (name, file), weights in zip(_WEIGHTS.items(), (best, learner.weights), strict=True):
            files[name] = run.directory / file
            with atomic.new_file(files[name]) as staged:
                np.save(staged, weights)
        files["curve"] = run.directory / runs.CURVE
        axis = "step" if learner.environment_steps is None else "environment_steps"
        files["plot"] = run.plot(axis, ["reward", "validation"])
    if stall := _stall(run, schedule):
        _logger.warning("%s", stall)
    return Result(
        **vars(learner.standing),
        step=run.step,
        seconds=run.seconds,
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
        solved=schedule.stopping.passes(run),
    )
