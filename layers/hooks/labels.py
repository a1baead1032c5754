"""What a model needs before `fit` or `evaluate`, where Keras asks neither a layer nor a loss.

Keras takes no words as labels, and its metrics take every integer label for a position.
"""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tfops.layers.backend.framework import keras, tree
from tfops.layers.base.exact import layers_in
from tfops.layers.heads.losses import ClassCrossentropy, HeadLoss
from tfops.layers.hooks import casts
from tfops.layers.hooks.by_name import Data
from tfops.layers.inputs import host

# A plain Dense layer learns a label slowly, or not at all, if its size is further from 1 than this.
_FAR_FROM_ONE = 100.0


def prepare(model: keras.Model, x: Data, y: Data, training: bool = False) -> tuple[Data, Data]:
    """The data, with each label in the form that its head's loss and Keras' metrics agree on."""
    # `TableEncoder.dataset` leaves a sample of each label's different values.
    labels = getattr(x, "label_values", None) if y is None else y
    if training and labels is not None:
        _warn_if_far_from_one(model, labels)
    if y is not None:
        y = _for_each_loss(model, y, _targets)
        is_wide = any(getattr(each, "output_type", "") == "float64" for each in layers_in(model))
        return x, tree.map_structure(casts.unrounded, y) if is_wide else y
    if labels is not None:
        _for_each_loss(model, labels, _check_classes)
    if any(map(_needs_flags, tree.flatten(getattr(model, "loss", None)))) and hasattr(x, "map"):
        x = x.map(lambda inputs, y, *rest: (inputs, _for_each_loss(model, y, _flags), *rest))
    return x, y


def _needs_flags(loss: object) -> bool:
    return isinstance(loss, ClassCrossentropy) and not loss.codes_are_positions


def _targets(loss: HeadLoss, labels: Data) -> Data:
    return loss.targets(labels) if host.is_on_host(labels) else _flags(loss, labels)


def _flags(loss: Any, labels: Data) -> Data:
    return loss.flags(labels) if _needs_flags(loss) else labels


def _check_classes(loss: HeadLoss, values: np.ndarray) -> None:
    """Refuses a dataset whose labels are not the head's classes, or are numbered otherwise."""
    are_words = values.dtype.kind == "U"
    if isinstance(loss, ClassCrossentropy):
        loss.positions(values)
        if are_words and loss.classes[: len(values)] != values.tolist():
            raise ValueError(
                f"The dataset numbers the classes as {values.tolist()!r:.200}, and the head has "
                f"{loss.classes!r:.200}. Make the head with `encoder.head(label)`."
            )
    elif are_words:
        loss.targets(values)


def _for_each_loss(model: keras.Model, labels: Data, change: Callable[[Any, Data], Data]) -> Data:
    """`labels`, with `change` applied to each one whose loss is a head's."""

    def changed(loss: object, label: Data) -> Data:
        return change(loss, label) if isinstance(loss, HeadLoss) else label

    losses = getattr(model, "loss", None)
    if isinstance(losses, list | tuple) and len(losses) == 1:
        losses = losses[0]
    if isinstance(labels, Mapping):
        if isinstance(losses, list | tuple):
            losses = dict(zip(getattr(model, "output_names", None) or (), losses, strict=False))
        elif not isinstance(losses, Mapping):
            losses = dict.fromkeys(labels, losses)
        return {name: changed(losses.get(name), each) for name, each in labels.items()}
    if isinstance(losses, list | tuple) and isinstance(labels, list | tuple):
        if len(losses) == len(labels):
            return type(labels)(map(changed, losses, labels))
    elif len(getattr(model, "outputs", None) or [None]) == 1:
        is_wrapped = isinstance(labels, list | tuple) and len(labels) == 1 and np.ndim(labels[0])
        return changed(losses, labels[0] if is_wrapped else labels)
    return labels


def _warn_if_far_from_one(model: keras.Model, labels: Data) -> None:
    ours = list(layers_in(model))
    last = model.layers[-1] if model.layers else None
    has_table = any(hasattr(layer, "input_types") for layer in ours)
    ends_plainly = isinstance(last, keras.layers.Dense) and last.units == 1
    has_head = any(hasattr(layer, "export_meaning") for layer in ours)
    if has_head or not (has_table and ends_plainly and host.is_on_host(labels)):
        return
    values = host.as_array(labels)
    if values.dtype.kind not in "iuf" or not values.size:
        return
    size = float(np.abs(values.astype(np.float64)).mean())
    is_flag = np.isin(values, (0, 1)).all()
    if not is_flag and (size > _FAR_FROM_ONE or size < 1 / _FAR_FROM_ONE):
        warnings.warn(
            f"The label is of size {size:.3g}, and a model that ends in a plain Dense layer "
            "learns only labels near size 1. End it with `head = encoder.head(label)` in place of "
            "that layer, and compile it with `head.loss`.",
            stacklevel=5,
        )
