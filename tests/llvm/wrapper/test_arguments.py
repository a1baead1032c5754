import pytest

from tfops.llvm import builds, clang
from tfops.llvm.wrapper import arguments


@pytest.mark.parametrize(
    ("command", "level"),
    [
        ("-c a.c", "0"),
        ("-O2 -c a.c -Oz", "z"),
        ("-Oz -c a.c -Os", "s"),
        ("-Oz -O", "1"),
        ("-Oz -ObjC -o -O2 -Xlinker -O1 -Xlinker -E", "z"),
        ("-Oz -MD -MF a.d -c a.c", "z"),
    ],
)
def test_the_last_level_counts(command, level):
    assert builds.Build(command.split()).level == level
    assert arguments.is_certain(command.split()) or "-ObjC" in command


@pytest.mark.clang
@pytest.mark.parametrize(("action", "applies"), [("-c", True), ("-E", False)])
def test_a_command_that_makes_no_code_has_no_level(action, applies):
    request = arguments.Request(clang.find(), [clang.find()], ["-Oz", action, "a.c"], ["z"])
    assert (request.at_level, request.jobs) == (applies, [])


@pytest.mark.parametrize(
    "words",
    [
        "--optimize=3",
        "-- -O2",
        "--config x",
        "-Xclang -O2",
        "-Wp,-O2",
        "-z -O2",
        "-u -E",
        "@no",
    ],
)
def test_words_that_may_hide_the_level_are_left_to_the_driver(words):
    assert not arguments.is_certain(["-Oz", *words.split()])


def test_response_files_nest_and_quote(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "outer").write_text('@inner @outer @absent "-DX=a -O2" -o "it\'s a.o"\r\n')
    (tmp_path / "inner").write_text("\ufeff-O1 #x '-O'z")
    build = builds.Build(arguments.expand(["-O3", "@outer"]))
    assert (build.level, build.values["-o"]) == ("z", "it's a.o")
