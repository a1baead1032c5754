import numpy as np
import pytest

from tests.envs import games
from tfops.envs import CartPoleEnvironment, environments, player


def test_an_episode_keeps_each_observation_of_an_environment_that_reuses_its_array():
    episode = player.Player(games.Scripted, None, 100).play(None, [(0, 3)])[0]
    assert episode.observations["turn"][:3].tolist() == [[0], [1], [2]]
    assert (episode.rewards.tolist(), episode.discounts.tolist()) == ([1, 1, 1], [1, 1, 0])


def test_an_endless_episode_is_cut_and_keeps_its_last_observation_and_discount():
    episode = player.Player(games.Scripted, None, 2).play(None, [(0, -1)])[0]
    assert episode.observations["turn"].tolist() == [[0], [1], [2]]
    assert episode.discounts.tolist() == [1, 1]


def test_random_play_takes_every_allowed_action_and_no_other():
    doors = player.Player(games.Doors, "open", 100)
    episodes = doors.play(None, [(seed, None) for seed in range(50)])
    assert {int(choice) for e in episodes for choice in e.choices} == {0, 1, 2}
    assert all(e.observations["open"][[0, 1, 2], e.choices].all() for e in episodes)


def test_the_seed_alone_decides_an_episode():
    cart = player.Player(CartPoleEnvironment, None, 500)
    first, other, again = (
        cart.play(None, [(seed, None)])[0].observations["pole_angle"] for seed in (1, 2, 1)
    )
    assert first.tolist() == again.tolist() != other.tolist()


def test_episodes_side_by_side_end_in_their_own_time():
    episodes = player.Player(games.Scripted, None, 100).play(None, [(0, 3), (0, 0), (0, 1)])
    assert [episode.total for episode in episodes] == [3, 0, 1]


@pytest.mark.parametrize(
    ("game", "mask", "task", "message"),
    [
        (games.Scripted, None, "nan", "reward must be finite. Received nan"),
        (games.Doors, "opn", None, "'opn'.*nearest.*'open'"),
        (games.Doors, "size", None, "'size' must have a value for each of 3 actions"),
        (dict, None, None, "PyEnvironment, or have Gymnasium's"),
    ],
)
def test_a_faulty_environment_is_explained(game, mask, task, message):
    with pytest.raises(ValueError, match=message):
        player.Player(game, mask, 10).play(None, [(0, task)])[0]


@pytest.mark.parametrize(
    ("second", "message"),
    [({"x": np.zeros((1, 3))}, "'x' must keep one shape"), ({}, "'x' is in some observations")],
)
def test_a_feature_that_changes_between_observations_is_named(second, message):
    with pytest.raises(ValueError, match=message):
        player.stack([{"x": np.zeros((1, 2))}, second])


def test_nested_and_bare_observations_get_flat_names():
    assert environments.features({"cart": {"x": 1}, "y": 2}) == {"cart/x": 1, "y": 2}
    assert environments.features([1, 2]) == {"observation": [1, 2]}
