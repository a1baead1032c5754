"""Reads a teacher's decisions into memory: a row of features and an action for each."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from tfops import data
from tfops.envs import actions as kinds
from tfops.envs import player
from tfops.formats import arguments
from tfops.runtime import observations
from tfops.runtime.spaces import features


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

    def offered(
        self, name: str, space: Any, mask: str | None, count: int | None
    ) -> kinds.AnyActions:
        """The actions of `space`, or else those that the mask, `count` or the rows show."""
        values = self.actions
        if mask is not None:
            arguments.require_known("`mask`", [mask], self.features)
            count = self.features[mask][0].size if count is None else count
        if space is not None:
            return dataclasses.replace(kinds.of(space), name=name)
        if count is not None:
            arguments.require_counts(2, num_actions=count)
        if values.ndim > 1:
            low, high = values.min(0), values.max(0)
            if values.dtype.kind == "i":
                low, high = np.minimum(low, 0), high if count is None else count - 1
            return kinds.between(low, high, values.shape[1:], values.dtype, name)
        first = 0 if count else min(int(values.min()), 0)
        count = count or min(max(int(values.max()) - first + 1, 2), kinds.MAX_ACTIONS)
        return kinds.Actions(count, first, name=name)

    def check_actions(self, name: str, actions: kinds.AnyActions, mask: str | None) -> None:
        """Refuses an action that the policy could never take."""
        values, rule = self.actions.reshape(len(self), -1), None
        low, high = (np.ravel(bound) for bound in actions.bounds)
        if values.shape[1] != low.size:
            raise ValueError(
                f"The action {name!r} must have shape {list(actions.shape)} in each row. "
                f"Received {list(self.actions.shape[1:])}."
            )
        if isinstance(actions, kinds.BoxActions):
            # A bound that float32 cannot hold was rounded inwards.
            low, high = np.nextafter(low, -np.inf), np.nextafter(high, np.inf)
        elif (wrong := values[(values % 1 != 0) | (abs(values) >= kinds.MAX_ACTIONS)]).size:
            rule = f"hold whole numbers below {kinds.MAX_ACTIONS:,}, unless `action_space` is a Box"
        if not rule and (wrong := values[(values < low) | (values > high)]).size:
            rule = "be from {} to {}".format(*(np.squeeze(bound) for bound in actions.bounds))
        if rule:
            raise ValueError(f"The action {name!r} must {rule}. Received {wrong[0]:g}.")
        choices, count = actions.to_choices(self.actions), actions.outputs
        if not isinstance(actions, kinds.Actions):
            return
        if mask is not None and self.features[mask][0].size == count:
            allowed = self.features[mask].reshape(len(self), -1)[np.arange(len(self)), choices]
            if not allowed.all():
                row = int(np.argmin(allowed != 0))
                raise ValueError(
                    f"The action {name!r} is {self.actions[row]} in row {row + 1}, "
                    f"where the mask {mask!r} forbids it."
                )


def read(
    traces: Any,
    action: str,
    exclude: Collection[str] = (),
    reward: str = "reward",
    readings: Mapping[str, Any] | None = None,
) -> Decisions:
    """`traces` is what `tfops.data.read` takes, or a dict of arrays, which may be nested.

    `readings` has the shape and type of each feature to keep.
    """
    batches = [features(traces)] if isinstance(traces, Mapping) else list(data.read(traces))
    if not batches or not batches[0] or not len(next(iter(batches[0].values()))):
        raise ValueError(f"There are no decisions in {traces!r}.")
    arguments.require_known("`action`", [action], batches[0])
    exclude = [exclude] if isinstance(exclude, str) else exclude
    arguments.require_known("`exclude`", [name for name in exclude if name != reward], batches[0])
    if readings:
        arguments.require_known("The policy", readings, batches[0])
    left_out = (batches[0].keys() - readings if readings else {*exclude, reward}) - {action}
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
    if readings:
        inputs = {
            name: observations.Input(tuple(spec.shape), np.dtype(spec.dtype.name))
            for name, spec in readings.items()
        }
        columns = observations.as_rows(columns, inputs)[0]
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
    """Whole numbers become int64, and then one number a row loses its axis."""
    if not (finite := np.isfinite(values)).all():
        raise ValueError(f"The action {name!r} must be finite. Received {values[~finite][0]}.")
    if (values % 1).any() or abs(values.astype(np.float64)).max() > 2**53:
        return values
    return values.astype(np.int64).reshape(-1 if values.size == len(values) else values.shape)
