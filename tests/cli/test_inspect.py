import json

import numpy as np
import pytest
from click.testing import CliRunner

from tfops import vocab
from tfops.cli.main import main


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    vocab.fit({"a": [1, 2, 3, 4], "b": [1, 2, 3, 4]}, 4).save("v")
    (tmp_path / "1.csv").write_text("a,b,label\n1,3,0\n2,4,1\n")
    (tmp_path / "2.csv").write_text("a,b,label\n3,5,0\n4,6,1\n")


def inspect(*arguments):
    return CliRunner().invoke(main, ["inspect", *map(str, arguments)], catch_exceptions=False)


def rows(result):
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


def test_a_row_for_each_feature_and_a_line_for_each_warning():
    vocab.fit({"x": np.concatenate([np.zeros(1_000_000), np.arange(1, 11)])}).save("zeros")
    result = inspect("zeros")
    assert result.exit_code == 0
    assert "x 1,000,010 0.0% 0 10 1 of 999 99.9%" in rows(result)
    assert "Warning: x: The edges cannot tell 1 from 10" in result.stdout


def test_a_plain_folder_shows_what_its_edges_tell(testdata):
    assert "edge_count - - 2 51 7 of 9 22.2%" in rows(inspect(testdata))


def test_against_takes_several_files_and_ranks_by_drift():
    result = inspect("v", "--against", "1.csv", "2.csv")
    lines = rows(result)
    assert lines.index("b 0.500 at 2 4 0.0% 50.0%") + 1 == lines.index("a 0.000 - 4 0.0% 0.0%")
    assert "In the data but not in the vocabulary: label" in lines
    assert result.exit_code == 0


def test_max_drift_sets_the_status_and_the_reports_are_still_written(tmp_path):
    assert inspect("v", "--against", "*.csv", "--max-drift", 0.5).exit_code == 0
    assert inspect("v", "--against", "*.csv", "--max-drift", 0, "--exclude", "b").exit_code == 0
    result = inspect("v", "--against", "*.csv", "--max-drift", 0.4, "--json", "--html", "o/p.html")
    assert result.exit_code == 1
    assert result.stderr.endswith("Error: Drift is above 0.4 in b (0.500).\n")
    assert json.loads(result.stdout)["over_max_drift"] == ["b"]
    assert (tmp_path / "o/p.html").read_text().count("<svg") == 2


def test_a_feature_that_the_data_lacks_fails_the_check(tmp_path):
    (tmp_path / "3.csv").write_text("a\n1\n2\n3\n4\n")
    result = inspect("v", "--against", "3.csv", "--max-drift", 0.9)
    assert result.exit_code == 1
    assert "b 1.000 absent from the data 0 - -" in rows(result)


def test_names_are_text_in_the_terminal():
    vocab.fit({"[bold]x[/red]": [1], "\x1b[2Jy": [1]}).save("odd")
    shown = inspect("odd").stdout
    assert "[bold]x[/red]" in shown and "\\x1b[2Jy" in shown and "\x1b" not in shown


def test_json_is_strict_and_an_edit_is_a_notice(tmp_path):
    vocab.fit({"a": [1, np.inf], "b": [1]}).save("v")
    (tmp_path / "v/b.buckets").write_text("5\n")
    result = inspect("v", "--json")
    features = json.loads(result.stdout, parse_constant=pytest.fail)["features"]
    assert [each["max"] for each in features] == ["inf", 5]
    assert result.stderr.startswith("v/b.buckets has changed")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent"], "absent does not exist"),
        (["1.csv"], "A vocabulary is a folder"),
        (["v", "1.csv"], "data after --against"),
        (["v", "--max-drift", "0.1"], "add --against"),
        (["v", "--against", "1.csv", "--max-drift", "nan"], "must be 0 or more"),
        (["v", "--columns", "aa"], "The nearest is 'a'"),
    ],
)
def test_bad_input_is_one_line(arguments, cause):
    result = inspect(*arguments)
    assert result.exit_code != 0
    assert result.stderr.count("\n") == 1 and cause in result.stderr


@pytest.fixture
def homes(tmp_path):
    sold = ["13/01/2024", "14/01/2024", "15/01/2024", "16/01/2024"]
    vocab.fit_table({"zip": ["01", "01", "02", "02"], "sold": sold}).save("v")
    # Alone, these would be read as numbers, and as dates whose order is unknown.
    (tmp_path / "new.csv").write_text("zip,sold\n01,01/02/2024\n" + "77,02/02/2024\n" * 3)


def test_new_rows_are_read_as_the_fitted_ones_and_unseen_words_are_named(homes, tmp_path):
    result = inspect("v", "--against", "new.csv", "--html", "p.html")
    assert "zip 0.750 at '02' 4 0.0% - 75.0%" in rows(result)
    assert "sold 1.000 at 2024-01-16 4 0.0% 100.0% -" in rows(result)
    assert "zip: 75.0% of the new words are unseen, such as '77'." in rows(result)
    page = (tmp_path / "p.html").read_text()
    assert "75.0% of the new words are unseen" in page and "From 2024-01-13 to 2024-01-16" in page
    words = json.loads(inspect("v", "--against", "new.csv", "--json").stdout)["drift"][1]
    assert (words["kind"], words["unseen_share"], words["unseen"]) == ("word", 0.75, ["77"])


def test_later_dates_fail_max_drift_only_if_they_are_named(homes):
    check = "v", "--against", "new.csv", "--max-drift"
    assert inspect(*check, 0.8).exit_code == 0
    assert "in sold (1.000)" in inspect(*check, 0.8, "--columns", "sold").stderr
    assert "in zip (0.750)" in inspect(*check, 0.7).stderr


def test_a_trained_models_folder_is_inspected_by_the_rules_of_its_vocabulary(tmp_path):
    (tmp_path / "old.csv").write_text("a;b\n1.000,5;1\n2.400;2\n-999;3\n")
    vocab.fit_table("old.csv", missing=["-999"]).save("model/vocab")
    (tmp_path / "new.csv").write_text("a;b\n-999,0;1\n2.400;2\n1000,5;3\n")
    assert "a 0.000 - 2 33.3% 0.0%" in rows(inspect("model", "--against", "new.csv"))
