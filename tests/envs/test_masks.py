import functools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from tests.envs import games
from tests.envs.playing import meet, play
from tfops import envs


@pytest.mark.parametrize("place", ["observation", "info", "method"])
def test_each_convention_is_found_and_becomes_a_feature(place):
    players = meet(envs.factory(games.Pick, args={"place": place}, wrappers=[gym.Wrapper]))
    assert players.spaces.mask == "action_mask"
    assert players.spaces.readings["action_mask"] == ((4,), np.int64, range(2))
    episodes = play(players, [None] * 20)
    assert {int(choice) for each in episodes for choice in each.choices} == {0, 1, 2, 3}
    assert all(e.observations["action_mask"][range(5), e.choices].all() for e in episodes)


def test_a_mask_can_be_named_or_turned_off():
    assert not any(each.error for each in play(meet(games.Doors, mask="open"), [None] * 20))
    players = meet("Taxi", mask=False)
    assert (players.spaces.mask, list(players.spaces.readings)) == (None, ["observation"])


def test_taxi_makes_no_illegal_move_at_random():
    (episode,) = play(meet("Taxi"), [None])
    assert len(episode) > 20 and -10 not in episode.rewards


class GearsInParts(games.Gears):
    """Gymnasium's own form of a MultiDiscrete mask, in the observation."""

    observation_space = spaces.Dict(
        x=spaces.Box(0, 1, (1,)),
        action_mask=spaces.Tuple([spaces.MultiBinary(2), spaces.MultiBinary(3)]),
    )

    def reset(self, **given):
        x, info = super().reset(**given)
        return {"x": x, "action_mask": (self.mask[:2], self.mask[2:])}, info


@pytest.mark.parametrize("game", [games.Gears, GearsInParts, games.Levers])
def test_the_mask_of_several_choices_holds_the_parts_end_to_end(game):
    episodes = play(meet(game), [None] * 60)
    assert not any(each.error for each in episodes)
    assert len({tuple(each.choices[0]) for each in episodes}) == 6


def test_the_last_step_of_an_episode_that_is_cut_short_needs_no_mask():
    class Brief(games.Pick):
        def step(self, action):
            return *super().step(action)[:2], False, True, {}

    assert len(play(meet(lambda: Brief("info")), [None])[0]) == 1


class Short(games.Gears):
    def action_masks(self):
        return [1, 1]


class Forgetful(games.Pick):
    def step(self, action):
        return *super().step(action)[:4], {}


class Closed(games.Gears):
    def action_masks(self):
        return [1, 1, 0, 0, 0]


class Reordered(games.Levers):
    action_space = spaces.Dict([("b", spaces.Discrete(2)), ("a", spaces.Discrete(3))])


class Keyed(games.Levers):
    def reset(self, **given):
        return {"action_mask": {"a": [1, 1], "b": [1, 1, 1]}}, {}


@pytest.mark.parametrize(
    ("game", "mask", "message"),
    [
        (games.Doors, "opn", "no mask 'opn'.*nearest.*'open'"),
        (games.Doors, "size", "'size' must have a value for each of 3 actions. Received 1"),
        (games.Drift, "observation", "needs a Discrete, MultiDiscrete"),
        (Short, None, "each of 5 actions, with the elements' masks end to end.*--mask none"),
        (functools.partial(Forgetful, "info"), None, "in the info of `reset` and of every `step`"),
        (games.Steer, "observation", "or a Tuple or Dict of only these"),
        (Reordered, None, "end to end, in the order a, b. The action space must declare"),
        (Keyed, None, r"one array, or a tuple.*keys \['a', 'b'\].*--mask none"),
        (Closed, None, "must allow an action. Received only zeros"),
    ],
)
def test_a_mask_that_is_missing_or_does_not_fit_is_refused_at_once(game, mask, message):
    with pytest.raises(ValueError, match=message):
        meet(game, mask=mask)
