"""Scores policies by their episodes in an environment."""

import functools
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gin
import numpy as np

from tfops import runtime
from tfops.envs import making, player
from tfops.es.control import worker
from tfops.es.control.network import Network, Quantiles
from tfops.es.evaluators.evaluator import LEAST_SUCCESS, Evaluator
from tfops.formats import arguments
from tfops.training import Reservoir
from tfops.workers import Outcome, Pool

_POLICIES_FOR_A_SEED = 8
_STEPS_FOR_A_POLICY = 400
_MOST_EPISODES_FOR_A_POLICY = 16
_QUANTILES = 101
# Validation's seeds lie above all of training's.
_TRAINING_SEEDS = 2**30

# A policy's position among the weights, and a seed.
_Episode = tuple[int, int]
_logger = logging.getLogger(__name__)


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
        episodes: The episodes behind each reward. By default, as many as make 400 steps, up to 16.
        validation_episodes: The episodes behind each validation score, the same ones every time.
        alive_bonus: Training takes this off each step's reward, so that standing still does not
            pay. Validation counts the whole reward.
        mask: The feature that is nonzero for the allowed actions.
        max_steps: An episode is cut short here. The default is the environment's registered
            limit, or 10,000 if it has none.
    """

    def __init__(
        self,
        env: Any,
        *,
        hidden: Sequence[int] | int | None = None,
        episodes: int | None = None,
        validation_episodes: int = 64,
        alive_bonus: float = 0.0,
        mask: str | None = None,
        max_steps: int | None = None,
    ) -> None:
        counts = {"episodes": episodes, "max_steps": max_steps}
        arguments.require_counts(1, **{name: n for name, n in counts.items() if n is not None})
        arguments.require_count("validation_episodes", validation_episodes)
        arguments.require_between("alive_bonus", alive_bonus, -1e30, 1e30)
        self._factory = making.factory(env)
        self._name = env.strip() if isinstance(env, str) else None
        self._hidden = None if hidden is None else arguments.widths(hidden)
        self._episodes = episodes
        self._validation_episodes = validation_episodes
        self._alive_bonus = float(alive_bonus)
        self._max_steps = max_steps
        self._cut = False
        self.mask = mask

    def worker_factory(self) -> Callable[[], worker.Worker]:
        return functools.partial(worker.Worker, self._factory, self.mask, self._max_steps)

    def explore(self, pool: Pool, seed: int, given: bytes | None) -> None:
        """Meets the environment. The policy is the `given` one, or else a new `network`."""
        (outcome,) = pool.map("explore", [(seed,)])
        if outcome.error is not None:
            raise RuntimeError(f"The environment could not be played. {outcome.error}")
        self.spaces, played = outcome.value
        self._seed, self._given = seed, given
        self.steps, self.length = sum(played.lengths), float(np.mean(played.lengths))
        self.seen: Reservoir = played.seen
        readings = {name: each for name, each in self.spaces.readings.items() if name != self.mask}
        self.network = Network.of(readings, self.spaces.actions.outputs, self._hidden)
        if given is not None:
            arguments.warn_ignored("`policy` has its own layers", hidden=self._hidden is not None)
            self._check(runtime.from_bytes(given) if given else None)
        self.refit()

    def _check(self, policy: runtime.Policy | None) -> None:
        """Workers act on the scores of the last dense layer, so the policy itself must too."""
        nodes = policy.description["nodes"] if policy else ()
        if not policy or policy.initial_state or all(node["op"] != "dense" for node in nodes):
            raise ValueError(
                "With an environment, `policy` must come from `agents.make_policy`, `tfops train` "
                "or `tfops es`, and have no state. Leave it out to have one built."
            )
        rows, actions, tried = self.sample(64), self.spaces.actions, policy.copy()
        tried.set_parameters(np.random.default_rng(0).normal(size=policy.parameters.size))
        scores = player.scorer(tried)(rows, [])
        if same := scores.shape[-1] == actions.outputs:
            if self.mask:
                scores = np.where(rows[self.mask].reshape(scores.shape), scores, -np.inf)
            played, own = np.ravel(actions.from_choices(actions.choose(scores))), tried(rows)
            same = np.size(own) == played.size and np.allclose(np.ravel(own), played, atol=1e-4)
        if not same:
            raise ValueError(
                f"`policy` must choose the environment's {actions}, with the same `mask` if it has "
                "one. Received a policy that was made for other actions."
            )

    def sample(self, count: int) -> player.Features:
        """Up to `count` observations, drawn evenly from all that training has met."""
        return {name: values[:count] for name, values in self.seen.rows.items()}

    def refit(self, quantiles: Quantiles | None = None) -> None:
        """Takes these quantiles, or those of all that has been seen. A given policy has its own."""
        found = self.seen.quantiles(_QUANTILES) if quantiles is None else quantiles
        self.quantiles = {} if self._given else {name: found[name] for name in self.network.numbers}
        if not self._given:
            self.encode = self.network.encoder(self.quantiles)

    def rewards(
        self, pool: Pool, pairs: Sequence[Sequence[bytes]], random: np.random.Generator
    ) -> list[list[Outcome]]:
        """Several pairs share their seeds, and each such set is shifted to the mean of all.

        So no direction is chosen for having met an easy start, and a step still sees many starts.
        """
        count = self._episodes or min(
            math.ceil(_STEPS_FOR_A_POLICY / max(self.length, 1)), _MOST_EPISODES_FOR_A_POLICY
        )
        policies = [policy for pair in pairs for policy in pair]
        sets = np.arange(len(policies)) // max(len(pairs[0]), _POLICIES_FOR_A_SEED)
        seeds = random.integers(_TRAINING_SEEDS, size=(sets[-1] + 1, count)).tolist()
        episodes = [(at, seed) for at, each in enumerate(sets) for seed in seeds[each]]
        sketch = None if self._given else int(random.integers(2**62))
        returns, lengths, errors = self._play(pool, policies, episodes, sketch)
        rewards = (returns - self._alive_bonus * lengths).reshape(-1, count).mean(axis=1)
        if (worked := ~np.isnan(rewards)).any():
            self.length = float(lengths.reshape(-1, count)[worked].mean())
            means = [rewards[worked & (sets == each)].mean() for each in sets[worked]]
            rewards[worked] = rewards[worked] - means + rewards[worked].mean()
        outcomes = iter(
            Outcome(error=errors[at]) if at in errors else Outcome(reward)
            for at, reward in enumerate(rewards.tolist())
        )
        return [[next(outcomes) for _ in pair] for pair in pairs]

    def validate(self, pool: Pool, policy: bytes) -> Outcome:
        """The mean return. `returns` then holds those of the episodes that did not fail."""
        random = np.random.default_rng([self._seed, 0, 3])
        seeds = _TRAINING_SEEDS + random.choice(_TRAINING_SEEDS, self._validation_episodes, False)
        episodes = [(0, seed) for seed in seeds.tolist()]
        returns, _, errors = self._play(pool, [policy], episodes, None)
        self.returns = returns[~np.isnan(returns)]
        if len(self.returns) < LEAST_SUCCESS * len(returns):
            return Outcome(error=errors[0])
        return Outcome(float(self.returns.mean()))

    def _play(
        self,
        pool: Pool,
        policies: Sequence[bytes],
        episodes: list[_Episode],
        sketch: int | None,
    ) -> tuple[np.ndarray, np.ndarray, dict[int, str]]:
        """Each episode's return, which is NaN for a failure, its length, and policies' errors."""
        weights = np.array([np.frombuffer(policy, np.float32) for policy in policies])
        policy = self._given or (self.network, self.quantiles, self.spaces.readings)
        returns, lengths = np.full(len(episodes), np.nan), np.zeros(len(episodes))
        errors: dict[int, str] = {}
        blank = self.seen.blank()

        def call(part: range) -> tuple[Any, ...]:
            first, last = episodes[part[0]][0], episodes[part[-1]][0]
            own = [(episodes[at][0] - first, episodes[at][1]) for at in part]
            return (
                policy,
                weights[first : last + 1],
                own,
                None if sketch is None else (blank, sketch, part[0]),
            )

        # Long calls share the policy's cost among more episodes. Two each let workers even out.
        size = math.ceil(len(episodes) / (2 * pool.size))
        parts = [range(len(episodes))[at : at + size] for at in range(0, len(episodes), size)]
        while parts:
            outcomes = zip(parts, pool.map("compare", map(call, parts)), strict=True)
            parts = []
            for part, outcome in outcomes:
                if outcome.error is None:
                    returns[part], lengths[part], seen = outcome.value
                    self.seen.merge(seen)
                elif len(part) > 1:
                    # The episodes of a call fail together, so each gets a chance on its own.
                    parts += [range(at, at + 1) for at in part]
                else:
                    errors[episodes[part[0]][0]] = outcome.error
        self.steps += int(lengths.sum())
        self._warn_of_cuts(lengths)
        return returns, lengths, errors

    def _warn_of_cuts(self, lengths: np.ndarray) -> None:
        unlimited = self._max_steps is None and self.spaces.max_steps is None
        if unlimited and not self._cut and lengths.max() == worker.DEFAULT_MAX_STEPS:
            self._cut = True
            _logger.warning(
                "The environment is registered with no time limit, so episodes are cut short at "
                "%s steps. `EnvironmentEvaluator.max_steps` sets that.",
                f"{worker.DEFAULT_MAX_STEPS:,}",
            )

    def state(self) -> dict[str, Any]:
        return {"steps": self.steps, "length": self.length}

    def restore(self, state: Mapping[str, Any]) -> None:
        if state:
            self.steps, self.length = state["steps"], state["length"]

    def settings(self) -> dict[str, Any]:
        return {
            "env": self._name,
            "readings": {name: str(each) for name, each in self.spaces.readings.items()},
            "actions": str(self.spaces.actions),
            "episodes": self._episodes,
            "validation_episodes": self._validation_episodes,
            "alive_bonus": self._alive_bonus,
            "mask": self.mask,
            "max_steps": self._max_steps,
        }
