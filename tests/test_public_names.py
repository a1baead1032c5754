"""The public names: each has a reference with a working example, and released ones stay."""

import doctest
import functools
import importlib
import inspect
import json
import pkgutil
from pathlib import Path

import pytest

from tfops import aliases

PUBLIC = [
    *("agents", "clrs", "data", "envs", "es", "export", "feature_ops", "layers", "llvm"),
    *("runtime", "sklearn", "vocab"),
]
# Each released name, with its arguments in order. A star marks one that is keyword-only.
RELEASED = json.loads((Path(__file__).parent.parent / "testdata/released-names.json").read_text())


def public(package):
    module = importlib.import_module(f"tfops.{package}")
    found = {name: getattr(module, name) for name in module.__all__}
    return {
        n: each for n, each in found.items() if inspect.isclass(each) or inspect.isfunction(each)
    }


def arguments(function):
    try:
        every = inspect.signature(function).parameters.values()
    except ValueError:  # A built-in's constructor, as of an exception.
        return []
    return [each for each in every if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]


@pytest.mark.parametrize("package", PUBLIC)
def test_every_public_name_describes_its_arguments_and_has_an_example(package):
    lacking = []
    for name, each in public(package).items():
        text = each.__doc__ or ""
        lacking += [f"{name}: example"] * (">>>" not in text)
        described = text.partition("Args:")[2] + text.partition("Attributes:")[2]
        lacking += [f"{name}: {a.name}" for a in arguments(each) if a.name not in described]
    assert lacking == []


@pytest.mark.parametrize(
    "package",
    [pytest.param(p, marks=[pytest.mark.clang] * (p == "llvm")) for p in PUBLIC],
)
def test_the_examples_run(package, tmp_path, monkeypatch):
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for name, each in public(package).items():
        for at, example in enumerate(doctest.DocTestFinder().find(each, name, extraglobs={})):
            (folder := tmp_path / f"{name}{at}").mkdir()
            monkeypatch.chdir(folder)
            runner.run(example)
    assert (runner.failures, runner.tries > 0) == (0, bool(public(package)))


def test_released_names_take_their_arguments_as_before():
    broken = []
    for path, released in RELEASED.items():
        module, name = path.split(":")
        try:
            found = functools.reduce(getattr, name.split("."), importlib.import_module(module))
        except (ImportError, AttributeError):
            broken.append(path)
            continue
        if released is None:
            continue
        now, before = arguments(found), released.split()
        by_position = [each.name for each in now if each.kind != each.KEYWORD_ONLY]
        kept = [name for name in before if not name.startswith("*")]
        names = {name.lstrip("*") for name in before}
        required = {each.name for each in now if each.default is each.empty}
        if by_position[: len(kept)] != kept or not required <= names <= {a.name for a in now}:
            broken.append(f"{path}({released})")
    assert broken == []


@pytest.mark.parametrize(("old", "new"), aliases.MOVED.items())
def test_an_old_import_path_gives_the_moved_code(old, new):
    package, _, name = old.rpartition(".")
    found = getattr(importlib.import_module(package), name)
    assert found is pkgutil.resolve_name(new)
    assert ":" in new or importlib.import_module(old) is found
