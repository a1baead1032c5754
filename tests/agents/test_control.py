"""Cloning and PPO on Gymnasium's spaces."""

import signal
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from tests.envs import games
from tfops import agents, envs, export, layers, runtime, training, vocab
from tfops.envs import collector

SMALL = {"min_steps": 400, "batch_size": 100, "hidden": 16, "learning_rate": 0.01}
QUICK = {**SMALL, "export": False}


@pytest.fixture(scope="module")
def drifted(tmp_path_factory):
    out = tmp_path_factory.mktemp("drifted")
    return agents.train_ppo("tests.envs.games:Drift", out, iterations=6, **SMALL)


def test_a_box_action_is_learned_and_the_export_keeps_its_bounds(drifted):
    policy = runtime.load(drifted.directory)
    assert drifted.learned and drifted.score > 25  # At full speed it is 30, and at random 20.
    for far in (-1e30, 0, 1e30):
        assert policy.act(np.float32([far, far])) in games.Drift.action_space


def test_each_elements_edges_follow_the_policy(drifted):
    edges = vocab.load(drifted.directory.parent / "vocab")
    at_random = envs.vocabulary(games.Drift, 200, num_quantiles=16)["observation[0]"].edges[-1]
    assert edges["observation[0]"].edges[-2] > 1.05 * at_random  # Both are the 15th of 16.
    assert edges["observation[1]"].edges[-1] < 1


def test_the_export_opens_for_more_training_with_the_validated_edges(drifted, tmp_path):
    again = agents.train_ppo(
        games.Drift, tmp_path, initial_policy=drifted.directory, iterations=0, export=False
    )
    assert again.score == drifted.score


def test_a_killed_run_resumes_on_a_cluster_to_the_same_weights_and_edges(
    drifted, cluster, tmp_path
):
    program = f"""
import os, sys
from tfops import agents
die = lambda step, *_: step == 3 and os.kill(os.getpid(), 9)
agents.train_ppo("tests.envs.games:Drift", sys.argv[1], iterations=6, progress=die, **{QUICK})"""
    assert subprocess.run([sys.executable, "-c", program, tmp_path]).returncode == -signal.SIGKILL
    resumed = agents.train_ppo(
        games.Drift, tmp_path, iterations=6, scheduler=cluster.address, **QUICK
    )
    assert resumed.curve == drifted.curve
    ours, theirs = (training.read_checkpoint(f) for f in (tmp_path, drifted.directory.parent))
    np.testing.assert_equal((ours.arrays, ours.best_arrays), (theirs.arrays, theirs.best_arrays))


def test_ppo_takes_nested_observations_and_several_choices_at_once(tmp_path):
    result = agents.train_ppo(games.Signs, tmp_path, target_return=2, iterations=20, **QUICK)
    export.to_runtime(result.policy).save(tmp_path)
    policy = export.to_runtime(agents.load_policy(tmp_path))
    for side, where in (4, 1e-3), (6, -1e-3):
        seen = {"side": side, "where": np.float32([0, where]), "more": ([0, 1], np.array([1, 2]))}
        assert policy.act(seen).tolist() == [side - 4, where > 0]
    # Three sides and three values, each with a column for a gap and for a stranger; two flags.
    assert agents.network_of(result.policy).layers[1].kernel.shape[0] == 5 + 2 + 2 + 2 * 5


def test_a_run_that_is_not_learning_says_so_on_one_shared_environment(tmp_path, caplog):
    only = gym.wrappers.TransformReward(games.Drift(), lambda _: 1.0)
    result = agents.train_ppo(lambda: only, tmp_path, iterations=1, **QUICK)
    assert (result.learned, result.score) == (False, 10) and "not learning" in caplog.text


