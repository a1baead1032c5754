"""Who may import what, each rule in a fresh process."""

import ast
import importlib
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

import tfops

ROOT = Path(tfops.__file__).parent
PUBLIC = [
    "agents",
    "clrs",
    "envs",
    "data",
    "es",
    "export",
    "feature_ops",
    "layers",
    "runtime",
    "sklearn",
    "vocab",
]


def modules(name):
    """A module, and all that are under it."""
    below = pkgutil.walk_packages([str(ROOT.joinpath(*name.split(".")[1:]))], f"{name}.")
    return [name, *(each.name for each in below)]


def loaded_by(names):
    code = f"import sys, {', '.join(names)}; print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return set(run.stdout.split())


def test_workers_the_wrapper_and_the_commands_start_without_tensorflow():
    packages = ("vocab", "runtime", "es", "llvm", "clrs", "cli", "envs")
    names = [name for package in packages for name in modules(f"tfops.{package}")]
    names.remove("tfops.clrs.datasets")  # It loads only when `dataset` is called.
    assert "tensorflow" not in loaded_by(["tfops", "tfops.data", "tfops.sklearn", *names])


def test_keras_users_do_not_need_tf_agents():
    names = [*modules("tfops.layers"), *modules("tfops.export"), "tfops.feature_ops"]
    assert not {"tf_agents", "sklearn"} & loaded_by(names)


def imported_in(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("package, users", [("llvm", {"llvm", "cli"}), ("clrs", {"clrs"})])
def test_the_library_does_not_depend_on_its_users(package, users):
    found = {
        path.relative_to(ROOT).parts[0]
        for path in [*ROOT.rglob("*.py"), *(ROOT / "layers").rglob("*.py")]
        if any(f"{name}.".startswith(f"tfops.{package}.") for name in imported_in(path))
    }
    assert found == users


@pytest.mark.parametrize("name", PUBLIC)
def test_every_listed_name_exists(name):
    module = importlib.import_module(f"tfops.{name}")
    assert module.__all__ and all(hasattr(module, each) for each in module.__all__)
