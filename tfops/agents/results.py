"""What cloning and PPO have in common: their folder, fingerprints and result."""

import dataclasses
import hashlib
import logging
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tfops.outputs import atomic
from tfops.runtime import manifest
from tfops.training import runs
from tfops.vocab import folder

if TYPE_CHECKING:
    from tf_agents.policies import TFPolicy

POLICY = "policy"
VOCABULARY = "vocab"
CLONE = "clone"
# For more rows than this, the export's check builds and compiles a loop, which takes a second.
_ROWS_TO_VERIFY = 400

_logger = logging.getLogger(__name__)

Row = Mapping[str, float]
Progress = Callable[[int, int, Row], None]


@dataclasses.dataclass(frozen=True)
class Result:
    """The outcome of a run.

    >>> from tfops import agents
    >>> traces = {"size": [1, 2, 3, 70, 80, 90], "go": [1, 1, 1, 0, 0, 0]}
    >>> result = agents.clone(traces, "cloned", action="go", epochs=2, export=False)
    >>> result.metric, result.steps
    ('validation_agreement', 2)

    Args:
        policy: The policy that did best on validation.
        metric: The curve's column that holds the validation score.
        score: What those very weights scored.
        best_step: The epoch or iteration that made them. 0 is the starting policy.
        steps: Epochs or iterations done, counting those before a resume.
        curve: A row for each of those.
        directory: The export, unless it was turned off.
        ending: Why the run ended: "solved", "level" (its score had levelled off) or "limit".
        learned: False if no policy beat the first by more than chance would.
    """

    policy: "TFPolicy"
    metric: str
    score: float
    best_step: int
    steps: int
    curve: list[dict[str, float]]
    directory: Path | None
    ending: str = "limit"
    learned: bool = True


def warn_if_stalled(run: runs.Run) -> bool:
    if sentence := run.stall():
        _logger.warning(sentence)
    return bool(sentence)


def check_folder(out: atomic.StrPath, exporting: bool) -> None:
    """Refuses, before any training, a folder in which the results would replace a user's files."""
    atomic.check_directory(Path(out, VOCABULARY), folder.OUTPUT)
    if exporting:
        atomic.check_directory(Path(out, POLICY), manifest.POLICY_OUTPUT)


def digest(arrays: Iterable[np.ndarray]) -> str:
    """A short fingerprint, by which a resume tells that its data has changed."""
    hashed = hashlib.sha256()
    for array in arrays:
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()[:12]


def sample(features: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Evenly spread rows, few enough to keep in a checkpoint and to verify quickly."""
    return {name: rows[:: -(-len(rows) // _ROWS_TO_VERIFY)] for name, rows in features.items()}
