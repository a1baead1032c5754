import json

import gin
import pytest
from click.testing import CliRunner

from tfops.cli import main, startup
from tfops.training import runs

SHORT_PPO = ["min_steps = 200", "validation_episodes = 2", "hidden = (8,)", "export = False"]


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Runs the command in this process, which spares a start of TensorFlow for each case."""
    import tfops.agents  # noqa: F401

    monkeypatch.setenv("TFOPS_DEBUG", "")
    monkeypatch.setattr(startup, "start_tensorflow", lambda agents: None)

    def run(file, bindings, *flags):
        words = [word for binding in bindings for word in ("--gin-binding", binding)]
        words += ["--gin-file", file] if file else []
        return CliRunner().invoke(main.main, ["train", *words, "--out", str(tmp_path), *flags])

    yield run
    gin.clear_config()


def test_ppo_runs_from_its_shipped_config_and_resumes_for_more_iterations(train, tmp_path):
    bindings = [f"train_ppo.{binding}" for binding in SHORT_PPO]
    first = train("cartpole_ppo", [*bindings, "train_ppo.iterations = 1"], "--seed", "3")
    assert first.exit_code == 0 and f"Curve: {tmp_path / 'curve.png'}" in first.stdout, first.output
    operative = tmp_path / "operative_config.gin"
    assert "train_ppo.clip = 0.2" in operative.read_text()
    assert runs.read_checkpoint(tmp_path).settings["seed"] == 3

    skewed = train("cartpole_ppo", [*bindings, "CartPoleEnvironment.skewed = True"], "--seed", "3")
    assert skewed.exit_code == 1 and "`CartPoleEnvironment.skewed` was not set" in skewed.stderr

    flags = ("--seed", "3", "--workers", "1", "--json")
    second = train("cartpole_ppo.gin", [*bindings, "train_ppo.iterations = 2"], *flags)
    result = json.loads(second.stdout)
    assert (result["resumed_from"], result["steps"]) == (1, 2)
    assert [row["iteration"] for row in runs.read_curve(tmp_path)] == [0, 1, 2]


def test_an_environment_needs_no_config_and_a_wrong_id_is_named(train, tmp_path):
    wrong = train(None, [], "--env", "Pendulun-v1")
    assert wrong.exit_code == 1 and "Did you mean: `Pendulum`" in wrong.stderr
    flags = "--env", "Pendulum-v1", "--minutes", "0", "--json"
    result = json.loads(train(None, ["train_ppo.export = False"], *flags).stdout)
    # Two rounds of eight episodes, of 200 steps each.
    assert (result["steps"], result["environment_steps"], result["ending"]) == (0, 3200, "limit")


def test_cloning_runs_from_its_shipped_config_with_a_layer_from_gin(train, tmp_path):
    bindings = [
        "clone.epochs = 1",
        "clone.export = False",
        "clone.encoding = 'raw'",
        "clone.ops = {'edge_count': @Discard()}",
    ]
    run = train("inlining_clone", bindings, "--json")
    assert json.loads(run.stdout)["validation_agreement"] > 0.7
    assert runs.read_checkpoint(tmp_path).arrays["variable_0"].shape == (37, 64)


@pytest.mark.parametrize(
    ("file", "binding", "message"),
    [
        ("cartpole_ppo", "train_ppo.iteration = 1", "Did you mean 'iterations'?"),
        ("cartpole_ppo", "train_ppo.iterations = 'ten'", "`iterations` must be a whole number"),
        ("cartpole", "train.seed = 1", "cartpole_ppo"),
        ("inlining_clone", "clone.traces = 'absent.csv'", "absent.csv"),
        (None, "train.seed = 1", "must say `train.method = @clone`"),
        (None, "train.method = @clone", "bindings of `clone`"),
    ],
)
def test_a_wrong_config_is_a_one_line_error(train, tmp_path, file, binding, message):
    run = train(file, [binding])
    errors = [line for line in run.stderr.splitlines() if line != "Training ..."]
    assert run.exit_code == 1 and len(errors) == 1 and message in errors[0], run.output
    assert not any(tmp_path.iterdir())
