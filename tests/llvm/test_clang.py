import os

import pytest

from tfops.llvm import cache, clang, decisions


def check(compiler, decision=decisions.INLINING_WITH_LINKAGE):
    clang.check(compiler, decision)


def compiler_with(folder, flags):
    script = folder / "clang-other"
    script.write_text(f'#!/bin/sh\necho >> {folder}/runs\nexec clang-22 "$@" {flags}\n')
    script.chmod(0o755)
    return str(script)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("TFOPS_CLANG", raising=False)


@pytest.mark.clang
def test_a_compiler_whose_default_is_always_zero_is_refused(tmp_path):
    with pytest.raises(RuntimeError, match="inlining_default.*LLVM 19.*clang-22"):
        check(
            compiler_with(
                tmp_path, "-mllvm -inline-instr-cost=99999 -mllvm -inline-threshold=-999999"
            )
        )


@pytest.mark.clang
def test_a_compiler_that_rejects_the_flags_is_refused(tmp_path):
    with pytest.raises(RuntimeError, match="has no inlining channel.*Unknown command line"):
        check(compiler_with(tmp_path, "-mllvm -no-such-option"))


@pytest.mark.clang
def test_a_compiler_that_drops_the_linkages_marks_is_refused_for_policies_that_need_them(tmp_path):
    compiler = compiler_with(tmp_path, "-mllvm -forceattrs-csv-path=/dev/null")
    check(compiler, decisions.INLINING)
    with pytest.raises(RuntimeError, match="does not hand back the cost multipliers"):
        check(compiler)


@pytest.mark.clang
def test_a_good_compiler_is_probed_once_across_processes(tmp_path):
    compiler = compiler_with(tmp_path, "")
    check(compiler)
    check(compiler)
    assert (tmp_path / "runs").read_text() == "\n"


def test_a_missing_compiler_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="apt-get install clang-22"):
        clang.find()
    monkeypatch.setenv("TFOPS_CLANG", "clang-99")
    with pytest.raises(FileNotFoundError, match="TFOPS_CLANG.*'clang-99'"):
        clang.find()


def test_the_wrapper_is_not_taken_for_clang(tmp_path, monkeypatch):
    for name in ("first/tfops-cc", "second/clang"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch(0o755)
    (tmp_path / "first/clang").symlink_to("tfops-cc")
    monkeypatch.setenv("PATH", f"{tmp_path}/first:{tmp_path}/second")
    assert clang.find() == f"{tmp_path}/second/clang"


def test_a_cache_that_others_can_write_to_is_passed_over(tmp_path):
    assert cache.folder() == f"{tmp_path}/cache/tfops/llvm-1"
    os.chmod(cache.folder(), 0o777)
    assert cache.folder() == f"/tmp/tfops-{os.geteuid()}-llvm-1"
