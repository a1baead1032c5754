"""What cloning and PPO have in common: fingerprints, logs, the export and the result."""

import dataclasses
import hashlib
import logging
import weakref
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents import policies

from tfops.agents import networks, policy_saver
from tfops.formats import atomic
from tfops.runtime import manifest
from tfops.training import runs
from tfops.vocab import folder

POLICY = "policy"
VOCABULARY = "vocab"
SUMMARIES = "tensorboard"
SOLVED = "solved"
_ROWS_TO_VERIFY = 500

_logger = logging.getLogger(__name__)
# A writer closes its file when its run is dropped.
_writers: weakref.WeakKeyDictionary[runs.Run, Any] = weakref.WeakKeyDictionary()

Progress = Callable[[int, int, Mapping[str, Any]], None]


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
        curve: A row for each step.
        directory: The export, unless it was turned off.
        ending: Why the run ended: "solved", "level" (its score had levelled off) or "limit".
        learned: False if no policy beat the first by more than chance would.
    """

    policy: policies.TFPolicy
    metric: str
    score: float
    best_step: int
    steps: int
    curve: list[dict[str, Any]]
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


def policy_digest(policy: policies.TFPolicy, refitted: Collection[str] = ()) -> str:
    """A fingerprint of a policy's dense layers and of what its encoder does.

    It leaves out the weights of layers in `ops`, which a resume may be given already trained.
    """
    encoder, *dense = networks.network_of(policy).layers
    arrays, words = [weights for layer in dense for weights in layer.get_weights()], []
    for name, layer in getattr(encoder, "feature_layers", {}).items():
        words += [name, type(layer).__name__]
        fixed = hasattr(layer, "encodings") and name not in refitted
        for definition in layer.encodings() if fixed else ():
            settings = dataclasses.asdict(definition)
            arrays.append(np.asarray(settings.pop("edges", ()), np.float64))
            words += [str(getattr(value, "__name__", value)) for value in settings.values()]
    return digest([*arrays, np.frombuffer(" ".join(words).encode(), np.uint8)])


def log(run: runs.Run, **row: float) -> None:
    """Adds a row to the curve and to TensorBoard. Its first value is the step."""
    run.log(**row)
    (_, step), *figures = row.items()
    if run not in _writers:
        _writers[run] = tf.summary.create_file_writer(str(run.directory / SUMMARIES))
    with _writers[run].as_default(int(step)):
        for name, value in figures:
            tf.summary.scalar(name, value)
    _writers[run].flush()


def finish(
    run: runs.Run,
    policy: policies.TFPolicy,
    metric: str,
    seen: Mapping[str, np.ndarray] | None,
    ending: str,
) -> Result:
    """Gives the policy its best weights, and exports it unless `seen`, to check it on, is None."""
    assert run.best
    networks.restore(policy, run.best_arrays)
    directory = None
    if seen is not None:
        directory = run.directory / POLICY
        policy_saver.PolicySaver(policy).save(directory, data=sample(seen))
    learned = ending == SOLVED or not warn_if_stalled(run)
    figures = run.best.value, run.best.step, run.step, run.curve
    return Result(policy, metric, *figures, directory, ending, learned)


def sample(features: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Evenly spread rows, few enough to keep in a checkpoint and to verify quickly."""
    return {name: rows[:: -(-len(rows) // _ROWS_TO_VERIFY)] for name, rows in features.items()}
