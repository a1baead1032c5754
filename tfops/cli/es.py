"""`tfops es`: trains a policy by evolution strategies, on an environment or from gin files."""

import functools
import json
import math
from pathlib import Path
from typing import Any

import click
import gin

from tfops import envs, es
from tfops.cli import console, control, startup
from tfops.training import ginconfig

_MOST_NOTICES = 5
# What these configure is made in this process, so gin knows whether it was used.
_IN_THE_TRAINER = (
    *("tfops.es.evolution", "tfops.es.gradients", "tfops.es.optimizers", "tfops.es.searches"),
    *("tfops.es.evaluators", "tfops.es.control", "tfops.envs.making", "tfops.workers"),
)
# A run may be resumed for longer, or on other workers. It compares seeds itself, so that 0 is the
# same whether it is bound or not.
_MAY_CHANGE = (
    *("evolve.steps", "evolve.environment_steps", "evolve.minutes", "evolve.target"),
    *("evolve.num_workers", "evolve.scheduler", "evolve.timeout", "DaskPool"),
    *("evolve.max_skipped_steps", "evolve.export", "evolve.seed"),
)


@click.command("es")
@control.options
@click.option(
    "--iterations",
    "steps",
    type=click.IntRange(min=0),
    help="Stop after this many steps of the search. Without an environment, so does --steps.",
)
@click.option(
    "--gin-file", "files", multiple=True, metavar="FILE", help="A path or a shipped name."
)
@click.option("--gin-binding", "bindings", multiple=True, metavar="'NAME.PARAMETER = VALUE'")
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The run's folder.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(
    files: tuple[str, ...], bindings: tuple[str, ...], out: Path, as_json: bool, **options: Any
) -> None:
    """Train a policy by evolution strategies, on all cores. Run it again to resume.

    \b
    tfops es --env CartPole-v1 --out cartpole
    tfops es --gin-file mock_es --out mock
    """
    steps = options.pop("environment_steps")
    flags = control.bindings(options, "tfops.es.evolve", mask="tfops.es.EnvironmentEvaluator.mask")
    ginconfig.parse(files, [*bindings, *flags])
    control.bind_args(options["args"])
    evaluator = getattr(_bound("evaluator"), "selector", "")
    playing = _bound("env") is not None or evaluator.endswith("EnvironmentEvaluator")
    if steps is not None:
        gin.bind_parameter(f"tfops.es.evolve.{'environment_steps' if playing else 'steps'}", steps)
    for name in "policy", "evaluator":
        if not playing and _bound(name) is None:
            examples = [each for each in ginconfig.shipped() if "es" in each.split("_")]
            raise ValueError(
                f"`evolve.{name}` is not set. Pass --env, a --gin-file of your own, or one of: "
                f"{', '.join(examples)}."
            )
    if isinstance(_bound("env"), str):
        with ginconfig.plain_errors():
            envs.factory(_bound("env"))  # A mistyped name need not wait for TensorFlow.
    policy = _bound("policy")
    if _bound("export", True) if policy is None else not isinstance(policy, list | tuple):
        startup.start_tensorflow(agents=True)
    result = _run(out)
    if playing and steps and not result.step:
        console.notice(
            "--steps counts the environment's steps, and they were spent before the search began. "
            "--iterations counts the steps of the search."
        )
    files_written = {**result.files, "config": out / ginconfig.OPERATIVE_CONFIG}
    if as_json:
        figures = {k: v for k, v in vars(result).items() if isinstance(v, int | float | str | None)}
        click.echo(json.dumps({**figures, "files": files_written}, default=str, indent=2))
    else:
        _report(result, files_written)


def _bound(parameter: str, default: Any = None) -> Any:
    try:
        return gin.query_parameter(f"tfops.es.evolve.{parameter}")
    except ValueError:
        return default


def _run(out: Path) -> es.Result:
    # A gin macro is not a number yet.
    limits = [_bound(name) for name in ("steps", "environment_steps", "minutes")]
    limits = [each if isinstance(each, int | float) and each else math.inf for each in limits]
    reported: set[str] = set()
    with (
        ginconfig.recorded(out, _MAY_CHANGE) as save_config,
        console.progress("Evolving", 1 if min(limits) < math.inf else None) as update,
    ):

        @functools.cache
        def save_config_once() -> None:
            save_config()
            ginconfig.warn_unused(_IN_THE_TRAINER)

        def show(step: es.Step) -> None:
            save_config_once()
            if step.error and step.error not in reported and len(reported) < _MOST_NOTICES:
                reported.add(step.error)
                console.notice(f"Iteration {step.step}: {step.error}")
            figures = f"reward {_number(step.reward)}, best {_number(step.best_score)}"
            spent = step.step, step.environment_steps or 0, step.seconds / 60
            done = max(each / limit for each, limit in zip(spent, limits, strict=True))
            update(min(done, 1), f"iteration {step.step:,}, {figures}")

        return es.evolve(out=out, on_step=show)


def _number(value: float | None) -> str:
    return "none" if value is None else f"{value:.6g}"


def _report(result: es.Result, files: dict[str, Path]) -> None:
    resumed = "" if result.resumed_from is None else f", resumed at {result.resumed_from:,}"
    rows = [
        ("Iterations", f"{result.step:,} in {result.seconds:,.1f} s{resumed}"),
        ("Validation score at the start", _number(result.start_score)),
        ("Best validation score", f"{result.best_score:.6g} at iteration {result.best_step:,}"),
        ("Evaluations", f"{result.evaluations:,}, of which {result.failed_evaluations:,} failed"),
        ("Dropped pairs", f"{result.dropped_pairs:,}"),
        ("Skipped iterations", f"{result.skipped_steps:,}"),
    ]
    if result.environment_steps is not None:
        rows.insert(1, ("Environment steps", f"{result.environment_steps:,}"))
    console.table(["Evolution strategies", ""], rows)
    if result.solved:
        console.say("The policy reaches the return at which the environment counts as solved.")
    for name, path in files.items():
        console.say(f"{name.capitalize()}: {path}")
