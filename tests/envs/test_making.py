import datetime
import functools

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from tests.envs import games
from tests.envs.playing import meet, play
from tfops import envs


def test_an_environment_is_named_by_its_id_or_by_a_function_in_this_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "restores-the-path")
    (tmp_path / "my_pendulum.py").write_text(
        "import gymnasium\ndef make(): return gymnasium.make('Pendulum-v1', max_episode_steps=7)"
    )
    assert meet("CartPole-v1").spaces.threshold == 475
    for name in ("my_pendulum:make", "my_pendulum.py:make"):
        (episode,) = play(meet(name), [None])
        assert episode.discounts.tolist() == [1] * 7  # A time limit is not a failure.


@pytest.mark.filterwarnings("ignore:.*latest versioned")
@pytest.mark.parametrize("name", ["CartPole", "mine/CartPole", "mine/CartPole-v2", "CartPole-v1"])
def test_an_id_means_what_it_means_to_gymnasium(name, monkeypatch):
    for known in "mine/CartPole-v2", "mine/CartPole-v7":
        monkeypatch.setitem(gym.registry, known, gym.envs.registration.EnvSpec(known, games.Drift))
    assert envs.factory(name)().spec.id == gym.make(name).spec.id


def test_arguments_and_wrappers_reach_the_environment():
    wrappers = ["gymnasium.wrappers.ClipReward(max_reward=-0.5)", "TimeLimit(max_episode_steps=3)"]
    players = meet(envs.factory("CartPole-v1", args={"render_mode": None}, wrappers=wrappers))
    assert play(players, [None])[0].total == -1.5 and players.spaces.threshold is None


@pytest.mark.parametrize(
    ("name", "wrappers", "message"),
    [
        ("Pendolum-v1", [], "no environment 'Pendolum-v1'.*Pendulum"),
        ("absent_module:make", [], "module 'absent_module' cannot be imported"),
        ("json:make", [], "Module 'json' has no function 'make'"),
        ("CartPole-v1", ["TimeLimt"], "no function 'TimeLimt'"),
        ("CartPole-v1", ["TimeLimit(5)"], "must be named constants"),
    ],
)
def test_a_wrong_name_is_explained(name, wrappers, message):
    with pytest.raises(ValueError, match=message):
        envs.factory(name, wrappers=wrappers)


def test_the_name_tells_environments_apart_and_holds_no_address():
    class Settings:
        def __init__(self, size):
            self.size, self.table = size, np.arange(1000)

    def closure(place):
        return lambda: games.Pick(place)

    def every():
        return [
            *("CartPole-v1", "CartPole-v0", games.Pick, games.Gears),
            *(closure("info"), closure("method"), lambda: games.Queue(3), lambda: games.Queue(4)),
            *(functools.partial(games.Queue, each) for each in (3, 4, Settings(1), Settings(2))),
            *(
                functools.partial(games.Queue, pd.DataFrame({"size": range(n, 500)}))
                for n in (0, 1)
            ),
            *(functools.partial(games.Queue, datetime.date(2024, 1, day)) for day in (1, 2)),
            *(closure(np.arange(count)) for count in (2, 3)),
            envs.factory("CartPole-v1", args={"sutton_barto_reward": True}),
            envs.factory("CartPole-v1", wrappers=["ClipReward(max_reward=0)"]),
        ]

    first, again = ([envs.making.of(each).name for each in every()] for _ in range(2))
    assert first == again and len(set(first)) == len(first)
    assert envs.factory("tests.envs.games:Pick").name == envs.factory(games.Pick).name
    assert envs.factory(games.Queue, args={"most": 3}).name == "games.Queue(most=3)"


def test_mujoco_leaves_no_log_in_the_current_folder(tmp_path, monkeypatch, caplog):
    pytest.importorskip("mujoco")
    monkeypatch.chdir(tmp_path)

    class Unstable(gym.Wrapper):
        def step(self, action):
            self.unwrapped.data.qvel[:] = 1e30
            return *super().step(action)[:2], True, False, {}

    meet(lambda: Unstable(gym.make("Hopper-v5")))
    assert not list(tmp_path.iterdir()) and "unstable" in caplog.text
