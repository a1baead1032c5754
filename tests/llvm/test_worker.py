import subprocess
import sys

import pytest

from tests.llvm import policies, programs
from tfops.llvm import linking, sizes
from tfops.llvm.worker import InliningWorker

pytestmark = pytest.mark.clang


def by_clang(folder, *flags):
    return programs.build(folder, "a.c", programs.CALLS, *linking.SECTION_FLAGS, *flags)


def test_none_is_clangs_own_size_and_modules_add_up(tmp_path):
    module = programs.module(programs.CALLS)
    assert InliningWorker().compile(None, [module] * 2) == 2 * sizes.object_bytes(
        by_clang(tmp_path)
    )


def test_the_parameters_that_are_sent_decide(tmp_path):
    never = policies.inline_if_above("callee_users", 1000)
    always = policies.inline_if_above("callee_users", -1)
    worker, modules = InliningWorker(never.to_bytes()), [programs.module(programs.CALLS)]
    forced = by_clang(tmp_path, "-mllvm", "-inline-threshold=100000")
    assert worker.compile(always.parameters.tobytes(), modules) == sizes.object_bytes(forced)
    assert worker.compile(never.parameters.tobytes(), modules) != sizes.object_bytes(forced)


def test_the_whole_corpus_counts_a_repeated_module_once():
    worker, module = InliningWorker(), programs.module(programs.TEMPLATES, name="a.cc")
    twice = worker.compile_corpus_and_evaluate([module] * 2, "index", "trace", None)
    assert twice < 1.1 * worker.compile(None, [module])


def test_parameters_without_a_policy_are_refused():
    with pytest.raises(ValueError, match="needs the policy"):
        InliningWorker().compile(bytes(8), [])


def test_workers_never_import_tensorflow(tmp_path):
    script = """
import sys
from tfops import runtime
from tfops.llvm import corpus, worker
from tfops.llvm.optimize import explorer
policy, modules = runtime.load("policy"), corpus.Corpus("corpus")
assert worker.InliningWorker(policy.to_bytes()).compile(policy.parameters.tobytes(), modules)
assert explorer.Explorer().survey(modules[0], policy.to_bytes(), 5, [0]).labels
assert "tensorflow" not in sys.modules
"""
    programs.write_corpus(tmp_path / "corpus", a=programs.CALLS)
    policies.saved(policies.inline_if_above("inlining_default", 0), tmp_path / "policy")
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
