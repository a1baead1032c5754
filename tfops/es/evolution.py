"""A whole run: workers, steps, validation, checkpoints and the export."""

import contextlib
import dataclasses
import functools
import math
import numbers
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gin
import numpy as np

from tfops.es import policies
from tfops.es.evaluators import Evaluator, FunctionEvaluator
from tfops.es.evaluators.function import accepts
from tfops.es.gradients import Gradient
from tfops.es.learner import Learner, Standing, Step
from tfops.es.optimizers import Adam, Optimizer
from tfops.formats import atomic
from tfops.formats.arguments import require_count, require_instance, require_positive
from tfops.training import runs
from tfops.workers import DaskPool, LocalPool, Pool

DEFAULT_STEPS = 100
_SECONDS_BETWEEN_CHECKPOINTS = 1.0


@dataclasses.dataclass(kw_only=True)
class Result(Standing):
    """How a run ended.

    Attributes:
        weights: The weights after the last step, flat.
        best_weights: Those that scored `best_score` on validation data, at `best_step`.
        curve: A dict with the fields of `Step` for each step.
        resumed_from: The step of the checkpoint that this call began at, if any.
        files: What was written, by name: "policy", "best weights", "curve" and so on.
    """

    weights: np.ndarray
    best_weights: np.ndarray
    curve: list[dict[str, Any]] = dataclasses.field(repr=False)
    resumed_from: int | None
    files: dict[str, Path]


@dataclasses.dataclass(frozen=True)
class _Schedule:
    steps: int | None
    minutes: float | None
    target: float | None
    validate_every: int
    max_skipped_steps: int

    def __post_init__(self) -> None:
        if self.steps is not None:
            require_count("steps", self.steps, least=0)
        if self.minutes is not None:
            require_positive("minutes", self.minutes)
        if self.target is not None and not isinstance(self.target, numbers.Real):
            raise ValueError(f"`target` must be a number. Received {self.target!r}.")
        require_count("validate_every", self.validate_every)
        require_count("max_skipped_steps", self.max_skipped_steps)

    @property
    def longest_unscored(self) -> int:
        """Steps after which validation that has never worked is not worth waiting for."""
        return self.validate_every * self.max_skipped_steps

    def over(self, standing: Standing) -> bool:
        best, target = standing.best_score, self.target
        return (
            (self.steps is not None and standing.step >= self.steps)
            or (self.minutes is not None and standing.seconds >= self.minutes * 60)
            or (best is not None and target is not None and best >= target)
        )


@gin.configurable(module="tfops.es", denylist=["out", "on_step"])
def evolve(
    policy: Any,
    evaluator: Evaluator | Callable[..., Any],
    out: atomic.StrPath | None = None,
    *,
    worker: Callable[..., Any] | None = None,
    gradient: Gradient | None = None,
    optimizer: Optimizer | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    target: float | None = None,
    validate_every: int = 10,
    seed: int = 0,
    num_workers: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = 600.0,
    max_skipped_steps: int = 3,
    in_numpy: bool = False,
    export: bool = True,
    on_step: Callable[[Step], object] | None = None,
) -> Result:
    """Raises a policy's reward by evolution strategies. Called again, it resumes.

    >>> result = evolve([0.0], lambda w: -((w[0] - 3) ** 2), steps=300)
    >>> round(float(result.best_weights[0]), 1)
    3.0

    Args:
        policy: An export's folder, a TF-Agents policy, a Keras model, a `runtime.Policy`
            or an array. A model or policy in memory is left with the best weights.
        evaluator: An `Evaluator`, or a function that scores a policy.
        out: The run's folder. Without one, nothing is kept.
        worker: The class whose methods the evaluator calls. If it has a `policy` parameter,
            it gets the starting policy as `runtime.Policy.to_bytes()`.
        gradient: By default `Gradient()`.
        optimizer: By default `Adam()`.
        steps: Where to stop, counted over all resumes. It is 100 unless `minutes` is given.
        minutes: Stop after the step that passes this time, counted over all resumes.
        target: Stop once a validation score reaches this.
        validate_every: Steps between validations. The first and last weights are scored too.
        seed: Decides the directions, and the data that each pair sees.
        num_workers: Local processes, by default one for each core.
        scheduler: The address of a Dask scheduler, to use its workers instead.
        timeout: Seconds that one call on a worker may take.
        max_skipped_steps: This many skipped steps in a row stop the run.
        in_numpy: Score a Keras model as a `runtime.Policy`, so workers need no TensorFlow.
        export: Whether to save the best policy in `out`/policy.
        on_step: Called with each row of the learning curve.

    Raises:
        RuntimeError: With the workers' error, if they keep failing.
    """
    if steps is None and minutes is None:
        steps = DEFAULT_STEPS
    schedule = _Schedule(steps, minutes, target, validate_every, max_skipped_steps)
    if callable(evaluator) and not isinstance(evaluator, type | Evaluator):
        evaluator = FunctionEvaluator(evaluator)
    gradient = Gradient() if gradient is None else gradient
    optimizer = Adam() if optimizer is None else optimizer
    require_instance("evaluator", evaluator, Evaluator, "SamplingEvaluator")
    require_instance("gradient", gradient, Gradient, "Gradient")
    require_instance("optimizer", optimizer, Optimizer, "Adam")
    require_count("seed", seed, least=0)
    assert isinstance(evaluator, Evaluator)
    start = policies.adapt(policy, in_numpy=in_numpy, exporting=export and out is not None)
    factory = _worker_factory(evaluator, worker, start)
    learner = Learner(start.weights, evaluator, gradient, optimizer, seed)

    with contextlib.ExitStack() as stack:
        if scheduler is None:
            pool: Pool = stack.enter_context(LocalPool(factory, num_workers, timeout))
        else:
            pool = stack.enter_context(DaskPool(factory, scheduler, timeout))
        folder = stack.enter_context(tempfile.TemporaryDirectory()) if out is None else out
        settings = learner.settings() | {"policy's structure": start.fingerprint()}
        run = stack.enter_context(runs.Run(folder, "es", settings))
        learner.restore(run)
        resumed_from = learner.standing.step if run.checkpoint else None
        with pool:
            _train(learner, pool, run, schedule, on_step)
        start.adopt(learner.best_weights)
        return Result(
            **dataclasses.asdict(learner.standing),
            weights=learner.weights,
            best_weights=learner.best_weights,
            curve=run.curve,
            resumed_from=resumed_from,
            files={} if out is None else _write_results(learner, run, start, export),
        )


