"""Opens the runs of earlier releases: their checkpoints, their settings and their gin files."""

import dataclasses
import re
from collections.abc import Mapping

import numpy as np

from tfops.envs.spaces import element_names
from tfops.training import refitting
from tfops.training.checkpoints import Checkpoint, Score

# A checkpoint that lacks one of these settings is trusted, since it could not record it.
UNRECORDED = ("environment", "environment's ID")
_MOVED = {
    "tfops.rollouts": "tfops.envs",
    "tfops.control.balancing": "tfops.es.balancing",
    "tfops.configs.balancing": "tfops.es.balancing",
    "tfops.envs.balancing": "tfops.es.balancing",
    "tfops.control.cartpole_": "tfops.es.cartpole_",
    "tfops.control": "tfops.envs",
}
_QUANTILES = "quantiles."


def gin_text(text: str) -> str:
    """A run's record of its gin bindings, with the modules that have moved under today's names."""
    return re.sub("|".join(map(re.escape, _MOVED)), lambda found: _MOVED[found[0]], text)


def checkpoint(saved: Checkpoint, version: int) -> Checkpoint:
    """A checkpoint of any version, as today's code would have saved it."""
    if version == 1:
        return _from_version_1(saved)
    if saved.kind == "es" and refitting.COUNT in saved.arrays and saved.state["version"] == 2:
        arrays = _with_edges(saved.arrays) | {refitting.FITTED_AT: saved.arrays[refitting.COUNT]}
        return dataclasses.replace(saved, arrays=arrays, best_arrays=_with_edges(saved.best_arrays))
    return saved


def _with_edges(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """ES once kept an array of quantiles for each feature, with a row for each element."""
    upgraded: dict[str, np.ndarray] = {}
    for name, array in arrays.items():
        if name.startswith(_QUANTILES):
            entry = refitting.EDGES_PREFIX + name.removeprefix(_QUANTILES)
            upgraded.update(zip(element_names(entry, len(array)), array, strict=True))
        else:
            upgraded[name] = array
    return upgraded


def _from_version_1(old: Checkpoint) -> Checkpoint:
    """Each method then kept its step, time and best policy in its state, under its own names."""
    state = old.state.get("standing", old.state)
    step = state.get("step", state.get("round", 0))
    seconds = state.get("seconds", 0.0)
    value = state.get("best_score", state.get("score"))
    if state.get("policy_bytes") is not None:
        value = -state["policy_bytes"]
    parameters = old.arrays.get("best_weights", old.arrays.get("best"))
    old = dataclasses.replace(old, step=step, seconds=seconds)
    if value is None or parameters is None:
        return old
    at = state.get("best_step", state.get("best_round"))
    return dataclasses.replace(
        old,
        first=None if state.get("start_score") is None else Score(state["start_score"], 0),
        best=Score(value, at, rank=state.get("finished", 0)),
        best_arrays={"parameters": parameters},
    )
