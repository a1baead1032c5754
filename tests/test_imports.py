"""What each package loads, in a fresh process. pyproject.toml has the order of the packages."""

import pkgutil
import subprocess
import sys
from pathlib import Path

import tfops

ROOT = Path(tfops.__file__).parent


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
    packages = ("vocab", "runtime", "codegen", "es", "llvm", "clrs", "cli", "envs")
    names = [name for package in packages for name in modules(f"tfops.{package}")]
    names.remove("tfops.clrs.datasets")  # It loads only when `dataset` is called.
    names.remove("tfops.llvm.optimize.learning")  # It loads once a run has begun.
    assert "tensorflow" not in loaded_by(["tfops", "tfops.data", "tfops.sklearn", *names])


def test_keras_users_do_not_need_tf_agents():
    names = [*modules("tfops.layers"), *modules("tfops.export"), "tfops.feature_ops"]
    names.remove("tfops.layers.backend.torch")  # It loads only under that back end.
    assert not {"tf_agents", "sklearn"} & loaded_by(names)
