"""`tfops train`: cloning or PPO, as a gin file says."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from tfops.cli import console, startup
from tfops.training import ginconfig, runs

# A run resumes under other values of these. The methods check `seed` themselves.
_MAY_CHANGE = (
    *(f"{owner}.seed" for owner in ("train", "clone", "train_ppo")),
    *(f"train_ppo.{name}" for name in ("iterations", "minutes", "target_return")),
    *("clone.epochs", "export", "num_workers", "scheduler", "timeout", "LocalPool", "DaskPool"),
)
_SHOWN = ("loss", "training_return", "validation_return", "validation_agreement")


@click.command()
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
@click.option("--seed", type=click.IntRange(min=0), help="Wins over the config's seed.")
@click.option("--workers", type=click.IntRange(min=0), help="Local processes for PPO's episodes.")
@click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler for PPO's episodes.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(
    files: tuple[str, ...],
    bindings: tuple[str, ...],
    out: Path,
    seed: int | None,
    workers: int | None,
    scheduler: str | None,
    as_json: bool,
) -> None:
    """Train a policy by cloning or PPO, and export it to OUT/policy.

    Run the same command again to resume.
    """
    if not files and not bindings:
        raise click.UsageError("Give --gin-file, such as cartpole_ppo or inlining_clone.")
    flags = {"train.seed": seed, "train_ppo.num_workers": workers, "train_ppo.scheduler": scheduler}
    given = [f"{name} = {value!r}" for name, value in flags.items() if value is not None]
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
            update(step / steps, ", ".join([f"step {step}", *shown]))

        result = gin_names.train(out, progress)
    _report(result, out, saved.step if saved else None, as_json)


def _report(result: Any, out: Path, resumed: int | None, as_json: bool) -> None:
    paths = {
        "policy": result.directory,
        "curve": out / runs.PLOT,
        "config": out / ginconfig.OPERATIVE_CONFIG,
    }
    figures = {"steps": result.steps, "best_step": result.best_step, result.metric: result.score}
    if as_json:
        written = {name: path and str(path) for name, path in paths.items()}
        print(json.dumps({**figures, "resumed_from": resumed, **written}))
        return
    if resumed is not None:
        console.say(f"Resumed from step {resumed}.")
    console.table(
        [name.replace("_", " ").capitalize() for name in figures],
        [[f"{value:.6g}" for value in figures.values()]],
    )
    if not result.best_step:
        console.say("No step did better on validation than the starting policy, so it was kept.")
    for name, path in paths.items():
        if path:
            console.say(f"{name.capitalize()}: {path}")
