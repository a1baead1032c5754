"""Who takes the actions of an episode: a network's scores, an export, or a user's function."""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import numpy.typing as npt

from tfops import runtime
from tfops.envs import naming
from tfops.envs.actions import Actions, NestedActions
from tfops.envs.policies import nodes
from tfops.envs.rows import Features, Inputs
from tfops.envs.spaces import Spaces
from tfops.runtime.graph import Graph
from tfops.runtime.spaces import Nest, as_action

if TYPE_CHECKING:
    from tfops.envs.player import Seat

# For each seat, its choice and the action that this stands for.
Decisions = tuple[np.ndarray, Sequence[Nest] | np.ndarray]


class Start(NamedTuple):
    """What decides an episode. `member` says which policy of a population plays it."""

    seed: int
    task: object = None
    member: int = 0


class Actor:
    """Actors travel to the workers. One that `plays_alone` may keep state within an episode."""

    plays_alone = False

    def prepare(self) -> Inputs:
        """Called where it plays. Gives the features to read, unless they are the environment's."""
        return {}

    def decide(self, spaces: Spaces, seats: Sequence["Seat"], features: Features) -> Decisions:
        """`features` has a row for each seat."""
        raise NotImplementedError


class Scored(Actor):
    """Takes the allowed action with the best score. Here all scores are 0, which is random play.

    `spread` scales the noise on the scores. With None there is no noise.
    """

    def __init__(self, spread: npt.ArrayLike | None) -> None:
        self._spread = spread

    def scores(self, spaces: Spaces, seats: Sequence["Seat"], features: Features) -> np.ndarray:
        return np.zeros((len(seats), spaces.actions.outputs))

    def decide(self, spaces: Spaces, seats: Sequence["Seat"], features: Features) -> Decisions:
        actions = spaces.actions
        scores = self.scores(spaces, seats, features)
        if self._spread is not None:
            scores = scores + np.array([next(seat.noise) for seat in seats]) * self._spread
        if spaces.mask:
            scores = np.where(actions.allowed(features[spaces.mask]), scores, -np.inf)
        choices = actions.choose(scores)
        return choices, actions.from_choices(choices)


class _Stored(Scored):
    """Scores by the last dense layer of a `runtime.Policy`, before any mask or scaling."""

    def __init__(self, content: bytes, spread: npt.ArrayLike | None, plays_alone: bool) -> None:
        super().__init__(spread)
        self._content = content
        self.plays_alone = plays_alone

    def prepare(self) -> Inputs:
        inputs, self._score = _opened(self._content, self.plays_alone)
        return inputs

    def scores(self, spaces: Spaces, seats: Sequence["Seat"], features: Features) -> np.ndarray:
        return self._score(features, len(seats))


@functools.lru_cache(2)
def _opened(content: bytes, alone: bool) -> tuple[Inputs, Callable[[Features, int], np.ndarray]]:
    """A worker is sent the same policy with many calls, and opens it once.

    An episode's scores do not depend on the episodes beside it, so workers can share them out.
    """
    policy = runtime.from_bytes(content)
    last = nodes.scores_node(policy)
    description = policy.description
    if alone and (description["logits"] or description["outputs"][0])["node"] == last:
        one_row = policy.bind([*policy.inputs], logits=True)

        def score_one(features: Features, rows: int) -> np.ndarray:
            row = b"".join([features[name].tobytes() for name in policy.inputs])
            return np.reshape(one_row(row), (1, -1))

        return policy.inputs, score_one
    graph = Graph(description["nodes"], policy.parameters, by_row=True)
    wanted = {"node": last, "shape": [math.prod(description["nodes"][last]["shape"])]}
    return policy.inputs, lambda features, rows: graph.evaluate(features, rows, [wanted])[0]


# None plays at random, and bytes are those of a `runtime.Policy`.
Policy = Actor | bytes | None


def of(policy: Policy, spread: npt.ArrayLike | None = None, width: int = 1) -> Actor:
    """The actor of a policy that plays up to `width` episodes at once."""
    if policy is None:
        return Scored(1.0 if spread is None else spread)
    return _Stored(policy, spread, width == 1) if isinstance(policy, bytes) else policy


class Exported(Actor):
    """Takes the very actions that an export gives, whatever made it."""

    def __init__(self, policy: runtime.Policy) -> None:
        self.policy = policy
        self.plays_alone = bool(policy.initial_state)

    def prepare(self) -> Inputs:
        return self.policy.inputs

    def decide(self, spaces: Spaces, seats: Sequence["Seat"], features: Features) -> Decisions:
        if self.plays_alone and not seats[0].rewards:
            self.policy.reset()
        outputs = self.policy(features)
        try:
            choices = spaces.actions.to_choices(outputs)
        except (ValueError, LookupError, TypeError):
            choices = np.zeros(0)
        if len(choices) != len(seats):
            raise ValueError(f"The policy was made for other actions than {spaces.actions}.")
        if isinstance(spaces.actions, Actions | NestedActions):
            return choices, spaces.actions.from_choices(choices)
        return choices, [as_action(each) for each in outputs]


class Rule(Actor):
    """A user's `function(observation)`, which gets each observation as the environment gave it.

    It also gets `info`, `mask` and `env` if it has parameters with those names.
    """

    plays_alone = True

    def __init__(self, function: Callable[..., Nest] | str) -> None:
        self._function = naming.function(function) if isinstance(function, str) else function
        if not callable(self._function):
            raise ValueError(f"A rule must be a function of an observation. Received {function!r}.")

    def prepare(self) -> Inputs:
        given = self._function
        self._call = given.find() if isinstance(given, naming.Named) else given
        names = list(inspect.signature(self._call).parameters)
        self._extras = {"info", "mask", "env"}.intersection(names[1:])
        return {}

    def decide(self, spaces: Spaces, seats: Sequence["Seat"], features: Features) -> Decisions:
        (seat,) = seats
        mask = None
        if spaces.mask:
            mask = features[spaces.mask][0]
            if np.asarray(seat.given[spaces.mask]).dtype == bool:
                mask = mask != 0  # The rule may use `~mask` or `x[mask]`, as its environment can.
        known = {"info": seat.environment.info, "mask": mask, "env": seat.environment.raw}
        action = self._call(seat.observation, **{name: known[name] for name in self._extras})
        if action is None or len(choices := spaces.actions.to_choices([action])) != 1:
            raise ValueError(f"The rule must return an action. Received {action!r:.200}.")
        return choices, [action]
