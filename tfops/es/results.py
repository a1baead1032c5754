"""What a run reports: a row for each step, and a summary at its end."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np


@dataclasses.dataclass
class Standing:
    """What a run has counted, and the step of its last validation score."""

    evaluations: int = 0
    failed_evaluations: int = 0
    dropped_pairs: int = 0
    skipped_steps: int = 0
    validated_step: int | None = None


@dataclasses.dataclass(frozen=True)
class Step:
    """The curve's row for one step of the search. Step 0 only scores the starting policy.

    >>> from tfops import es
    >>> rows = []
    >>> _ = es.evolve([0.0], lambda w: w[0], steps=2, num_workers=0, on_step=rows.append)
    >>> [row.step for row in rows], rows[0].validation
    ([0, 1, 2], 0.0)

    Args:
        step: The number of steps done.
        seconds: The time so far, over all resumes.
        reward: The mean over the evaluations that were used.
        validation: The score of the weights after this step, if they were scored.
        best_score: The score of the best weights so far.
        failed_evaluations: How many of this step's evaluations gave no reward.
        dropped_pairs: How many pairs were left out for that.
        skipped: Whether so many failed that the weights were left as they were.
        error: The most frequent failure of this step, if any.
        environment_steps: The steps taken in an environment so far, if there is one.
        nan_observations: How many of this step's observations held NaN, in an environment.
        validation_error: The standard error of `validation`, in an environment.
        validation_episodes: The number of episodes behind it.
        clear_gain: Whether these weights clearly beat the best before them, in an environment.
    """

    step: int
    seconds: float = 0.0
    reward: float | None = None
    validation: float | None = None
    best_score: float | None = None
    failed_evaluations: int = 0
    dropped_pairs: int = 0
    skipped: bool = False
    error: str | None = None
    environment_steps: int | None = None
    nan_observations: int | None = None
    validation_error: float | None = None
    validation_episodes: int | None = None
    clear_gain: bool = False


@dataclasses.dataclass(kw_only=True)
class Result(Standing):
    """How a run ended.

    >>> from tfops import es
    >>> result = es.evolve([0.0], lambda w: w[0], "run", steps=10, num_workers=0)
    >>> result.start_score, result.best_step, result.files["curve"].name
    (0.0, 10, 'curve.jsonl')

    Args:
        step: The number of steps done.
        seconds: The time that they took, over all resumes.
        evaluations: How many policies were scored for training.
        failed_evaluations: How many of them gave no reward.
        dropped_pairs: How many pairs were left out for that.
        skipped_steps: How many steps left the weights as they were.
        validated_step: The last step that has a validation score.
        start_score: The validation score of the starting policy, if it has one.
        best_score: The validation score of the best policy.
        best_step: The step that earned it.
        weights: The weights after the last step, flat.
        best_weights: Those that earned `best_score`.
        curve: A dict with the fields of `Step` for each step.
        resumed_from: The step of the checkpoint that this call began at, if any.
        files: What was written, by name: "policy", "best weights", "curve" and so on.
        stall: A sentence that says that the run is not learning, or None.
        environment_steps: The steps taken in an environment, validation included, or None.
        solved: Whether the best policy clearly reaches the environment's `reward_threshold`.
    """

    step: int
    seconds: float
    start_score: float | None
    best_score: float
    best_step: int
    weights: np.ndarray
    best_weights: np.ndarray
    curve: list[dict[str, Any]] = dataclasses.field(repr=False)
    resumed_from: int | None
    files: dict[str, Path]
    stall: str | None
    environment_steps: int | None
    solved: bool
