import gzip
import json
import os

import numpy as np
import pytest
from click.testing import CliRunner

from tfops import data, vocab
from tfops.cli.main import main


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"{x},{x // 8},town{x}\n" for x in range(1, 9))
    (tmp_path / "t.csv").write_text("x,rare,city\n" + rows)


def fit(*arguments):
    return CliRunner().invoke(main, ["fit", *arguments], catch_exceptions=False)


def test_it_writes_the_vocabulary_and_says_what_it_found():
    result = fit("t.csv", "--out", "c++", "--num-quantiles", "4")
    assert result.exit_code == 0
    assert vocab.load("c++")["x"].edges.tolist() == [2.75, 4.5, 6.25]
    assert vocab.load("c++").words["city"].distinct == 8
    assert "Warning: rare: The edges cannot tell 0 from 1" in result.stdout
    assert result.stdout.endswith("Wrote 3 features to c++\n")


@pytest.mark.parametrize(
    ("options", "names"),
    [
        (["--columns", "x"], ["x"]),
        (["--columns", "x, rare"], ["rare", "x"]),
        (["--exclude", "x", "--exclude", "city"], ["rare"]),
    ],
)
def test_columns_are_chosen_or_excluded(options, names):
    result = fit("t.csv", "--out", "v", "--json", *options)
    assert [each["name"] for each in json.loads(result.stdout)["features"]] == names
    assert list(vocab.load("v")) == names


def test_reading_options_and_distinct_reach_the_fit(tmp_path):
    (tmp_path / "t.dat").write_bytes("Title\nö, m;b\n1,5;0\n1,5;0\n?!;0\n2,5;0\n".encode("cp1252"))
    options = (
        "--format csv --separator ; --decimal , --header-line 2 --encoding cp1252 --missing ?!"
    )
    options += " --distinct --num-quantiles 2 --out v"
    result = fit("t.dat", *options.split(), "--columns", '"ö, m"')
    assert result.exit_code == 0, result.output
    found = vocab.load("v")["ö, m"]
    assert (found.edges.tolist(), found.count, found.missing) == ([2], 3, 1)


def test_the_real_command_spreads_files_over_processes(tfops_cli):
    for index in range(2):
        data.write_episodes(f"{index}.tfrecord.gz", [{"x": np.arange(1, 5) + 4 * index}])
    result = tfops_cli("fit", "*.tfrecord.gz", "--out", "v", "--num-quantiles", 4, "--workers", 2)
    assert (result.returncode, result.stderr) == (0, "")
    assert vocab.load("v")["x"].edges.tolist() == [2.75, 4.5, 6.25]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["empty.csv"], "empty.csv"),
        (["header.csv"], "header.csv"),
        (["empty.tfrecord"], "empty.tfrecord"),
        (["whole.tfrecord", "cut.tfrecord"], "cut.tfrecord"),
        (["cut.tfrecord.gz"], "cut.tfrecord.gz"),
        (["absent.csv"], "absent.csv"),
        (["t.csv", "--kind", "city=number"], "'city'"),
        (["t.csv", "--columns", "rear"], "'rare'"),
        (["t.csv", "--num-quantiles", "1"], "`num_quantiles` must be an integer from 2"),
        (["t.csv", "--workers", "0"], "--workers"),
    ],
)
def test_bad_input_is_one_line_and_the_older_vocabulary_stays(tmp_path, arguments, cause):
    data.write_episodes("whole.tfrecord", [{"x": np.arange(100)}])
    whole = (tmp_path / "whole.tfrecord").read_bytes()
    files = {"empty.csv": b"", "header.csv": b"x,y\n", "empty.tfrecord": b""}
    files |= {"cut.tfrecord": whole[:-9], "cut.tfrecord.gz": gzip.compress(whole)[:-20]}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    older = vocab.fit({"old": [1, 2]})
    older.save("v")

    result = fit(*arguments, "--out", "v")
    assert result.exit_code != 0
    (error,) = result.stderr.splitlines()
    assert error.startswith("Error: ") and cause in error
    assert vocab.load("v") == older


def test_words_and_dates_are_fitted_and_reported(tmp_path):
    (tmp_path / "t.csv").write_text(
        "city,sold\nOslo,01/03/2024\nLima,15/03/2024\nOslo,\n,\nOslo,\n"
    )
    lines = [" ".join(line.split()) for line in fit("t.csv", "--out", "v").stdout.splitlines()]
    assert "city 4 0.0% 2 Oslo 75.0%, Lima 25.0%" in lines
    assert "sold 2 50.0% 2024-03-01 2024-03-15 2 weeks" in lines
    report = json.loads(fit("t.csv", "--out", "v", "--json").stdout)
    assert (report["features"], report["words"][0]["commonest"][0]) == ([], ["Oslo", 0.75])
    assert vocab.load("v").dates["sold"].day_first is True


def test_the_numbers_are_still_the_columns_that_data_read_gives(tmp_path):
    (tmp_path / "t.csv").write_text("x,zip,day,city\n1,01234,01/02/2024,a\n2,90210,02/03/2024,b\n")
    result = fit("t.csv", "--out", "v")
    assert (list(vocab.load("v")), list(vocab.load("v").words)) == (["x", "zip"], ["city"])
    assert "--kind zip=word" in result.stderr and "--day-first" in result.stderr
    fit("t.csv", "--out", "v", "--kind", "zip=word", "--month-first")
    fitted = vocab.load("v")
    assert (list(fitted), fitted.words["zip"].values) == (["x"], ("01234", "90210"))
    assert fitted.dates["day"].resolution == 32 * 86_400


def test_a_pipe_gives_what_its_file_gives(tmp_path):
    reader, writer = os.pipe()
    os.write(writer, (tmp_path / "t.csv").read_bytes())
    os.close(writer)
    fit(f"/dev/fd/{reader}", "--format", "csv", "--out", "v")
    os.close(reader)
    assert vocab.load("v") == vocab.fit_table("t.csv")


def test_the_options_for_a_cells_meaning_reach_the_schema(tmp_path):
    (tmp_path / "t.csv").write_text(
        "x,region,born,opens\n1,NA,55-07-16,9:30\n2,EU,24-03-13,10:00\n"
    )
    options = "--no-default-missing --year-first --last-year 2025 --out v"
    assert "Read as times of day: opens" in fit("t.csv", *options.split()).stdout
    record = {"x": 1, "region": "NA", "born": "70-01-02", "opens": "0:01"}
    assert vocab.load("v").schema.record(record) == {**record, "born": 86_400, "opens": 60}
