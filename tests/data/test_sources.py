"""Paths, globs, folders, and several files as one stream."""

import os
import subprocess
import sys

import pytest

from tfops import data


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        return name

    return write


def read(paths, **options):
    (batch,) = data.read(paths, **options)
    return {name: column.tolist() for name, column in batch.items()}


@pytest.mark.parametrize("name", ["run(1)/a.csv", "c++/a.csv", "a[1].csv", "größe */a?.csv"])
def test_a_path_that_exists_is_no_pattern(write, name):
    write("a1.csv", "x\n0\n")
    assert read(write(name, "x\n1\n")) == {"x": [1]}


def test_globs_and_folders_are_read_in_name_order(write):
    for name, value in [("b.csv", 2), ("a.csv", 1), ("more/c.csv", 3), (".old/d.csv", 4)]:
        write(f"run[1]/{name}", f"x\n{value}\n")
    assert read("run[1]/*.csv") == {"x": [1, 2]}
    assert read("run[1]/**/*.csv") == read("run[1]") == {"x": [1, 2, 3]}


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ("absent.csv", "No file matches absent.csv"),
        ("*.tsv", r"No file matches \*.tsv"),
        ("notes", "notes holds no data files"),
        ("notes/a.docx", "a.docx names no format.*--format"),
        ([], "at least one file"),
        ([1], "Received int"),
    ],
)
def test_a_bad_path_fails_before_any_reading(write, paths, message):
    write("notes/a.docx", "x")
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        data.read(paths)


def test_files_of_any_format_join_by_column_name(write):
    paths = [
        write("a.csv", "x,y,z\n1,,a\n"),
        write("b.tsv", "Y\tX\tz\n2\t2.5\t7\n"),
        write("c.jsonl", '{"x": 3, "y": null}'),
    ]
    with pytest.warns(UserWarning, match="Skipped column 'z' of a.csv"):
        assert read(paths) == {"x": [1, 2.5, 3], "y": [None, 2, None]}


def test_only_batches_with_gaps_are_masked(write):
    batches = data.read(write("a.csv", "x,y\n1,1\n,1\n"), batch_size=1)
    assert [type(batch["x"]).__name__ for batch in batches] == ["ndarray", "MaskedArray"]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("x\n1\n", "b.csv has no column 'y', which a.csv has"),
        ("x,y,z\n1,2,3\n", "b.csv has a column 'z' .*--columns"),
        ("x,y\n1,word\n", "b.csv, line 2: column 'y' holds numbers, but has 'word'"),
    ],
)
def test_files_that_disagree_are_both_named(write, second, message):
    with pytest.raises(ValueError, match=message):
        read([write("a.csv", "x,y\n1,2\n"), write("b.csv", second)])


@pytest.mark.parametrize(
    "option",
    [
        {"format": "xls"},
        {"separator": "::"},
        {"decimal": ";"},
        {"header_line": -1},
        {"encoding": "klingon"},
        {"columns": []},
    ],
)
def test_a_bad_option_is_named(write, option):
    with pytest.raises(ValueError, match=f"`{next(iter(option))}` must"):
        data.read(write("a.csv", "x\n1\n"), **option)


def test_a_pipe_is_read_once_and_refused_a_second_time():
    def piped(content, format):
        source, sink = os.pipe()
        os.write(sink, content)
        os.close(sink)
        with open(source):
            return read(f"/dev/fd/{source}", format=format)

    assert piped(b"x\n1\n", "csv") == {"x": [1]}
    with pytest.raises(ValueError, match="must be read twice here, which a pipe cannot be"):
        piped(b'{"x": 1}\n', "jsonl")


def test_importing_needs_numpy_alone():
    heavy = "{'tensorflow', 'pyarrow', 'google.protobuf'}"
    code = f"import sys, tfops.data; assert not {heavy} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
