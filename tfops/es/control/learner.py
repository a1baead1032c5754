"""A step of ES on an environment, which also refits the policy's statistics."""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gin
import numpy as np

from tfops.arguments import require_count
from tfops.envs import collector, rows
from tfops.envs.policies import nodes
from tfops.envs.policies.network import Network
from tfops.es import policies, searches
from tfops.es.control.evaluator import VALIDATION_EPISODES, EnvironmentEvaluator, call_size
from tfops.es.control.population import Population
from tfops.es.gradients import Gradient
from tfops.es.learner import Learner
from tfops.es.optimizers import Momentum, Optimizer
from tfops.es.results import Step
from tfops.training import Stopping, Validator, refitting, runs, validation
from tfops.training import stopping as columns
from tfops.workers import Pool

_DIRECTIONS = 32
# The deviation that a step's changes give to an output, where the bounds are -1 and 1.
_OUTPUT_NOISE = {"linear": 0.125, "hidden": 0.8}
_ROWS_TO_CARRY = 1024


def stopping(budget: runs.Budget, environment_steps: int | None) -> Stopping:
    """ES often rests on a plateau before it gains again, so it has patience."""
    names = "validation", "reward"
    return Stopping(budget, environment_steps, most_iterations=300, patience=100, columns=names)


def search(
    network: Network, gradient: Gradient | None, optimizer: Optimizer | searches.CMA | None
) -> tuple[Gradient | None, Optimizer | searches.CMA]:
    """Fills in random search as Mania, Guy and Recht (2018) do it, apart from what gin binds."""
    if isinstance(optimizer, searches.CMA):
        return gradient, optimizer
    sigma = _OUTPUT_NOISE["hidden" if network.hidden else "linear"] / math.sqrt(_fan_in(network))
    if gradient is None:
        directions = gin.get_bindings(Gradient).get("directions", _DIRECTIONS)
        require_count("directions", directions)
        top_k = math.ceil(directions / 8)
        gradient = _with_defaults(Gradient, directions=directions, sigma=sigma, top_k=top_k)
    if optimizer is None:
        # The gradient is divided by 2 sigma, so this makes their step size 0.75 sigma.
        rate = 1.5 * getattr(gradient, "sigma", sigma) ** 2
        optimizer = _with_defaults(Momentum, learning_rate=rate, momentum=0)
    return gradient, optimizer


def _fan_in(network: Network) -> int:
    """How many values, with the bias, the output layer reads. A category counts once."""
    if network.hidden or network.candidates:
        return network.layers[-1].fan_in + 1
    return 1 + sum(math.prod(r.shape) for n, r in network.readings.items() if n != network.mask)


def _with_defaults(kind: Any, **defaults: Any) -> Any:
    """An argument would win over gin's binding, so those that are bound are left out."""
    bound = gin.get_bindings(kind)
    return kind(**{name: value for name, value in defaults.items() if name not in bound})


class NewPolicy(policies.Start):
    """The start of a run that was given no policy: random hidden layers under scores of 0."""

    def __init__(self, evaluator: EnvironmentEvaluator, seed: int) -> None:
        self._evaluator, network = evaluator, evaluator.network
        weights = np.zeros(network.size, np.float32)
        random = np.random.default_rng([seed, 0, 0])
        layers = zip(network.split(weights), network.split(network.live_weights), strict=True)
        for (kernel, bias, _), (live, _, _) in list(layers)[:-1]:
            # With a bias of 0, tanh units could only make policies that are odd functions.
            scale = math.sqrt(live[:, 0].sum() + 1)
            kernel[live] = random.standard_normal(live.sum()) / scale
            bias[:] = random.standard_normal(bias.shape) / scale
        super().__init__(weights[network.live_weights])

    def fingerprint(self) -> str:
        network = self._evaluator.network
        fan_in = int(network.split(network.live_weights)[0].kernel[:, 0].sum())
        return str([fan_in, *(layer.units for layer in network.layers)])

    def adopt(self, best: Mapping[str, np.ndarray]) -> None:
        self.weights = best["parameters"]
        self._edges = refitting.edges_in(best)

    def export(self, directory: Path) -> None:
        from tfops import agents
        from tfops.agents import networks

        weights = self._evaluator.full_weights(self.weights)
        policy = networks.build(self._evaluator.network, self._edges, weights=weights)
        seen = {name: values[:500] for name, values in self._evaluator.refitter.rows.items()}
        agents.PolicySaver(policy).save(directory, data=seen)


class EnvironmentLearner(Learner):
    """Keeps the edges beside the weights: in the checkpoint, and with the best policy."""

    _evaluator: EnvironmentEvaluator
    former = {"EnvironmentEvaluator.network": "flat"}

    @property
    def environment_steps(self) -> int:
        return self._evaluator.players.steps

    def step(self, pool: Pool, number: int) -> Step:
        report = super().step(pool, number)
        refitter = self._evaluator.refitter
        played = [each for each in self._evaluator.played if len(each)]
        before = refitter.edges
        if before and played:
            seen = rows.stack([episode.observations for episode in played])
            if len(next(iter(seen.values()))) and refitter.add(seen, sum(map(len, played))):
                self._carry(before, refitter.edges)
        return dataclasses.replace(report, nan_observations=collector.count_nans(played))

    def _carry(self, before: Mapping[str, np.ndarray], after: Mapping[str, np.ndarray]) -> None:
        """Has the weights act under the new edges much as they did under the old."""
        network = self._evaluator.network
        weights = self._evaluator.full_weights(self.weights)
        seen = {name: x[:_ROWS_TO_CARRY] for name, x in self._evaluator.refitter.rows.items()}
        old, new = (nodes.build_encoder(network, edges)(seen) for edges in (before, after))
        lines = refitting.lines(network.first_inputs(old, seen), network.first_inputs(new, seen))
        self.weights = self._bounds.clip(network.absorbed(weights, *lines)[network.live_weights])

    def validate(self, pool: Pool, run: runs.Run, report: Step) -> Step:
        evaluator = self._evaluator

        def policy_of(arrays: Mapping[str, np.ndarray]) -> Population:
            return evaluator.population(arrays["parameters"][None], refitting.edges_in(arrays))

        episodes = evaluator.validation_episodes
        width = call_size(VALIDATION_EPISODES, pool)
        judge = Validator(run, evaluator.players, policy_of, episodes, VALIDATION_EPISODES, width)
        arrays = {"parameters": self.weights, **evaluator.refitter.edge_arrays()}
        try:
            row = judge.validate(arrays, self.environment_steps)
        except validation.NoScoreError:  # The search may still find a policy that does not fail.
            row = {}
        return dataclasses.replace(
            report,
            validation=row.get(columns.RETURN),
            validation_error=row.get(columns.ERROR),
            validation_episodes=int(row[validation.EPISODES]) if row else None,
            clear_gain=bool(row.get(columns.GAIN)),
            error=report.error or judge.failure,
        )

    def settings(self) -> dict[str, object]:
        return super().settings() | self._evaluator.players.identity

    def saved(self) -> tuple[dict[str, object], dict[str, np.ndarray]]:
        state, arrays = super().saved()
        return state, arrays | self._evaluator.refitter.arrays()

    def restore(self, run: runs.Run) -> None:
        super().restore(run)
        if run.checkpoint:
            self._evaluator.refitter.restore(run.checkpoint.arrays)
