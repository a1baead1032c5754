import json
import subprocess

import pytest
from click.testing import CliRunner

from tests.llvm import programs
from tfops.cli.main import main
from tfops.llvm import compiling, corpus

pytestmark = pytest.mark.clang


def tfops_corpus(build, out, *options):
    return CliRunner().invoke(main, ["corpus", str(build), "--out", str(out), *options])


def test_each_unusable_object_is_named_with_its_reason(tmp_path):
    build = tmp_path / "build"
    whole = programs.build(build, "src/good.c", programs.CALLS, *programs.EMBED)
    programs.build(build, "debug.c", programs.NO_CALLS, "-O0", *programs.EMBED)
    programs.build(build, "plain.c", programs.NO_CALLS)
    programs.build(build, "lto.c", programs.NO_CALLS, "-flto")
    programs.build(build, "late.c", programs.NO_CALLS, "-fembed-bitcode=all")
    subprocess.run(["ld", "-r", "src/good.o", "debug.o", "-o", "joined.o"], cwd=build, check=True)
    (build / "cut.o").write_bytes(whole[:-200])
    (build / "empty.o").touch()
    result = tfops_corpus(build, tmp_path / "corpus", "--json")
    reasons = {each["name"]: each["reason"] for each in json.loads(result.stdout)["skipped"]}
    expected = {
        "plain.o": "no embedded bitcode",
        "lto.o": "LTO",
        "late.o": "already optimized",
        "joined.o": "partial link",
        "cut.o": "not a whole ELF object",
        "empty.o": "not a whole ELF object",
    }
    assert reasons.keys() == expected.keys()
    for name, reason in expected.items():
        assert reason in reasons[name] and f"Skipped {name}: " in result.stderr
    assert "1 of 2 modules, such as debug, were not built with -Oz" in result.stderr
    assert [module.name for module in corpus.Corpus(tmp_path / "corpus")] == ["debug", "src/good"]


def test_compile_commands_are_run_again_without_touching_the_build(tmp_path):
    build = tmp_path / "the build"
    expected = programs.build(build, "a b.c", "#ifdef X\n" + programs.CALLS + "#endif", "-DX=1 2")
    (build / "box.c").write_text(programs.TEMPLATES)
    entries = [
        {"file": "a b.c", "command": 'ccache gcc -O2 "-DX=1 2" -MD -MF a.d -c "a b.c" -o "a b.o"'},
        {"file": "box.c", "arguments": ["g++", "-flto", "-c", "box.c", "-o", "obj/box.c.o"]},
        {"file": "gone.c", "command": "cc -c gone.c"},
    ]
    database = build / "compile_commands.json"
    database.write_text(json.dumps([{"directory": str(build), **entry} for entry in entries]))
    before = {path: path.read_bytes() for path in build.iterdir()}
    result = tfops_corpus(build, tmp_path / "corpus", "--flag=-Oz")
    modules = corpus.Corpus(tmp_path / "corpus")
    assert [module.name for module in modules] == ["a b", "obj/box.c"]
    assert compiling.compile_module(modules[0]) == expected
    assert "Skipped gone.o: " in result.stderr and "no such file" in result.stderr
    assert {path: path.read_bytes() for path in build.iterdir()} == before
    assert "2 of 2 modules" in tfops_corpus(database, tmp_path / "corpus").stderr


def test_a_corpus_is_checked_and_copied(tmp_path):
    first = programs.write_corpus(tmp_path / "first", calls=programs.CALLS)
    assert tfops_corpus(first, tmp_path / "second").exit_code == 0
    assert list(corpus.Corpus(tmp_path / "second")) == list(corpus.Corpus(first))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("notes.txt", "", "has no objects and no compile commands"),
        ("a.o", "text", "None of the 1 objects can be used. a.o: it is not"),
        ("compile_commands.json", "[{", "compile_commands.json is not valid JSON"),
        ("compile_commands.json", '[{"file": "a.c"}]', "Entry 1 of"),
    ],
)
def test_a_useless_build_is_an_error_that_keeps_the_old_corpus(tmp_path, name, content, message):
    old = programs.write_corpus(tmp_path / "corpus", calls=programs.CALLS)
    (tmp_path / "build").mkdir()
    (tmp_path / "build" / name).write_text(content)
    result = tfops_corpus(tmp_path / "build", old)
    assert result.exit_code == 1 and message in result.stderr.splitlines()[-1]
    assert [module.name for module in corpus.Corpus(old)] == ["calls"]
