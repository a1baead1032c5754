"""What the learner asks of an evaluator."""

import abc
import math
import reprlib
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from tfops.workers import Outcome, Pool

VALIDATION_ATTEMPTS = 5

Key = TypeVar("Key", bound=Hashable)


class Evaluator(abc.ABC):
    """Scores policies, each given as the bytes of its float32 weights. Higher is better.

    >>> from tfops import es
    >>> class First(Evaluator):
    ...     def rewards(self, pool, pairs, random):
    ...         return [[self.validate(pool, policy) for policy in pair] for pair in pairs]
    ...     def validate(self, pool, policy):
    ...         return es.Outcome(float(np.frombuffer(policy, np.float32)[0]))
    >>> es.evolve([0.0], First(), worker=object, steps=5, num_workers=0).best_step
    5
    """

    @abc.abstractmethod
    def rewards(
        self, pool: Pool, pairs: Sequence[Sequence[bytes]], random: np.random.Generator
    ) -> list[list[Outcome]]:
        """A reward for each policy. The policies of a pair are scored on the same data.

        CMA-ES passes its whole population as one such group.
        """

    @abc.abstractmethod
    def validate(self, pool: Pool, policy: bytes) -> Outcome:
        """The policy's score on validation data, which is the same for every policy."""

    def settings(self) -> dict[str, Any]:
        """JSON values that must not change when a run is resumed."""
        return {}

    def state(self) -> dict[str, Any]:
        """JSON values to keep in a checkpoint."""
        return {}

    def restore(self, state: Mapping[str, Any]) -> None:  # noqa: B027
        """Takes back `state()`. A new run passes {}."""


def as_number(outcome: Outcome) -> Outcome:
    """Turns an answer that is not one finite number into a failure."""
    if outcome.error is not None:
        return outcome
    value = np.asarray(outcome.value, dtype=object)
    if value.size == 1 and not isinstance(value.item(), str | bytes):
        try:
            if math.isfinite(number := float(value.item())):
                return Outcome(number)
        except (TypeError, ValueError, OverflowError):
            pass
    return Outcome(
        error=f"A score must be a finite number. Received {reprlib.repr(outcome.value)}."
    )


def ask(
    pool: Pool, method: str, calls: Mapping[Key, Sequence[object]], attempts: int = 1
) -> dict[Key, Outcome]:
    """Gives numbers under the keys of `calls`. Failed ones are repeated for as long as it helps."""
    answers: dict[Key, Outcome] = {}
    for attempt in range(attempts):
        answers.update(zip(calls, map(as_number, pool.map(method, calls.values())), strict=True))
        failed = {key: call for key, call in calls.items() if answers[key].error is not None}
        if not failed or (attempt and len(failed) == len(calls)):
            break
        calls = failed
    return answers
