import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from tfops import es


def estimate(gradient, function, weights, seed=0):
    directions = gradient.sample(len(weights), np.random.default_rng(seed))
    pairs = [gradient.pair(np.array(weights, np.float32), each) for each in directions]
    return gradient.estimate(directions, [[function(w) for w in pair] for pair in pairs])


@pytest.mark.parametrize("method", ["antithetic", "forward"])
def test_the_gradient_of_a_parabola_is_6_in_expectation(method):
    gradient = es.Gradient(20_000, sigma=0.1, method=method, shaping="none")
    # One direction gives 6 e², so the mean of 20,000 has a deviation of 0.06.
    assert estimate(gradient, lambda w: -((w[0] - 3) ** 2), [0]) == pytest.approx([6], abs=0.2)


def test_pairs_are_mirrored_or_anchored():
    weights, direction = np.float32([1, 2]), np.float32([2, -4])
    assert np.array_equal(es.Gradient(sigma=0.5).pair(weights, direction), [[2, 0], [0, 4]])
    forward = es.Gradient(sigma=0.5, method="forward")
    assert np.array_equal(forward.pair(weights, direction), [[2, 0], [1, 2]])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        # The rewards differ by 2 and -14, over 2 sigma = 1, averaged over two directions.
        ({"shaping": "none"}, [1, -7]),
        ({"shaping": "none", "method": "forward"}, [2, -14]),
        # 1, -1, -7 and 7 have a deviation of 5.
        ({"shaping": "standardize"}, [0.2, -1.4]),
        # Their ranks are 1/6, -1/6, -1/2 and 1/2.
        ({"shaping": "ranks"}, [1 / 6, -1 / 2]),
        # The highest reward is in the second pair, and the highest gain in the first.
        ({"shaping": "none", "top_k": 1}, [0, -14]),
        ({"shaping": "none", "top_k": 1, "method": "forward"}, [4, 0]),
        ({"shaping": "standardize", "top_k": 1}, [0, -2]),
    ],
)
def test_worked_example(settings, expected):
    gradient = es.Gradient(2, sigma=0.5, **settings)
    assert gradient.estimate(np.eye(2), [[1, -1], [-7, 7]]) == pytest.approx(expected)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=8))
def test_ties_are_ranked_as_in_scipy(rewards):
    count = len(rewards)
    ranks = scipy.stats.rankdata(rewards).reshape(count, 2) / (2 * count - 1)
    found = es.Gradient(sigma=0.5, shaping="ranks").estimate(np.eye(count), rewards)
    assert found == pytest.approx((ranks[:, 0] - ranks[:, 1]) / count)


@pytest.mark.parametrize("shaping", ["standardize", "ranks", "none"])
def test_equal_rewards_move_nothing(shaping):
    found = es.Gradient(shaping=shaping).estimate(np.eye(3), np.full((3, 2), 0.1))
    assert found.tolist() == [0, 0, 0]


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_standardizing_removes_any_scale(scale):
    found = es.Gradient(sigma=0.5).estimate(np.eye(2), np.array([[1, -1], [-7, 7]]) * scale)
    assert found == pytest.approx([0.2, -1.4])


@pytest.mark.parametrize(
    "settings",
    [
        {"directions": 0},
        {"directions": 2.5},
        {"sigma": 0},
        {"sigma": "0.1"},
        {"sigma": float("nan")},
        {"method": "central"},
        {"shaping": None},
        {"top_k": 17},
    ],
)
def test_a_wrong_setting_is_named_with_its_value(settings):
    ((name, value),) = settings.items()
    with pytest.raises(ValueError, match=f"`{name}` .* Received {value!r}"):
        es.Gradient(**settings)
