"""One view of the two kinds of environment: TF-Agents' and Gymnasium's."""

import contextlib
import sys
from typing import Any, Protocol

import numpy as np

from tfops.envs import actions, making, spaces
from tfops.envs.actions import MAX_ACTIONS, Actions
from tfops.runtime.spaces import features

__all__ = ["MAX_ACTIONS", "Actions", "Environment", "adapt", "features"]

# The observation, the reward, the discount, and whether the episode is over. The discount is 0
# where nothing can follow the step, and stays 1 where a time limit cut the episode short.
Step = tuple[Any, float, float, bool]


class Environment(Protocol):
    spaces: spaces.Spaces

    def start(self, seed: int, task: Any) -> Any:
        """The first observation, or None for an episode with no decisions."""

    def advance(self, action: Any) -> Step:
        """Takes an action."""


def adapt(environment: Any) -> Environment:
    """Tells the kind of an environment from its methods, so as not to import either library."""
    making.divert_mujoco_log()
    if hasattr(environment, "time_step_spec"):
        return _TimeSteps(environment)
    if hasattr(environment, "reset") and hasattr(environment, "step"):
        return _Tuples(environment)
    raise ValueError(
        "An environment must be a TF-Agents PyEnvironment, or have Gymnasium's `reset` and "
        f"`step`. Received {environment!r}."
    )


def is_space(value: Any) -> bool:
    """Whether `value` is one of Gymnasium's spaces. Only who has imported it can hold one."""
    return "gymnasium" in sys.modules and isinstance(value, sys.modules["gymnasium"].Space)


class _TimeSteps:
    def __init__(self, environment: Any) -> None:
        if environment.batched:
            raise ValueError(
                "The environment must be one unbatched PyEnvironment; `num_workers` runs "
                f"copies of it. Received a batch of {environment.batch_size}."
            )
        self._environment = environment
        self._spec = environment.action_spec()
        own = getattr(environment, "spaces", None)
        self.spaces = (
            own if isinstance(own, spaces.Spaces) else spaces.Spaces({}, actions.of(self._spec))
        )

    def start(self, seed: int, task: Any) -> Any:
        if task is not None:
            raise ValueError("A PyEnvironment cannot take a task. Leave `tasks` out.")
        with contextlib.suppress(NotImplementedError):
            self._environment.seed(seed)
        first = self._environment.reset()
        return None if first.is_last() else first.observation

    def advance(self, action: Any) -> Step:
        step = self._environment.step(np.array(action, self._spec.dtype).reshape(self._spec.shape))
        return step.observation, float(step.reward), float(step.discount), step.is_last()


class _Tuples:
    def __init__(self, environment: Any) -> None:
        name = type(environment).__name__
        if hasattr(environment, "single_action_space"):
            raise ValueError(f"The environment must not be a vector of them. Received a {name}.")
        space = getattr(environment, "action_space", None)
        count = getattr(environment, "num_actions", None)
        if not hasattr(space, "shape") and count is None:
            count = getattr(space, "n", None)
        offered: actions.AnyActions
        if isinstance(count, int | np.integer) and not is_space(space):
            offered = Actions(int(count), int(getattr(space, "start", 0)))
        elif space is None:
            raise ValueError(
                f"{name} needs an `action_space`, or an integer `num_actions`. Received {count!r}."
            )
        else:
            offered = actions.of(space)
        seen, spec = (getattr(environment, key, None) for key in ("observation_space", "spec"))
        self._environment = environment
        self.spaces = spaces.Spaces(
            spaces.readings(seen) if is_space(seen) else {},
            offered,
            getattr(spec, "reward_threshold", None),
            getattr(spec, "max_episode_steps", None),
        )

    def start(self, seed: int, task: Any) -> Any:
        options = None if task is None else {"task": task}
        result = self._environment.reset(seed=seed, options=options)
        if not isinstance(result, tuple) or len(result) != 2:
            raise ValueError(
                f"`reset` must return (observation, info). Received a {type(result).__name__}."
            )
        return result[0]

    def advance(self, action: Any) -> Step:
        observation, reward, terminated, truncated, _ = self._environment.step(action)
        if isinstance(reward, np.ndarray):
            reward = reward.item()
        return observation, float(reward), 0.0 if terminated else 1.0, terminated or truncated
