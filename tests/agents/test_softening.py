"""How far a clone's scores are scaled down."""

import numpy as np
import pytest

from tfops.agents import softening
from tfops.envs.actions import Actions, BoxActions, MultiActions, NestedActions
from tfops.envs.policies import nodes
from tfops.envs.policies.network import Network
from tfops.envs.spaces import Reading, Spaces, flags

TWO = Actions(2)
DIAL = BoxActions((0.0,), (1.0,), (1,), "float32")
GEARS = MultiActions((0, 0), (1, 2), (2,), "int64")


@pytest.mark.parametrize(
    ("actions", "mask", "pairs", "numbers"),
    [
        (TWO, None, [(0, 1)], []),
        (Actions(3), [1, 0, 1], [(0, 2)], []),
        (GEARS, [1, 1, 0, 1, 1], [(0, 1), (4, 5)], []),
        (NestedActions({"a": TWO, "b": TWO}), None, [(0, 1), (2, 3)], []),
        (NestedActions({"a": TWO, "b": GEARS}), [1, 1, 1, 0, 1, 0, 1], [(0, 1), (5, 7)], []),
        (NestedActions({"a": DIAL, "b": TWO}), None, [(1, 2)], [0]),
        (DIAL, None, [], [0]),
    ],
)
def test_a_sure_choice_of_two_gets_three_quarters_of_a_bit(actions, mask, pairs, numbers):
    readings, seen = {"x": Reading((), np.dtype("f4"))}, {"x": np.ones(1, "f4")}
    if mask:
        readings["free"], seen["free"] = flags(len(mask)), np.array([mask])
    name = "free" if mask else None
    network = Network.of(readings, actions, 4, encoding="raw", mask=name, shared=False)
    scores = np.full(actions.outputs, 50.0)
    for _, worse in pairs:
        scores[worse] = 10
    weights = np.r_[np.zeros(network.size - actions.outputs), scores]
    policy = nodes.build(network, {}, weights)

    softening.soften(policy, Spaces(readings, actions, mask=name), seen, is_all_relu=True)

    (after,) = policy(seen)
    assert after[numbers].tolist() == [50] * len(numbers)
    # The odds at which two values have 0.75 bits are e^1.298. The search goes in steps of 1.25.
    for better, worse in pairs:
        assert 1.298 / 1.25 < after[better] - after[worse] <= 1.298
