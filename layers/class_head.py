"""The ClassHead layer."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfops.layers.backend.framework import Array, keras
from tfops.layers.heads.base import FEATURES, PROBABILITIES, SCORES, Head
from tfops.layers.heads.losses import Class, ClassCrossentropy
from tfops.layers.inputs.host import Values


@keras.utils.register_keras_serializable(package="tfops")
class ClassHead(Head):
    """Ends a model that predicts a class, and gives a probability for each of `classes`.

    `model.fit` takes the labels as they are in the table, if the model is compiled with the head's
    `loss`. `TableEncoder.head` makes one from the data.

    >>> from tfops.layers import ClassHead
    >>> head = ClassHead(["high", "low"], takes="scores")
    >>> np.asarray(head(np.array([[0.0, 0.0]]))).tolist(), head.positions(["low"]).tolist()
    ([[0.5, 0.5]], [1])

    Args:
        classes: Two or more different words, booleans or numbers, in the order of the columns.
        label: The label's name, for the export.
        takes: With "features", the head has a dense layer of its own. With "scores" it takes a
            logit for each class, and with "probabilities" it passes its input on.
    """

    def __init__(
        self,
        classes: Sequence[Class],
        *,
        label: str | None = None,
        takes: str = FEATURES,
        **kwargs: Any,
    ) -> None:
        checked = _checked(classes)
        super().__init__(len(checked), label, takes, (FEATURES, SCORES, PROBABILITIES), **kwargs)
        self._loss = ClassCrossentropy(checked)

    @property
    def classes(self) -> list[Class]:
        """The class of each column."""
        return list(self._loss.classes)

    @property
    def loss(self) -> ClassCrossentropy:
        """For `model.compile`: the log loss."""
        return self._loss

    def positions(self, labels: Values) -> np.ndarray:
        """The column of each label in a list, an array or a frame's column, as int32."""
        return self._loss.positions(labels)

    def export_meaning(self) -> dict[str, Any]:
        return {"label": self.label, "classes": self.classes}

    def call(self, inputs: Array) -> Array:
        scores = self._scores(inputs)
        return scores if self.takes == PROBABILITIES else keras.activations.softmax(scores)

    def _state(self) -> dict[str, list[Class]]:
        return {"classes": self.classes}

    def _restore(self, state: Mapping[str, list[Class]]) -> None:
        raise ValueError(
            f"The weights were trained on the classes {state.get('classes')!r:.200}, and this "
            f"head has {self.classes!r:.200}."
        )


def _checked(classes: Sequence[Class]) -> list[Class]:
    """The classes as Python's own values."""
    if isinstance(classes, str | set | frozenset) or not np.iterable(classes):
        raise ValueError(f"`classes` must be a list. Received {classes!r:.60}.")
    plain = [each.item() if isinstance(each, np.generic) else each for each in classes]
    are_words = all(isinstance(each, str) and each for each in plain)
    are_numbers = all(isinstance(each, int | float) and math.isfinite(each) for each in plain)
    if not (are_words or are_numbers):
        raise ValueError(
            f"`classes` must be all words, all booleans or all numbers. Received {plain!r:.200}."
        )
    if len(plain) < 2 or len(set(plain)) < len(plain):
        raise ValueError(
            f"`classes` must be two or more different values. Received {plain!r:.200}."
        )
    return plain
