"""From a name to a user's function, and from a function back to text that identifies it."""

import dataclasses
import enum
import functools
import hashlib
import importlib
import inspect
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

# These do not change what an episode is, so a run may resume with other values of them.
_HARMLESS_ARGUMENTS = ("render_mode", "timeout")
_CONSTANTS = (bool, int, float, str, bytes, range, type(None))
_LONGEST_TEXT, _DEEPEST = 200, 6


@dataclasses.dataclass(frozen=True)
class Named:
    """A function that a user named as `module:name`. Each process imports it for itself."""

    module: str
    folder: str
    name: str

    @classmethod
    def parse(cls, text: str) -> "Named":
        module, _, name = text.strip().rpartition(":")
        folder, module = os.path.split(module.removesuffix(".py"))
        return cls(module, os.path.abspath(folder), name)

    def find(self) -> Any:
        """Imports the module, and returns what has the name there, or None."""
        if self.folder not in sys.path:
            sys.path.append(self.folder)
        try:
            found: Any = importlib.import_module(self.module)
        except ImportError as error:
            raise ValueError(
                f"The module {self.module!r} cannot be imported: {error}. It must be installed, "
                f"or lie in {self.folder}."
            ) from error
        for part in self.name.split("."):
            found = getattr(found, part, None)
        return found

    def __call__(self, *args: object, **kwargs: object) -> Any:
        return self.find()(*args, **kwargs)


def function(text: str) -> Named:
    """The function that `module:name` stands for."""
    named = Named.parse(text)
    if not named.module:
        raise ValueError(f"Name a function as `module:function`. Received {text!r}.")
    if not callable(named.find()):
        raise ValueError(f"Module {named.module!r} has no function {named.name!r}.")
    return named


def spell_call(
    name: str, args: Sequence[object], kwargs: Mapping[str, object], depth: int = 0
) -> str:
    """`name(arguments)`, or the name alone if there are none."""
    parts = [spell(each, depth) for each in args]
    for key, value in sorted(kwargs.items()):
        if key not in _HARMLESS_ARGUMENTS:
            parts.append(f"{key}={spell(value, depth)}")
    return f"{name}({', '.join(parts)})" if parts else name


def spell(value: object, depth: int = 0) -> str:
    """Text that is the same for the same value in any process, so it holds no address."""
    text = _spell(value, depth + 1) if depth < _DEEPEST else "..."
    if len(text) > _LONGEST_TEXT:
        return f"{text[: _LONGEST_TEXT // 2]}...{hashlib.sha256(text.encode()).hexdigest()[:12]}"
    return text


def _spell(value: object, depth: int) -> str:
    if isinstance(value, Named):
        value = value.find()
    if hasattr(value, "__array__") and not isinstance(value, type):
        array = np.asarray(value)
        if array.size > _LONGEST_TEXT and array.dtype != object:
            return f"array {hashlib.sha256(array.tobytes()).hexdigest()[:12]}"
        value = array.tolist()
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, _CONSTANTS):
        return repr(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(spell(each, depth) for each in value)}]"
    if isinstance(value, set | frozenset | Mapping):
        items = value.items() if isinstance(value, Mapping) else value
        return f"{{{', '.join(sorted(spell(each, depth) for each in items))}}}"
    if isinstance(value, functools.partial):
        return spell_call(spell(value.func, depth), value.args, value.keywords, depth)
    if inspect.ismethod(value):
        return f"{spell(value.__self__, depth)}.{value.__name__}"
    if hasattr(value, "__qualname__"):
        return _spell_function(inspect.unwrap(value), depth)  # type: ignore[arg-type]
    public = {k: v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("_")}
    if not public and " at 0x" not in repr(value):  # Such as a date, or a member of an Enum.
        return repr(value)
    return spell_call(type(value).__name__, (), public, depth)


def _spell_function(function: Any, depth: int) -> str:
    """A class or function by its name. One that has none of its own is told by what it uses."""
    module = function.__module__ or ""
    if module == "__main__":  # The same script may be imported next time.
        module = Path(getattr(sys.modules[module], "__file__", module)).stem
    name = f"{module.rpartition('.')[2]}.{function.__name__}"
    if not inspect.isfunction(function) or "<" not in function.__qualname__:
        return name
    found = inspect.getclosurevars(function)
    code = function.__code__
    used = {k: v for k, v in {**found.globals, **found.nonlocals}.items() if _is_constant(v)}
    written = [*code.co_consts, *(function.__defaults__ or ()), *code.co_names]
    return spell_call(name, [v for v in written if v is not None and _is_constant(v)], used, depth)


def _is_constant(value: object) -> bool:
    """A list or a plain object may be a function's working state, so those do not count."""
    if isinstance(value, dict | tuple):
        return all(map(_is_constant, value.values() if isinstance(value, dict) else value))
    is_data = dataclasses.is_dataclass(value) or hasattr(value, "__array__")
    return is_data or isinstance(value, (*_CONSTANTS, os.PathLike, type, enum.Enum))
