"""Prepares the data that a model's methods are given, if the model has one of our layers."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfops.layers.backend import precision, tensors
from tfops.layers.backend.framework import (
    IS_LEGACY_KERAS,
    NOT_TENSORFLOW,
    is_tf_dataset,
    keras,
    tree,
)
from tfops.layers.backend.tracing import plain_python, without_autograph
from tfops.layers.base.exact import ExactLayer, layers_in
from tfops.layers.hooks import by_name, casts, named_arrays
from tfops.layers.hooks.by_name import Data
from tfops.layers.inputs.datasets import Passes

Method = Callable[..., Any]


def around_call(call: Method) -> Method:
    @without_autograph
    def wrapper(model: keras.Model, *args: Any, **kwargs: Any) -> Any:
        if args:
            return call(model, _for_call(model, args[0]), *args[1:], **kwargs)
        for name in kwargs.keys() & {"x", "inputs"}:
            kwargs[name] = _for_call(model, kwargs[name])
        return call(model, **kwargs)

    return wrapper


def around_method(method: Method) -> Method:
    """For `fit`, `evaluate`, `predict` and their forms for one batch."""
    signature = inspect.signature(method)
    in_batches = "batch_size" in signature.parameters
    trains = method.__name__ in ("fit", "train_on_batch")

    @without_autograph
    def wrapper(model: keras.Model, *args: Any, **kwargs: Any) -> Any:
        ours = list(layers_in(model))
        # Keras' `fit` passes its validation data, which is prepared already, to `evaluate`.
        if not ours or kwargs.get("_use_cached_eval_dataset"):
            return method(model, *args, **kwargs)
        bound = signature.bind(model, *args, **kwargs)
        given = bound.arguments
        given["x"] = _inputs(model, ours, given.get("x"), in_batches)
        if "y" in signature.parameters:
            given["x"], given["y"] = _labelled(model, ours, given["x"], given.get("y"), trains)
        held = given.get("validation_data")
        if isinstance(held, tuple | list) and held:
            x, y = _inputs(model, ours, held[0], True), held[1] if len(held) > 1 else None
            given["validation_data"] = (*_labelled(model, ours, x, y, False), *held[2:])[
                : len(held)
            ]
        elif held is not None:
            given["validation_data"] = _labelled(model, ours, held, None, False)[0]
        if in_batches and "y" in signature.parameters:
            named_arrays.use_dataset(given, shuffles=trains)
        if "shuffle" in signature.parameters:
            if isinstance(given["x"], Passes):  # It mixes its own rows, and is read in order.
                given["shuffle"] = False
            elif is_tf_dataset(given["x"]):  # Keras 3 warns of its own default.
                given.setdefault("shuffle", False)
        return method(*bound.args, **bound.kwargs)

    return wrapper


def around_sklearn_model(get_model: Method) -> Method:
    def wrapper(estimator: Any, *args: Any, **kwargs: Any) -> keras.Model:
        model = get_model(estimator, *args, **kwargs)
        names = tuple(getattr(estimator, "feature_names_in_", ()))
        if isinstance(model, keras.Model):
            by_name.check_order(list(layers_in(model)), names, "Pass the frame in that order.")
        return model

    return wrapper


@plain_python
def _for_call(model: keras.Model, x: Data) -> Data:
    ours = list(layers_in(model))
    return _inputs(model, ours, x, in_batches=False) if ours else x


def _labelled(
    model: keras.Model, ours: Sequence[ExactLayer], x: Data, y: Data, trains: bool
) -> tuple[Data, Data]:
    """The data with its labels as the model's heads take them."""
    from tfops.layers.table import fitting  # It imports the heads, which install these hooks.

    x, y = fitting.prepare(model, x, y, trains)
    if y is not None and any(getattr(each, "output_type", "") == "float64" for each in ours):
        y = tree.map_structure(casts.unrounded, y)
    return x, y


def _inputs(model: keras.Model, ours: Sequence[ExactLayer], x: Data, in_batches: bool) -> Data:
    """`x` in a form that reaches our layers unchanged, whole or `in_batches` that Keras cuts."""
    casts.stop_outer_casts(model, ours)
    if not by_name.has_host_values(x):
        return casts.keep_float64(model, ours, x, in_batches) if in_batches else x
    x = by_name.arranged(model, ours, x)
    arrays = [each for each in tree.flatten(x) if isinstance(each, np.ndarray)]
    if NOT_TENSORFLOW:
        for array in arrays:
            precision.check_fits(array)
    # Keras 3 takes words only as a flat array of objects, and never a mix of arrays and tensors.
    words = [] if IS_LEGACY_KERAS else [each for each in arrays if tensors.is_text(each)]
    if any(each.dtype != object or each.ndim != 1 or not in_batches for each in words):
        x = tree.map_structure(tensors.as_tensor, x)
    return casts.keep_float64(model, ours, x, in_batches)
