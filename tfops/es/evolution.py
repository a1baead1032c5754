"""`evolve`: trains any policy that a function or a worker can score."""

import contextlib
import dataclasses
import functools
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import gin
import numpy.typing as npt

from tfops import workers
from tfops.arguments import require_count, require_instance, require_positive, warn_ignored
from tfops.envs import collector, making
from tfops.es import loop, policies, searches
from tfops.es.control import learner as control
from tfops.es.control.evaluator import EnvironmentEvaluator
from tfops.es.evaluators import Evaluator, FunctionEvaluator
from tfops.es.evaluators.function import Score, accepts
from tfops.es.gradients import Gradient
from tfops.es.learner import Learner
from tfops.es.optimizers import Optimizer
from tfops.es.results import Result, Step
from tfops.outputs import atomic
from tfops.runtime import manifest
from tfops.training import Stopping, runs

_TIMEOUT = 600.0
_MOST_STEPS = 100


@gin.configurable(module="tfops.es", denylist=["out", "on_step"])
def evolve(
    policy: policies.Given = None,
    evaluator: Evaluator | Score | None = None,
    out: atomic.StrPath | None = None,
    *,
    env: making.Source | None = None,
    worker: Callable[..., object] | None = None,
    gradient: Gradient | None = None,
    optimizer: Optimizer | searches.CMA | None = None,
    bounds: tuple[npt.ArrayLike | None, npt.ArrayLike | None] | None = None,
    steps: int | None = None,
    environment_steps: int | None = None,
    minutes: float | None = None,
    target: float | None = None,
    validate_every: int | None = None,
    seed: int = 0,
    num_workers: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = _TIMEOUT,
    max_skipped_steps: int = 3,
    in_numpy: bool = False,
    export: bool = True,
    on_step: Callable[[Step], object] | None = None,
) -> Result:
    """Raises a policy's reward by evolution strategies. Called again, it resumes.

    >>> result = evolve([0.0], lambda w: -((w[0] - 3) ** 2), steps=300, num_workers=0)
    >>> round(float(result.best_weights[0]), 1)
    3.0
    >>> evolve(env="CartPole-v1", steps=1, num_workers=0).step
    1

    Args:
        policy: An export's folder, a TF-Agents policy, a Keras model, a `runtime.Policy`
            or an array. A model or policy in memory is left with the best weights.
            With an environment it may be left out, and one is built.
        evaluator: An `Evaluator`, or a function that scores a policy.
        out: The run's folder. Without one, nothing is kept.
        env: In place of `evaluator`: a Gymnasium ID, `module:factory`, or a function that makes
            an environment. It stands for `EnvironmentEvaluator(env)`.
        worker: The class whose methods the evaluator calls. If it has a `policy` parameter,
            it gets the starting policy as `runtime.Policy.to_bytes()`.
        gradient: By default `Gradient()`, or for an environment one that suits its policy.
        optimizer: `Adam()`, `Momentum()`, or `CMA()` for a few weights. The default is `Adam()`,
            and for an environment `Momentum` with a momentum of 0.
        bounds: `(low, high)` for the weights, each None, a number or an array. No policy
            outside them is scored. The starting weights must lie within them.
        steps: The step of the search to stop at, counted over all resumes. With no other limit it
            is 100. On an environment it is 300, or sooner once the task is solved or level.
        environment_steps: Stop once the environment has taken this many steps, with validation's.
        minutes: Stop after the step that passes this time, counted over all resumes.
        target: Stop once a validation score reaches this.
        validate_every: Steps between validations. By default it is 10, and an environment's policy
            is also scored at steps 2, 4 and 7. The first and last weights always are.
        seed: Decides the directions, and the data that each pair sees.
        num_workers: Local processes, by default one for each core. With 0, this process does
            the work, where a debugger can reach it.
        scheduler: The address of a Dask scheduler, to use its workers instead.
        timeout: Seconds that one call on a worker, or one step of an environment, may take.
        max_skipped_steps: This many skipped steps in a row stop the run.
        in_numpy: Score a Keras model as a `runtime.Policy`, so workers need no TensorFlow.
        export: Whether to save the best policy in `out`/policy.
        on_step: Called with each row of the learning curve.

    Raises:
        RuntimeError: With the workers' error, if they keep failing.
    """
    require_count("seed", seed, least=0)
    require_count("max_skipped_steps", max_skipped_steps)
    if validate_every is not None:
        require_count("validate_every", validate_every)
    if minutes is not None:
        require_positive("minutes", minutes)
    evaluator = _as_evaluator(evaluator, env, policy)
    budget = runs.Budget(steps, minutes, target)
    if isinstance(evaluator, FunctionEvaluator | EnvironmentEvaluator) and worker is not None:
        raise ValueError(
            f"A scoring function or an environment needs no `worker`. Received {worker!r}."
        )
    is_playing = isinstance(evaluator, EnvironmentEvaluator)
    exporting = export and out is not None
    if out is not None and export:
        _keep_start(policy, Path(out))
    start = None
    if policy is None and is_playing:
        warn_ignored("an environment's policy always runs in NumPy", in_numpy=in_numpy)
        if exporting:
            policies.require_tf_agents()
    else:
        start = policies.adapt(policy, in_numpy=in_numpy, exporting=exporting)
        exporting = exporting and type(start) is not policies.Start
    if out is not None and exporting:
        atomic.check_directory(Path(out, loop.POLICY), manifest.POLICY_OUTPUT)

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()) if out is None else out)
        if isinstance(evaluator, EnvironmentEvaluator):
            stopping = control.stopping(budget, environment_steps)
            pool = collector.open_pool(
                evaluator.factory, num_workers=num_workers, scheduler=scheduler, timeout=timeout
            )
            evaluator.explore(stack.enter_context(pool), seed, start, runs.read_checkpoint(folder))
            start = start or control.NewPolicy(evaluator, seed)
            gradient, optimizer = control.search(evaluator.network, gradient, optimizer)
            stopping = dataclasses.replace(stopping, threshold=evaluator.spaces.threshold)
        else:
            assert start
            is_timed = num_workers == 0 and scheduler is None and timeout not in (_TIMEOUT, None)
            warn_ignored("a call in this process cannot be ended", timeout=is_timed)
            is_counted = environment_steps is not None
            warn_ignored("the run has no environment", environment_steps=is_counted)
            stopping = Stopping(budget, most_iterations=_MOST_STEPS)
            factory = _worker_factory(evaluator, worker, start)
            pool = stack.enter_context(workers.open_pool(factory, num_workers, scheduler, timeout))
        search = searches.choose(gradient, optimizer, len(start.weights))
        limits = searches.Bounds.of(bounds, start.weights, start.shape)
        kind = control.EnvironmentLearner if is_playing else Learner
        learner = kind(start, evaluator, search, limits, seed)
        run = stack.enter_context(loop.open_run(folder, learner))
        course = loop.Loop(learner, pool, run, stopping, on_step)
        course.train(validate_every, max_skipped_steps)
        pool.close()
        return course.finish(keep=out is not None, export=exporting)


