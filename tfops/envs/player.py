"""The worker that plays episodes."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Generator, Sequence
from typing import Any

import numpy as np

from tfops import runtime
from tfops.envs import environments
from tfops.runtime import observations

Features = dict[str, np.ndarray]
# The seed and the task of an episode.
Start = tuple[int, Any]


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
    """Owns environments, and replaces them after an error.

    The episodes of one call are played side by side, each in an environment of its own,
    so that one batch through the policy serves them all.

    Args:
        environment_fn: Makes an environment.
        mask: The feature that is nonzero for the allowed actions.
        max_steps: An episode is cut short after this many steps.
    """

    def __init__(self, environment_fn: Callable[[], Any], mask: str | None, max_steps: int) -> None:
        self._environment_fn = environment_fn
        self._mask = mask
        self._max_steps = max_steps
        self._environments: list[environments.Environment] = []
        self._closing = contextlib.ExitStack()
        self._content: bytes | None = None
        self._policy: runtime.Policy | None = None

    def actions(self) -> environments.Actions:
        return self._environment(0).actions

    def play(self, policy: bytes | None, starts: Sequence[Start]) -> list[Episode]:
        """Samples actions from a runtime policy, or from all the allowed ones for None."""
        return self._play(policy, starts, greedy=False)

    def score(self, policy: bytes, starts: Sequence[Start]) -> list[float]:
        """The returns when the policy takes its best actions, as it will once deployed."""
        return [episode.total for episode in self._play(policy, starts, greedy=True)]

    def close(self) -> None:
        self._environments.clear()
        self._closing.close()

    def _environment(self, index: int) -> environments.Environment:
        while len(self._environments) <= index:
            opened = self._environment_fn()
            if hasattr(opened, "close"):
                self._closing.callback(opened.close)
            self._environments.append(environments.adapt(opened))
        return self._environments[index]

    def _play(self, policy: bytes | None, starts: Sequence[Start], greedy: bool) -> list[Episode]:
        self._load(policy)
        running = {i: self._episode(i, *start, greedy) for i, start in enumerate(starts)}
        replies: dict[int, Any] = dict.fromkeys(running)
        finished = {}
        try:
            while replies:
                rows = {}
                for index, logits in replies.items():
                    try:
                        rows[index] = running[index].send(logits)
                    except StopIteration as end:
                        finished[index] = end.value
                replies = dict(zip(rows, self._logits(list(rows.values())), strict=True))
        except BaseException:
            self.close()
            raise
        return [finished[index] for index in running]

    def _load(self, content: bytes | None) -> None:
        if content != self._content:
            self._policy = None if content is None else runtime.from_bytes(content)
            if self._policy:
                self._one_row = self._policy.bind(list(self._policy.inputs), logits=True)
            self._content = content

    def _logits(self, rows: list[Features]) -> Any:
        if self._policy is None or not rows:
            return np.zeros((len(rows), self.actions().count))
        if len(rows) == 1:
            return [self._one_row(b"".join([value.tobytes() for value in rows[0].values()]))]
        return self._policy.logits(stack(rows, np.array))

    def _episode(
        self, index: int, seed: int, task: Any, greedy: bool
    ) -> Generator[Features, np.ndarray, Episode]:
        """Yields each observation, and is sent its logits."""
        environment = self._environment(index)
        # The environment may seed a generator of its own with the same number.
        random = np.random.default_rng([seed, 1])
        observation = environment.start(seed, task)
        if observation is None:
            return Episode({}, np.zeros(0, np.int64), np.zeros(0), np.zeros(0))
        rows = [self._row(observation)]
        choices: list[int] = []
        steps: list[tuple[float, float]] = []
        while len(choices) < self._max_steps:
            scores = self._masked((yield rows[-1]).ravel(), rows[-1])
            if not greedy:
                # The largest of logit + Gumbel noise is a sample from the softmax.
                scores = scores + random.gumbel(size=scores.size)
            choices.append(int(scores.argmax()))
            step = environment.advance(environment.actions.first + choices[-1])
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
        if self._policy is None:
            return {name: _numbers(name, value) for name, value in given.items()}
        row, inputs = {}, self._policy.inputs
        for name, (shape, dtype) in inputs.items():
            if name not in given:
                raise observations.missing_feature(name, given.keys() - inputs.keys())
            value = np.array(given[name])
            if value.dtype != dtype:
                value = observations.exactly(value, dtype, name)
            if value.size != math.prod(shape):
                raise ValueError(
                    f"Feature {name!r} must have shape {list(shape)}. Received {list(value.shape)}."
                )
            row[name] = value.reshape(shape)
        return row

    def _masked(self, scores: np.ndarray, row: Features) -> np.ndarray:
        if self._mask is None:
            return scores
        if self._mask not in row:
            raise observations.missing_feature(self._mask, row)
        allowed = row[self._mask].ravel() != 0
        if allowed.size != scores.size or not allowed.any():
            raise ValueError(
                f"The mask {self._mask!r} must have a value for each of {scores.size} actions, "
                f"and allow one at least. Received {row[self._mask].ravel().tolist()}."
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
    for part in parts:
        if part.keys() != parts[0].keys():
            name = min(part.keys() ^ parts[0].keys())
            raise ValueError(f"Feature {name!r} is in some observations and not in others.")
    joined = {}
    for name in parts[0]:
        try:
            joined[name] = join([part[name] for part in parts])
        except ValueError as error:
            raise ValueError(f"Feature {name!r} must keep one shape. {error}") from error
    return joined
