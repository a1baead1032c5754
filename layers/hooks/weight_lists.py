"""Lets the list that `get_weights` returns carry the edges and words that go with it.

The list holds what it always did. The fit rides on the list itself, which may be empty, and in the
metadata of each array's type, which survives copies and pickling.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfops.layers.backend.framework import keras
from tfops.layers.base.exact import layers_in
from tfops.layers.base.stateful import pack, unpack

_KEY = "tfops_fitted"


class Weights(list[np.ndarray]):
    """`metadata` is what each of the arrays' types has."""

    metadata: dict[str, bytes]


def around_get(get_weights: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(layer: keras.layers.Layer) -> list[np.ndarray]:
        arrays = get_weights(layer)
        states = [state for each in layers_in(layer) if (state := each.carried_state())]
        if not states:
            return arrays
        weights = Weights()
        weights.metadata = {_KEY: pack(states)}
        for array in arrays:
            if isinstance(array, np.ndarray) and array.dtype.kind == "f":
                array = array.view(np.dtype(array.dtype, metadata=weights.metadata))
            weights.append(array)
        return weights

    return wrapper


def around_set(set_weights: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(layer: keras.layers.Layer, weights: Sequence[np.ndarray]) -> None:
        if packed := _carried_by(weights):
            states = unpack(packed)
            fitted = [each for each in layers_in(layer) if each.carried_state()]
            # With another number of fitted layers, these weights are only a part of that model's.
            if len(fitted) == len(states):
                for each, state in zip(fitted, states, strict=True):
                    each.take_carried_state(state)
        set_weights(layer, weights)

    return wrapper


def _carried_by(weights: Sequence[np.ndarray]) -> bytes | None:
    for carrier in (weights, *(getattr(each, "dtype", None) for each in weights)):
        if packed := (getattr(carrier, "metadata", None) or {}).get(_KEY):
            return packed
    return None
