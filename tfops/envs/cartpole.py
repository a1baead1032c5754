"""CartPole (Barto, Sutton and Anderson, 1983), with the constants of Gym's CartPole-v1."""

from collections.abc import Callable, Sequence
from typing import Any

import gin
import numpy as np
import numpy.typing as npt

Observation = dict[str, np.ndarray]
Seed = int | Sequence[int]

_GRAVITY = 9.8
_CART_MASS = 1.0
_POLE_MASS = 0.1
_HALF_POLE_LENGTH = 0.5
_FORCE = 10.0
_SECONDS_A_STEP = 0.02
_MAX_POSITION = 2.4
_MAX_ANGLE = np.radians(12)

# Skewed, each feature grows a millionfold over its working range, and their values at
# rest differ a millionfold too.
_WORKING_RANGE = np.array([[_MAX_POSITION], [3.0], [_MAX_ANGLE], [3.5]])
_VALUE_AT_REST = np.array([[1e3], [1e-1], [1e-3], [1e1]])


class CartPole:
    """`batch_size` independent carts, each to be pushed left (0) or right (1).

    An observation maps each name in `FEATURES` to a float32 array of shape [batch_size].

    >>> carts = CartPole(batch_size=2)
    >>> _ = carts.reset()
    >>> observation, reward, terminated, truncated = carts.step([0, 1])
    >>> (observation["cart_velocity"] > 0).tolist(), reward.tolist()
    ([False, True], [1.0, 1.0])

    Args:
        batch_size: The number of carts.
        skewed: Sends each feature through its own rising exponential.
        seed: Decides the states in which episodes start.
    """

    FEATURES = ("cart_position", "cart_velocity", "pole_angle", "pole_angular_velocity")
    NUM_ACTIONS = 2
    MAX_STEPS = 500

    def __init__(self, batch_size: int = 1, *, skewed: bool = False, seed: Seed = 0) -> None:
        if batch_size < 1:
            raise ValueError(f"`batch_size` must be at least 1. Received {batch_size}.")
        self.batch_size = batch_size
        self.skewed = skewed
        self.state = np.zeros((len(self.FEATURES), batch_size))
        self._steps = np.zeros(batch_size, np.int64)
        self._ended = np.ones(batch_size, bool)
        self._random = np.random.default_rng(seed)

    def reset(self, which: npt.ArrayLike | None = None) -> Observation:
        """Starts a new episode for all carts, or for those where the mask `which` is true."""
        carts = np.arange(self.batch_size) if which is None else np.flatnonzero(which)
        self.state[:, carts] = self._random.uniform(-0.05, 0.05, (len(carts), 4)).T
        self._steps[carts] = 0
        self._ended[carts] = False
        return self._observe()

    def step(self, action: npt.ArrayLike) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray]:
        """Returns (observation, reward, terminated, truncated), with one value a cart.

        A cart whose episode has ended stands still and earns 0 until it is reset.
        """
        actions = np.asarray(action).reshape(-1)
        right = actions == 1
        if len(actions) != self.batch_size or not (right | (actions == 0)).all():
            raise ValueError(
                f"`action` must hold a 0 or 1 for each of {self.batch_size} carts. "
                f"Received {np.array2string(actions, threshold=8)}."
            )
        running = ~self._ended
        self.state += _rates(self.state, right) * (running * _SECONDS_A_STEP)
        self._steps += running
        terminated = (abs(self.state[0]) > _MAX_POSITION) | (abs(self.state[2]) > _MAX_ANGLE)
        truncated = (self._steps >= self.MAX_STEPS) & ~terminated
        self._ended |= terminated | truncated
        return self._observe(), running.astype(np.float32), terminated, truncated

    def _observe(self) -> Observation:
        values = self.state
        if self.skewed:
            values = _VALUE_AT_REST * 1000.0 ** (values / _WORKING_RANGE)
        return dict(zip(self.FEATURES, values.astype(np.float32), strict=True))


def _rates(state: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The time derivative of the state, without friction."""
    _, velocity, angle, spin = state
    sin, cos = np.sin(angle), np.cos(angle)
    mass = _CART_MASS + _POLE_MASS
    lever = _POLE_MASS * _HALF_POLE_LENGTH / mass
    push = np.where(right, _FORCE / mass, -_FORCE / mass) + lever * spin * spin * sin
    swing = (_GRAVITY * sin - cos * push) / (_HALF_POLE_LENGTH * 4 / 3 - lever * cos * cos)
    return np.array([velocity, push - lever * swing * cos, spin, swing])


def mean_return(
    policy: Callable[[Observation], npt.ArrayLike],
    episodes: int = 100,
    *,
    skewed: bool = False,
    seed: Seed = 0,
) -> float:
    """A policy's mean return on `CartPole`.

    >>> mean_return(lambda seen: seen["pole_angle"] + seen["pole_angular_velocity"] > 0, 3) > 400
    True

    Args:
        policy: Maps a batch of observations to their actions.
        episodes: How many to play, side by side.
        skewed: As for `CartPole`.
        seed: Decides the states in which episodes start.
    """
    carts = CartPole(episodes, skewed=skewed, seed=seed)
    observation, total = carts.reset(), 0.0
    while True:
        observation, reward, terminated, truncated = carts.step(policy(observation))
        total += float(reward.sum())
        if (terminated | truncated).all():
            return total / episodes


def random_observations(episodes: int = 200, *, skewed: bool = False, seed: int = 0) -> Observation:
    """Everything seen while `CartPole` is pushed at random: data to fit a vocabulary to.

    >>> list(random_observations(episodes=2))
    ['cart_position', 'cart_velocity', 'pole_angle', 'pole_angular_velocity']

    Args:
        episodes: How many to play.
        skewed: As for `CartPole`.
        seed: Decides the starts and the pushes.
    """
    carts = CartPole(episodes, skewed=skewed, seed=[seed, 0])
    random = np.random.default_rng([seed, 1])
    observation, running = carts.reset(), np.ones(episodes, bool)
    seen = []
    while running.any():
        seen.append({name: values[running] for name, values in observation.items()})
        observation, _, terminated, truncated = carts.step(random.integers(2, size=episodes))
        running = ~(terminated | truncated)
    return {name: np.concatenate([each[name] for each in seen]) for name in CartPole.FEATURES}


@gin.configurable(module="tfops.envs")
class CartPoleEnvironment:
    """`CartPole` as an environment for `train_ppo`.

    >>> environment = CartPoleEnvironment()
    >>> observation, _ = environment.reset(seed=0)
    >>> observation, reward, terminated, truncated, _ = environment.step(1)

    Args:
        skewed: As for `CartPole`.
    """

    num_actions = CartPole.NUM_ACTIONS

    def __init__(self, skewed: bool = False) -> None:
        self._cart = CartPole(skewed=skewed)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        if seed is not None:
            self._cart = CartPole(skewed=self._cart.skewed, seed=seed)
        return {name: values[0] for name, values in self._cart.reset().items()}, {}

    def step(self, action: int) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated = self._cart.step(action)
        features = {name: values[0] for name, values in observation.items()}
        return features, float(reward[0]), bool(terminated[0]), bool(truncated[0]), {}
