import json
import subprocess

import pytest

from tests.llvm import policies, programs
from tfops.llvm import corpus, linking, sizes

pytestmark = pytest.mark.clang

SOURCES = {"calls": programs.CALLS, "alone": programs.NO_CALLS}


@pytest.fixture
def folder(tmp_path):
    modules = [programs.module(text, "-fPIC", name=f"{n}.c") for n, text in SOURCES.items()]
    corpus.write(tmp_path / "corpus", modules)
    policies.saved(policies.inline_if_above("callee_users", -1), tmp_path / "always")
    return tmp_path


def text_of_a_real_library(folder, *flags):
    for name, text in SOURCES.items():
        programs.build(folder, f"{name}.c", text, "-fPIC", *linking.SECTION_FLAGS, *flags)
    link = "clang-22 -shared -nostdlib -Wl,--gc-sections alone.o calls.o -o real.so"
    subprocess.run(link.split(), cwd=folder, check=True)
    return sizes.section_bytes(folder / "real.so").text


def test_both_sides_match_real_builds_and_the_regression_is_named(folder, tfops_cli):
    report = json.loads(tfops_cli("evaluate", "always", "corpus", "--json", cwd=folder).stdout)
    assert report["baseline_text_bytes"] == text_of_a_real_library(folder)
    forced = ("-mllvm", "-inline-threshold=100000")
    assert report["policy_text_bytes"] == text_of_a_real_library(folder, *forced)
    assert report["policy_bytes"] > report["baseline_bytes"] > report["baseline_text_bytes"]
    assert [module["name"] for module in report["worst"]] == ["calls"]
    assert [module["name"] for module in report["modules"]] == ["calls", "alone"]


def test_the_default_changes_nothing_and_a_table_json_and_plot_are_written(folder, tfops_cli):
    run = tfops_cli("evaluate", "default", "corpus", "--modules", cwd=folder)
    assert "0 shrank and 0 grew" in run.stdout and "alone" in run.stdout
    report = json.loads((folder / "tfops-evaluation/evaluation.json").read_text())
    assert report["policy_bytes"] == report["baseline_bytes"]
    assert (folder / "tfops-evaluation/evaluation.png").read_bytes()[:4] == b"\x89PNG"


def test_a_module_that_fails_is_named_and_left_out_of_both_sides(folder, tfops_cli):
    (folder / "corpus/calls.bc").write_bytes(b"BC\xc0\xde cut short")
    run = tfops_cli("evaluate", "always", "corpus", "--json", cwd=folder)
    report = json.loads(run.stdout)
    assert "calls" in run.stderr and len(report["failures"]) == 1
    assert report["policy_bytes"] == report["baseline_bytes"]


def test_a_missing_policy_is_one_line(folder, tfops_cli):
    run = tfops_cli("evaluate", "nowhere", "corpus", cwd=folder)
    assert run.returncode == 1 and run.stderr.count("\n") == 1 and "nowhere" in run.stderr
