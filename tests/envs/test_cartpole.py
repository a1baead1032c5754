import numpy as np
import pytest

from tfops.envs import cartpole


def steady(observation):
    weights = dict(zip(cartpole.CartPole.FEATURES, (0.1, 0.5, 10, 2), strict=True))
    return sum(weights[name] * values for name, values in observation.items()) > 0


@pytest.mark.parametrize("randomness", [0, 0.3, 1])
def test_episodes_are_those_of_gym(randomness):
    gym = pytest.importorskip("gym")
    peer, ours = gym.make("CartPole-v1"), cartpole.CartPoleEnvironment()
    random = np.random.default_rng(0)
    for _ in range(3):
        (observation, _), done = ours.reset(), False
        peer.reset()
        while not done:
            # Balancing is unstable, so rounding errors would grow from step to step.
            peer.unwrapped.state = ours._cart.state[:, 0].copy()
            action = random.integers(2) if random.random() < randomness else steady(observation)
            expected, peer_reward, done, info = peer.step(int(action))
            observation, reward, terminated, truncated, _ = ours.step(action)
            assert [*observation.values()] == pytest.approx(expected, rel=1e-6)
            assert (reward, terminated or truncated) == (peer_reward, done)
            assert truncated == info.get("TimeLimit.truncated", False)


def test_starts_are_uniform_within_a_twentieth():
    starts = np.array([*cartpole.CartPole(2000).observe().values()])
    assert starts.min(axis=1) == pytest.approx([-0.05] * 4, abs=1e-3)
    assert starts.max(axis=1) == pytest.approx([0.05] * 4, abs=1e-3)


def test_a_steady_hand_earns_500_and_a_constant_push_about_9():
    assert cartpole.mean_return(steady, 10) == 500
    assert 8 < cartpole.mean_return(lambda observation: np.ones(10), 10) < 11


def test_a_fallen_cart_stands_still():
    carts = cartpole.CartPole(2)
    carts.state[0, 0] = 2.5
    carts.step([1, 1])
    before = carts.observe()["cart_velocity"]
    assert (carts.step([1, 1]).tolist(), carts.running.tolist()) == ([True, False], [False, True])
    assert (carts.observe()["cart_velocity"] == before).tolist() == [True, False]


def test_skewed_features_keep_their_order_and_span_six_orders_of_magnitude():
    plain, skewed = (cartpole.random_observations(50, skewed=each) for each in (False, True))
    for name, values in skewed.items():
        assert (np.diff(values[np.argsort(plain[name])]) >= -1e-6 * values.max()).all()
    medians = sorted(np.median(values) for values in skewed.values())
    assert np.log10(medians) == pytest.approx([-3, -1, 1, 3], abs=0.2)
    assert skewed["pole_angle"].max() / skewed["pole_angle"].min() > 1e5


def test_no_episodes_are_refused():
    with pytest.raises(ValueError, match="`episodes` must be a whole number, 1 or more"):
        cartpole.mean_return(steady, 0)


@pytest.mark.parametrize("action", [[0], [0, 2], [0.5, 1]])
def test_a_wrong_action_is_refused(action):
    with pytest.raises(ValueError, match="a 0 or 1 for each of 2 carts"):
        cartpole.CartPole(2).step(action)
