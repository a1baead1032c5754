"""A step of ES on an environment, which also refits the policy's statistics."""

import math
from pathlib import Path
from typing import Any

import gin
import numpy as np

from tfops.es import policies, searches
from tfops.es.control.evaluator import EnvironmentEvaluator
from tfops.es.control.network import Network
from tfops.es.gradients import Gradient
from tfops.es.learner import Learner, Step
from tfops.es.optimizers import Momentum, Optimizer
from tfops.formats.arguments import require_count
from tfops.training import runs
from tfops.workers import Outcome, Pool

_DIRECTIONS = 32
# The deviation that a step's changes give to an output, where the bounds are -1 and 1.
_OUTPUT_NOISE = {"linear": 0.125, "hidden": 0.8}
_ROWS_TO_CARRY = 1024
_QUANTILES = "quantiles."


def search(
    network: Network, gradient: Gradient | None, optimizer: Optimizer | searches.CMA | None
) -> tuple[Gradient | None, Optimizer | searches.CMA]:
    """Fills in random search as Mania, Guy and Recht (2018) do it, apart from what gin binds."""
    if isinstance(optimizer, searches.CMA):
        return gradient, optimizer
    sigma = _OUTPUT_NOISE["hidden" if network.hidden else "linear"] / math.sqrt(network.fan_in)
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


def _with_defaults(kind: Any, **defaults: Any) -> Any:
    """An argument would win over gin's binding, so those that are bound are left out."""
    bound = gin.get_bindings(kind)
    return kind(**{name: value for name, value in defaults.items() if name not in bound})


class NewPolicy(policies.Start):
    """The start of a run that was given no policy."""

    def __init__(self, evaluator: EnvironmentEvaluator, seed: int) -> None:
        super().__init__(evaluator.network.first_weights(seed))
        self._evaluator = evaluator

    def fingerprint(self) -> str:
        return str(list(self._evaluator.network.widths))

    def adopt(self, weights: np.ndarray) -> None:
        self.weights = weights

    def export(self, directory: Path) -> None:
        policies.agent_policies().export_network(self._evaluator, self.weights, directory)


class EnvironmentLearner(Learner):
    """Keeps the quantiles beside the weights: in the checkpoint, and with the best policy."""

    _evaluator: EnvironmentEvaluator

    def step(self, pool: Pool, run: runs.Run) -> Step:
        report, evaluator = super().step(pool, run), self._evaluator
        if evaluator.quantiles:
            rows = evaluator.sample(_ROWS_TO_CARRY)
            before = evaluator.encode(rows)
            evaluator.refit()
            carried = evaluator.network.carried(self.weights, before, evaluator.encode(rows))
            self.weights = self._bounds.clip(carried)
        return report

    def validate(self, pool: Pool, run: runs.Run) -> Outcome:
        score = self._evaluator.validate(pool, self.weights.tobytes())
        if score.error is None:
            returns, arrays = self._evaluator.returns, self._quantiles()
            error = returns.std() / math.sqrt(max(len(returns) - 1, 1))
            # Among equals, as when every episode reaches the time limit, the later is the surer.
            arrays["parameters"] = self.weights
            run.offer(score.value, arrays, error=error, rank=len(returns), ties=True)
        return score

    @property
    def environment_steps(self) -> int:
        return self._evaluator.steps

    def solved(self, run: runs.Run) -> bool:
        threshold = self._evaluator.spaces.threshold
        if threshold is None or run.best is None:
            return False
        return run.best.value - 3 * run.best.error >= threshold

    def _quantiles(self) -> dict[str, np.ndarray]:
        return {_QUANTILES + name: each for name, each in self._evaluator.quantiles.items()}

    def _take_quantiles(self, arrays: dict[str, np.ndarray]) -> None:
        names = self._evaluator.quantiles
        self._evaluator.refit({name: arrays[_QUANTILES + name] for name in names})

    def saved(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        state, arrays = super().saved()
        return state, arrays | self._quantiles() | self._evaluator.seen.arrays()

    def restore(self, run: runs.Run) -> None:
        super().restore(run)
        if run.checkpoint:
            self._evaluator.seen.restore(run.checkpoint.arrays)
            self._take_quantiles(run.checkpoint.arrays)

    def finish(self, run: runs.Run) -> None:
        self._take_quantiles(run.best_arrays)
