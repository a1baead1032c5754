"""Turns observations into rows of named features, and rows into batches."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tfops.envs.spaces import Reading
from tfops.runtime import observations
from tfops.runtime.spaces import BARE, Nest, features

Features = dict[str, np.ndarray]
# The shape and type of each feature.
Inputs = Mapping[str, observations.Input | Reading]
Row = bytes | Features


class Layout:
    """Packs each observation as one record of bytes, which is far quicker to batch than a dict.

    Without `inputs` the types are not known, so a row stays a dict of arrays.
    """

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self._fields = [(name, spec.dtype, spec.shape) for name, spec in inputs.items()]
        self._record = np.dtype(self._fields)

    def named(self, observation: Nest) -> dict[str, Nest]:
        """The features of an observation, as they were given."""
        if type(observation) is dict and observation.keys() == self.inputs.keys():
            return observation
        given = features(observation, self.inputs)
        if len(self.inputs) == 1 and given.keys() == {BARE}:
            return dict.fromkeys(self.inputs, observation)
        return given

    def pack(self, given: Mapping[str, Nest]) -> Row:
        """Copies the features, since an environment may write to its arrays again."""
        if not self._fields:
            return {name: _numbers(name, value) for name, value in given.items()}
        parts = []
        for name, dtype, shape in self._fields:
            value = given.get(name)
            if value is None:
                raise observations.missing_feature(name, given.keys() - self.inputs.keys())
            if type(value) is not np.ndarray or value.dtype != dtype or value.shape != shape:
                value = _as_declared(name, value, dtype, shape)
            parts.append(value.tobytes())
        return b"".join(parts)

    def batch(self, rows: Sequence[Row]) -> Features:
        """An array for each feature, with a row for each of `rows`."""
        if not self._fields:
            return stack(rows, np.array)  # type: ignore[arg-type]
        records = np.frombuffer(b"".join(rows), self._record)  # type: ignore[arg-type]
        return {name: records[name].copy() for name in self.inputs}


def as_row(observation: Nest, inputs: Inputs) -> Features:
    """A copy of one observation's features, in the shapes and types of `inputs`."""
    layout = Layout({n: observations.Input(tuple(s.shape), s.dtype) for n, s in inputs.items()})
    batch = layout.batch([layout.pack(layout.named(observation))])
    return {name: values[0, ...] for name, values in batch.items()}


def _as_declared(name: str, value: Nest, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    array = np.asarray(value)
    if np.can_cast(array.dtype, dtype):
        array = array.astype(dtype)
    else:
        array = observations.exactly(array, dtype, name)
    if array.shape != shape and array.size != math.prod(shape):
        raise ValueError(
            f"Feature {name!r} must have shape {list(shape)}. Received {list(array.shape)}."
        )
    return array


def _numbers(name: str, value: Nest) -> np.ndarray:
    array = np.array(value)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"Feature {name!r} must hold numbers. Received {value!r}.")
    return array


def stack(
    parts: Sequence[Features], join: Callable[[list[np.ndarray]], np.ndarray] = np.concatenate
) -> Features:
    """Joins the arrays of each feature, which must be in every part with one shape."""
    for part in parts:
        if part.keys() != parts[0].keys():
            name = min(part.keys() ^ parts[0].keys())
            raise ValueError(f"Feature {name!r} is in some observations and not in others.")
    joined = {}
    for name in parts[0]:
        try:
            joined[name] = join([part[name] for part in parts])
        except ValueError as error:
            raise ValueError(f"Feature {name!r} must keep one shape. {error}") from error
    return joined
