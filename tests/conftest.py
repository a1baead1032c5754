"""Settings for every test: the Keras in use, seeded randomness, and the clang marker."""

import gc
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import hypothesis
import numpy as np
import pytest

WANTS_LEGACY_KERAS = os.environ.setdefault("TF_USE_LEGACY_KERAS", "1") == "1"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Tests call tfops and tfops-cc by name, whether or not the environment is activated.
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="for all that a test leaves unseeded")


def start_generators(config):
    """Keras draws first weights and shuffles from these, unless it is given a seed."""
    seed = config.option.seed
    random.seed(seed)
    np.random.seed(seed)
    if tensorflow := sys.modules.get("tensorflow"):
        tensorflow.random.set_seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(request):
    """A shared fixture is the same, whichever test is the first to ask for it."""
    start_generators(request.config)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item):
    start_generators(item.config)


def pytest_ignore_collect(collection_path, config):
    """Another Keras or back end gets only the files that have its mark.

    The others may need TensorFlow, or import `tfops.agents`, which would select legacy Keras.
    """
    mark = config.option.markexpr
    if mark not in ("both_keras", "backends"):
        return None
    files = collection_path.rglob("test_*.py") if collection_path.is_dir() else [collection_path]
    return None if any(f"mark.{mark}".encode() in file.read_bytes() for file in files) else True


def pytest_collection_modifyitems(items):
    if shutil.which("clang-22") or os.environ.get("TFOPS_REQUIRE_CLANG"):
        return
    for item in items:
        if item.get_closest_marker("clang"):
            item.add_marker(pytest.mark.skip(reason="compiler tests need clang-22"))


def pytest_collection_finish():
    """TensorFlow's modules hold a million objects, which each garbage collection would scan."""
    gc.freeze()


@pytest.fixture(autouse=True)
def the_keras_that_was_asked_for():
    yield
    if framework := sys.modules.get("tfops.layers.backend.framework"):
        assert framework.IS_LEGACY_KERAS == WANTS_LEGACY_KERAS


@pytest.fixture(scope="session")
def testdata():
    return Path(__file__).parent.parent / "testdata"


@pytest.fixture(scope="session")
def tfops_cli():
    """Runs the real command in its own process."""

    def run(*args, **options):
        command = [sys.executable, "-m", "tfops", *map(str, args)]
        return subprocess.run(command, capture_output=True, text=True, timeout=900, **options)

    return run


@pytest.fixture(scope="session")
def cluster():
    """A real Dask scheduler and two workers, each in its own process, on loopback."""
    from benchmarks.loopback_cluster import loopback_cluster

    with loopback_cluster(workers=2) as started:
        yield started
