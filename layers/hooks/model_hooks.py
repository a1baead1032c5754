"""Wraps the methods of Keras in which a layer has no say, and a wrong result would follow.

This is the one place that does so. It happens when the first fitted layer or encoder is made, and
changes nothing for a model without one.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

from tfops.layers.backend.framework import IS_LEGACY_KERAS, keras
from tfops.layers.hooks import data_methods, weight_lists
from tfops.layers.saving import weight_files

Method = Callable[..., Any]


@functools.cache
def install() -> None:
    # These drop a frame's names, so that columns swap, and round float64 values to fewer bits.
    _wrap(keras.Model, "__call__", data_methods.around_call)
    for name in (
        "fit",
        "evaluate",
        "predict",
        "train_on_batch",
        "test_on_batch",
        "predict_on_batch",
    ):
        _wrap(keras.Model, name, data_methods.around_method)

    # These move only variables, so that a twin would use the weights with its own edges and words.
    _wrap(keras.layers.Layer, "get_weights", weight_lists.around_get)
    _wrap(keras.layers.Layer, "set_weights", weight_lists.around_set)
    _wrap(keras.Model, "load_weights", weight_files.around_load)
    if IS_LEGACY_KERAS:
        _wrap(keras.Model, "save_weights", weight_files.around_save)

    # Keras' scikit-learn wrappers drop a frame's names before the model sees it.
    if wrappers := sys.modules.get("keras.src.wrappers.sklearn_wrapper"):
        _wrap(wrappers.SKLBase, "_get_model", data_methods.around_sklearn_model)


def _wrap(owner: type, name: str, around: Callable[[Method], Method]) -> None:
    method = getattr(owner, name)
    setattr(owner, name, functools.wraps(method)(around(method)))
