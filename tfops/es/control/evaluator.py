"""Scores policies by their episodes in an environment."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import gin
import numpy as np

from tfops import arguments, runtime
from tfops.envs import collector, making, masks, player, rows, statistics
from tfops.envs.actors import Start
from tfops.envs.policies import nodes, outputs
from tfops.envs.policies.network import Network
from tfops.envs.spaces import Spaces
from tfops.es import policies
from tfops.es.control.population import Population
from tfops.es.evaluators.evaluator import Evaluator
from tfops.training import Checkpoint, refitting
from tfops.workers import Outcome, Pool

VALIDATION_EPISODES = 64
_POLICIES_FOR_A_SEED = 8
_STEPS_FOR_A_POLICY = 400
_MOST_EPISODES_FOR_A_POLICY = 16
_RANDOM_STEPS = 2000
# The units of the default hidden layer, and the most weights that a policy with it may have.
_FLAT_LAYER, _SCORERS_LAYER = (16, 200), (8, 400)
_MOST_WEIGHTS = 1_000_000


@gin.configurable(module="tfops.es")
class EnvironmentEvaluator(Evaluator):
    """Rewards a policy with its mean return. `evolve(env=...)` makes one with the defaults.

    >>> from tfops import es
    >>> evaluator = EnvironmentEvaluator("CartPole-v1", hidden=(), validation_episodes=8)
    >>> es.evolve(evaluator=evaluator, steps=0, num_workers=0).weights.shape
    (10,)

    Args:
        env: A Gymnasium ID, `module:factory`, or a function that makes an environment.
        hidden: The widths of the policy's tanh layers, or () for a linear policy. By default it
            has one layer of 16 if that makes at most 200 weights, and is otherwise linear.
            A shared scorer has one of 8, up to 400 weights.
        network: "shared" for one scorer that all candidates share, or "flat". By default it is
            shared if there is a mask, and features with an element for each of its actions.
        episodes: The episodes behind each reward. By default, as many as make 400 steps, up to 16.
        validation_episodes: The episodes behind each validation score, the same ones every time.
            By default 64, and more where the noise hides which of two policies is better.
        alive_bonus: Training takes this off each step's reward, so that standing still does not
            pay. Validation counts the whole reward.
        mask: The name of the mask of allowed actions, or False for none. By default it is the
            starting policy's, or else is found by the usual conventions.
        max_steps: An episode is cut short here. The default is the environment's registered
            limit, or 10,000 if it has none.
    """

    def __init__(
        self,
        env: making.Source,
        *,
        hidden: Sequence[int] | int | None = None,
        network: str | None = None,
        episodes: int | None = None,
        validation_episodes: int | None = None,
        alive_bonus: float = 0.0,
        mask: masks.Wanted = None,
        max_steps: int | None = None,
    ) -> None:
        counts = {"episodes": episodes, "validation_episodes": validation_episodes}
        arguments.require_counts(1, **{name: n for name, n in counts.items() if n is not None})
        arguments.require_between("alive_bonus", alive_bonus, -1e30, 1e30)
        if network is not None:
            arguments.require_choice("network", network, ("shared", "flat"))
        self.factory = making.of(env)
        self._name = env.strip() if isinstance(env, str) else None
        self._hidden = None if hidden is None else arguments.widths(hidden)
        self._kind, self._mask, self._max_steps = network, mask, max_steps
        self._episodes, self._validation_episodes = episodes, validation_episodes
        self._alive_bonus = float(alive_bonus)

    def explore(
        self, pool: Pool, seed: int, start: policies.Start | None, saved: Checkpoint | None
    ) -> None:
        """Plays at random, for the first edges. Without a `start`, the policy is a new `network`.

        A run that resumes from `saved` keeps the defaults that it began with.
        """
        before = {n.partition(".")[2]: v for n, v in (saved.settings if saved else {}).items()}
        kind = self._kind
        mask = self._mask
        self._given = start.structure() if start else None
        self.validation_episodes = self._validation_episodes or before.get("validation_episodes")
        if "mask" in before:
            kind = kind or before.get("network", "flat")
            mask = False if mask is None and not before["mask"] else mask
        if start and not self._given:
            raise ValueError(
                "With an environment, `policy` must come from `agents.make_policy`, `tfops train` "
                "or `tfops es`. Leave it out to have one built."
            )
        policy = runtime.from_bytes(self._given) if self._given else None
        if policy:
            reason = "`policy` has its own layers"
            arguments.warn_ignored(reason, hidden=self._hidden is not None, network=self._kind)
            kind = "flat"
            mask = (policy.mask or False) if mask is None else mask
        self.players = collector.Collector(pool, seed, mask=mask, max_steps=self._max_steps)
        if policy:
            outputs.check_start(policy, self.players.spaces, "`policy`")
        played = self.players.collect(None, 0, 4, _RANDOM_STEPS, side_by_side=4).episodes
        self.length = float(np.mean([len(episode) for episode in played]))
        seen = rows.stack([episode.decided_on for episode in played])
        self.spaces = self.players.spaces.with_readings_of(seen)
        self.network = network = _network(self.spaces, self._hidden, kind)
        self.refitter = refitting.Refitter(network.entries, [] if policy else network.numbers)
        self.refitter.add({n: seen[n].astype(r.dtype) for n, r in self.spaces.readings.items()})

    def full_weights(self, searched: np.ndarray) -> np.ndarray:
        """The network's weights, from those that ES searches. The others stay 0."""
        full = np.zeros((*searched.shape[:-1], self.network.size), np.float32)
        full[..., self.network.live_weights] = searched
        return full

    def population(self, weights: np.ndarray, edges: Mapping[str, np.ndarray]) -> Population:
        """A policy for each row of `weights`."""
        if self._given:
            return Population(self._given, weights)
        structure = nodes.build(self.network, edges, np.zeros(self.network.size)).to_bytes()
        return Population(structure, self.full_weights(weights))

    def rewards(
        self, pool: Pool, pairs: Sequence[Sequence[bytes]], random: np.random.Generator
    ) -> list[list[Outcome]]:
        """Several pairs share their seeds, and each such set is shifted to the mean of all.

        So no direction is chosen for having met an easy start, and a step still sees many starts.
        """
        count = self._episodes or min(
            math.ceil(_STEPS_FOR_A_POLICY / max(self.length, 1)), _MOST_EPISODES_FOR_A_POLICY
        )
        weights = np.array([np.frombuffer(policy, np.float32) for pair in pairs for policy in pair])
        sets = np.arange(len(weights)) // max(len(pairs[0]), _POLICIES_FOR_A_SEED)
        seeds = random.integers(2**30, size=(sets[-1] + 1, count)).tolist()
        starts = [Start(seed, member=at) for at, each in enumerate(sets) for seed in seeds[each]]
        self.played = self._play(pool, self.population(weights, self.refitter.edges), starts)
        lengths = np.reshape([len(episode) for episode in self.played], (-1, count))
        returns = np.reshape([episode.total for episode in self.played], (-1, count))
        rewards = (returns - self._alive_bonus * lengths).mean(axis=1)
        if (worked := ~np.isnan(rewards)).any():
            self.length = float(lengths[worked].mean())
            means = [rewards[worked & (sets == each)].mean() for each in sets[worked]]
            rewards[worked] = rewards[worked] - means + rewards[worked].mean()
        outcomes = [Outcome(reward) for reward in rewards.tolist()]
        for start, episode in zip(starts, self.played, strict=True):
            if episode.error:
                outcomes[start.member] = Outcome(error=episode.error)
        return [outcomes[at : at + len(pairs[0])] for at in range(0, len(outcomes), len(pairs[0]))]

    def _play(self, pool: Pool, everyone: Population, starts: list[Start]) -> list[player.Episode]:
        """A worker sends back only a sample of what it saw."""
        size = call_size(len(starts), pool)
        calls = [everyone.call(starts[at : at + size]) for at in range(0, len(starts), size)]
        every = math.ceil(len(starts) * self.length / refitting.SAMPLE_SIZE)
        return self.players.play(calls, every=every if self.refitter.edges else 0)

    def validate(self, pool: Pool, policy: bytes) -> Outcome:
        """The mean return under the present edges. A run has `training.Validator` do this."""
        alone = self.population(np.frombuffer(policy, np.float32)[None], self.refitter.edges)
        count = self.validation_episodes or VALIDATION_EPISODES
        played = self.players.score(alone, self.players.starts(collector.VALIDATION, count))
        mean, _, finished = statistics.mean_of(np.array([episode.total for episode in played]))
        return Outcome(mean) if finished else Outcome(error=played[0].error)

    def state(self) -> dict[str, Any]:
        return {"steps": self.players.steps, "length": self.length}

    def restore(self, state: Mapping[str, Any]) -> None:
        if state:
            self.players.steps, self.length = state["steps"], state["length"]

    def settings(self) -> dict[str, Any]:
        return {
            "env": self._name,
            "readings": {name: str(each) for name, each in self.spaces.readings.items()},
            "actions": str(self.spaces.actions),
            "network": self.network.kind,
            "episodes": self._episodes,
            "validation_episodes": self.validation_episodes,
            "alive_bonus": self._alive_bonus,
            "mask": self.spaces.mask,
            "max_steps": self._max_steps,
        }


def call_size(episodes: int, pool: Pool) -> int:
    """Long calls share the policy's cost among more episodes. Two each let workers even out."""
    return math.ceil(episodes / (2 * pool.size))


def _network(spaces: Spaces, hidden: tuple[int, ...] | None, kind: str | None) -> Network:
    """Without `hidden`, it has a hidden layer if that leaves few weights to search."""
    network = Network.of(
        spaces.readings,
        spaces.actions,
        hidden or (),
        mask=spaces.mask,
        pooled=False if kind == "flat" else None,
        shared=None if kind is None else kind == "shared",
    )
    if hidden is None:
        units, most_weights = _SCORERS_LAYER if network.candidates else _FLAT_LAYER
        layered = dataclasses.replace(network, hidden=(units,))
        network = layered if layered.live_weights.sum() <= most_weights else network
    if network.size > _MOST_WEIGHTS:
        raise ValueError(
            f"ES searches up to {_MOST_WEIGHTS:,} weights of an environment's policy. Received "
            f"a network with {network.size:,}. Use `tfops train`."
        )
    return network
