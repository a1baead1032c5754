"""The worker that plays episodes."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tfops import runtime
from tfops.envs import environments, making
from tfops.envs.actions import Actions, AnyActions
from tfops.envs.spaces import Spaces
from tfops.runtime import observations
from tfops.runtime.spaces import BARE

Features = dict[str, np.ndarray]
# The seed and the task of an episode.
Start = tuple[int, Any]
# Given the features of some episodes and their positions among the starts, a row of scores each.
Decide = Callable[[Features, list[int]], np.ndarray]


@dataclasses.dataclass(frozen=True)
class Episode:
    """An episode of n steps.

    Attributes:
        observations: n + 1 rows. The last is where the episode was cut short, and counts
            only if the last discount is not 0. Empty for n = 0.
        choices: Each action in the network's units, as `envs.actions` defines them.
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
        environment_fn: Makes an environment, or names one as `factory` takes it.
        mask: The feature that is nonzero for the allowed actions.
        max_steps: An episode is cut short after this many steps.
        width: The most episodes to play at once. The others start as those end.
    """

    def __init__(
        self,
        environment_fn: Any,
        mask: str | None = None,
        max_steps: int = 100_000,
        width: int | None = None,
    ) -> None:
        self._environment_fn = making.factory(environment_fn)
        self._mask = mask
        self._max_steps = max_steps
        self._width = width
        self._environments: list[environments.Environment] = []
        self._opened: dict[int, environments.Environment] = {}
        self._closing = contextlib.ExitStack()
        self._content: bytes | None = None

    def spaces(self) -> Spaces:
        return self._environment(0).spaces

    def play(
        self, policy: bytes | None, starts: Sequence[Start], spread: Any = 1.0
    ) -> list[Episode]:
        """Samples actions from a runtime policy, or from all the allowed ones for None.

        `spread` is the standard deviation of a continuous choice.
        """
        if policy is None:
            outputs = self.spaces().actions.outputs
            return self.run(lambda _, which: np.zeros((len(which), outputs)), starts, spread)
        self._load(policy)
        return self.run(self._decide, starts, spread, inputs=self._inputs)

    def score(self, policy: bytes, starts: Sequence[Start]) -> list[float]:
        """The returns when the policy takes its best actions, as it will once deployed."""
        self._load(policy)
        return [episode.total for episode in self.run(self._decide, starts, inputs=self._inputs)]

    def run(
        self,
        decide: Decide,
        starts: Sequence[Start],
        spread: Any = None,
        *,
        inputs: Mapping[str, Any] | None = None,
    ) -> list[Episode]:
        """Plays an episode for each start, by the scores that `decide` gives.

        The best actions are taken unless there is a `spread`. `inputs` has the shape and type
        of each feature, which by default are those of the environment's observation space.
        """
        try:
            return self._run(decide, starts, spread, inputs or self.spaces().readings)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._environments.clear()
        self._opened.clear()
        self._closing.close()

    def _environment(self, index: int) -> environments.Environment:
        while len(self._environments) <= index:
            opened = self._environment_fn()
            # A function may give the same environment each time, which then has one seat.
            if (key := id(getattr(opened, "unwrapped", opened))) not in self._opened:
                if hasattr(opened, "close"):
                    self._closing.callback(opened.close)
                self._opened[key] = environments.adapt(opened)
            self._environments.append(self._opened[key])
        return self._environments[index]

    def _load(self, content: bytes) -> None:
        if content != self._content:
            policy = runtime.from_bytes(content)
            self._decide, self._inputs, self._content = scorer(policy), policy.inputs, content

    def _run(
        self, decide: Decide, starts: Sequence[Start], spread: Any, inputs: Mapping[str, Any]
    ) -> list[Episode]:
        actions, waiting = self.spaces().actions, iter(enumerate(starts))
        finished: dict[int, Episode] = {}
        noises = [] if spread is None else [_noise(actions, seed, spread) for seed, _ in starts]

        def seat(environment: environments.Environment) -> Generator[Any, Any, None]:
            for index, start in waiting:
                finished[index] = yield from self._episode(environment, index, start, inputs)

        seats = [
            *map(seat, dict.fromkeys(map(self._environment, range(len(starts[: self._width])))))
        ]
        replies: Any = [None] * len(seats)
        while True:
            playing, which, rows = [], [], []
            for each, reply in zip(seats, replies, strict=True):
                try:
                    index, row = each.send(reply)
                except StopIteration:
                    continue
                playing.append(each)
                which.append(index)
                rows.append(row)
            if not (seats := playing):
                return [finished[index] for index in range(len(starts))]
            features = stack(rows, np.array)
            scores = self._masked(decide(features, which), features)
            if noises:
                scores = scores + np.array([next(noises[i]) for i in which])
            choices = actions.choose(scores)
            replies = zip(choices, actions.from_choices(choices), strict=True)

    def _episode(
        self,
        environment: environments.Environment,
        index: int,
        start: Start,
        inputs: Mapping[str, Any],
    ) -> Generator[tuple[int, Features], Any, Episode]:
        """Yields each observation, and is sent the choice and the action."""
        observation = environment.start(*start)
        if observation is None:
            return Episode({}, np.zeros(0, np.int64), np.zeros(0), np.zeros(0))
        rows = [as_row(observation, inputs)]
        choices, rewards, discounts = [], [], []
        for _ in range(self._max_steps):
            choice, action = yield index, rows[-1]
            observation, reward, discount, last = environment.advance(action)
            if not math.isfinite(reward):
                raise ValueError(f"A reward must be finite. Received {reward}.")
            choices.append(choice)
            rewards.append(reward)
            discounts.append(discount)
            rows.append(rows[-1] if last and not discount else as_row(observation, inputs))
            if last:
                break
        return Episode(stack(rows, np.array), *map(np.array, (choices, rewards, discounts)))

    def _masked(self, scores: np.ndarray, features: Features) -> np.ndarray:
        if self._mask is None:
            return scores
        if self._mask not in features:
            raise observations.missing_feature(self._mask, features)
        if not isinstance(actions := self.spaces().actions, Actions):
            raise ValueError(f"A `mask` needs one discrete action. Received {actions}.")
        mask = features[self._mask].reshape(len(scores), -1)
        some = mask.any(axis=1)
        if mask.shape != scores.shape or not some.all():
            raise ValueError(
                f"The mask {self._mask!r} must have a value for each of {actions.count} actions, "
                f"and allow one at least. Received {mask[some.argmin()].tolist()}."
            )
        return np.where(mask != 0, scores, -np.inf)


def _noise(actions: AnyActions, seed: int, spread: Any) -> Iterator[np.ndarray]:
    """What is added to the scores at each step of an episode."""
    # The environment may seed a generator of its own with the same number.
    random, steps = np.random.default_rng([seed, 1]), max(64 // actions.outputs, 1)
    while True:
        yield from spread * actions.noise(random, steps)


def scorer(policy: runtime.Policy) -> Decide:
    """Gives what a policy's last dense layer does, before any choice, scaling or clipping."""
    nodes = policy.description["nodes"]
    last = max(at for at, node in enumerate(nodes) if node["op"] == "dense")
    wanted = [{"node": last, "shape": nodes[last]["shape"][-1:]}]
    scores = policy.description["logits"] or policy.description["outputs"][0]
    one_row = policy.bind(list(policy.inputs), logits=True) if scores["node"] == last else None

    def decide(features: Features, which: list[int]) -> np.ndarray:
        if one_row and len(which) == 1:
            return np.reshape(one_row(b"".join([x.tobytes() for x in features.values()])), (1, -1))
        return policy.evaluate(features, wanted)[0]

    return decide


def as_row(observation: Any, inputs: Mapping[str, Any]) -> Features:
    """Copies the features, since an environment may write to its arrays again."""
    spec = inputs.get(BARE) if type(observation) is np.ndarray and len(inputs) == 1 else None
    if spec is not None and observation.dtype == spec.dtype and observation.shape == spec.shape:
        return {BARE: observation.copy()}
    given = environments.features(observation, inputs)
    if not inputs:
        return {name: _numbers(name, value) for name, value in given.items()}
    row = {}
    for name, spec in inputs.items():
        if name not in given:
            raise observations.missing_feature(name, given.keys() - inputs.keys())
        value = np.array(given[name])
        if value.dtype != spec.dtype:
            value = observations.exactly(value, spec.dtype, name)
        if value.shape != spec.shape:
            if value.size != math.prod(spec.shape):
                raise ValueError(
                    f"Feature {name!r} must have shape {list(spec.shape)}. "
                    f"Received {list(value.shape)}."
                )
            value = value.reshape(spec.shape)
        row[name] = value
    return row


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
