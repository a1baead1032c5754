"""Offers an environment with Gymnasium's methods to TF-Agents' drivers and metrics."""

from typing import Any

import numpy as np
from tf_agents import specs, trajectories
from tf_agents.environments import py_environment

from tfops.agents import encoders
from tfops.envs import actions as kinds
from tfops.envs import environments, making, player

_MAX_EMPTY_EPISODES = 1000


class AsPyEnvironment(py_environment.PyEnvironment):
    """Offers a Gymnasium environment to TF-Agents' own drivers, metrics and agents.

    Observations become flat dicts, with the names that an export's `act` gives them. Where
    there is no `observation_space`, the spec is that of the first observation. Episodes with
    no decisions are passed over.

    >>> environment = AsPyEnvironment("Pendulum-v1")
    >>> environment.reset().observation["observation"].shape, environment.action_spec().shape
    ((3,), (1,))

    Args:
        environment: An object with Gymnasium's `reset` and `step`, and with an `action_space`
            or `num_actions`; or an ID or a factory, as `envs.factory` takes them.
        seed: Decides the seed of each episode.
        action_name: The name of the action spec.
    """

    def __init__(self, environment: Any, *, seed: int = 0, action_name: str = "action") -> None:
        super().__init__(handle_auto_reset=True)
        if isinstance(environment, type) or not hasattr(environment, "reset"):
            environment = making.factory(environment)()
        self._environment = environment
        self._adapted = environments.adapt(environment)
        self.spaces = self._adapted.spaces
        actions = self.spaces.actions
        self._action_spec = specs.BoundedArraySpec(
            actions.shape, actions.dtype, *actions.bounds, action_name
        )
        self._specs = encoders.specs_of_readings(self.spaces.readings)
        self.seed(seed)
        self._unused: Any = self._start()
        self._specs = self._specs or {
            name: specs.ArraySpec(value.shape, value.dtype, name)
            for name, value in self._observation.items()
        }

    def observation_spec(self) -> dict[str, specs.ArraySpec]:
        return self._specs

    def action_spec(self) -> specs.BoundedArraySpec:
        return self._action_spec

    def seed(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self._unused = None

    def close(self) -> None:
        if hasattr(self._environment, "close"):
            self._environment.close()

    def _observe(self, observation: Any) -> None:
        self._observation = player.as_row(observation, self._specs)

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
        actions = self.spaces.actions
        if isinstance(actions, kinds.Actions):
            action = np.asarray(action).item()
        else:
            action = np.reshape(action, actions.shape).astype(actions.dtype)
        if isinstance(actions, kinds.BoxActions):
            action = action.clip(*actions.bounds)
        observation, reward, discount, last = self._adapted.advance(action)
        if not discount:
            return trajectories.termination(self._observation, reward)
        self._observe(observation)
        make = trajectories.truncation if last else trajectories.transition
        return make(self._observation, reward)
