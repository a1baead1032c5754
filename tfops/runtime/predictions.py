"""From a model's outputs to the columns of its predictions.

An output whose meaning the export knows has its `classes`, and `scores` tells what its numbers are.
"""

import math
from collections.abc import Sequence

import numpy as np

from tfops.runtime.storage import Description

PREDICTION = "prediction"
# Probabilities; their logits; other scores, of which the highest wins; or the class's position.
PROBABILITY, LOGIT, SCORE, INDEX = "probability", "logit", "score", "index"

Class = str | int | bool
Cell = float | Class | None
Scores = float | np.ndarray


def fits(shape: Sequence[int], dtype: np.dtype, classes: Sequence[Class]) -> bool:
    """Whether an output has a score for each class, one for the second of two, or an index."""
    size = math.prod(shape)
    if dtype.kind == "f":
        return size == len(classes) or (size, len(classes)) == (1, 2)
    return size == 1 and dtype.kind in "iub"


class Predictions:
    """The columns of all outputs. A classifier's first column is the class.

    Attributes:
        names: The columns, in order.
    """

    def __init__(self, description: Description, threshold: float | None = None) -> None:
        described = description["outputs"]
        self._outputs = []
        for output in described:
            name = PREDICTION if description["structure"] == "single" else output["name"]
            self._outputs.append(_Output(name, output, threshold, alone=len(described) == 1))
        self.names = [name for output in self._outputs for name in output.names]
        if len(set(self.names)) < len(self.names):
            raise ValueError(f"The outputs must give different columns. Received {self.names}.")
        if threshold is not None:
            if not 0 <= threshold <= 1:
                raise ValueError(f"`threshold` must be from 0 to 1. Received {threshold}.")
            if not any(output.takes_threshold for output in self._outputs):
                raise ValueError(
                    "`threshold` (--threshold) is for a model that gives the probabilities of two "
                    f"classes. This one gives {', '.join(self.names):.200}."
                )

    def columns(self, values: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """The columns for a batch, from the value of each output."""
        found = []
        for output, value in zip(self._outputs, values, strict=True):
            found += output.columns(value.reshape(len(value), output.size))
        return dict(zip(self.names, found, strict=True))

    def record(self, values: Sequence[np.ndarray]) -> dict[str, Cell]:
        """The same for one row, as Python values."""
        found: list[Cell] = []
        for output, value in zip(self._outputs, values, strict=True):
            found += output.cells(value.ravel().tolist())
        return dict(zip(self.names, found, strict=True))


class _Output:
    def __init__(
        self, name: str, output: Description, threshold: float | None, *, alone: bool
    ) -> None:
        self.size = math.prod(output["shape"])
        self._classes: Sequence[Class] = output.get("classes") or ()
        self._scores = output.get("scores")
        self.takes_threshold = len(self._classes) == 2 and self._scores in (PROBABILITY, LOGIT)
        self._threshold = threshold if self.takes_threshold else None
        if not self._classes:
            self.names = [name] if self.size == 1 else [f"{name}_{at}" for at in range(self.size)]
        elif self._scores == INDEX:
            self.names = [name]
        else:
            title = PROBABILITY if self._scores == PROBABILITY else SCORE
            title = title if alone else f"{name}_{title}"
            self.names = [name, *(f"{title}_{each}" for each in self._classes[-self.size :])]

    def columns(self, values: np.ndarray) -> list[np.ndarray]:
        if not self._classes:
            return list(values.T)
        are_words = isinstance(self._classes[0], str)
        classes = np.array(self._classes, object if are_words else None)
        if self._scores == INDEX:
            self._check_indices(values.min(initial=0), values.max(initial=0))
            return [classes[values[:, 0].astype(np.intp)]]
        if self.size == 1 or self._threshold is not None:
            chosen = classes[np.asarray(self._is_second(*values.T.astype(np.float64)), np.intp)]
        else:
            chosen = classes[values.argmax(axis=1)]
        unknown = np.isnan(values).any(axis=1)
        if are_words:
            chosen[unknown] = None
        elif unknown.any():
            chosen = np.ma.masked_where(unknown, chosen)
        return [chosen, *values.T]

    def cells(self, values: list[float]) -> Sequence[Cell]:
        if not self._classes:
            return values
        if self._scores == INDEX:
            self._check_indices(values[0])
            return [self._classes[int(values[0])]]
        if any(map(math.isnan, values)):
            return [None, *values]
        if self.size == 1 or self._threshold is not None:
            return [self._classes[int(self._is_second(*values))], *values]
        return [self._classes[values.index(max(values))], *values]

    def _is_second(self, *scores: Scores) -> np.ndarray | bool:
        """Whether the second of two classes is chosen, from its score or from both."""
        if self._scores == PROBABILITY:
            return scores[-1] > 0.5 if self._threshold is None else scores[-1] >= self._threshold
        logit = scores[0] if len(scores) == 1 else scores[1] - scores[0]
        if self._threshold is None:
            return logit > 0
        with np.errstate(divide="ignore"):
            return logit >= np.log(self._threshold) - np.log(1 - self._threshold)

    def _check_indices(self, *indices: float) -> None:
        for index in indices:
            if not 0 <= index < len(self._classes):
                raise ValueError(
                    f"The model has {len(self._classes)} classes, and gave index {index}."
                )
