"""When to validate a run on an environment, and when it has nothing more to gain.

Both are decided from the curve alone, so a resumed run decides as an unbroken one does.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

STEPS, RETURN, ERROR = "environment_steps", "validation_return", "validation_error"
TRAINING = "training_return"
_LEAST_PATIENCE = 50_000

Curve = Sequence[Mapping[str, Any]]


def validation_is_due(curve: Curve, steps: int, cost: float) -> bool:
    """Whether to spend `cost` steps on validation, after `steps` of training in all.

    A young run changes fast, and is validated often. An old one spends a quarter on it.
    """
    last = next(row[STEPS] for row in reversed(curve) if RETURN in row)
    return bool(steps - last >= min(max(0.3 * steps, cost / 2), 3 * cost))


def solved(curve: Curve, threshold: float) -> bool:
    """Whether a policy is past `threshold` by two standard errors, and the curve is `level`.

    A policy that earns the same in every episode is taken to have nothing left to gain.
    """
    best = max((row for row in curve if RETURN in row), key=lambda row: row[RETURN])
    return bool(best[RETURN] - 2 * best[ERROR] >= threshold and (not best[ERROR] or level(curve)))


def level(curve: Curve) -> bool:
    """Whether the run has doubled in length, and by 50,000 steps, since its last clear gain.

    A gain is clear if it beats the last such one by more than a standard error. A few
    long failures can hide a gain from validation, so the training return must not be rising either.
    """
    scored = [row for row in curve if RETURN in row]
    gain = scored[0]
    for row in scored:
        if row[RETURN] > gain[RETURN] + row[ERROR]:
            gain = row
    waited = scored[-1][STEPS] - gain[STEPS] >= max(gain[STEPS], _LEAST_PATIENCE)
    return bool(waited) and not _training_rises(curve)


def _training_rises(curve: Curve) -> bool:
    """Whether the run's last quarter beats the one before it by more than a standard error."""
    quarters: dict[int, list[float]] = {3: [], 4: []}
    for row in curve:
        if TRAINING in row:
            quarters.get(math.ceil(4 * row[STEPS] / curve[-1][STEPS]), []).append(row[TRAINING])
    before, last = quarters.values()
    if min(len(before), len(last)) < 2:
        return False
    error = math.sqrt(sum(statistics.variance(each) / len(each) for each in (before, last)))
    return statistics.fmean(last) - statistics.fmean(before) > error
