import ctypes
import functools
import signal
import time

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from tests.envs import games
from tests.envs.playing import meet, play
from tfops import envs
from tfops.envs import collector, rows


def scripted(*tasks, **settings):
    return play(meet(games.Scripted, tasks=[1], **settings), tasks)


def test_an_episode_keeps_each_observation_of_an_environment_that_reuses_its_array():
    (episode,) = scripted(3)
    assert episode.observations["turn"][:3].tolist() == [[0], [1], [2]]
    assert (episode.rewards.tolist(), episode.discounts.tolist()) == ([1, 1, 1], [1, 1, 0])


def test_an_endless_episode_is_cut_and_keeps_its_last_observation_and_discount():
    (episode,) = scripted(-1, max_steps=2)
    assert episode.observations["turn"].tolist() == [[0], [1], [2]]
    assert episode.discounts.tolist() == [1, 1]


def test_the_seed_alone_decides_an_episode():
    cart = meet(envs.CartPoleEnvironment)
    (alone,), (first, other) = play(cart, [None]), play(cart, [None, None])
    angles = [each.observations["pole_angle"].tolist() for each in (alone, first, other)]
    assert angles[0] == angles[1] != angles[2]


def test_episodes_side_by_side_end_and_fail_in_their_own_time():
    episodes = scripted(3, 0, "fail", 1, "nan", 2)
    np.testing.assert_equal([each.total for each in episodes], [3, 0, np.nan, 1, np.nan, 2])
    assert "OSError: the disk is full (games.py" in episodes[2].error
    assert "reward must be finite. Received nan" in episodes[4].error


def test_a_nan_observation_is_counted_and_reported_once(caplog):
    def blind(seen):
        return np.float32([seen[0], np.nan if seen[0] > 0 else 0])

    players = meet(lambda: gym.wrappers.TransformObservation(games.Drift(), blind, None))
    assert players.collect(None, 0, 2, min_steps=40).nan_observations == 4 * 9
    assert caplog.text.count("'observation' is NaN") == 1


class Hanging(games.Scripted):
    def step(self, action):
        while self.task == 2:
            time.sleep(10)
        return super().step(action)


def test_a_step_that_hangs_is_reported_and_lost_alone_without_workers(caplog):
    with collector.open_pool(Hanging, timeout=0.5) as pool:
        good, stuck, after = play(collector.Collector(pool, 0, [1]), [1, 2, 3])
    assert (good.total, after.total) == (1, 3) and "limit of 0.5 s. (test_player.py" in stuck.error
    assert "may hang" in caplog.text and "test_player.py, line" in caplog.text
    assert signal.getsignal(signal.SIGURG) == signal.SIG_DFL


def test_a_hang_that_holds_pythons_lock_is_reported_too(capfd):
    class Native(games.Scripted):
        def step(self, action):
            if self.task == 2:
                ctypes.PyDLL(None).sleep(4)
            return *super().step(action)[:2], True, False, {}

    with collector.open_pool(Native, timeout=0.4) as pool:
        play(collector.Collector(pool, 0, [1]), [2])
    assert "in native code for 2 s, and may hang" in capfd.readouterr().err


class FourValues(games.Drift):
    def step(self, action):
        return super().step(action)[:4]


class NoSeed(games.Drift):
    def reset(self):
        return np.zeros(2), {}


class NoInfo(games.Drift):
    def reset(self, **given):
        return np.zeros(2)


class Misshapen(games.Drift):
    observation_space = spaces.Box(0, 1, (3,))


