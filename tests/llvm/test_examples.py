import doctest
import importlib

import pytest

PUBLIC = ["advisors", "channel", "compiling", "corpus", "environment", "recording", "worker"]


@pytest.mark.clang
@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstrings_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, tried = doctest.testmod(importlib.import_module(f"tfops.llvm.{name}"))
    assert tried and not failed
