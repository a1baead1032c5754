import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import gin
import psutil
import pytest
from click.testing import CliRunner

from tests.es import test_control, workers
from tfops.cli.main import main
from tfops.training import runs

BOWL = """
import tests.es.workers
evolve.policy = [0, 0, 0]
evolve.worker = @Bowl
evolve.evaluator = @SamplingEvaluator()
evolve.steps = 24
SamplingEvaluator.modules = @ten_modules()
Gradient.directions = 2
Bowl.seconds = 0.02
"""


@pytest.fixture
def run_es(tmp_path):
    """Runs the command in this process, on bare weights so that it needs no TensorFlow."""

    def run(file, *options, bindings=()):
        arguments = ["es", "--gin-file", file, "--out", tmp_path / "run", "--workers", 0, *options]
        for binding in "evolve.policy = [0, 0, 0]", *bindings:
            arguments += ["--gin-binding", binding]
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    yield run
    gin.clear_config()


@pytest.mark.parametrize(
    ("file", "bindings", "start_score"),
    [
        # Two modules are held out, and come to 2 + 4 against 100 + 100.
        ("mock_es", ["ESWorker.delta = 2.0"], 0.97),
        ("mock_es", ["evolve.worker = @SizeReturningESWorker"], 0),
        ("mock_trace_es", [], 1 - 1.01 / 10.01),
    ],
)
def test_each_mock_worker_is_chosen_and_set_up_by_gin(
    run_es, tmp_path, file, bindings, start_score
):
    result = run_es(file, "--json", "--seed", 7, "--workers", 1, bindings=bindings)
    report = json.loads(result.stdout)
    assert (report["start_score"], report["step"]) == (pytest.approx(start_score), 5)
    assert all(os.path.exists(path) for path in report["files"].values())
    operative = (tmp_path / "run" / "operative_config.gin").read_text()
    for line in "evolve.seed = 7", "Gradient.sigma = 0.05", *bindings:
        assert line in operative


def test_a_rerun_resumes_unless_the_config_differs(run_es):
    run_es("mock_es")
    assert "resumed at 5" in run_es("mock_es", "--steps", 6, "--seed", 0).stdout
    assert "`seed` was 0 and is now 1" in run_es("mock_es", "--seed", 1).stderr
    assert "ESWorker.delta" in run_es("mock_es", bindings=["ESWorker.delta = 3"]).stderr


@pytest.mark.parametrize(
    ("binding", "message"),
    [
        ("ESWorker.detla = 2.0", "Did you mean 'delta'"),
        ("evolve.worker = @NoSuchWorker", "NoSuchWorker"),
        ("evolve.worker = @ESWorker()", "with no brackets"),
        ("evolve.evaluator = @SamplingEvaluator", "@SamplingEvaluator()"),
        ("evolve.evaluator = None", "`evolve.evaluator` is not set"),
        ("Gradient.sigma = 'big'", "`sigma` must be a number above 0. Received 'big'."),
        ("evolve.scheduler = 8786", "`address` must be"),
        ("evolve.worker = @ESTraceWorker", "no attribute 'compile'"),
    ],
)
def test_a_wrong_binding_is_one_line(run_es, binding, message):
    result = run_es("mock_es", bindings=[binding])
    assert (result.exit_code, type(result.exception)) == (1, SystemExit)
    last = result.stderr.splitlines()[-1]
    assert last.startswith("Error: ") and message in last and "In call to" not in last


@pytest.mark.parametrize(
    ("bindings", "name"),
    [
        (["Momentum.learning_rate = 0.5"], "Momentum"),
        (["SIGMA = 0.1", "Gradient.sigma = %SIGMA", "SIGM = 0.2"], "SIGM"),
        (["evolve.gradient = @a/Gradient()", "b/Gradient.sigma = 0.1"], "b/Gradient"),
    ],
)
def test_bindings_that_nothing_uses_are_named(run_es, bindings, name):
    with pytest.warns(UserWarning, match=f"^`{name}` is ignored: bound in gin"):
        assert run_es("mock_es", bindings=bindings).exit_code == 0


