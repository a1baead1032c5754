"""`tfops es`: trains a policy by evolution strategies, on an environment or from gin files."""

import functools
import json
import math
from pathlib import Path
from typing import Any

import click
import gin

from tfops import envs, es
from tfops.cli import console, startup
from tfops.es import evolution
from tfops.training import ginconfig

_MOST_NOTICES = 5
# What these configure is made in this process, so gin knows whether it was used.
_IN_THE_TRAINER = (
    "tfops.workers",
    *(f"tfops.es.{name}" for name in ("evolution", "gradients", "optimizers", "searches")),
    "tfops.es.evaluators",
    "tfops.es.control",
)
# A run may be resumed for longer, or on other workers.
_MAY_CHANGE = [
    "DaskPool",
    # The run compares seeds itself, so that 0 is the same whether it is bound or not.
    "evolve.seed",
    *(
        f"evolve.{name}"
        for name in (
            "steps",
            "minutes",
            "target",
            "num_workers",
            "scheduler",
            "timeout",
            "max_skipped_steps",
            "export",
        )
    ),
]


@click.command("es")
@click.option("--env", metavar="ID", help="A Gymnasium ID such as CartPole-v1, or module:factory.")
@click.option(
    "--gin-file", "files", multiple=True, metavar="FILE", help="A path or a shipped name."
)
@click.option("--gin-binding", "bindings", multiple=True, metavar="'NAME.PARAMETER = VALUE'")
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The run's folder.")
@click.option("--seed", type=click.IntRange(min=0), help="Sets evolve.seed.")
@click.option("--steps", type=click.IntRange(min=0), help="Sets evolve.steps.")
@click.option("--minutes", type=click.FloatRange(0, min_open=True), help="Sets evolve.minutes.")
@click.option(
    "--workers",
    "num_workers",
    type=click.IntRange(min=0),
    help="Local processes; 0 works in this one. [default: all cores]",
)
@click.option("--scheduler", metavar="ADDRESS", help="Use this Dask cluster's workers instead.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(
    files: tuple[str, ...],
    bindings: tuple[str, ...],
    out: Path,
    as_json: bool,
    **options: Any,
) -> None:
    """Train a policy by evolution strategies. Run it again to resume.

    \b
    tfops es --env CartPole-v1 --out cartpole
    tfops es --gin-file mock_es --out mock
    """
    ginconfig.parse(files, bindings)
    with gin.unlock_config():
        for name, value in options.items():
            if value is not None:
                gin.bind_parameter(f"tfops.es.evolve.{name}", value)
    evaluator = getattr(_bound("evaluator"), "selector", "")
    playing = _bound("env") is not None or evaluator.endswith("EnvironmentEvaluator")
    for name in () if playing else ("policy", "evaluator"):
        if _bound(name) is None:
            examples = [each for each in ginconfig.shipped() if "es" in each.split("_")]
            raise ValueError(
                f"`evolve.{name}` is not set. Pass --env, a --gin-file of your own, or one of: "
                f"{', '.join(examples)}."
            )
    if isinstance(_bound("env"), str):
        envs.factory(_bound("env"))  # A mistyped name need not wait for TensorFlow.
    policy = _bound("policy")
    if _bound("export", True) if policy is None else not isinstance(policy, list | tuple):
        startup.start_tensorflow(agents=True)
    result = _run(out, playing)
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


def _run(out: Path, playing: bool) -> es.Result:
    minutes = _bound("minutes")
    steps = _bound("steps", None if minutes else evolution.default_steps(playing))
    # A gin macro is not a number yet.
    steps, minutes = (x if isinstance(x, int | float) and x else math.inf for x in (steps, minutes))
    reported: set[str] = set()
    with (
        ginconfig.recorded(out, _MAY_CHANGE) as save_config,
        console.progress("Evolving", 1 if min(steps, minutes) < math.inf else None) as update,
    ):

        @functools.cache
        def save_config_once() -> None:
            save_config()
            ginconfig.warn_unused(_IN_THE_TRAINER)

        def show(step: es.Step) -> None:
            save_config_once()
            if step.error and step.error not in reported and len(reported) < _MOST_NOTICES:
                reported.add(step.error)
                console.notice(f"Step {step.step}: {step.error}")
            figures = f"reward {_number(step.reward)}, best {_number(step.best_score)}"
            done = max(step.step / steps, step.seconds / 60 / minutes)
            update(min(done, 1), f"step {step.step:,}, {figures}")

        return es.evolve(out=out, on_step=show)


def _number(value: float | None) -> str:
    return "none" if value is None else f"{value:.6g}"


def _report(result: es.Result, files: dict[str, Path]) -> None:
    resumed = "" if result.resumed_from is None else f", resumed at {result.resumed_from:,}"
    rows = [
        ("Steps", f"{result.step:,} in {result.seconds:,.1f} s{resumed}"),
        ("Validation score at the start", _number(result.start_score)),
        ("Best validation score", f"{_number(result.best_score)} at step {result.best_step:,}"),
        ("Evaluations", f"{result.evaluations:,}, of which {result.failed_evaluations:,} failed"),
        ("Dropped pairs", f"{result.dropped_pairs:,}"),
        ("Skipped steps", f"{result.skipped_steps:,}"),
    ]
    if result.environment_steps is not None:
        rows.insert(1, ("Environment steps", f"{result.environment_steps:,}"))
    console.table(["Evolution strategies", ""], rows)
    if result.solved:
        console.say("The policy reaches the return at which the environment counts as solved.")
    for name, path in files.items():
        console.say(f"{name.capitalize()}: {path}")
