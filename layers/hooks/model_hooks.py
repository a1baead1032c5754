"""Wraps the methods of Keras in which a layer has no say, and a wrong result would follow.

This is the one place that does so. It happens when the first fitted layer or encoder is made, and
changes nothing for a model without one. Each hook is called with Keras' own method first.
"""

import functools
import inspect
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfops.layers.backend import precision, tensors
from tfops.layers.backend.framework import IS_LEGACY_KERAS, is_tf_dataset, keras, tree
from tfops.layers.backend.tracing import plain_python, without_autograph
from tfops.layers.base.exact import ExactLayer, layers_in
from tfops.layers.hooks import by_name, casts, labels, named_arrays, weights
from tfops.layers.hooks.by_name import Data
from tfops.layers.hooks.weights import Method
from tfops.layers.inputs.datasets import Passes


@functools.cache
def install() -> None:
    # These drop a frame's names, so that columns swap, and round float64 values to fewer bits.
    # Those that take labels also count the class 7 as position 7, so that accuracy is wrong.
    _wrap(keras.Model, "__call__", _call)
    for_one_batch = ("train_on_batch", "test_on_batch", "predict_on_batch")
    for name in ("fit", "evaluate", "predict", *for_one_batch):
        _wrap(keras.Model, name, _on_data)

    # These move only variables, so that a twin would use the weights with its own edges and words.
    _wrap(keras.layers.Layer, "get_weights", weights.get_weights)
    _wrap(keras.layers.Layer, "set_weights", weights.set_weights)
    _wrap(keras.Model, "load_weights", weights.load_weights)
    if IS_LEGACY_KERAS:
        _wrap(keras.Model, "save_weights", weights.save_weights)

    # Keras' scikit-learn wrappers drop a frame's names before the model sees it, so columns swap.
    if wrappers := sys.modules.get("keras.src.wrappers.sklearn_wrapper"):
        _wrap(wrappers.SKLBase, "_get_model", _sklearn_model)


def _wrap(owner: type, name: str, hook: Method) -> None:
    method = getattr(owner, name)

    @without_autograph
    @functools.wraps(method)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return hook(method, *args, **kwargs)

    setattr(owner, name, wrapper)


def _call(method: Method, model: keras.Model, /, *args: Any, **kwargs: Any) -> Any:
    if args:
        return method(model, _for_call(model, args[0]), *args[1:], **kwargs)
    for name in kwargs.keys() & {"x", "inputs"}:
        kwargs[name] = _for_call(model, kwargs[name])
    return method(model, **kwargs)


def _on_data(method: Method, model: keras.Model, /, *args: Any, **kwargs: Any) -> Any:
    ours = list(layers_in(model))
    # Keras' `fit` passes its validation data, which is prepared already, to `evaluate`.
    if not ours or kwargs.get("_use_cached_eval_dataset"):
        return method(model, *args, **kwargs)
    bound = inspect.signature(method).bind(model, *args, **kwargs)
    given, takes = bound.arguments, bound.signature.parameters
    given["x"] = _inputs(model, ours, given.get("x"), in_batches="batch_size" in takes)
    if "y" in takes:
        trains = method.__name__ in ("fit", "train_on_batch")
        given["x"], given["y"] = labels.prepare(model, given["x"], given.get("y"), trains)
    held = given.get("validation_data")
    if isinstance(held, tuple | list) and held:
        x = _inputs(model, ours, held[0], in_batches=True)
        y = held[1] if held[1:] else None
        given["validation_data"] = (*labels.prepare(model, x, y), *held[2:])[: len(held)]
    elif held is not None:
        given["validation_data"] = labels.prepare(model, held, None)[0]
    if "y" in takes and "batch_size" in takes:
        named_arrays.use_dataset(given, shuffles="shuffle" in takes)
    if "shuffle" in takes and isinstance(given["x"], Passes):
        given["shuffle"] = False  # Keras would change the order that the dataset's seed fixes.
    elif "shuffle" in takes and is_tf_dataset(given["x"]):
        given.setdefault("shuffle", False)  # Keras 3 would warn of its own default.
    return method(*bound.args, **bound.kwargs)


def _sklearn_model(method: Method, estimator: object, *args: Any, **kwargs: Any) -> keras.Model:
    model = method(estimator, *args, **kwargs)
    names = tuple(getattr(estimator, "feature_names_in_", ()))
    if isinstance(model, keras.Model):
        by_name.check_order(list(layers_in(model)), names, "Pass the frame in that order.")
    return model


@plain_python
def _for_call(model: keras.Model, x: Data) -> Data:
    ours = list(layers_in(model))
    return _inputs(model, ours, x, in_batches=False) if ours else x


def _inputs(model: keras.Model, ours: Sequence[ExactLayer], x: Data, in_batches: bool) -> Data:
    """`x` in a form that reaches our layers unchanged, whole or `in_batches` that Keras cuts."""
    casts.stop_outer_casts(model, ours)
    if not by_name.has_host_values(x):
        return casts.keep_float64(model, ours, x, in_batches) if in_batches else x
    x = by_name.arranged(model, ours, x)
    arrays = [each for each in tree.flatten(x) if isinstance(each, np.ndarray)]
    for array in arrays:
        precision.check_fits(array)
    # Keras 3 takes words only as a flat array of objects, and never a mix of arrays and tensors.
    words = [] if IS_LEGACY_KERAS else [each for each in arrays if tensors.is_text(each)]
    if any(each.dtype != object or each.ndim != 1 or not in_batches for each in words):
        x = tree.map_structure(tensors.as_tensor, x)
    return casts.keep_float64(model, ours, x, in_batches)
