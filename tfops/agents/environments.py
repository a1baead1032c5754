"""Offers an environment with Gymnasium's methods to TF-Agents' drivers and metrics."""

from typing import Any

import numpy as np
from tf_agents import specs, trajectories
from tf_agents.environments import py_environment

from tfops.envs import environments

_MAX_EMPTY_EPISODES = 1000


class AsPyEnvironment(py_environment.PyEnvironment):
    """Wraps an environment that has `reset(seed=, options=)`, `step` and `num_actions`.

    The observation spec is that of the first observation, so making one starts an episode.
    Episodes with no decisions are passed over.
    """

    def __init__(self, environment: Any, *, seed: int = 0, action_name: str = "action") -> None:
        super().__init__(handle_auto_reset=True)
        self._environment = environment
        self._adapted = environments.adapt(environment)
        self._action_name = action_name
        self._specs: dict[str, specs.ArraySpec] = {}
        self.seed(seed)
        self._unused: Any = self._start()
        self._specs = {
            name: specs.ArraySpec(value.shape, value.dtype, name)
            for name, value in self._observation.items()
        }

    def observation_spec(self) -> dict[str, specs.ArraySpec]:
        return self._specs

    def action_spec(self) -> specs.BoundedArraySpec:
        actions = self._adapted.spaces.actions
        last = actions.first + actions.count - 1
        return specs.BoundedArraySpec((), actions.dtype, actions.first, last, self._action_name)

    def seed(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self._unused = None

    def close(self) -> None:
        if hasattr(self._environment, "close"):
            self._environment.close()

    def _observe(self, observation: Any) -> None:
        self._observation = {
            name: np.array(value, self._specs[name].dtype if name in self._specs else None)
            for name, value in environments.features(observation).items()
        }

    def _start(self) -> trajectories.TimeStep:
        for _ in range(_MAX_EMPTY_EPISODES):
            observation = self._adapted.start(int(self._random.integers(2**31)), None)
            if observation is not None:
                self._observe(observation)
                return trajectories.restart(self._observation)
        raise RuntimeError(f"{_MAX_EMPTY_EPISODES:,} episodes in a row ended before any decision.")

    def _reset(self) -> trajectories.TimeStep:
        first, self._unused = self._unused, None
        return self._start() if first is None else first

    def _step(self, action: Any) -> trajectories.TimeStep:
        observation, reward, discount, last = self._adapted.advance(np.asarray(action).item())
        if not discount:
            return trajectories.termination(self._observation, reward)
        self._observe(observation)
        make = trajectories.truncation if last else trajectories.transition
        return make(self._observation, reward)