def _worker_factory(
    evaluator: Evaluator, worker: Callable[..., Any] | None, start: policies.Start
) -> Callable[[], Any]:
    if isinstance(evaluator, FunctionEvaluator):
        if worker is not None:
            raise ValueError(f"A scoring function needs no `worker`. Received {worker!r}.")
        return evaluator.worker_factory(start.loader_factory())
    if not callable(worker):
        raise ValueError(
            f"{type(evaluator).__name__} needs a `worker` class, such as es.testing.ESWorker, "
            f"in gin @ESWorker with no brackets. Received {worker!r}."
        )
    if accepts(worker, "policy") and (structure := start.structure()) is not None:
        return functools.partial(worker, policy=structure)
    return worker


def _train(
    learner: Learner,
    pool: Pool,
    run: runs.Run,
    schedule: _Schedule,
    on_step: Callable[[Step], object] | None,
) -> None:
    standing = learner.standing
    began, saved, skipped = time.monotonic() - standing.seconds, -math.inf, 0

    def record(step: Step, validate: bool) -> Step:
        nonlocal saved
        if validate:
            score = learner.validate(pool)
            step = dataclasses.replace(
                step, validation=score.value, error=step.error or score.error
            )
        standing.seconds = time.monotonic() - began
        step = dataclasses.replace(step, seconds=standing.seconds, best_score=standing.best_score)
        run.log(**dataclasses.asdict(step))
        # Skipped steps stay out of the checkpoint, so a run stopped by a fault retries them.
        due = time.monotonic() - saved >= _SECONDS_BETWEEN_CHECKPOINTS
        if due and (step.reward is not None or step.validation is not None):
            learner.save(run)
            saved = time.monotonic()
        if on_step:
            on_step(step)
        return step

    last = None if run.checkpoint else record(Step(0), validate=True)
    while not schedule.over(standing):
        step = learner.step(pool)
        skipped = skipped + 1 if step.skipped else 0
        standing.seconds = time.monotonic() - began
        due = standing.step % schedule.validate_every == 0 or schedule.over(standing)
        last = record(step, validate=due and not step.skipped)
        none_worked = schedule.over(standing) and standing.skipped_steps == standing.step
        if skipped >= schedule.max_skipped_steps or none_worked:
            raise RuntimeError(
                f"Too few evaluations succeeded in {skipped} step{'s' * (skipped > 1)} in a row. "
                f"The workers said: {step.error}"
            )
        if due and standing.best_score is None and standing.step >= schedule.longest_unscored:
            break
    if standing.validated_step != standing.step:
        last = record(Step(standing.step), validate=True)
    learner.save(run)
    if standing.best_score is None:
        raise RuntimeError(
            "No policy could be scored on validation data, so none is saved as best. "
            f"The workers said: {last and last.error}"
        )


def _write_results(
    learner: Learner, run: runs.Run, start: policies.Start, export: bool
) -> dict[str, Path]:
    files = {}
    for name, weights in ("best", learner.best_weights), ("final", learner.weights):
        files[f"{name} weights"] = run.directory / f"{name}_weights.npy"
        with atomic.new_file(files[f"{name} weights"]) as staged:
            np.save(staged, weights)
    files["curve"] = run.directory / runs.CURVE
    files["plot"] = run.plot("step", ["reward", "validation"])
    if export and start.export(run.directory / "policy"):
        files["policy"] = run.directory / "policy"
    return files