@pytest.mark.parametrize(
    ("game", "message"),
    [
        (FourValues, r"five values.*truncated, info\). Received 4 values"),
        (lambda: gym.wrappers.TimeLimit(FourValues(), 5), "five values"),
        (NoSeed, r"seed=None, options=None\)`.*Received `reset\(\)`"),
        (lambda: gym.wrappers.TimeLimit(NoSeed(), 5), "seed=None"),
        (NoInfo, r"\(observation, info\). Received a ndarray"),
        (Misshapen, r"'observation' must have shape \[3\]. Received \[2\]"),
        (dict, "PyEnvironment, or have Gymnasium's"),
        (functools.partial(games.Pick, plaec=1), "could not start.*'plaec'"),
    ],
)
def test_a_faulty_environment_is_refused_at_once(game, message):
    with pytest.raises(ValueError, match=message):
        meet(game)


@pytest.mark.parametrize("dtype", [bool, np.float16, np.float64, np.uint8])
def test_a_box_action_comes_in_a_type_that_its_space_holds(dtype):
    class Typed(games.Drift):
        action_space = spaces.Box(0, 1, (2,), dtype)

    (episode,) = play(meet(Typed), [None])
    assert len(episode) == 10 and 0 < episode.total < 10


def test_a_nested_action_covers_each_of_its_parts():
    players = meet(games.Steer)
    choices = np.concatenate([each.choices for each in play(players, [None] * 50)])
    taken = players.spaces.actions.flat_from_choices(choices)
    assert set(taken["side"]) == {1, 2} and set(taken["drive/1"].ravel()) == {0, 1}
    assert (taken["drive/0"].min(), taken["drive/0"].max()) == (0, 4)


def test_a_sequence_is_padded_and_one_past_the_limit_is_refused():
    assert meet(games.Queue).spaces.readings["jobs/size"].shape == (64,)
    players = meet(games.Queue, mask="jobs/is_present")
    for seed, episode in enumerate(play(players, [None] * 9)):
        jobs, seen = games.Queue().reset(seed=seed)[0]["jobs"], episode.observations
        padding = [0] * (5 - len(jobs))
        assert seen["jobs/size"][0].tolist() == [job["size"] for job in jobs] + padding
        assert seen["jobs/at/1"][0].tolist() == [job["at"][1] for job in jobs] + padding
        assert seen["jobs/is_present"][0].tolist() == [1] * len(jobs) + padding
        assert episode.choices[0] < len(jobs)
    with pytest.raises(ValueError, match="'jobs' may have 4 items. Received 5.*--max-length"):
        meet(envs.factory(games.Queue, max_length=4)).collect(None, 0, 50, 1)


@pytest.mark.parametrize(
    "item", [spaces.Box(0, 1, (2,)), spaces.Discrete(3), spaces.Dict(a=spaces.Box(0, 1, (1,)))]
)
@pytest.mark.parametrize("stack", [False, True])
def test_every_form_of_sequence_gives_its_items_in_order(item, stack):
    space = spaces.Sequence(item, stack=stack, seed=0)
    readings = envs.spaces.readings(space, max_length=4)
    for count in 1 if stack else 0, 3:  # Gymnasium cannot sample an empty stack.
        sample = space.sample((count, None))
        row = rows.as_row(sample, readings)
        assert row.pop("is_present").tolist() == [1] * count + [0] * (4 - count)
        if isinstance(item, spaces.Dict):
            sample = sample["a"] if stack else [each["a"] for each in sample]
        assert (
            np.column_stack([*row.values()])[:count].ravel().tolist() == np.ravel(sample).tolist()
        )


def test_a_thinned_episode_keeps_its_totals():
    players = meet(games.Scripted, tasks=[1])
    start = envs.actors.Start(seed=4, task=9)
    (episode,) = players.score(None, [start], every=3)
    assert (episode.total, episode.observations["turn"].ravel().tolist()) == (9, [1, 4, 7])
    assert players.steps == 9 and collector.count_nans([episode]) == 0


@pytest.mark.parametrize(
    ("second", "message"),
    [({"x": np.zeros((1, 3))}, "'x' must keep one shape"), ({}, "'x' is in some observations")],
)
def test_a_feature_that_changes_between_observations_is_named(second, message):
    with pytest.raises(ValueError, match=message):
        rows.stack([{"x": np.zeros((1, 2))}, second])
