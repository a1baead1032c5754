"""Wraps the methods of `keras.Model` in which Keras gives a layer no say.

This is the one place that does so. It happens when the first fitted layer or encoder is made, and
changes nothing for a model without one.
"""

import functools
from typing import Any

from tfops.layers.backend.framework import IS_LEGACY_KERAS, NOT_TENSORFLOW, keras
from tfops.layers.hooks import by_name, feeding, stepping
from tfops.layers.saving import legacy_weights

TAKE_DATA = (
    *("__call__", "fit", "evaluate", "predict"),
    *("train_on_batch", "test_on_batch", "predict_on_batch"),
)


@functools.cache
def install() -> None:
    wrappers: list[Any] = [(name, feeding.exact) for name in ("fit", "evaluate", "predict")]
    wrappers += [(name, by_name.watched) for name in TAKE_DATA]
    if IS_LEGACY_KERAS:
        wrappers += [
            ("save_weights", legacy_weights.saving),
            ("load_weights", legacy_weights.loading),
        ]
    elif not NOT_TENSORFLOW:
        wrappers += [(f"make_{name}_function", stepping.in_graph) for name in ("train", "test")]
    for name, wrap in wrappers:
        setattr(keras.Model, name, wrap(getattr(keras.Model, name)))
