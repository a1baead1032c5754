"""Checks an observation against a policy's inputs, and lays it out in rows."""

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tfops import arguments

# The input that tells a policy with state where it is in an episode, and two of its values.
STEP_TYPE, FIRST_STEP, LATER_STEP = "step_type", 0, 1

# A number, a word or an array for each feature, by name.
Features = Mapping[str, Any]
# Such a dict, a nest of them, a frame, or the one array of a model with one input.
Observation = Any


class Input(NamedTuple):
    """The shape and type of one feature in one observation."""

    shape: tuple[int, ...]
    dtype: np.dtype


def missing_feature(name: str, received: Iterable[str]) -> ValueError:
    """The error for a feature that the policy reads and was not given."""
    hint = arguments.nearest(name, received, "The nearest name received is {}.")
    return ValueError(f"The policy needs the feature {name!r}, which is missing.{hint}")


def by_name(observation: Observation, inputs: Mapping[str, Input]) -> Features:
    """The features of a dict, a nest, or the bare array of a model with one input."""
    if isinstance(observation, Mapping):
        return observation if observation.keys() >= inputs.keys() else _flatten(observation)
    if hasattr(type(observation), "columns"):
        from tfops.data import frames

        columns = dict(frames.named_columns(observation))
        if len(inputs) > 1 or inputs.keys() <= columns.keys():
            return columns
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
    features: Features, inputs: Mapping[str, Input]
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
    if dtype.kind == "O":
        return _words(values, name)
    # Importing `np.ma` only to ask would slow a first decision.
    if hasattr(values, "filled") and np.ma.is_masked(values):
        if dtype.kind != "f":
            raise ValueError(f"Feature {name!r} is {dtype}, so it cannot have missing values.")
        values = values.astype(dtype).filled(np.nan)
    array = np.asarray(values)
    if array.dtype.kind == "M" and dtype == np.int64:
        array = array.astype("datetime64[s]").view(np.int64)
    if array.dtype == dtype:
        return array
    if array.dtype.kind not in "biuf":
        raise ValueError(f"Feature {name!r} must hold {dtype}. Received {array.ravel()[:1]}.")
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
    if dtype.kind not in "fb" and (changed := array[cast != array]).size:
        raise ValueError(f"Feature {name!r} must hold {dtype}. Received {changed[0]}.")
    return cast


def is_numeric(values: object) -> bool:
    """Whether this is a number, or a NumPy array of numbers."""
    if isinstance(values, int | float):
        return True
    dtype = getattr(values, "dtype", None)
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def plain(array: np.ndarray) -> np.ndarray:
    """An array with its text, if it holds any, as objects of `str`."""
    return _words(array, "of text") if array.dtype.kind in "OSU" else array


def as_bytes(array: np.ndarray) -> np.ndarray:
    """Reverses `plain`, for TensorFlow and TFLite."""
    if array.dtype != object:
        return array
    encoded = [word.encode(errors="surrogateescape") for word in plain(array).flat]
    return np.array(encoded, object).reshape(array.shape)


def _words(values: Any, name: str) -> np.ndarray:
    """Objects of `str`. A missing word is empty, and a whole number is spelt as an integer."""
    array = np.asarray(
        values.astype(object).filled("") if hasattr(values, "filled") else values, object
    )
    cells = array.ravel().tolist()
    if set(map(type, cells)) <= {str}:
        return array

    def word(cell: object) -> str:
        if isinstance(cell, bytes):
            return cell.decode(errors="surrogateescape")
        if isinstance(cell, str):
            return str(cell)
        if cell is None or (isinstance(cell, float | np.floating) and math.isnan(cell)):
            return ""
        if isinstance(cell, numbers.Real) and not isinstance(cell, bool) and cell % 1 == 0:
            return str(math.floor(cell))
        raise ValueError(f"Feature {name!r} must hold text. Received {cell!r:.60}.")

    return np.fromiter(map(word, cells), object, len(cells)).reshape(array.shape)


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
