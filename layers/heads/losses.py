"""The losses of the heads. Each holds what it needs to know of the label, and is saved with it."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfops import schema
from tfops.layers.backend import tensors
from tfops.layers.backend.framework import Array, keras, ops
from tfops.layers.inputs import host

Class = str | bool | int | float

_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?")


class HeadLoss(keras.losses.Loss):
    """A head's loss, which also knows the form in which it needs the labels."""

    def __init__(self, dtype: str, **kwargs: Any) -> None:
        # Keras 3 casts the labels and the output to the loss's type. Legacy Keras has no such type.
        if hasattr(keras.losses.Loss, "dtype"):
            kwargs["dtype"] = dtype
        super().__init__(**kwargs)

    def targets(self, labels: host.Values) -> Array:
        """A list, array or frame's column of labels, as the loss takes them."""
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "reduction": self.reduction}


@keras.utils.register_keras_serializable(package="tfops")
class ScaledSquaredError(HeadLoss):
    """The squared error in units of `scale`. The mean of the label makes it least."""

    def __init__(self, scale: float, label_type: str = "float32", **kwargs: Any) -> None:
        super().__init__(label_type, **{"name": "scaled_squared_error", **kwargs})
        self.scale, self.label_type = scale, label_type

    def call(self, y_true: Array, y_pred: Array) -> Array:
        predicted = ops.cast(y_pred, self.label_type)
        wanted = ops.cast(y_true, self.label_type)
        if len(wanted.shape) < len(predicted.shape):
            wanted = wanted[..., None]
        error = ops.cast((predicted - wanted) / self.scale, "float32")
        return ops.sum(error * error, axis=-1)

    def targets(self, labels: host.Values) -> np.ndarray:
        given = host.as_array(labels)
        if given.dtype.kind not in "biuf":
            raise ValueError(f"The labels must be numbers. Received {given.ravel()[0]!r:.60}.")
        with np.errstate(over="ignore"):
            targets = given.astype(self.label_type)
        if not np.isfinite(targets).all():
            row = np.argwhere(~np.isfinite(targets))[0]
            raise ValueError(
                f"The labels must be finite in {self.label_type}. Received {given[tuple(row)]} in "
                f"row {row[0]}. `encoder.dataset` skips the rows that have no label."
            )
        return targets

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "scale": self.scale, "label_type": self.label_type}


@keras.utils.register_keras_serializable(package="tfops")
class ClassCrossentropy(HeadLoss):
    """The log loss of probabilities.

    A label is a row of flags, one for each class, or else one code. The code of a word is its
    position, and that of a number is the number itself. Any other code gives NaN.
    """

    def __init__(self, classes: Sequence[Class], **kwargs: Any) -> None:
        self.classes = list(classes)
        self._are_words = isinstance(self.classes[0], str)
        codes = np.arange(len(classes)) if self._are_words else np.array(classes, np.float64)
        fits_float32 = len(np.unique(codes.astype(np.float32))) == len(codes)
        self._codes = codes.astype(np.float32 if fits_float32 else np.float64)
        super().__init__(self._codes.dtype.name, **{"name": "class_crossentropy", **kwargs})

    @property
    def codes_are_positions(self) -> bool:
        """Whether a code is its class's position, as Keras' own metrics assume."""
        return np.array_equal(self._codes, np.arange(len(self.classes)))

    def call(self, y_true: Array, y_pred: Array) -> Array:
        if len(y_true.shape) < len(y_pred.shape):
            y_true = y_true[..., None]
        return keras.losses.categorical_crossentropy(
            ops.cast(self.flags(y_true), "float32"), ops.cast(y_pred, "float32")
        )

    def flags(self, labels: Array) -> Array:
        """One flag for each class, from codes of shape [rows] or [rows, 1], or from flags."""
        if len(labels.shape) == 1:
            labels = labels[:, None]
        if labels.shape[-1] != 1:
            return labels
        own = tensors.ops_of(labels)  # In tf.data this is TensorFlow, whatever Keras runs on.
        matches = own.cast(labels, self._codes.dtype) == own.constant(self._codes)
        flags = own.cast(matches, np.float32)
        return flags / (flags @ own.constant(np.ones((len(self.classes), 1)), np.float32))

    def positions(self, labels: host.Values) -> np.ndarray:
        """Each label's position among the classes, as int32."""
        given = host.as_array(labels)
        if given.dtype.kind in "iuf" and not self._could_be_numbers():  # They are positions.
            return positions_of(given, self.classes, {at: at for at in range(len(self.classes))})
        return positions_of(_read(given, self.classes), self.classes, {})

    def targets(self, labels: host.Values) -> np.ndarray:
        given = host.as_array(labels)
        if given.ndim > 1 and given.shape[-1] == len(self.classes):
            return given
        positions = self.positions(given)
        in_order = list(range(len(self.classes)))
        if not self._could_be_numbers() or self.classes in (in_order, [*map(str, in_order)]):
            return positions
        # A position could be mistaken for one of these classes, and a row of flags cannot.
        if positions.ndim == 1 or positions.shape[-1] != 1:
            positions = positions[..., None]
        return (positions == np.array(in_order)).astype(np.float32)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "classes": self.classes}

    def _could_be_numbers(self) -> bool:
        return not self._are_words or any(map(_NUMBER.fullmatch, map(str, self.classes)))


def positions_of(
    labels: np.ndarray, classes: Sequence[Class], also: dict[Class, int], subject: str = "A label"
) -> np.ndarray:
    """Each label's position among `classes` as int32, or else its entry in `also`."""
    position_of = also | {each: at for at, each in enumerate(classes)}
    try:
        found = [position_of[label] for label in labels.ravel().tolist()]
    except KeyError as error:
        raise ValueError(
            f"{subject} must be one of the classes {classes!r:.200}. Received {error}."
        ) from None
    return np.array(found, np.int32).reshape(labels.shape)


def _read(cells: np.ndarray, classes: Sequence[Class]) -> np.ndarray:
    """The cells as a table's rule reads them, so that " Yes" is the class "yes"."""
    if isinstance(classes[0], str):
        return schema.Rule(schema.WORD, words=tuple(map(str, classes))).apply(cells)
    return np.ma.filled(schema.Rule(schema.NUMBER).apply(cells).astype(object), None)
