"""Where TensorFlow is not installed, only the files for other back ends are collected."""

import importlib.util


def pytest_ignore_collect(collection_path):
    if importlib.util.find_spec("tensorflow") or not collection_path.match("test_*.py"):
        return None
    return None if "mark.backends" in collection_path.read_text() else True
