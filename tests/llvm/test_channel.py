import os
import subprocess
import sys
import time

import psutil
import pytest

from tests.llvm import programs
from tfops.llvm import channel, compiling, corpus

pytestmark = pytest.mark.clang

COMMAND = ["clang-22", "-Oz", "-c", "-x", "c", "-", "-o", "-"]


def start(source, *flags, **options):
    return channel.Channel([*COMMAND, *flags], stdin=source.encode(), name="m", **options)


def compilers():
    return [child for child in psutil.Process().children() if "clang" in child.name()]


def test_observations_hold_the_features_by_name():
    seen = []
    with start(programs.CALLS) as compiler:
        for observation in compiler:
            values = compiler.header.unpack(observation)
            seen.append((*values["callee_users"], *values["inlining_default"]))
            compiler.reply(0)
        assert compiler.finish().startswith(b"\x7fELF")
    assert seen == [(1, 1), (2, 0), (2, 0)]
    assert compiler.header.advice.name == "inlining_decision"


@pytest.mark.parametrize(("advice", "kept"), [(0, True), (1, False)])
def test_replies_decide_what_is_inlined(advice, kept):
    with start(programs.CALLS) as compiler:
        assert compiler.answer(lambda header: lambda observation: advice) == 3
        result = compiler.finish()
    assert (b"once" in result, b"twice" in result) == (kept, kept)


def test_a_compiler_that_asks_nothing_finishes():
    with start(programs.CALLS, "-O0") as compiler:
        assert list(compiler) == []
        assert compiler.finish().startswith(b"\x7fELF")


def test_a_compiler_that_dies_before_it_opens_the_channel_is_reported():
    with start("int broken(") as compiler:
        assert list(compiler) == []
        with pytest.raises(channel.CompileError, match="on m with exit status 1: .*error: exp"):
            compiler.finish()


def test_a_compiler_that_dies_while_it_awaits_a_reply_is_reported():
    with start(programs.CALLS) as compiler:
        next(compiler)
        (process,) = compilers()
        process.kill()
        assert programs.survivors([process]) == []
        compiler.reply(1)
        with pytest.raises(channel.CompileError, match="signal 9"):
            compiler.finish()


def test_more_diagnostics_than_a_pipe_holds_block_nothing():
    with start(f"#warning {'w' * 200_000}\n{programs.CALLS}") as compiler:
        assert compiler.answer(channel.default_advisor) == 3
        compiler.finish()
    assert "w" * 200_000 in compiler.diagnostics


def test_a_hung_compiler_is_ended_at_the_time_limit(tmp_path):
    os.mkfifo(tmp_path / "never.h")
    with start(f'#include "{tmp_path}/never.h"', timeout=0.2) as compiler:
        with pytest.raises(channel.CompileError, match="more than 0.2 s on m"):
            next(compiler)
        assert compilers() == []


def test_time_spent_on_a_reply_is_not_the_compilers(monkeypatch):
    with start(programs.CALLS, timeout=600) as compiler:
        next(compiler)
        clock = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: clock() + 10_000)
        compiler.reply(0)
        assert compiler.answer(channel.default_advisor) == 2


def test_leaving_early_reaps_the_compiler_and_closes_every_file():
    before = os.listdir("/proc/self/fd")
    with pytest.raises(KeyboardInterrupt), start(programs.CALLS) as compiler:
        next(compiler)
        raise KeyboardInterrupt
    with pytest.raises(FileNotFoundError):
        channel.Channel(["no-such-compiler"])
    assert compilers() == []
    assert os.listdir("/proc/self/fd") == before


def test_sigkill_in_mid_decision_takes_the_driver_and_its_compiler_too():
    script = f"""
from tfops.llvm import channel
compiler = channel.Channel({[*COMMAND, "-fno-integrated-cc1"]}, stdin={programs.CALLS.encode()})
next(compiler)
print("asked", flush=True)
input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as owner:
        assert owner.stdout.readline() == b"asked\n"
        descendants = psutil.Process(owner.pid).children(recursive=True)
        owner.kill()
    assert len(descendants) == 2
    assert programs.survivors(descendants) == []


@pytest.mark.parametrize(
    ("name", "source", "flags"),
    [
        ("a.c", programs.CALLS, ("-g", "-MD", "-fPIC")),
        ("b.cc", programs.TEMPLATES, ("-ffunction-sections", "-fdata-sections")),
    ],
    ids=["C", "C++"],
)
def test_a_module_compiles_to_the_object_of_its_build(tmp_path, monkeypatch, name, source, flags):
    flags = (*flags, "-fdebug-compilation-dir=.")
    expected = programs.build(tmp_path / "build", name, source, *flags)
    module = programs.module(source, *flags, name=name)
    monkeypatch.chdir(tmp_path)
    assert compiling.compile_module(module) == expected
    assert compiling.compile_module(module, channel.default_advisor) == expected
    assert os.listdir(tmp_path) == ["build"]


def test_a_thinlto_module_is_compiled_with_its_index(tmp_path):
    programs.build(tmp_path, "a.c", programs.CALLS, "-flto=thin", "-fPIC")
    link = ["clang-22", "-shared", "-flto=thin", "-fuse-ld=lld", "-Wl,--thinlto-index-only", "a.o"]
    subprocess.run(link, cwd=tmp_path, check=True)
    bitcode, index = ((tmp_path / name).read_bytes() for name in ("a.o", "a.o.thinlto.bc"))
    module = corpus.LoadedModuleSpec("a", bitcode, index, ("-Oz", "-fPIC", "-c"))
    assert b"twice" not in compiling.compile_module(module, lambda header: lambda _: 1)
    with pytest.raises(channel.CompileError):
        compiling.compile_module(corpus.LoadedModuleSpec("a", bitcode, b"junk", ("-Oz",)))
