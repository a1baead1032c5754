import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from tfops.cli.main import main

ODD = "<b>$x$</b>"


def tfops(*words):
    return CliRunner().invoke(main, [str(word) for word in words])


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    debt = random.lognormal(8, 1, 400).round()
    rows = pd.DataFrame({"debt": debt, ODD: random.choice(["$a$", "_b", "<i>"], 400)})
    rows["left"] = np.where(debt + random.normal(0, 500, 400) > 4000, "yes", "no")
    rows["farewell"] = np.where(rows["left"] == "yes", random.random(400), np.nan)
    rows["id"] = random.permutation(400)
    rows[:200].to_csv("a.csv", index=False)
    rows[200:].to_csv("b.csv", index=False, sep=";")
    return rows


def test_a_table_becomes_an_export_a_vocabulary_and_a_report(table, tmp_path):
    run = tfops("train", "--table", "a.csv", "b.csv", "--label", "left", "--out", "m", "--json")
    assert run.exit_code == 0, run.output
    result = json.loads(run.stdout)
    assert (result["rows"], result["classes"], result["leaks"]) == (
        400,
        ["no", "yes"],
        ["farewell"],
    )
    assert "'farewell' alone gives the label away" in run.stderr
    assert "'id' looks like an ID" in run.stderr
    share = (table["left"] == "yes").mean()
    assert result["errors"]["constant"]["error_rate"] == pytest.approx(min(share, 1 - share))
    assert result["errors"]["model"]["error_rate"] < 0.02
    assert next(iter(result["importance"])) == "farewell"
    page = (tmp_path / "m/report.html").read_text()
    assert page.count("<img") == 4 and ODD not in page and "&lt;b&gt;$x$&lt;/b&gt;" in page
    assert tfops("predict", "m", "b.csv", "--out", "p.csv").exit_code == 0
    assert (pd.read_csv("p.csv")["prediction"].to_numpy() == table["left"][200:]).mean() > 0.98
    assert "debt" in tfops("inspect", "m", "--against", "b.csv").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--label", "lfet"], "'left'"),
        (["--label", "left", "--task", "number"], "must hold numbers"),
        (["--label", "left", "--weight", ODD], "must be a number"),
        (["--label", "left", "--exclude", "dept"], "(--exclude). The nearest is 'debt'"),
        (["--label", "left", "--kind", "dept=word"], "(--kind)"),
        (["--label", "id", "--kind", "id=text"], "(--kind id=word)"),
        (["--label", "left", "--env", "CartPole-v1"], "--env"),
    ],
)
def test_bad_input_leaves_no_folder(table, tmp_path, words, message):
    run = tfops("train", "--table", "a.csv", "--out", "m", *words)
    assert run.exit_code and message in run.stderr and not (tmp_path / "m").exists()
