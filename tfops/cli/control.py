"""The options that lead a command to an environment. `train`, `es` and `evaluate` share them."""

import ast
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import click
import gin

Command = TypeVar("Command", bound=Callable[..., Any])

_WORDS = {"true": True, "false": False, "none": None, "null": None}
# The options that go to `envs.factory`, under its names for them.
FACTORY = ("args", "wrappers", "max_length")
_FACTORY = "tfops.envs.factory"


def _value(text: str) -> object:
    """A number, list or other Python constant, and otherwise the text itself."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return _WORDS.get(text.lower(), text)


def _pairs(context: object, option: object, pairs: Sequence[str]) -> dict[str, object] | None:
    found = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals or not name.strip().isidentifier():
            raise click.BadParameter(f"Write NAME=VALUE, as in slots=8. Received {pair!r}.")
        found[name.strip()] = _value(text.strip())
    return found or None


def _mask(context: object, option: object, name: str | None) -> str | bool | None:
    return False if name and name.lower() == "none" else name


_ENVIRONMENT = [
    click.option("--env", metavar="ID", help="A Gymnasium ID such as CartPole-v1, or module:name."),
    click.option(
        "--env-arg",
        "args",
        multiple=True,
        metavar="NAME=VALUE",
        callback=_pairs,
        help="A keyword argument for the environment.",
    ),
    click.option(
        "--wrapper",
        "wrappers",
        multiple=True,
        metavar="NAME",
        callback=lambda context, option, names: list(names) or None,
        help="module:name, or one of Gymnasium's, as in 'TimeLimit(max_episode_steps=50)'.",
    ),
    click.option(
        "--max-length",
        type=click.IntRange(min=1),
        help="Pad a Sequence observation to this many items. [default: the mask's length, or 64]",
    ),
    click.option(
        "--mask",
        metavar="NAME",
        callback=_mask,
        help="The key or method that gives the allowed actions, or none. [default: action_mask]",
    ),
    click.option("--seed", type=click.IntRange(min=0), help="Decides the episodes and the search."),
    click.option(
        "--workers",
        "num_workers",
        type=click.IntRange(min=0),
        help="Local processes. With 0, this one does the work.",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Use this Dask cluster's workers instead."),
    click.option(
        "--timeout",
        type=click.FloatRange(0, min_open=True),
        help="Seconds after which a step, or a call on a worker, has hung. [default: 600]",
    ),
]
_BUDGET = [
    click.option(
        "--steps",
        "environment_steps",
        type=click.IntRange(min=0),
        help="Stop after this many steps of the environment.",
    ),
    click.option("--minutes", type=click.FloatRange(min=0), help="Stop after this long."),
]


def environment_options(command: Command) -> Command:
    """Adds the options that say what to play, and where."""
    for option in reversed(_ENVIRONMENT):
        command = option(command)
    return command


def options(command: Command) -> Command:
    """Adds `environment_options` and a trainer's budget."""
    for option in reversed(_BUDGET):
        command = option(command)
    return environment_options(command)


def bindings(given: Mapping[str, object], trainer: str, **targets: str) -> list[str]:
    """A line of gin for each option that was given, apart from `--env-arg`: see `bind_args`.

    An option sets the `trainer`'s parameter of its own name, unless `targets` has another
    parameter for it, or a whole name such as `train.seed`.
    """
    lines = []
    for name, value in given.items():
        target = f"{_FACTORY}.{name}" if name in FACTORY else targets.get(name, name)
        if value is not None and name != "args":
            lines.append(f"{target if '.' in target else f'{trainer}.{target}'} = {value!r}")
    return lines


def bind_args(args: Mapping[str, object] | None) -> None:
    """Adds the `--env-arg` options to the arguments that the parsed gin config has already."""
    if args:
        bound = gin.get_bindings(_FACTORY, resolve_references=False).get("args")
        if not isinstance(bound, dict):  # It may be a macro.
            bound = gin.get_bindings(_FACTORY).get("args") or {}
        gin.bind_parameter(f"{_FACTORY}.args", {**bound, **args})
