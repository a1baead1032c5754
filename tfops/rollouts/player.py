"""The worker that plays one episode at a time."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tfops import runtime
from tfops.rollouts import environments
from tfops.runtime import observations

Features = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Episode:
    """An episode of n steps.

    Attributes:
        observations: n + 1 rows. The last is where the episode was cut short, and counts
            only if the last discount is not 0. Empty for n = 0.
        choices: The position of each action among the environment's, from 0.
    """

    observations: Features
    choices: np.ndarray
    rewards: np.ndarray
    discounts: np.ndarray

    def __len__(self) -> int:
        return len(self.choices)

    @property
    def total(self) -> float:
        return float(self.rewards.sum())


class Player:
    """Owns an environment, and replaces it after an error.

    Args:
        environment_fn: Makes the environment.
        mask: The feature that is nonzero for the allowed actions.
        max_steps: An episode is cut short after this many steps.
    """

    def __init__(self, environment_fn: Callable[[], Any], mask: str | None, max_steps: int) -> None:
        self._environment_fn = environment_fn
        self._mask = mask
        self._max_steps = max_steps
        self._opened: Any = None
        self._policy_bytes: bytes | None = None

    def actions(self) -> environments.Actions:
        return self._environment().actions

    def play(self, policy: bytes | None, seed: int, task: Any = None) -> Episode:
        """Samples actions from a runtime policy, or from all the allowed ones for None."""
        return self._play(policy, seed, task, greedy=False)

    def score(self, policy: bytes, seed: int, task: Any = None) -> float:
        """The return of an episode in which the policy takes its best actions, as if deployed."""
        return self._play(policy, seed, task, greedy=True).total

    def close(self) -> None:
        opened, self._opened = self._opened, None
        if hasattr(opened, "close"):
            opened.close()

    def _environment(self) -> environments.Environment:
        if self._opened is None:
            opened = self._environment_fn()
            self._adapted = environments.adapt(opened)
            self._opened = opened
        return self._adapted

    def _play(self, policy: bytes | None, seed: int, task: Any, greedy: bool) -> Episode:
        try:
            self._load(policy)
            return self._episode(seed, task, greedy)
        except BaseException:
            self.close()
            raise

    def _load(self, content: bytes | None) -> None:
        if content is not None and content != self._policy_bytes:
            policy = runtime.from_bytes(content)
            self._inputs = policy.inputs
            self._logits = policy.bind(list(policy.inputs), logits=True)
        self._policy_bytes = content

    def _episode(self, seed: int, task: Any, greedy: bool) -> Episode:
        environment = self._environment()
        actions = environment.actions
        # The environment may seed a generator of its own with the same number.
        random = np.random.default_rng([seed, 1])
        observation = environment.start(seed, task)
        if observation is None:
            return Episode({}, np.zeros(0, np.int64), np.zeros(0), np.zeros(0))
        rows = [self._row(observation)]
        choices: list[int] = []
        steps: list[tuple[float, float]] = []
        while len(choices) < self._max_steps:
            scores = self._scores(rows[-1], actions.count)
            # The largest of logit + Gumbel noise is a sample from the softmax.
            noise = 0 if greedy else random.gumbel(size=actions.count)
            choices.append(int((scores + noise).argmax()))
            step = environment.advance(actions.first + choices[-1])
            if not math.isfinite(step.reward):
                raise ValueError(f"A reward must be finite. Received {step.reward}.")
            steps.append((step.reward, step.discount))
            ended = step.last and not step.discount
            rows.append(rows[-1] if ended else self._row(step.observation))
            if step.last:
                break
        rewards, discounts = np.array(steps).T
        return Episode(stack(rows, np.array), np.array(choices), rewards, discounts)

    def _row(self, observation: Any) -> Features:
        """Copies the features, since an environment may write to its arrays again."""
        given = environments.features(observation)
        if self._policy_bytes is None:
            return {name: _numbers(name, value) for name, value in given.items()}
        row = {}
        for name, (shape, dtype) in self._inputs.items():
            if name not in given:
                raise observations.missing_feature(name, given.keys() - self._inputs.keys())
            value = np.array(given[name])
            if value.dtype != dtype:
                value = observations.exactly(value, dtype, name)
            if value.size != math.prod(shape):
                raise ValueError(
                    f"Feature {name!r} must have shape {list(shape)}. Received {list(value.shape)}."
                )
            row[name] = value.reshape(shape)
        return row

    def _scores(self, row: Features, count: int) -> np.ndarray:
        if self._policy_bytes is None:
            scores = np.zeros(count)
        else:
            scores = self._logits(b"".join([value.tobytes() for value in row.values()])).ravel()
        if self._mask is None:
            return scores
        if self._mask not in row:
            raise observations.missing_feature(self._mask, row)
        allowed = row[self._mask].ravel() != 0
        if allowed.size != count or not allowed.any():
            raise ValueError(
                f"The mask {self._mask!r} must have a value for each of {count} actions, and "
                f"allow one at least. Received {row[self._mask].ravel().tolist()}."
            )
        return np.where(allowed, scores, -np.inf)


def _numbers(name: str, value: Any) -> np.ndarray:
    array = np.array(value)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"Feature {name!r} must hold numbers. Received {value!r}.")
    return array


def stack(
    parts: list[Features], join: Callable[[list[np.ndarray]], np.ndarray] = np.concatenate
) -> Features:
    """Joins the arrays of each feature, which must be in every part with one shape."""
    first: Mapping[str, np.ndarray] = parts[0]
    for part in parts:
        if part.keys() != first.keys():
            name = min(part.keys() ^ first.keys())
            raise ValueError(f"Feature {name!r} is in some observations and not in others.")
    joined = {}
    for name in first:
        try:
            joined[name] = join([part[name] for part in parts])
        except ValueError as error:
            raise ValueError(f"Feature {name!r} must keep one shape. {error}") from error
    return joined
