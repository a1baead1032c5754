"""Keeps a table's float64 columns whole in `fit`, `evaluate` and `predict`.

Keras rounds arrays to float32 there, whatever the model's inputs say. It leaves a dataset alone.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.layers.base.exact import layers_in
from tfops.layers.inputs import host


def exact(method: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(method)

    @functools.wraps(method)
    def call(model: Any, *args: Any, **kwargs: Any) -> Any:
        tables = [layer for layer in layers_in(model) if hasattr(layer, "input_types")]
        if not tables:
            return method(model, *args, **kwargs)
        bound = signature.bind(model, *args, **kwargs)
        if any("float64" in table.input_types.values() for table in tables):
            _as_datasets(bound.arguments, shuffles="shuffle" in signature.parameters)
        if "shuffle" in signature.parameters and isinstance(
            bound.arguments.get("x"), tf.data.Dataset
        ):
            bound.arguments.setdefault("shuffle", False)  # Keras 3 warns of its own default.
        return method(*bound.args, **bound.kwargs)

    return call


def _as_datasets(given: dict[str, Any], shuffles: bool) -> None:
    size, held = given.get("batch_size"), given.get("validation_data")
    held_size = given.get("validation_batch_size") or size
    if isinstance(held, tuple | list) and held and isinstance(held[0], Mapping):
        given["validation_data"] = _batches(_tensors(tuple(held)), slice(None), held_size)
    if isinstance(given.get("x"), Mapping):
        parts, cut = _tensors(tuple(given.pop(k, None) for k in ("x", "y", "sample_weight"))), None
        if (share := given.pop("validation_split", 0)) and held is None:
            cut = int(len(tf.nest.flatten(parts)[0]) * (1 - share))
            given["validation_data"] = _batches(parts, slice(cut, None), held_size)
        given["x"] = _batches(parts, slice(cut), size, given.pop("shuffle", shuffles))


def _tensors(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _tensors(each) for name, each in value.items()}
    if isinstance(value, list | tuple) and isinstance(value[0], Mapping | np.ndarray | tf.Tensor):
        return tuple(_tensors(each) for each in value if each is not None)
    return tf.constant(host.as_array(value))


def _batches(parts: Any, rows: slice, size: int | None, shuffle: bool = False) -> tf.data.Dataset:
    start, stop, _ = rows.indices(len(tf.nest.flatten(parts)[0]))
    places = tf.data.Dataset.range(start, stop)
    places = places.shuffle(stop - start) if shuffle else places
    return places.batch(size or 32).map(
        lambda at: tf.nest.map_structure(lambda x: tf.gather(x, at), parts)
    )
