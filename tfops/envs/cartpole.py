"""CartPole (Barto, Sutton and Anderson, 1983), with the constants of Gym's CartPole-v1."""

from collections.abc import Callable, Sequence

import gin
import numpy as np
import numpy.typing as npt

from tfops import arguments
from tfops.envs import rows

Observation = rows.Features
Info = dict[str, object]
Seed = int | Sequence[int] | np.random.Generator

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
    """One episode for each of `count` carts, which are pushed left (0) or right (1).

    `skewed` sends each feature through its own rising exponential, and `seed` decides the starts.
    """

    FEATURES = ("cart_position", "cart_velocity", "pole_angle", "pole_angular_velocity")
    NUM_ACTIONS = 2
    MAX_STEPS = 500

    def __init__(self, count: int = 1, *, skewed: bool = False, seed: Seed = 0) -> None:
        arguments.require_count("episodes", count)
        self.state = np.random.default_rng(seed).uniform(-0.05, 0.05, (count, 4)).T.copy()
        self.running = np.ones(count, bool)
        self._skewed, self._steps = skewed, 0

    def step(self, action: npt.ArrayLike) -> np.ndarray:
        """Says which carts have fallen. One whose episode is over stands still."""
        actions = np.asarray(action).reshape(-1)
        right = actions == 1
        if len(actions) != len(self.running) or not (right | (actions == 0)).all():
            raise ValueError(
                f"`action` must hold a 0 or 1 for each of {len(self.running)} carts. "
                f"Received {np.array2string(actions, threshold=8)}."
            )
        self.state += _rates(self.state, right) * (self.running * _SECONDS_A_STEP)
        self._steps += 1
        fallen = (abs(self.state[0]) > _MAX_POSITION) | (abs(self.state[2]) > _MAX_ANGLE)
        self.running = ~fallen & (self._steps < self.MAX_STEPS)
        return fallen

    def observe(self) -> Observation:
        """For each feature, a float32 value for each cart."""
        values = self.state
        if self._skewed:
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
    """The mean return of a policy that maps a batch of observations to their actions."""
    carts = CartPole(episodes, skewed=skewed, seed=seed)
    total = 0
    while carts.running.any():
        total += int(carts.running.sum())
        carts.step(policy(carts.observe()))
    return total / episodes


def random_observations(episodes: int = 200, *, skewed: bool = False, seed: int = 0) -> Observation:
    """Everything seen while the carts are pushed at random: data to fit a vocabulary to."""
    carts = CartPole(episodes, skewed=skewed, seed=[seed, 0])
    random, seen = np.random.default_rng([seed, 1]), []
    while carts.running.any():
        seen.append({name: values[carts.running] for name, values in carts.observe().items()})
        carts.step(random.integers(2, size=episodes))
    return rows.stack(seen)


@gin.configurable(module="tfops.envs")
class CartPoleEnvironment:
    """CartPole as an environment for `train_ppo`, with a named feature for each reading.

    >>> environment = CartPoleEnvironment()
    >>> observation, _ = environment.reset(seed=0)
    >>> observation, reward, terminated, truncated, _ = environment.step(1)

    Args:
        skewed: Sends each feature through its own rising exponential.
    """

    num_actions = CartPole.NUM_ACTIONS

    def __init__(self, skewed: bool = False) -> None:
        self._skewed = skewed
        self._random = np.random.default_rng(0)

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[Observation, Info]:
        if seed is not None:
            self._random = np.random.default_rng(seed)
        self._cart = CartPole(skewed=self._skewed, seed=self._random)
        return self._observe(), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, Info]:
        reward = float(self._cart.running[0])
        has_fallen = bool(self._cart.step(action)[0])
        return self._observe(), reward, has_fallen, not (has_fallen or self._cart.running[0]), {}

    def _observe(self) -> Observation:
        return {name: values[0] for name, values in self._cart.observe().items()}
