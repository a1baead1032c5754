"""When to validate a run on an environment, and when it has nothing more to gain.

Both are decided from the curve alone, so a resumed run decides as an unbroken one does.
"""

from collections.abc import Mapping, Sequence
from typing import Any

STEPS, RETURN, ERROR = "environment_steps", "validation_return", "validation_error"
_LEAST_PATIENCE = 50_000

Curve = Sequence[Mapping[str, Any]]


def validation_is_due(curve: Curve, steps: int, cost: float) -> bool:
    """Whether to spend `cost` steps on validation, after `steps` of training in all.

    A young run changes fast, and is validated often. An old one spends a quarter on it.
    """
    last = next(row[STEPS] for row in reversed(curve) if RETURN in row)
    return bool(steps - last >= min(max(0.3 * steps, cost / 2), 3 * cost))


def _gains(curve: Curve) -> tuple[list[Mapping[str, Any]], list[Mapping[str, Any]]]:
    """The validations, and those that beat the last such one by over a standard error."""
    scored = [row for row in curve if RETURN in row]
    gains = scored[:1]
    for row in scored[1:]:
        if row[RETURN] > gains[-1][RETURN] + row[ERROR]:
            gains.append(row)
    return scored, gains


def solved(curve: Curve, threshold: float) -> bool:
    """Whether a policy is past `threshold` by two standard errors, and gains have stopped.

    A policy that earns the same in every episode is taken to have nothing left to gain.
    """
    scored, gains = _gains(curve)
    best = max(scored, key=lambda row: row[RETURN])
    settled = not best[ERROR] or gains[-1] is not scored[-1]
    return bool(settled and best[RETURN] - 2 * best[ERROR] >= threshold)


def level(curve: Curve) -> bool:
    """Whether the run has doubled in length, and by 50,000 steps, since its last clear gain."""
    scored, gains = _gains(curve)
    return bool(scored[-1][STEPS] - gains[-1][STEPS] >= max(gains[-1][STEPS], _LEAST_PATIENCE))
