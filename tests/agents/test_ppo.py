import functools

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing import event_accumulator
from tf_agents.environments import wrappers

from tests.agents.games import Bargains
from tests.envs import games
from tfops import agents, export, training, vocab
from tfops.agents import networks, ppo_learner
from tfops.envs import collector, player

QUICK = {"min_steps": 240, "epochs": 4, "batch_size": 60, "validate_every": 1, "export": False}
NEW = {**QUICK, "mask": "open", "hidden": 16, "learning_rate": 0.02}


def py_doors():
    return wrappers.PyEnvironmentBaseWrapper(agents.AsPyEnvironment(games.Doors()))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("ppo")
    return out, agents.train_ppo(py_doors, out, iterations=6, **NEW)


def test_ppo_learns_a_py_environment_and_never_takes_a_masked_action(trained):
    _, result = trained
    assert result.curve[1]["training_return"] < 2 and result.score > 2.7
    assert [row["failed_episodes"] for row in result.curve[1:]] == [0] * 6


def test_the_best_policy_is_the_one_that_was_scored(trained):
    out, result = trained
    with collector.open_pool(py_doors) as pool:
        players = collector.Collector(pool, 0, mask="open")
        count = len(training.read_checkpoint(out).best_arrays["validation_returns"])
        starts = players.starts(collector.VALIDATION, count)
        again = players.score(export.to_runtime(result.policy).to_bytes(), starts)
    assert np.mean([episode.total for episode in again]) == result.score


def test_the_vocabulary_comes_from_the_first_rollouts(trained):
    out, _ = trained
    # 80 episodes of three steps and a last observation.
    assert vocab.load(out / "vocab")["size"].count == 320


def test_tensorboard_has_the_curve(trained):
    out, result = trained
    events = event_accumulator.EventAccumulator(str(out / "tensorboard")).Reload()
    logged = [tf.make_ndarray(e.tensor_proto) for e in events.Tensors("validation_return")]
    np.testing.assert_allclose(logged, [r["validation_return"] for r in result.curve], rtol=1e-6)


def test_a_resumed_run_ends_as_an_unbroken_one(trained, tmp_path):
    _, unbroken = trained
    agents.train_ppo(py_doors, tmp_path, iterations=2, **NEW)
    with pytest.raises(ValueError, match="`seed` was 0 and is now 1"):
        agents.train_ppo(py_doors, tmp_path, iterations=6, seed=1, **NEW)
    resumed = agents.train_ppo(py_doors, tmp_path, iterations=6, **NEW)
    assert resumed.curve == unbroken.curve
    np.testing.assert_array_equal(*(networks.get_parameters(r.policy) for r in (resumed, unbroken)))


def test_a_warm_start_is_kept_when_training_makes_it_worse(cloned, tmp_path):
    result = agents.train_ppo(
        games.Doors, tmp_path, initial_policy=cloned.directory, iterations=1, entropy=100,
        learning_rate=0.5, num_workers=1, **QUICK,
    )  # fmt: skip
    assert result.curve[1]["validation_return"] < 2.5 < result.score and result.best_step == 0
    assert result.curve[1]["failed_episodes"] == 0
    np.testing.assert_array_equal(*(networks.get_parameters(r.policy) for r in (result, cloned)))


def test_a_warm_start_for_other_actions_is_refused(cloned, tmp_path):
    class TwoDoors(games.Doors):
        num_actions = 2

        def observe(self):
            return {"size": super().observe()["size"], "open": np.ones(2)}

        def step(self, action):
            return self.observe(), 0.0, True, False, {}

    with pytest.raises(ValueError, match="has 3 actions from 0, and the environment has 2"):
        agents.train_ppo(TwoDoors, tmp_path, initial_policy=cloned.directory)


def test_returns_stop_at_an_end_and_go_on_past_a_cut():
    policy = agents.make_policy({"x": tf.TensorSpec([])}, 2, {}, hidden=(), encoding="raw")
    learner = ppo_learner.Learner(
        policy, learning_rate=1, discount=0.5, gae_lambda=0.5, clip=0.2, entropy=0, seed=0
    )
    learner._critic.set_weights([np.ones((1, 1)), np.zeros(1)])  # The value of x is x.
    x, choices, rewards = {"x": np.array([0, 4, 8], np.float32)}, np.array([0, 1]), np.array([1, 2])
    ended, cut = (player.Episode(2, 3, x, choices, rewards, np.array([1, last])) for last in (0, 1))
    experience, _ = learner.experience([ended, cut])
    # The errors are 1 + 4/2 - 0, then 2 - 4 or 2 + 8/2 - 4. The first takes a quarter of the next.
    assert experience.policy_info["advantage"].tolist() == [2.5, -2, 3.5, 2]
    assert experience.policy_info["return"].tolist() == [2.5, 2, 3.5, 6]


def test_settings_that_an_initial_policy_overrides_are_named(cloned, tmp_path):
    with pytest.warns(UserWarning, match="`vocab` and `hidden` are ignored: `initial_policy`"):
        agents.train_ppo(
            games.Doors, tmp_path, initial_policy=cloned.directory, vocab={"size": [1]},
            hidden=(64, 32), iterations=0, **QUICK,
        )  # fmt: skip


def test_a_resume_in_another_environment_is_refused_by_name(tmp_path):
    def run(environment, folder):
        return agents.train_ppo(
            environment, tmp_path / folder, iterations=0, min_steps=1, export=False
        )

    run("CartPole-v1", "id"), run(functools.partial(Bargains, 4), "partial")
    with pytest.raises(ValueError, match="`environment` was CartPole-v1 and is now CartPole-v0"):
        run("CartPole-v0", "id")
    with pytest.raises(ValueError, match=r"Bargains\(4\) and is now games.Bargains\(5\)"):
        run(functools.partial(Bargains, 5), "partial")


def test_only_a_failing_episode_is_lost_and_nan_is_counted(tmp_path, caplog):
    class Flaky(games.Drift):
        def reset(self, *, seed=None, options=None):
            self.fault = seed % 20
            return super().reset(seed=seed)

        def step(self, action):
            seen, reward, *rest = super().step(action)
            if self.fault == 0:
                raise OSError("the disk is full")
            seen[1] = np.nan if self.fault == 1 else seen[1]
            return seen, np.nan if self.fault == 2 else reward, *rest

    result = agents.train_ppo(Flaky, tmp_path, environment_steps=3000, learning_rate=0.01, **QUICK)
    rows = result.curve[1:]
    episodes = (rows[-1]["environment_steps"] - result.curve[0]["environment_steps"]) / 10
    assert 0.04 < sum(row["failed_episodes"] for row in rows) / episodes < 0.2
    assert rows[-2]["environment_steps"] < 3000 <= rows[-1]["environment_steps"]
    assert sum(row["nan_observations"] for row in rows) > 50 and result.score > 25
    assert "the disk is full" in caplog.text and "'observation' is NaN" in caplog.text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"discount": 1.5}, "`discount` must be from 0 to 1. Received 1.5"),
        ({"iterations": 1e3}, "`iterations` must be a whole number"),
        ({"environment_fn": games.Doors()}, "must be a class, or a function"),
        ({"teacher": len, "initial_policy": "x"}, "from `teacher` or from `initial_policy`"),
        ({"tasks": []}, "`tasks` must hold at least one task"),
    ],
)
def test_a_wrong_setting_is_named(settings, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        agents.train_ppo(**{"environment_fn": games.Doors, "out": tmp_path, **settings})
