"""One view of the two kinds of environment: TF-Agents' and Gymnasium's."""

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

MAX_ACTIONS = 65_536


@dataclasses.dataclass(frozen=True)
class Actions:
    """The integers from `first` to `first + count - 1`."""

    count: int
    first: int = 0
    dtype: str = "int64"
    name: str | None = None

    def __post_init__(self) -> None:
        if not 2 <= self.count <= MAX_ACTIONS:
            raise ValueError(
                f"A policy chooses among 2 to {MAX_ACTIONS:,} actions. Received {self.count:,}."
            )

    @classmethod
    def from_spec(cls, spec: Any) -> "Actions":
        """Reads a TF-Agents array spec or tensor spec."""
        if hasattr(spec, "minimum") and np.prod(tuple(spec.shape)) == 1:
            dtype = np.dtype(getattr(spec.dtype, "name", spec.dtype))
            if dtype.kind in "iu":
                first, last = np.asarray(spec.minimum).item(), np.asarray(spec.maximum).item()
                return cls(last - first + 1, first, dtype.name, spec.name)
        raise ValueError(
            f"The action must be one bounded integer. Received {spec!r}. For a continuous "
            "action, see tf_agents.environments.wrappers.ActionDiscretizeWrapper."
        )


class Step(NamedTuple):
    """What follows an action. `discount` is 0 where nothing can follow the step."""

    observation: Any
    reward: float
    discount: float
    last: bool


class Environment(Protocol):
    actions: Actions

    def start(self, seed: int, task: Any) -> Any:
        """The first observation, or None for an episode with no decisions."""

    def advance(self, action: int) -> Step:
        """Takes an action."""


def adapt(environment: Any) -> Environment:
    """Tells the kind of an environment from its methods, so as not to import either library."""
    if hasattr(environment, "time_step_spec"):
        return _TimeSteps(environment)
    if hasattr(environment, "reset") and hasattr(environment, "step"):
        return _Tuples(environment)
    raise ValueError(
        "An environment must be a TF-Agents PyEnvironment, or have Gymnasium's `reset` and "
        f"`step`. Received {environment!r}."
    )


def features(observation: Any, name: str = "") -> dict[str, Any]:
    """Flattens nested dicts to `outer/inner` names. A bare array is called `observation`."""
    if not isinstance(observation, Mapping):
        return {name or "observation": observation}
    flat = {}
    for key, value in observation.items():
        path = f"{name}/{key}" if name else str(key)
        if isinstance(value, np.ndarray | np.generic):
            flat[path] = value
        else:
            flat.update(features(value, path))
    return flat


class _TimeSteps:
    def __init__(self, environment: Any) -> None:
        if environment.batched:
            raise ValueError(
                "The environment must be one unbatched PyEnvironment; `num_workers` runs "
                f"copies of it. Received a batch of {environment.batch_size}."
            )
        self._environment = environment
        self._spec = environment.action_spec()
        self.actions = Actions.from_spec(self._spec)

    def start(self, seed: int, task: Any) -> Any:
        if task is not None:
            raise ValueError("A PyEnvironment cannot take a task. Leave `tasks` out.")
        with contextlib.suppress(NotImplementedError):
            self._environment.seed(seed)
        first = self._environment.reset()
        return None if first.is_last() else first.observation

    def advance(self, action: int) -> Step:
        step = self._environment.step(np.full(self._spec.shape, action, self._spec.dtype))
        return Step(step.observation, float(step.reward), float(step.discount), step.is_last())


class _Tuples:
    def __init__(self, environment: Any) -> None:
        self._environment = environment
        space: Any = getattr(environment, "action_space", None)
        count = getattr(environment, "num_actions", getattr(space, "n", None))
        if not isinstance(count, int | np.integer):
            raise ValueError(
                f"{type(environment).__name__} needs an integer `num_actions`, or a discrete "
                f"`action_space`. Received {space if count is None else count!r}."
            )
        self.actions = Actions(int(count), int(getattr(space, "start", 0)))

    def start(self, seed: int, task: Any) -> Any:
        options = None if task is None else {"task": task}
        result = self._environment.reset(seed=seed, options=options)
        if not isinstance(result, tuple) or len(result) != 2:
            raise ValueError(
                f"`reset` must return (observation, info). Received a {type(result).__name__}."
            )
        return result[0]

    def advance(self, action: int) -> Step:
        observation, reward, terminated, truncated, _ = self._environment.step(action)
        return Step(observation, float(reward), float(not terminated), terminated or truncated)
