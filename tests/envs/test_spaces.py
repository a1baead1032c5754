import numpy as np
import pytest
from gymnasium import spaces as gs

from tfops.envs import actions, spaces
from tfops.runtime import spaces as mapping

NESTED = gs.Dict(
    arm=gs.Tuple([gs.Box(0, 1, (2, 3), np.float64), gs.Discrete(3, start=-1)]),
    flags=gs.MultiBinary(2),
    gears=gs.MultiDiscrete([2, 4], start=[1, 0]),
    count=gs.Box(0, 9, (), np.uint8),
)


def test_every_part_of_a_nested_observation_is_a_feature_and_a_discrete_is_a_category():
    readings = spaces.readings(NESTED)
    assert readings == {
        "arm/0": ((2, 3), np.float64, None),
        "arm/1": ((), np.int64, range(-1, 2)),
        "count": ((), np.int64, None),
        "flags": ((2,), np.int64, range(2)),
        "gears": ((2,), np.int64, range(4)),
    }
    assert mapping.features(NESTED.sample(), readings).keys() == readings.keys()


def test_a_tuple_is_one_array_unless_its_parts_have_names():
    assert mapping.features((1, 2), ["observation"]) == {"observation": (1, 2)}
    assert mapping.features((1, (2, 3)), ["0", "1/0", "1/1"]) == {"0": 1, "1/0": 2, "1/1": 3}


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (gs.Box(0, 255, (84, 84, 3), np.uint8), "Images are out of scope"),
        (gs.Dict(eye=gs.Box(0, 1, (3, 32, 32))), "'eye' looks like an image"),
        (gs.Box(0, 255, (16, 16), np.uint8), "Images are out of scope"),
        (gs.Dict(note=gs.Text(5)), "'note' must be a Box.*Received Text"),
        (gs.Discrete(10**6), "65,536 categories"),
    ],
)
def test_an_observation_that_cannot_be_used_is_explained(space, message):
    with pytest.raises(ValueError, match=message):
        spaces.readings(space)


def test_a_box_action_runs_from_bound_to_bound_and_keeps_its_units_without_two():
    low, high = np.array([-2, 0, -np.inf, 5]), np.array([2, 100, np.inf, np.inf])
    box = actions.of(gs.Box(low, high, dtype=np.float64))
    choices = np.array([[-1] * 4, [0.5] * 4, [-7] * 4], np.float32)
    assert box.from_choices(choices).tolist() == [[-2, 0, -1, 5], [1, 75, 0.5, 6.5], [-2, 0, -7, 5]]


def test_a_float64_bound_is_not_passed_by_rounding():
    space = gs.Box(-0.1, 0.1, (2, 3), np.float64)
    taken = actions.of(space).from_choices(np.array([[9] * 6, [-9] * 6], np.float32))
    assert all(space.contains(action) for action in taken)


@pytest.mark.parametrize(
    ("space", "values"),
    [
        (gs.Discrete(3, start=-1), [{-1, 0, 1}]),
        (gs.MultiDiscrete([2, 3], start=[5, -1]), [{5, 6}, {-1, 0, 1}]),
        (gs.MultiBinary(2), [{0, 1}, {0, 1}]),
    ],
)
def test_random_choices_cover_a_discrete_space_and_stay_in_it(space, values):
    offered, random = actions.of(space), np.random.default_rng(0)
    taken = offered.from_choices(offered.choose(offered.noise(random, 99)))
    assert all(space.contains(action) for action in taken)
    assert [set(column) for column in np.reshape(taken, (99, -1)).T.tolist()] == values


def test_nested_and_bare_observations_get_flat_names():
    assert mapping.features({"cart": {"x": 1}, "y": 2}) == {"cart/x": 1, "y": 2}
    assert mapping.features([1, 2]) == {"observation": [1, 2]}


def test_outputs_that_are_named_by_their_paths_are_nested_again():
    outputs = {"gear": np.int64(2), **{f"arm/{at}": np.int64(at) for at in reversed(range(11))}}
    assert mapping.as_action(outputs) == {"gear": 2, "arm": tuple(range(11))}


def test_an_action_of_another_kind_is_refused():
    with pytest.raises(ValueError, match="must be a Discrete, MultiDiscrete.*Received Text"):
        actions.of(gs.Tuple([gs.Text(2)]))
