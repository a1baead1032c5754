"""An evaluator for a plain scoring function, with a worker of its own."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import gin
import numpy as np

from tfops.es.evaluators.evaluator import VALIDATION_ATTEMPTS, Evaluator, ask
from tfops.workers import Outcome, Pool

Score = Callable[..., object]
Loader = Callable[[np.ndarray], Any]

_VALIDATION_SEED = 0


def accepts(function: Callable[..., object], name: str) -> bool:
    """Whether `function` has the parameter `name`, not yet fixed by functools.partial."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # Some built-in functions have no signature.
        return False
    return name in parameters and name not in getattr(function, "keywords", {})


class _ScoringWorker:
    def __init__(self, score: Score, validate: Score, make_loader: Callable[[], Loader]) -> None:
        self._load = make_loader()
        self.score = functools.partial(self._call, score)
        self.validate = functools.partial(self._call, validate)

    def _call(self, function: Score, policy: bytes, options: dict[str, int]) -> object:
        value = function(self._load(np.frombuffer(policy, np.float32)), **options)
        # Unpacking a tensor would need TensorFlow in the process that trains.
        return np.asarray(value) if hasattr(value, "__array__") else value


@gin.configurable(module="tfops.es")
class FunctionEvaluator(Evaluator):
    """Rewards are `score(policy)`. The best policy is chosen by `validate`, by default `score`.

    A function with a `seed` parameter gets one. All policies of a step share theirs, and
    validation always has seed 0, which training never uses.

    >>> from tfops import es
    >>> evaluator = FunctionEvaluator(lambda w: w[0], validate=lambda w: -abs(w[0] - 0.2))
    >>> es.evolve([0.0], evaluator, steps=30, num_workers=0).best_step
    10

    Args:
        score: Takes a policy, and returns a number. Higher is better.
        validate: The same, on the data that chooses the best policy.
    """

    def __init__(self, score: Score, validate: Score | None = None) -> None:
        self._score = score
        self._validate = score if validate is None else validate
        for name, function in ("score", self._score), ("validate", self._validate):
            if not callable(function):
                raise ValueError(f"`{name}` must be a function. Received {function!r}.")

    def worker_factory(self, make_loader: Callable[[], Loader]) -> Callable[[], object]:
        """`make_loader()` runs in each worker, and its result turns weights into a policy."""
        return functools.partial(_ScoringWorker, self._score, self._validate, make_loader)

    def rewards(
        self, pool: Pool, pairs: Sequence[Sequence[bytes]], random: np.random.Generator
    ) -> list[list[Outcome]]:
        options = _seeded(self._score, int(random.integers(_VALIDATION_SEED + 1, 2**31)))
        scores = ask(pool, "score", {each: (each, options) for pair in pairs for each in pair})
        return [[scores[each] for each in pair] for pair in pairs]

    def validate(self, pool: Pool, policy: bytes) -> Outcome:
        options = _seeded(self._validate, _VALIDATION_SEED)
        return ask(pool, "validate", {policy: (policy, options)}, VALIDATION_ATTEMPTS)[policy]


def _seeded(function: Score, seed: int) -> dict[str, int]:
    return {"seed": seed} if accepts(function, "seed") else {}
