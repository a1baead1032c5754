"""Reads a teacher's decisions into memory: a row of features and an action for each."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from tfops import data
from tfops.envs import player
from tfops.envs.environments import MAX_ACTIONS, Actions
from tfops.formats import arguments
from tfops.runtime import observations


@dataclasses.dataclass(frozen=True)
class Decisions:
    features: dict[str, np.ndarray]
    actions: np.ndarray

    def __len__(self) -> int:
        return len(self.actions)

    def take(self, rows: np.ndarray) -> "Decisions":
        return Decisions(
            {n: values[rows] for n, values in self.features.items()}, self.actions[rows]
        )

    def split(self, fraction: float, seed: int) -> tuple["Decisions", "Decisions"]:
        """The rows to train on, and a random `fraction` of them kept back."""
        if len(self) < 2:
            raise ValueError("Cloning needs two decisions at least, one of them for validation.")
        order = np.random.default_rng(seed).permutation(len(self))
        kept = min(max(round(fraction * len(self)), 1), len(self) - 1)
        return self.take(order[kept:]), self.take(order[:kept])

    def like(self, specs: Mapping[str, Any]) -> "Decisions":
        """The features of `specs`, in their types and shapes."""
        arguments.require_known("The policy", specs, self.features)
        inputs = {
            name: observations.Input(tuple(spec.shape), np.dtype(spec.dtype.name))
            for name, spec in specs.items()
        }
        return Decisions(observations.as_rows(self.features, inputs)[0], self.actions)

    def check_actions(self, name: str, actions: Actions, mask: str | None) -> None:
        """Refuses an action that the policy could never take."""
        first, count = actions.first, actions.count
        choices = self.actions - first
        if (outside := self.actions[(choices < 0) | (choices >= count)]).size:
            raise ValueError(
                f"The action {name!r} must be from {first} to {first + count - 1}. "
                f"Received {outside[0]}."
            )
        if mask is not None and self.features[mask][0].size == count:
            allowed = self.features[mask].reshape(len(self), -1)[np.arange(len(self)), choices]
            if not allowed.all():
                row = int(np.argmin(allowed != 0))
                raise ValueError(
                    f"The action {name!r} is {self.actions[row]} in row {row + 1}, "
                    f"where the mask {mask!r} forbids it."
                )


def read(
    traces: Any, action: str, exclude: Collection[str] = (), reward: str = "reward"
) -> Decisions:
    """`traces` is what `tfops.data.read` takes, or a dict of arrays."""
    batches = [dict(traces)] if isinstance(traces, Mapping) else list(data.read(traces))
    if not batches or not batches[0] or not len(next(iter(batches[0].values()))):
        raise ValueError(f"There are no decisions in {traces!r}.")
    arguments.require_known("`action`", [action], batches[0])
    exclude = [exclude] if isinstance(exclude, str) else exclude
    arguments.require_known("`exclude`", [name for name in exclude if name != reward], batches[0])
    left_out = {*exclude, reward} - {action}
    columns = player.stack(
        [{n: _filled(n, v) for n, v in b.items() if n not in left_out} for b in batches]
    )
    actions = _actions(action, columns.pop(action))
    if not columns:
        raise ValueError(f"The traces hold no feature besides the action {action!r}.")
    for name, values in columns.items():
        if len(values) != len(actions):
            raise ValueError(
                f"Feature {name!r} must have a row for each of {len(actions):,} actions. "
                f"Received {len(values):,}."
            )
    return Decisions(columns, actions)


def _filled(name: str, values: Any) -> np.ndarray:
    """Integers with missing cells become floats with NaN, which the encoders know."""
    array = values.astype(np.float64).filled(np.nan) if np.ma.is_masked(values) else values
    array = np.asarray(array)
    if array.dtype.kind not in "biuf" or not array.ndim:
        raise ValueError(
            f"Feature {name!r} must hold a number for each row. Received {array.ravel()[:1]}."
        )
    return array


def _actions(name: str, values: np.ndarray) -> np.ndarray:
    if values.size != len(values):
        raise ValueError(
            f"The action {name!r} must be one number a row. Received shape {list(values.shape)}."
        )
    values = values.reshape(-1).astype(np.float64)
    if (wrong := values[~((values == np.round(values)) & (abs(values) < MAX_ACTIONS))]).size:
        raise ValueError(
            f"The action {name!r} must hold whole numbers below {MAX_ACTIONS:,}. "
            f"Received {wrong[0]:g}."
        )
    return values.astype(np.int64)
