"""Turns an environment's ID, or the name of a function, into something that makes it."""

import functools
import importlib.util
import logging
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

_logger = logging.getLogger(__name__)


def factory(environment: Any) -> Callable[[], Any]:
    """A function that makes the environment, and that can be sent to a worker.

    >>> factory("CartPole-v1")().action_space
    Discrete(2)

    Args:
        environment: A Gymnasium ID, `module:ID` for one that the module registers,
            `module:name` for a class or function in a module, or that class or function
            itself. The module may be installed, or lie in the current folder.
    """
    if callable(environment):
        return environment
    if not isinstance(environment, str):
        raise ValueError(
            "The environment must be a class, or a function that makes one, or a Gymnasium ID. "
            f"Received {environment!r}. In gin, write `@Name` without brackets."
        )
    module, _, name = environment.strip().rpartition(":")
    folder, module = os.path.split(module.removesuffix(".py"))
    folder = os.path.abspath(folder)
    if module and callable(_attribute(_import(module, folder), name)):
        return functools.partial(_from_module, module, folder, name)
    import gymnasium

    try:
        versions = [s for s in gymnasium.registry.values() if name in (s.id, s.name)]
        spec = max(versions, key=lambda s: s.version or 0) if versions else gymnasium.spec(name)
    except gymnasium.error.Error as error:
        lacks = f"Module {module!r} has no function {name!r}. " if module else ""
        raise ValueError(f"There is no environment {environment!r}. {lacks}{error}") from error
    return functools.partial(_from_spec, module, folder, spec)


def _attribute(module: Any, name: str) -> Any:
    return functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module)


def _import(module: str, folder: str) -> Any:
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ValueError(
            f"The environment's module {module!r} cannot be imported: {error}. It must be "
            f"installed, or lie in {folder}."
        ) from error


def _from_module(module: str, folder: str, name: str) -> Any:
    return _attribute(_import(module, folder), name)()


def _from_spec(module: str, folder: str, spec: Any) -> Any:
    import gymnasium

    if module:
        _import(module, folder)
    if "mujoco" in str(spec.entry_point) and importlib.util.find_spec("mujoco"):
        # A model may warn while it is compiled.
        importlib.import_module("mujoco")
        divert_mujoco_log()
    try:
        # A user chose this version once, and each copy would warn that there is a later one.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return gymnasium.make(spec, disable_env_checker=True)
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
