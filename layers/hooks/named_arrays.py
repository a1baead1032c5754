"""Many named arrays as one of our datasets, which Keras 3 reads twice as fast as the arrays.

Unlike the other hooks, this stops no wrong result. Keras' own loop spends a millisecond a step on
35 tensors before any layer runs, so no layer can win that time back.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tfops import data
from tfops.layers.backend.framework import BACKEND, IS_LEGACY_KERAS, keras
from tfops.layers.hooks.casts import Unrounded

# With fewer inputs or batches than this, making the dataset takes longer than it saves.
_LEAST_INPUTS, _LEAST_BATCHES = 8, 100
# With any of these arguments, Keras is left to feed the arrays itself.
_LEFT_TO_KERAS = ("class_weight", "steps", "steps_per_epoch")


def use_dataset(given: dict[str, Any], shuffles: bool) -> None:
    """Changes the arguments of `fit` or `evaluate`, if they are the plainest kind of arrays."""
    x, size = given["x"], given.get("batch_size") or 32
    others = [given[name] for name in ("y", "sample_weight") if given.get(name) is not None]
    shuffle = given.get("shuffle", shuffles)
    if IS_LEGACY_KERAS or BACKEND != "tensorflow":
        return
    if not isinstance(x, Mapping) or len(x) < _LEAST_INPUTS or given.get("y") is None:
        return
    if any(given.get(name) for name in _LEFT_TO_KERAS) or not isinstance(shuffle, bool):
        return
    arrays = [*x.values(), *others]
    if not all(map(_is_plain, arrays)) or len({len(each) for each in arrays}) > 1:
        return
    share = given.get("validation_split", 0) if given.get("validation_data") is None else 0
    rows = int(len(arrays[0]) * (1 - share))
    if rows < _LEAST_BATCHES * size or (share and rows >= len(arrays[0])):
        return

    def part(picked: slice) -> tuple[Any, ...]:
        inputs = {name: _as_keras_would(each[picked]) for name, each in x.items()}
        return inputs, *(_as_keras_would(each[picked]) for each in others)

    if share:
        held = {name: each[rows:] for name, each in x.items()}
        given["validation_data"] = (held, *(each[rows:] for each in others))
    if shuffles:
        given["validation_batch_size"] = given.get("validation_batch_size") or size
        given["shuffle"] = False
    for name in ("y", "sample_weight", "batch_size", "validation_split"):
        given.pop(name, None)
    seed = int(np.random.randint(2**31)) if shuffle else 0  # Keras' global seed fixes this one.
    given["x"] = data.from_batches(
        [part(slice(rows))], size, shuffle=rows if shuffle else 0, seed=seed, rows=rows
    )


def _is_plain(array: Any) -> bool:
    if type(array) not in (np.ndarray, Unrounded) or not array.ndim:
        return False
    if array.dtype == object:
        return set(map(type, array)) == {str}
    return array.dtype.kind in "biuf"


def _as_keras_would(array: np.ndarray) -> np.ndarray:
    is_rounded = array.dtype.kind == "f" and not isinstance(array, Unrounded)
    return np.asarray(array, keras.config.floatx() if is_rounded else None)
