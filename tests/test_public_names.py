"""The public names: each has a reference with a working example."""

import doctest
import importlib
import inspect

import pytest

PUBLIC = [
    *("agents", "clrs", "codegen", "data", "envs", "es", "export", "feature_ops", "layers", "llvm"),
    *("runtime", "schema", "sklearn", "vocab"),
]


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
