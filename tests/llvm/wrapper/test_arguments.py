import pytest

from tfops.llvm.wrapper.arguments import Request


@pytest.mark.parametrize(
    ("command", "level"),
    [
        ("-c a.c", "0"),
        ("-O2 -c a.c -Oz", "z"),
        ("-Oz -c a.c -Os", "s"),
        ("-Oz -O", "1"),
        ("-Oz -ObjC -o -O2 -Xlinker -O1 -Xlinker -E", "z"),
        ("-Oz -E a.c", None),
        ("-Oz -MD -MF a.d -c a.c", "z"),
    ],
)
def test_the_last_level_counts(command, level):
    request = Request(command.split())
    assert request.level == level
    assert request.sure or "-ObjC" in command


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
    assert not Request(["-Oz", *words.split()]).sure


def test_response_files_nest_and_quote(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "outer").write_text('@inner @outer @absent "-DX=a -O2" -o "it\'s a.o"\r\n')
    (tmp_path / "inner").write_text("\ufeff-O1 #x '-O'z")
    request = Request(["-O3", "@outer"])
    assert (request.level, request.output) == ("z", "it's a.o")
