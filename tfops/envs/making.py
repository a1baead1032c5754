"""Turns an environment's ID, or the name of a function, into something that makes it."""

import ast
import dataclasses
import functools
import importlib.util
import logging
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gin

from tfops import arguments
from tfops.envs.naming import Named, function, spell, spell_call

# An object with Gymnasium's or TF-Agents' methods. It need not derive from their classes.
UsersEnvironment = Any
# A Gymnasium ID, `module:name`, or a function that makes an environment.
Source = str | Callable[..., UsersEnvironment]

_logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Factory:
    """Makes copies of an environment. `name` tells it from other environments on a resume."""

    make: Callable[[], UsersEnvironment]
    name: str
    wrappers: tuple[Callable[[UsersEnvironment], UsersEnvironment], ...] = ()
    max_length: int | None = None

    def __call__(self) -> UsersEnvironment:
        environment = self.make()
        for wrap in self.wrappers:
            environment = wrap(environment)
        return environment


@gin.configurable(module="tfops.envs")
def factory(
    environment: Source,
    *,
    args: Mapping[str, object] | None = None,
    wrappers: Sequence[Source] = (),
    max_length: int | None = None,
) -> Factory:
    """A function that makes the environment, for any trainer. It can be sent to a worker.

    >>> factory("FrozenLake-v1", args={"map_name": "8x8"})().observation_space
    Discrete(64)
    >>> factory("CartPole-v1", wrappers=["TimeLimit(max_episode_steps=9)"])().spec.max_episode_steps
    9

    Args:
        environment: A Gymnasium ID, `module:ID` for one that the module registers,
            `module:name` for a class or function in a module, or that class or function
            itself. The module may be installed, or be a file's path.
        args: Keyword arguments for the environment.
        wrappers: Applied in order. Each is a function of the environment, `module:name`, or a
            name in `gymnasium.wrappers`. A name may be followed by arguments in brackets.
        max_length: A Sequence observation is padded to this many items, and a longer one is
            refused. By default it is the number of actions if there is a mask, and otherwise 64.
    """
    if max_length is not None:
        arguments.require_count("max_length", max_length)
    make, name = _maker(environment, dict(args or {}))
    listed = [wrappers] if isinstance(wrappers, str) or callable(wrappers) else wrappers
    wrapping = [_wrapper(each) for each in listed]
    if wrapping:
        name += " in " + " in ".join(spell(each) for each in wrapping)
    if max_length is not None:
        name += f", padded to {max_length}"
    return Factory(make, name, tuple(wrapping), max_length)


def of(environment: Source) -> Factory:
    """`factory` for a trainer's argument, which may have been through it already."""
    return environment if isinstance(environment, Factory) else factory(environment)


def _maker(environment: Source, args: dict[str, object]) -> tuple[Callable[[], Any], str]:
    if isinstance(environment, str):
        named = Named.parse(environment)
        if not (named.module and callable(named.find())):
            spec = _registered(environment, named)
            return functools.partial(_from_spec, named, spec, args), spell_call(spec.id, (), args)
        environment = named
    if not callable(environment):
        raise ValueError(
            "The environment must be a class, or a function that makes one, or a Gymnasium ID. "
            f"Received {environment!r}. In gin, write `@Name` without brackets."
        )
    make = functools.partial(environment, **args)
    return make, spell(make)


def _wrapper(wrapper: Source) -> Callable[[UsersEnvironment], UsersEnvironment]:
    if not isinstance(wrapper, str):
        return wrapper
    name, bracket, rest = wrapper.partition("(")
    if ":" not in name:
        module, _, name = name.strip().rpartition(".")
        name = f"{module or 'gymnasium.wrappers'}:{name}"
    try:
        call = ast.parse(f"wrapper{bracket or '()'}{rest}", mode="eval").body
        if not isinstance(call, ast.Call) or call.args:
            raise ValueError("an argument has no name")
        options = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
    except (SyntaxError, ValueError) as error:
        raise ValueError(
            "A wrapper's arguments must be named constants, as in "
            f"'TimeLimit(max_episode_steps=50)'. Received {wrapper!r}."
        ) from error
    return functools.partial(function(name), **options)


def _registered(text: str, named: Named) -> Any:
    """The spec that `gymnasium.make` would choose."""
    import gymnasium
    from gymnasium.envs import registration

    try:
        namespace, name, version = registration.parse_env_id(named.name)
        if version is None:
            version = registration.find_highest_version(namespace, name)
        return gymnasium.spec(registration.get_env_id(namespace, name, version))
    except gymnasium.error.Error as error:
        lacks = f"Module {named.module!r} has no function {named.name!r}. " if named.module else ""
        cause = f"Name its class or function: {text}:NAME." if text.endswith(".py") else error
        raise ValueError(f"There is no environment {text!r}. {lacks}{cause}") from error


def _from_spec(named: Named, spec: Any, args: Mapping[str, Any]) -> UsersEnvironment:
    import gymnasium

    if named.module:
        named.find()
    if "mujoco" in str(spec.entry_point) and importlib.util.find_spec("mujoco"):
        # A model may warn while it is compiled.
        importlib.import_module("mujoco")
        divert_mujoco_log()
    try:
        # A user chose this version once, and each copy would warn that there is a later one.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return gymnasium.make(spec, **{"disable_env_checker": True, **args})
    except gymnasium.error.DependencyNotInstalled as error:
        raise ValueError(f"{spec.id} needs a package that is missing. {error}") from error


def divert_mujoco_log() -> None:
    """Without a handler, MuJoCo appends its warnings to MUJOCO_LOG.TXT in the current folder."""
    mujoco = sys.modules.get("mujoco")
    if mujoco and mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(_warn_once)


@functools.lru_cache(64)
def _warn_once(message: str) -> None:
    _logger.warning("MuJoCo: %s", message)
