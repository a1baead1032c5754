"""Offers an environment with Gymnasium's methods to TF-Agents' drivers and metrics."""

import contextlib

import numpy as np
from tf_agents import specs, trajectories
from tf_agents.environments import py_environment

from tfops.envs import actions as kinds
from tfops.envs import environments, making, rows, spaces
from tfops.export.action_notes import Noted
from tfops.runtime.spaces import Nest, nested

_MAX_EMPTY_EPISODES = 1000


class AsPyEnvironment(py_environment.PyEnvironment):
    """Offers a Gymnasium environment to TF-Agents' own drivers, metrics and agents.

    Observations become flat dicts, with the names that an export's `act` gives them. Where
    there is no `observation_space`, the spec is that of the first observation. Episodes with
    no decisions are passed over. A Discrete action is offered from 0, as DQN needs, and the
    export of an agent's policy adds the space's `start` again.

    >>> environment = AsPyEnvironment("Pendulum-v1")
    >>> environment.reset().observation["observation"].shape, environment.action_spec().shape
    ((3,), (1,))

    Args:
        environment: An object with Gymnasium's `reset` and `step`, and with an `action_space`
            or `num_actions`; or an ID or a factory, as `envs.factory` takes them.
        seed: Decides the seed of each episode.
        action_name: The name of the action spec.
    """

    def __init__(
        self, environment: making.Source, *, seed: int = 0, action_name: str = "action"
    ) -> None:
        super().__init__(handle_auto_reset=True)
        if isinstance(environment, type) or not hasattr(environment, "reset"):
            environment = making.of(environment)()
        self.adapted = environments.adapt(environment)
        actions = self.adapted.spaces.actions
        if isinstance(actions, kinds.NestedActions):
            self._action_spec = {path: _spec(part, path) for path, part in actions.parts.items()}
        else:
            self._action_spec = _spec(actions, action_name)
        self._readings = self.adapted.spaces.readings
        self.seed(seed)
        self._unused: trajectories.TimeStep | None = self._start()
        self._readings = self._readings or {
            name: spaces.Reading(value.shape, value.dtype)
            for name, value in self._observation.items()
        }

    def observation_spec(self) -> dict[str, specs.ArraySpec]:
        """Only a category has bounds."""
        return {
            name: specs.BoundedArraySpec(shape, dtype, values[0], values[-1], name)
            if values
            else specs.ArraySpec(shape, dtype, name)
            for name, (shape, dtype, values) in self._readings.items()
        }

    def action_spec(self) -> specs.BoundedArraySpec | dict[str, specs.BoundedArraySpec]:
        return self._action_spec

    def seed(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self._unused = None

    def close(self) -> None:
        if hasattr(self.adapted.raw, "close"):
            self.adapted.raw.close()

    def _observe(self, observation: Nest) -> None:
        self._observation = rows.as_row(observation, self._readings)

    def _start(self) -> trajectories.TimeStep:
        for _ in range(_MAX_EMPTY_EPISODES):
            observation = self.adapted.start(int(self._random.integers(2**31)), None)
            if observation is not None:
                self._observe(observation)
                return trajectories.restart(self._observation)
        raise RuntimeError(f"{_MAX_EMPTY_EPISODES:,} episodes in a row ended before any decision.")

    def _reset(self) -> trajectories.TimeStep:
        first, self._unused = self._unused, None
        return self._start() if first is None else first

    def _step(self, action: Nest) -> trajectories.TimeStep:
        actions = self.adapted.spaces.actions
        if isinstance(actions, kinds.NestedActions):
            action = nested({p: _taken(part, action[p]) for p, part in actions.parts.items()})
        else:
            action = _taken(actions, action)
        observation, reward, discount, last = self.adapted.advance(action)
        if not discount:
            # Some environments have nothing to show at the end, and give None or an empty dict.
            with contextlib.suppress(ValueError):
                self._observe(observation)
            return trajectories.termination(self._observation, reward)
        self._observe(observation)
        make = trajectories.truncation if last else trajectories.transition
        return make(self._observation, reward)


def _spec(actions: kinds.Part, name: str) -> specs.BoundedArraySpec:
    if isinstance(actions, kinds.Actions):
        noted = Noted(name, first=actions.first)
        return specs.BoundedArraySpec((), actions.dtype, 0, actions.count - 1, str(noted))
    noted = Noted(name, dtype=actions.declared)
    return specs.BoundedArraySpec(actions.shape, actions.dtype, *actions.bounds, str(noted))


def _taken(actions: kinds.Part, action: np.ndarray) -> Nest:
    """An agent's action, as the environment takes it."""
    if isinstance(actions, kinds.Actions):
        return np.asarray(action).item() + actions.first
    return np.reshape(action, actions.shape).astype(actions.dtype).clip(*actions.bounds)
