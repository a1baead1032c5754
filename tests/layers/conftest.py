"""Where TensorFlow is not installed, only the files for other back ends are collected."""

import importlib.util
import os

# The tests compile hundreds of tiny programs, and run each only a few times.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")


def pytest_ignore_collect(collection_path):
    if importlib.util.find_spec("tensorflow") or not collection_path.match("test_*.py"):
        return None
    return None if "mark.backends" in collection_path.read_text() else True
