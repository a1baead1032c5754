"""One view of the two kinds of environment: TF-Agents' and Gymnasium's."""

import contextlib
import inspect
import sys
from collections.abc import Mapping

import numpy as np

from tfops.envs import actions, making, naming, spaces
from tfops.runtime.spaces import Nest

# The observation, the reward, the discount, and whether the episode is over. The discount is 0
# where nothing can follow the step, and stays 1 where a time limit cut the episode short.
Step = tuple[Nest, float, float, bool]


class UnusableError(ValueError, RuntimeError):
    """The environment cannot be made, or breaks a rule that every episode would break."""


def adapt(environment: making.UsersEnvironment) -> "Environment":
    """Tells the kind of an environment from its methods, so as not to import either library."""
    making.divert_mujoco_log()
    if isinstance(getattr(environment, "__dict__", {}).get("adapted"), Environment):
        return environment.adapted  # An `agents.AsPyEnvironment` is played without its wrapping.
    if hasattr(environment, "time_step_spec"):
        return _TimeSteps(environment)
    if hasattr(environment, "reset") and hasattr(environment, "step"):
        return Environment(environment)
    raise ValueError(
        "An environment must be a TF-Agents PyEnvironment, or have Gymnasium's `reset` and "
        f"`step`. Received {environment!r}."
    )


def is_space(value: object) -> bool:
    """Whether `value` is one of Gymnasium's spaces. Only who has imported it can hold one."""
    return "gymnasium" in sys.modules and isinstance(value, sys.modules["gymnasium"].Space)


def _as_declared(action: Nest, space: actions.Space) -> Nest:
    """The action in the nesting, types and shapes of a space or spec."""
    if isinstance(space, Mapping):
        by_name = action if isinstance(action, Mapping) else dict(enumerate(action))
        by_name = {str(key): part for key, part in by_name.items()}
        return {key: _as_declared(by_name[str(key)], inner) for key, inner in space.items()}
    if space.__class__ in (tuple, list) or space.shape is None:
        return tuple(_as_declared(*pair) for pair in zip(action, space, strict=True))
    if isinstance(action, int) and hasattr(space, "n"):
        return action
    return np.asarray(action, space.dtype).reshape(space.shape)


class Environment:
    """An environment with Gymnasium's methods.

    Attributes:
        raw: The user's own object.
        spaces: What it declares. `masks.find` adds the mask.
        info: What came with the latest observation.
    """

    info: Mapping[str, Nest] = {}

    def __init__(self, environment: making.UsersEnvironment) -> None:
        name = type(environment).__name__
        if hasattr(environment, "single_action_space"):
            raise ValueError(f"The environment must not be a vector of them. Received a {name}.")
        space = getattr(environment, "action_space", None)
        count = getattr(environment, "num_actions", None)
        if not hasattr(space, "shape") and count is None:
            count = getattr(space, "n", None)
        if isinstance(count, int | np.integer) and not is_space(space):
            space = actions.Actions(int(count), int(getattr(space, "start", 0)))
        if space is None:
            raise ValueError(
                f"{name} needs an `action_space`, or an integer `num_actions`. Received {count!r}."
            )
        # Most actions need no cast. A policy gives float32 for float16, and int8 for bool.
        needs_cast = getattr(space, "dtype", None) in (None, np.float16, np.bool_)
        self._cast_to = space if needs_cast and is_space(space) else None
        seen, spec = (getattr(environment, key, None) for key in ("observation_space", "spec"))
        registered = naming.spell_call(getattr(spec, "id", ""), (), getattr(spec, "kwargs", {}))
        self.raw = environment
        self.spaces = spaces.Spaces(
            spaces.readings(seen) if is_space(seen) else {},
            actions.of(space),
            getattr(spec, "reward_threshold", None),
            getattr(spec, "max_episode_steps", None),
            registered=registered or None,
        )

    def start(self, seed: int, task: object) -> Nest:
        """The first observation, or None for an episode with no decisions."""
        try:
            result = self.raw.reset(seed=seed, options=None if task is None else {"task": task})
        except TypeError:
            self._check_reset()
            raise
        if not isinstance(result, tuple) or len(result) != 2:
            raise UnusableError(
                f"`reset` must return (observation, info). Received {_described(result)}."
            )
        observation, self.info = result
        return observation

    def _check_reset(self) -> None:
        inner: making.UsersEnvironment = getattr(self.raw, "unwrapped", self.raw)
        signature = inspect.signature(inner.reset)
        try:
            signature.bind(seed=0, options=None)
        except TypeError as error:
            raise UnusableError(
                "The environment must have Gymnasium's `reset(self, *, seed=None, options=None)`, "
                f"so that an episode can be played again. Received `reset{signature}`."
            ) from error

    def advance(self, action: Nest) -> Step:
        if self._cast_to is not None:
            action = _as_declared(action, self._cast_to)
        try:
            result = self.raw.step(action)
        except ValueError as error:
            # Gymnasium's wrappers unpack the result before we see it.
            if "values to unpack (expected 5, got 4)" in str(error):
                raise _wrong_step("4 values") from error
            raise
        if not isinstance(result, tuple | list) or len(result) != 5:
            raise _wrong_step(_described(result))
        observation, reward, terminated, truncated, self.info = result
        if isinstance(reward, np.ndarray):
            reward = reward.item()
        return observation, float(reward), 0.0 if terminated else 1.0, terminated or truncated


class _TimeSteps(Environment):
    """One of TF-Agents' environments."""

    def __init__(self, environment: making.UsersEnvironment) -> None:
        if environment.batched:
            raise ValueError(
                "The environment must be one unbatched PyEnvironment; `num_workers` runs "
                f"copies of it. Received a batch of {environment.batch_size}."
            )
        self.raw = environment
        self._spec = environment.action_spec()
        self.spaces = spaces.Spaces({}, actions.of(self._spec))

    def start(self, seed: int, task: object) -> Nest:
        if task is not None:
            raise UnusableError("A PyEnvironment cannot take a task. Leave `tasks` out.")
        with contextlib.suppress(NotImplementedError):
            self.raw.seed(seed)
        first = self.raw.reset()
        return None if first.is_last() else first.observation

    def advance(self, action: Nest) -> Step:
        step = self.raw.step(_as_declared(action, self._spec))
        return step.observation, float(step.reward), float(step.discount), step.is_last()


def _described(result: object) -> str:
    return f"{len(result)} values" if isinstance(result, tuple) else f"a {type(result).__name__}"


def _wrong_step(received: str) -> UnusableError:
    return UnusableError(
        "`step` must return five values, as in Gymnasium: (observation, reward, terminated, "
        f"truncated, info). Received {received}."
    )
