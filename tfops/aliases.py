"""Keeps released import paths working after their code has moved.

The compiler wrapper loads this module for each file, so it imports only what Python has loaded.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# Old path -> new path. A package's row covers its modules too, unless they have rows of their
# own. A value with a colon is one name, in a module that has `__getattr__ = aliases.of(__name__)`.
MOVED = {
    "tfops.atomic": "tfops.formats.atomic",
    "tfops.columns": "tfops.encodings",
    "tfops.control": "tfops.envs",
    "tfops.control.balancing": "tfops.configs.balancing",
    "tfops.envs.balancing": "tfops.configs.balancing",
    "tfops.data.trajectories": "tfops.agents.trajectories:trajectories",
    "tfops.es.arguments": "tfops.formats.arguments",
    "tfops.es.agent_policies": "tfops.configs.agent_policies",
    "tfops.es.pools": "tfops.workers",
    "tfops.ginconfig": "tfops.training.ginconfig",
    "tfops.logformat": "tfops.formats.logformat",
    "tfops.quickjson": "tfops.formats.quickjson",
    "tfops.rollouts": "tfops.envs",
    "tfops.runs": "tfops.training.runs",
    "tfops.vocab.workers": "tfops.workers.jobs",
}


def of(module: str) -> Callable[[str], Any]:
    """A `__getattr__` for `module`, which finds the names and modules that have moved out of it."""

    def find(name: str) -> Any:
        import importlib

        if (target := MOVED.get(f"{module}.{name}")) is None:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        path, _, attribute = target.partition(":")
        found = importlib.import_module(path)
        return getattr(found, attribute) if attribute else found

    return find


class Finder:
    """Answers the import of an old path with the very module that has the new one."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        old = name if name.startswith("tfops.") else ""
        while old and old not in MOVED:
            old = old.rpartition(".")[0]
        if not old or ":" in MOVED[old]:
            return None
        from importlib import machinery, util

        new = MOVED[old] + name.removeprefix(old)
        loader: Any = self
        return machinery.ModuleSpec(name, loader, loader_state=new) if util.find_spec(new) else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        import importlib

        assert module.__spec__
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)