@pytest.mark.parametrize(
    "name", ["config.gin", "curve.jsonl", "curve.png", "best_weights.npy", "final_weights.npy"]
)
def test_a_users_file_in_the_current_folder_is_refused_and_kept(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_text(BOWL)
    result = CliRunner().invoke(main, ["es", "--gin-file", name, "--out", "."])
    gin.clear_config()
    assert f"holds {name}, which tfops did not write" in result.stderr
    assert os.listdir() == [name] and (tmp_path / name).read_text() == BOWL


def test_runs_killed_at_random_moments_end_as_an_unbroken_run(run_es, tmp_path, pytestconfig):
    config, out = tmp_path / "bowl.gin", tmp_path / "killed"
    config.write_text(BOWL)
    assert run_es(config, bindings=["Bowl.seconds = 0"]).exit_code == 0
    flags = ["es", "--gin-file", str(config), "--out", str(out)]
    command = [sys.executable, "-m", "tfops", *flags, "--workers", "1"]
    moments = random.Random(0)
    for step in moments.randrange(1, 10), moments.randrange(15, 20):
        with subprocess.Popen(command, cwd=pytestconfig.rootpath, stderr=subprocess.DEVNULL) as run:
            try:
                workers.wait_for(lambda step=step: len(runs.read_curve(out)) > step)
                time.sleep(moments.uniform(0, 0.08))
                started = [child.pid for child in psutil.Process(run.pid).children(recursive=True)]
            finally:
                run.kill()
        assert run.returncode == -signal.SIGKILL
        workers.wait_for(lambda started=started: workers.ended(started))
    assert "resumed at" in CliRunner().invoke(main, [*flags, "--workers", "0"]).stdout

    def outcome(folder):
        files = [(folder / f"{name}_weights.npy").read_bytes() for name in ("final", "best")]
        return files, [row | {"seconds": 0} for row in runs.read_curve(folder)]

    assert outcome(out) == outcome(tmp_path / "run")


def test_an_environments_run_that_is_killed_ends_with_the_same_weights_and_edges(
    tmp_path, pytestconfig
):
    bindings = "evolve.export = False", "Gradient.directions = 4", "evolve.validate_every = 3"
    bindings += "EnvironmentEvaluator.episodes = 4", "EnvironmentEvaluator.validation_episodes = 4"
    flags = ["es", "--env", "tests.es.worlds:slow_walk", "--iterations", "12", "--workers", "0"]
    flags += [f"--gin-binding={binding}" for binding in bindings]
    killed, whole = tmp_path / "killed", tmp_path / "whole"
    command = [sys.executable, "-m", "tfops", *flags, "--out", killed]
    with subprocess.Popen(command, cwd=pytestconfig.rootpath, stderr=subprocess.DEVNULL) as run:
        workers.wait_for(lambda: getattr(runs.read_checkpoint(killed), "step", 0))
        run.kill()
    assert run.returncode == -signal.SIGKILL
    resumed, _ = (CliRunner().invoke(main, [*flags, "--out", out]) for out in (killed, whole))
    gin.clear_config()
    assert "resumed at" in resumed.stdout and "Environment steps" in resumed.stdout
    # A rerun from this file must not lose the environment's own default.
    assert "top_k = None" not in (whole / "operative_config.gin").read_text()
    assert test_control.stored(killed) == test_control.stored(whole)


def test_the_options_reach_the_environment_and_a_resume_with_others_is_refused(tmp_path):
    def run(*flags):
        given = ["--env", "tests.envs.games:Pick", "--gin-binding", "evolve.export = False"]
        given += ["--wrapper", "TimeLimit(max_episode_steps=2)", "--workers", "0", "--json"]
        result = CliRunner().invoke(main, ["es", *given, "--out", tmp_path, *flags])
        gin.clear_config()
        return result

    first = run("--env-arg", "place=method", "--mask", "action_masks", "--steps", "50")
    # Two turns pay 1 at random, and five would pay 2.5.
    assert json.loads(first.stdout)["best_score"] == pytest.approx(1, abs=0.2)
    assert "--iterations counts the steps of the search" in first.stderr
    assert "factory.args` was {'place': 'method'}" in run("--env-arg", "place=info").stderr
    more = run("--env-arg", "place=method", "--mask", "action_masks", "--steps", "4000")
    assert json.loads(more.stdout)["step"] == 1


@pytest.mark.parametrize("bound", ["factory.args = {}", "A = {}\nfactory.args = %A"])
def test_an_env_arg_joins_those_of_the_gin_config(tmp_path, bound, recwarn):
    bound = bound.format({"map_name": "8x8", "is_slippery": True}) + "\nevolve.export = False"
    given = ["--env", "FrozenLake-v1", "--env-arg", "is_slippery=False", "--gin-binding", bound]
    CliRunner().invoke(main, ["es", *given, "--steps", "0", "--workers", "0", "--out", tmp_path])
    gin.clear_config()
    assert not [each for each in recwarn if "is ignored" in str(each.message)]
    assert "{'is_slippery': False, 'map_name': '8x8'}" in (tmp_path / "config.gin").read_text()


@pytest.mark.parametrize("exported", [True, False])
def test_a_released_run_of_an_agents_policy_resumes(tmp_path, testdata, exported):
    shutil.copytree(testdata / "es" / "policy-run-v1", tmp_path, dirs_exist_ok=True)
    if not exported:
        shutil.rmtree(tmp_path / "policy")
    flags = ["es", "--gin-file=mock_es", "--gin-binding=evolve.export = False", "--workers=0"]
    for steps in 3, 4:
        result = CliRunner().invoke(main, [*flags, "--steps", steps, "--out", tmp_path])
        gin.clear_config()
        assert f"resumed at {steps - 1}" in result.stdout, result.stderr