def _as_evaluator(evaluator: object, env: making.Source | None, policy: object) -> Evaluator:
    if env is not None:
        if evaluator is not None:
            raise ValueError(f"Give `env` or `evaluator`, and not both. Received {env!r} too.")
        return EnvironmentEvaluator(env)
    if callable(evaluator) and not isinstance(evaluator, type | Evaluator):
        return FunctionEvaluator(evaluator)
    if evaluator is None and policy is None:
        raise ValueError("Give `env`, or a `policy` and an `evaluator`. Received none of them.")
    require_instance("evaluator", evaluator, Evaluator, "SamplingEvaluator")
    assert isinstance(evaluator, Evaluator)
    return evaluator


def _keep_start(policy: object, out: Path) -> None:
    if not isinstance(policy, str | os.PathLike) or (out / runs.CHECKPOINT).exists():
        return
    given = Path(policy).resolve()
    target = (out / loop.POLICY).resolve()
    if target.exists() and target in (given, given.parent, given / loop.POLICY):
        raise FileExistsError(
            f"The result would replace the starting policy, {policy}. Choose another folder."
        )


def _worker_factory(
    evaluator: Evaluator, worker: Callable[..., object] | None, start: policies.Start
) -> Callable[[], object]:
    if isinstance(evaluator, FunctionEvaluator):
        return evaluator.worker_factory(start.loader_factory())
    if not callable(worker):
        raise ValueError(
            f"{type(evaluator).__name__} needs a `worker` class, such as es.testing.ESWorker, "
            f"in gin @ESWorker with no brackets. Received {worker!r}."
        )
    if accepts(worker, "policy") and (structure := start.structure()) is not None:
        return functools.partial(worker, policy=structure)
    return worker