def test_an_image_is_refused(tmp_path):
    class Camera(games.Drift):
        observation_space = spaces.Box(0, 255, (64, 64, 3), np.uint8)

    with pytest.raises(ValueError, match="Images are out of scope"):
        agents.train_ppo(Camera, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_cloning_copies_a_continuous_teacher_whose_readings_differ_in_scale(tmp_path):
    x = np.random.default_rng(0).uniform(-1, 1, (2000, 2))
    traces = {"observation": x * [1e-3, 1e3], "push": 10 + x[:, :1] - x[:, 1:]}
    result = agents.clone(
        traces, tmp_path, action="push", action_space=spaces.Box(8, 12, (1,)), encoding="centred",
        epochs=10, batch_size=50, export=False,
    )  # fmt: skip
    assert result.metric == "validation_r2" and result.score > 0.99
    push = export.to_runtime(result.policy).act(np.array([0.5e-3, -0.5e3]))
    np.testing.assert_allclose(push, [11], atol=0.1)


def test_cloning_copies_several_choices_from_a_category(tmp_path):
    colour = np.arange(600) % 3
    traces = {"observation": colour, "go": np.array([[2, 0], [0, 1], [1, 0]])[colour]}
    result = agents.clone(
        traces, tmp_path, action="go", observation_space=spaces.Discrete(3), epochs=3,
        batch_size=20, export=False,
    )  # fmt: skip
    policy = export.to_runtime(result.policy)
    assert [policy.act(each).tolist() for each in range(3)] == [[2, 0], [0, 1], [1, 0]]


def test_the_candidates_of_a_mask_share_their_edges(tmp_path):
    ones = np.ones((9, 3), int)
    traces = {"free": ones, "weight": ones, "pair": ones[:, :2], "go": np.arange(9) % 3}
    agents.clone(traces, tmp_path, action="go", mask="free", epochs=1, export=False)
    assert list(vocab.load(tmp_path / "vocab")) == ["pair[0]", "pair[1]", "weight"]


def test_an_encoder_takes_tuples_as_tf_agents_gives_them():
    space = spaces.Tuple([spaces.Discrete(2, start=5), spaces.Box(0, 9, (2,))])
    encoder = agents.make_encoder(space, {"1[0]": [0, 2], "1[1]": [0, 8]}, encoding="zscore")
    columns = encoder((np.array([6]), np.float32([[2, 0]])))
    np.testing.assert_allclose(columns, [[0, 0, 0, 1, 1, -1]], atol=1e-6)


def test_learned_bins_keep_their_edges_while_the_others_follow(tmp_path):
    class Twice(games.Drift):
        observation_space = spaces.Dict(a=spaces.Box(0, 9999, (2,)), b=spaces.Box(0, 9999, (2,)))

        def reset(self, **given):
            return dict.fromkeys("ab", super().reset(**given)[0]), {}

        def step(self, action):
            seen, *rest = super().step(action)
            return dict.fromkeys("ab", seen), *rest

    result = agents.train_ppo(
        Twice, tmp_path, iterations=2, ops={"a": layers.LearnedBins()}, **QUICK
    )
    edges = vocab.load(tmp_path / "vocab")
    assert edges["b[0]"].edges[-2] > edges["a[0]"].edges[-2]
    with collector.open_pool(Twice) as pool:
        players, policy = collector.Collector(pool, 1), export.to_runtime(result.policy).to_bytes()
        returns = [each.total for each in players.score(policy, players.starts(0, 2))]
    assert np.mean(returns) == pytest.approx(result.score, abs=1) and result.score > 22


class Knobs(gym.Env):
    """One step, which pays for turning the knob named by the reading, and for a dial near it."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Tuple([spaces.Discrete(2, start=3), spaces.Dict(dial=spaces.Box(0, 1))])

    def reset(self, *, seed=None, options=None):
        self.seen = np.random.default_rng(seed).random(1, np.float32)
        return self.seen, {}

    def step(self, action):
        assert action in self.action_space
        (knob, dial), (best_knob, best_dial) = action, turned(self.seen)
        reward = (knob == best_knob) - abs(dial["dial"] - best_dial["dial"])[0]
        return self.seen, reward, True, False, {}


def turned(seen):
    return 3 + int(seen[0] > 0.5), {"dial": seen}


def test_a_tuple_of_actions_is_cloned_improved_and_exported(tmp_path):
    cloned = agents.clone(
        envs.record(Knobs, turned, 600), tmp_path / "clone", batch_size=32, epochs=6
    )
    knob, dial = runtime.load(cloned.directory).act(np.float32([0.8]))
    assert knob == 4 and dial["dial"] == pytest.approx([0.8], abs=0.1)
    quick = {"min_steps": 400, "iterations": 2, "export": False}
    result = agents.train_ppo(Knobs, tmp_path / "ppo", initial_policy=cloned.directory, **quick)
    assert result.score > 0.85 and result.curve[-1]["training_return"] > 0.4


def test_a_mask_for_several_choices_is_obeyed_in_training_and_by_the_export(tmp_path):
    class Locked(games.Signs):
        def action_masks(self):
            return np.array([0, 1, 1, 1, 1], bool)

        def step(self, action):
            assert action[0] != 0
            return super().step(action)

    result = agents.train_ppo(Locked, tmp_path, iterations=2, **QUICK)
    assert [row["failed_episodes"] for row in result.curve[1:]] == [0, 0]
    export.to_runtime(result.policy).save(tmp_path)
    policy, (seen, _) = export.to_runtime(agents.load_policy(tmp_path)), Locked().reset(seed=0)
    assert policy.act(seen | {"action_mask": [0, 0, 1, 1, 0]}).tolist() == [2, 0]
    assert policy.act(seen | {"action_mask": [1, 0, 0, 0, 1]}).tolist() == [0, 1]


def test_importing_agents_leaves_tensorflow_for_later():
    """So the command can have its first episodes played during that import."""
    program = "import sys, tfops.agents; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_the_command_and_its_helper_train_as_one_process_does(drifted, tfops_cli, tmp_path):
    settings = {**QUICK, "iterations": 6}
    bindings = [f"--gin-binding=train_ppo.{name} = {value}" for name, value in settings.items()]
    done = tfops_cli("train", "--env", "tests.envs.games:Drift", "--out", tmp_path, *bindings)
    assert done.returncode == 0, done.stderr
    assert training.read_curve(tmp_path) == drifted.curve


def test_a_script_trains_on_a_named_environment_as_it_has_changed_it(tmp_path, monkeypatch):
    """Another process would import the module afresh."""
    step = games.Drift.step
    monkeypatch.setattr(games.Drift, "step", lambda *x: (step(*x)[0], 7.0, True, False, {}))
    result = agents.train_ppo("tests.envs.games:Drift", tmp_path, iterations=1, **QUICK)
    assert result.score == result.curve[-1]["training_return"] == 7
