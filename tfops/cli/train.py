"""`tfops train`: cloning or PPO, on an environment or as a gin file says."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from tfops.cli import console, startup
from tfops.envs import making
from tfops.training import ginconfig, runs

# A run resumes under other values of these. The methods check `seed` themselves.
_MAY_CHANGE = (
    *(f"{owner}.seed" for owner in ("train", "clone", "train_ppo")),
    *(f"train_ppo.{name}" for name in ("iterations", "minutes", "target_return")),
    *("clone.epochs", "export", "num_workers", "scheduler", "timeout", "LocalPool", "DaskPool"),
)
_SHOWN = ("loss", "training_return", "validation_return", "validation_agreement", "validation_r2")
_ENDINGS = {
    "solved": "The run has reached its goal.",
    "level": "The return has levelled off. To train for longer, add --minutes.",
}


@click.command()
@click.option(
    "--env",
    metavar="ID",
    help="Train by PPO on a Gymnasium ID such as Pendulum-v1, or on module:factory.",
)
@click.option(
    "--gin-file",
    "files",
    multiple=True,
    metavar="FILE",
    help="A gin file, or the name of a shipped one such as cartpole_ppo. Later ones win.",
)
@click.option(
    "--gin-binding",
    "bindings",
    multiple=True,
    metavar="BINDING",
    help='Wins over the files, as in "train_ppo.iterations = 50".',
)
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The run's folder.")
@click.option("--minutes", type=click.FloatRange(min=0), help="Stop PPO after this long.")
@click.option("--seed", type=click.IntRange(min=0), help="Wins over the config's seed.")
@click.option("--workers", type=click.IntRange(min=0), help="Local processes for PPO's episodes.")
@click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler for PPO's episodes.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(
    env: str | None,
    files: tuple[str, ...],
    bindings: tuple[str, ...],
    out: Path,
    minutes: float | None,
    seed: int | None,
    workers: int | None,
    scheduler: str | None,
    as_json: bool,
) -> None:
    """Train a policy by cloning or PPO, and export it to OUT/policy.

    Run the same command again to resume.
    """
    if not (env or files or bindings):
        raise click.UsageError("Give --env, such as CartPole-v1, or --gin-file.")
    flags: dict[str, Any] = {
        "train.seed": seed,
        "train_ppo.num_workers": workers,
        "train_ppo.scheduler": scheduler,
    }
    flags |= {"train_ppo.environment_fn": env, "train_ppo.minutes": minutes}
    given = [f"{name} = {value!r}" for name, value in flags.items() if value is not None]
    given += ["train.method = @train_ppo"] if env else []
    if env and ":" not in env:  # A wrong ID need not wait for TensorFlow. A module may import it.
        making.factory(env)
    startup.start_tensorflow(agents=True)
    from tfops.agents import gin_names

    ginconfig.parse(files, [*bindings, *given])
    saved = runs.read_checkpoint(out)
    with (
        ginconfig.recorded(out, _MAY_CHANGE) as save_config,
        console.progress("Training", total=1) as update,
    ):
        figures: dict[str, Any] = {}

        def progress(step: int, steps: int, row: Mapping[str, Any]) -> None:
            save_config()
            figures.update(row)
            shown = [f"{n.replace('_', ' ')} {figures[n]:.4g}" for n in _SHOWN if figures.get(n)]
            played = row.get("environment_steps")
            place = f"{played:,} environment steps" if played else f"epoch {step}"
            update(step / steps, ", ".join([place, *shown]))

        result = gin_names.train(out, progress)
        ginconfig.warn_unused(["tfops.agents"])
    _report(result, out, saved.step if saved else None, as_json)


def _report(result: Any, out: Path, resumed: int | None, as_json: bool) -> None:
    paths = {
        "policy": result.directory,
        "curve": out / runs.PLOT,
        "config": out / ginconfig.OPERATIVE_CONFIG,
    }
    figures = {"steps": result.steps, "best_step": result.best_step, result.metric: result.score}
    if played := result.curve and result.curve[-1].get("environment_steps"):
        figures["environment_steps"] = played
    if as_json:
        written = {name: path and str(path) for name, path in paths.items()}
        outcome = {"ending": result.ending, "learned": result.learned, "resumed_from": resumed}
        print(json.dumps({**figures, **outcome, **written}))
        return
    if resumed is not None:
        console.say(f"Resumed from step {resumed}.")
    console.table(
        [name.replace("_", " ").capitalize() for name in figures],
        [
            [
                f"{value:,}" if isinstance(value, int) else f"{value:.6g}"
                for value in figures.values()
            ]
        ],
    )
    if result.ending in _ENDINGS:
        console.say(_ENDINGS[result.ending])
    if not result.best_step:
        console.say("No step did better on validation than the starting policy, so it was kept.")
    for name, path in paths.items():
        if path:
            console.say(f"{name.capitalize()}: {path}")
