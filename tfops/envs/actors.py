"""Who takes the actions of an episode: a network's scores, an export, or a user's function."""

import dataclasses
import functools
import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import numpy.typing as npt

from tfops import runtime
from tfops.envs import naming
from tfops.envs.actions import Actions, AnyActions, NestedActions
from tfops.envs.policies import nodes
from tfops.envs.rows import Features, Inputs
from tfops.envs.spaces import Spaces
from tfops.runtime.spaces import Nest, as_action

if TYPE_CHECKING:
    from tfops.envs.player import Seat

_NOISE_AT_ONCE = 512


class Start(NamedTuple):
    """What decides an episode. `member` says which policy of a population plays it."""

    seed: int
    task: object = None
    member: int = 0


# Given the features of some episodes and their positions among the starts, a row of scores each.
Scorer = Callable[[Features, list[int]], np.ndarray]
# Given the features of some seats and what their masks allow, each one's choice and action.
Decide = Callable[[Features, np.ndarray | None, list["Seat"]], tuple[np.ndarray, Sequence[Nest]]]


class Network(Protocol):
    """A policy that scores each action. The player applies the mask and the noise."""

    @property
    def inputs(self) -> Inputs: ...

    def scorer(self, starts: Sequence[Start]) -> Scorer: ...


class Actor:
    """Actors travel to the workers.

    Attributes:
        inputs: The features to read, if they are not the environment's own.
        plays_alone: Whether it may keep state, and so must play one episode at a time.
    """

    inputs: Inputs = {}
    plays_alone = False

    def decider(self, spaces: Spaces, starts: Sequence[Start]) -> Decide:
        raise NotImplementedError


# None plays at random, and bytes are those of a `runtime.Policy`.
Policy = Actor | Network | bytes | None


def of(policy: Policy, spread: npt.ArrayLike | None = None) -> Actor:
    """`spread` scales the noise on a network's scores. Without it, the best actions are taken."""
    if isinstance(policy, Actor):
        return policy
    if policy is None:
        return _Scored(None, 1.0 if spread is None else spread)
    return _Scored(_Stored(policy) if isinstance(policy, bytes) else policy, spread)


class _Scored(Actor):
    def __init__(self, network: Network | None, spread: npt.ArrayLike | None) -> None:
        self._network, self._spread = network, spread

    @property
    def inputs(self) -> Inputs:  # type: ignore[override]
        return {} if self._network is None else self._network.inputs

    def decider(self, spaces: Spaces, starts: Sequence[Start]) -> Decide:
        actions, spread = spaces.actions, self._spread
        score = None if self._network is None else self._network.scorer(starts)
        noises = [] if spread is None else [_noise(actions, each.seed, spread) for each in starts]

        def decide(
            features: Features, allowed: np.ndarray | None, seats: list["Seat"]
        ) -> tuple[np.ndarray, Sequence[Nest]]:
            which = [seat.index for seat in seats]
            scores = score(features, which) if score else np.zeros((len(which), actions.outputs))
            if noises:
                scores = scores + np.array([next(noises[index]) for index in which])
            if allowed is not None:
                scores = np.where(allowed.reshape(scores.shape), scores, -np.inf)
            choices = actions.choose(scores)
            return choices, actions.from_choices(choices)  # type: ignore[return-value]

        return decide


def _noise(actions: AnyActions, seed: int, spread: npt.ArrayLike) -> Iterator[np.ndarray]:
    """What is added to the scores at each step of an episode."""
    # The environment may seed a generator of its own with the same number.
    random, steps = np.random.default_rng([seed, 1]), max(_NOISE_AT_ONCE // actions.outputs, 1)
    while True:
        yield from actions.noise(random, steps) * spread


opened = functools.lru_cache(2)(runtime.from_bytes)


@dataclasses.dataclass(frozen=True)
class _Stored:
    content: bytes

    @property
    def inputs(self) -> Inputs:
        return opened(self.content).inputs

    def scorer(self, starts: Sequence[Start]) -> Scorer:
        return scorer(opened(self.content))


@functools.lru_cache(2)
def scorer(policy: runtime.Policy) -> Scorer:
    """Gives what a policy's last dense layer does, before any mask, scaling or clipping."""
    last, description = nodes.scores_node(policy), policy.description
    wanted = [{"node": last, "shape": [math.prod(description["nodes"][last]["shape"])]}]
    can_bind = (description["logits"] or description["outputs"][0])["node"] == last
    bound = functools.cache(lambda: policy.bind(list(policy.inputs), logits=True))

    def score(features: Features, which: list[int]) -> np.ndarray:
        if can_bind and len(which) == 1:
            row = b"".join([features[name].tobytes() for name in policy.inputs])
            return np.reshape(bound()(row), (1, -1))
        return policy.evaluate(features, wanted)[0]

    return score


class Exported(Actor):
    """Takes the very actions that an export gives, whatever made it."""

    def __init__(self, policy: runtime.Policy) -> None:
        self.policy = policy
        self.inputs, self.plays_alone = policy.inputs, bool(policy.initial_state)

    def decider(self, spaces: Spaces, starts: Sequence[Start]) -> Decide:
        def decide(
            features: Features, allowed: np.ndarray | None, seats: list["Seat"]
        ) -> tuple[np.ndarray, Sequence[Nest]]:
            if self.plays_alone and not seats[0].rewards:
                self.policy.reset()
            choices = spaces.actions.to_choices(outputs := self.policy(features))
            if len(choices) != len(seats):
                raise ValueError(f"The policy was made for other actions than {spaces.actions}.")
            if isinstance(spaces.actions, Actions | NestedActions):
                return choices, spaces.actions.from_choices(choices)
            return choices, [as_action(each) for each in outputs]

        return decide


class Rule(Actor):
    """A user's `function(observation)`, which gets each observation as the environment gave it.

    It also gets `info`, `mask` and `env` if it has parameters with those names.
    """

    plays_alone = True

    def __init__(self, function: Callable[..., Nest] | str) -> None:
        self._function = naming.function(function) if isinstance(function, str) else function
        if not callable(self._function):
            raise ValueError(f"A rule must be a function of an observation. Received {function!r}.")

    def decider(self, spaces: Spaces, starts: Sequence[Start]) -> Decide:
        function = self._function
        function = function.find() if isinstance(function, naming.Named) else function
        extras = {"info", "mask", "env"} & set(list(inspect.signature(function).parameters)[1:])

        def decide(
            features: Features, allowed: np.ndarray | None, seats: list["Seat"]
        ) -> tuple[np.ndarray, Sequence[Nest]]:
            (seat,) = seats
            mask = features[spaces.mask][0] if spaces.mask else None
            known = {"info": seat.environment.info, "mask": mask, "env": seat.environment.raw}
            action = function(seat.observation, **{name: known[name] for name in extras})
            if action is None:
                raise ValueError("The rule must return an action. Received None.")
            return spaces.actions.to_choices([action]), [action]

        return decide
