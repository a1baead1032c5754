"""The slim package, in the environment that `make test-slim` makes for it."""

import csv
import os
import subprocess
from pathlib import Path

import pytest

VENV = Path(os.environ.get("TFOPS_SLIM_VENV", "")).resolve()
pytestmark = pytest.mark.skipif(
    "TFOPS_SLIM_VENV" not in os.environ, reason="`make test-slim` runs these"
)


def tfops(*words, folder):
    alone = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [VENV / "bin/tfops", *words]
    return subprocess.run(command, cwd=folder, env=alone, capture_output=True, text=True)


def numbers(path):
    with open(path) as file:
        return [float(row["probability_good"]) for row in csv.DictReader(file)]


def test_it_takes_under_300_megabytes():
    files = (path for path in VENV.rglob("*") if path.is_file() and not path.is_symlink())
    assert sum(path.stat().st_size for path in files) < 300e6


def test_it_predicts_what_the_complete_package_did(testdata, tmp_path):
    model = testdata / "export-v2-table"
    run = tfops("predict", model, model / "new.csv", "--out", "out.csv", folder=tmp_path)
    assert run.returncode == 0, run.stderr
    assert numbers(tmp_path / "out.csv") == pytest.approx(numbers(model / "predictions.csv"), 1e-5)


@pytest.mark.parametrize("command", ["demo", "verify MODEL", "es --env CartPole-v1 --out run"])
def test_a_command_that_needs_more_says_what_to_install(command, testdata, tmp_path):
    words = [testdata / "export-v3" if word == "MODEL" else word for word in command.split()]
    run = tfops(*words, folder=tmp_path)
    assert run.returncode == 1 and "needs the complete package" in run.stderr
