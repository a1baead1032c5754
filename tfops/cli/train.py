"""`tfops train`: cloning or PPO, on an environment or as a gin file says."""

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tfops.cli import console, control, startup
from tfops.training import ginconfig, runs

if TYPE_CHECKING:
    from tfops.agents import Result

# A run resumes under other values of these. The methods check `seed` themselves.
_MAY_CHANGE = (
    *(f"{owner}.seed" for owner in ("train", "clone", "train_ppo")),
    *(
        f"train_ppo.{name}"
        for name in ("iterations", "environment_steps", "minutes", "target_return")
    ),
    *("clone.epochs", "export", "num_workers", "scheduler", "timeout", "LocalPool", "DaskPool"),
)
_SHOWN = ("loss", "training_return", "validation_return", "validation_agreement", "validation_r2")
_ENDINGS = {
    "solved": "The run has reached its goal.",
    "level": "The return has levelled off. To train for longer, add --minutes.",
}


@click.command()
@control.options
@click.option(
    "--teacher",
    metavar="MODULE:FUNCTION",
    help="A rule to clone first. PPO starts from the clone.",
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
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(
    files: tuple[str, ...], bindings: tuple[str, ...], out: Path, as_json: bool, **options: Any
) -> None:
    """Train a policy by cloning or PPO, and export it to OUT/policy.

    Run the same command again to resume. To train a model on a table instead, see:
    tfops train --table FILE --help
    """
    env = options["env"]
    if not (env or files or bindings):
        raise click.UsageError("Give --env, such as CartPole-v1, or --gin-file.")
    given = control.bindings(options, "train_ppo", env="environment_fn", seed="train.seed")
    if env:
        given.append("train.method = @train_ppo")
    for file in files:  # A wrong name need not wait for TensorFlow.
        ginconfig.find(file)
    start_tensorflow = functools.cache(functools.partial(startup.start_tensorflow, agents=True))
    startup.prepare_for_tensorflow()
    # PPO starts TensorFlow itself, during its first episodes. Gin may need it for other names.
    if files or not env or not all(map(_is_a_plain_ppo_setting, bindings)):
        start_tensorflow()
    from tfops.agents import gin_names

    ginconfig.parse(files, [*bindings, *given])
    control.bind_args(options["args"])
    saved = runs.read_checkpoint(out)
    with (
        ginconfig.recorded(out, _MAY_CHANGE) as save_config,
        console.progress("Training", total=1) as update,
    ):
        figures: dict[str, float] = {}

        def progress(step: int, steps: int, row: Mapping[str, float]) -> None:
            save_config()
            figures.update(row)
            shown = [f"{n.replace('_', ' ')} {figures[n]:.4g}" for n in _SHOWN if figures.get(n)]
            played = row.get("environment_steps")
            place = f"{played:,} environment steps" if played else f"epoch {step}"
            update(step / steps, ", ".join([place, *shown]))

        result = gin_names.train(out, progress, start_tensorflow)
        ginconfig.warn_unused(["tfops.agents"])
    _report(result, out, saved.step if saved else None, as_json)


def _is_a_plain_ppo_setting(binding: str) -> bool:
    return binding.strip().startswith("train_ppo.") and "@" not in binding and "\n" not in binding


def _report(result: "Result", out: Path, resumed: int | None, as_json: bool) -> None:
    paths = {
        "policy": result.directory,
        "curve": out / runs.PLOT,
        "config": out / ginconfig.OPERATIVE_CONFIG,
    }
    played = result.curve[-1].get("environment_steps") if result.curve else None
    unit = "epoch" if played is None else "iteration"
    figures: dict[str, float] = {f"{unit}s": result.steps, f"best_{unit}": result.best_step}
    figures |= {} if played is None else {"environment_steps": played}
    figures[result.metric] = result.score
    if as_json:
        written = {name: path and str(path) for name, path in paths.items()}
        outcome = {"ending": result.ending, "learned": result.learned, "resumed_from": resumed}
        # Scripts read the epochs or iterations under these names, as `Result` has them.
        counts = {"steps": result.steps, "best_step": result.best_step}
        print(json.dumps({**figures, **counts, **outcome, **written}))
        return
    if resumed is not None:
        console.say(f"Resumed from {unit} {resumed}.")
    cells = [f"{x:,}" if isinstance(x, int) else f"{x:.6g}" for x in figures.values()]
    console.table([name.replace("_", " ").capitalize() for name in figures], [cells])
    if result.ending in _ENDINGS:
        console.say(_ENDINGS[result.ending])
    if played and not result.steps:
        console.say("The budget was spent before the first update, so nothing was trained by PPO.")
    elif not result.best_step:
        console.say(f"No {unit} did better on validation than the starting policy, so it was kept.")
    for name, path in paths.items():
        if path:
            console.say(f"{name.capitalize()}: {path}")
