import json
import shutil
import subprocess

import pytest
from click.testing import CliRunner

from tests.llvm import programs
from tfops.cli.main import main
from tfops.llvm import compiling, corpus, sizes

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


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def from_entry(tmp_path, command, **inputs):
    """The one module of a compile command, which must leave its build as it was."""
    (build := tmp_path / "build").mkdir()
    entries = [{"directory": str(build), "file": "a.c", "command": command}]
    inputs |= {"a.c": programs.CALLS, "compile_commands.json": json.dumps(entries)}
    for name, text in inputs.items():
        (build / name).write_text(text)
    before = files(build)
    result = tfops_corpus(build, tmp_path / "corpus")
    assert result.exit_code == 0, result.output
    (module,) = corpus.Corpus(tmp_path / "corpus")
    made = compiling.compile_module(module)
    assert files(build) == before
    return module, made


@pytest.mark.parametrize("compiler", ["aarch64-linux-gnu-clang", "/opt/aarch64-linux-gnu-gcc-12"])
def test_a_compilers_name_gives_the_target(tmp_path, compiler):
    _, made = from_entry(tmp_path, f"{compiler} -Oz -c a.c")
    assert made == programs.build(tmp_path, "a.c", programs.CALLS, "--target=aarch64-linux-gnu")


@pytest.mark.parametrize(
    "words",
    [
        "@more a.c",
        "--save-temps a.c",
        "-save-temps=obj -MJ a.json --serialize-diagnostics a.dia -fstack-usage -ftime-trace a.c",
        "-foptimization-record-file=a.yaml a.c",
        "-Werror -Wlogical-op -finline-limit=9 -fconserve-stack -mindirect-branch=thunk a.c",
        "-- a.c",
    ],
)
def test_an_entry_gives_the_builds_code_and_writes_nothing(tmp_path, words):
    module, made = from_entry(tmp_path, f"cc -Oz -c {words}", more="-MD -MF a.d -o first.o")
    assert module.name == ("first" if "@" in words else "a")
    assert sizes.measure(made) == sizes.measure(programs.build(tmp_path, "a.c", programs.CALLS))


@pytest.mark.parametrize("flags", ["-flto", "-flto=thin -fwhole-program-vtables"])
def test_an_lto_entry_stays_one_module_of_an_lto_build(tmp_path, flags):
    module, _ = from_entry(tmp_path, "clang -Oz -c a.c @more", more=flags)
    assert module.build.lto == ("thin" if "thin" in flags else "full")


def test_files_that_the_front_end_read_may_go_and_a_profile_gets_a_notice(tmp_path, caplog):
    (build := tmp_path / "build").mkdir()
    inputs = {"map.yaml": '{"version": 0, "roots": []}', "quiet.txt": "[unused]\nsrc:x\n"}
    inputs |= {"s.prof": "entry:9:1\n 1: 1\n", "i.txt": ":ir\nother\n1\n1\n1\n"}
    for name, text in inputs.items():
        (build / name).write_text(text)
    subprocess.run(
        ["llvm-profdata-22", "merge", "i.txt", "-o", "i.profdata"], cwd=build, check=True
    )
    flags = {"a": "-ivfsoverlay map.yaml --warning-suppression-mappings=quiet.txt"}
    flags |= {"b": "-fprofile-use=i.profdata", "c": "-fprofile-sample-use=s.prof"}
    for name, words in flags.items():
        programs.build(build, f"{name}.c", programs.CALLS, *words.split(), *programs.EMBED)
    assert f"profile {build}/s.prof" in tfops_corpus(build, tmp_path / "corpus").stderr
    shutil.rmtree(build)
    made = [compiling.compile_module(module) for module in corpus.Corpus(tmp_path / "corpus")]
    assert made[0] == programs.build(tmp_path, "a.c", programs.CALLS) and all(made)
    assert "i.profdata' is gone" in caplog.text and "s.prof' is gone" in caplog.text


@pytest.mark.parametrize("mode", ["qc", "qcT"])
def test_an_archive_gives_each_member_once(tmp_path, mode):
    names = ["one/a", "two/a", "a_name_of_more_than_15_letters", "loose"]
    for number, name in enumerate(names):
        folder = tmp_path / ("build" if name == "loose" else "gone")
        programs.build(folder, f"{name}.c", f"int f{number};", *programs.EMBED)
    objects = [*(f"../gone/{name}.o" for name in names[:3]), "loose.o"]
    subprocess.run(["ar", mode, "libt.a", *objects], cwd=tmp_path / "build", check=True)
    (tmp_path / "build/cut.a").write_bytes((tmp_path / "build/libt.a").read_bytes()[:40])
    result = tfops_corpus(tmp_path / "build", tmp_path / "corpus")
    assert "Skipped cut.a: it is not a whole archive" in result.stderr
    assert [module.name for module in corpus.Corpus(tmp_path / "corpus")] == [
        *(f"libt-members/{name}" for name in ("a", "a_", names[2])),
        "loose",
    ]


def test_a_corpus_is_copied_with_its_override_and_is_unchanged_as_its_own_output(tmp_path):
    first = programs.write_corpus(tmp_path / "first", calls=programs.CALLS)
    description = {"modules": ["calls"], "global_command_override": ["-Oz"]}
    (first / "corpus_description.json").write_text(json.dumps(description))
    (first / "calls.cmd").unlink()
    before = files(first)
    assert tfops_corpus(first, first).exit_code == 0 and files(first) == before
    assert tfops_corpus(first, tmp_path / "second").exit_code == 0
    assert [module.orig_options for module in corpus.Corpus(tmp_path / "second")] == [("-Oz",)]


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
