"""Checks an observation against a policy's inputs, and lays it out in rows."""

import difflib
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np


class Input(NamedTuple):
    """The shape and type of one feature in one observation."""

    shape: tuple[int, ...]
    dtype: np.dtype


def missing_feature(name: str, received: Iterable[str]) -> ValueError:
    """The error for a feature that the policy reads and was not given."""
    nearest = difflib.get_close_matches(name, [str(each) for each in received], n=1)
    hint = f" The nearest name received is {nearest[0]!r}." if nearest else ""
    return ValueError(f"The policy needs the feature {name!r}, which is missing.{hint}")


def by_name(observation: Any, inputs: Mapping[str, Input]) -> Mapping[str, Any]:
    """The features of a dict, a nest, or the bare array of a model with one input."""
    if isinstance(observation, Mapping):
        return observation if observation.keys() >= inputs.keys() else _flatten(observation)
    if len(inputs) == 1:
        return dict.fromkeys(inputs, observation)
    if isinstance(observation, list | tuple):
        nested = any(isinstance(part, Mapping) for part in observation)
        if not nested and len(observation) == len(inputs):
            return dict(zip(inputs, observation, strict=True))
        return _flatten(dict(enumerate(observation)))
    raise ValueError(
        f"An observation must be a dict of the policy's {len(inputs)} features. Received "
        f"{type(observation).__name__}. For features stacked in one array, use `bind`."
    )


def _flatten(nest: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in nest.items():
        if isinstance(value, Mapping):
            flat.update(_flatten(value, f"{prefix}{key}/"))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def as_rows(
    features: Mapping[str, Any], inputs: Mapping[str, Input]
) -> tuple[dict[str, np.ndarray], tuple[int, ...]]:
    """Each of `inputs` as [rows, *shape], and the batch shape: () for one observation."""
    arrays, batches = {}, {}
    for name, (shape, dtype) in inputs.items():
        if name not in features:
            raise missing_feature(name, features.keys() - inputs.keys())
        array = exactly(features[name], dtype, name)
        batches[name] = _batch_shape(array.shape, shape, name)
        arrays[name] = array.reshape(math.prod(batches[name]), *shape)
    widest = max(batches, key=lambda name: len(batches[name]), default="")
    for name, array in arrays.items():
        if len(array) != len(arrays[widest]):
            raise ValueError(
                f"All features must have the same number of rows. Received {len(array)} for "
                f"{name!r} and {len(arrays[widest])} for {widest!r}."
            )
    return arrays, batches.get(widest, ())


def exactly(values: Any, dtype: np.dtype, name: str) -> np.ndarray:
    """Casts a feature. Only a cast to floating point may change a value."""
    if np.ma.is_masked(values):
        if dtype.kind != "f":
            raise ValueError(f"Feature {name!r} is {dtype}, so it cannot have missing values.")
        values = values.astype(dtype).filled(np.nan)
    array = np.asarray(values)
    if array.dtype == dtype or dtype.kind == "O":
        return array.astype(dtype, copy=False)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"Feature {name!r} must hold {dtype}. Received {array.ravel()[:1]}.")
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
    if dtype.kind not in "fb" and (changed := array[cast != array]).size:
        raise ValueError(f"Feature {name!r} must hold {dtype}. Received {changed[0]}.")
    return cast


def _batch_shape(received: tuple[int, ...], shape: tuple[int, ...], name: str) -> tuple[int, ...]:
    """Axes of length 1 in a feature's shape are optional, as data files leave them out."""
    for form in (shape, tuple(n for n in shape if n != 1)):
        outer = len(received) - len(form)
        if outer >= 0 and received[outer:] == form:
            column = not shape and outer > 1 and received[-1] == 1
            return received[: outer - column]
    raise ValueError(
        f"Feature {name!r} must have shape {list(shape)}, after any batch axes. "
        f"Received {list(received)}."
    )
