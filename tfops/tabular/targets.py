"""A table's labels and weights, in the form that training takes, and the error of a prediction."""

import dataclasses

import numpy as np

from tfops import layers
from tfops.layers.table.labels import as_weights, is_known
from tfops.tabular.table import Table

Head = layers.NumberHead | layers.ClassHead
_LEAST_PROBABILITY = 1e-7


@dataclasses.dataclass(frozen=True)
class Targets:
    """One entry for each row of the table.

    Attributes:
        values: The position of a class, or a number in standard deviations from the mean.
        weights: Their mean is 1 over the rows that count. A row with no label has 0.
    """

    table: Table
    head: Head
    values: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, table: Table, roles: dict[str, np.ndarray], head: Head) -> "Targets":
        labels, subject = roles["label"], table.describe("label")
        known = is_known(labels)
        if not known.all():
            gaps = f"{(~known).sum():,} of the rows"
            table.notice(f"{subject} is missing in {gaps}, which were skipped.")
        weights = known.astype(np.float64)
        if "weight" in roles:
            weights[known] = as_weights(roles["weight"][known], table.describe("weight"))
            if not weights.any():
                raise ValueError(f"{table.describe('weight')} is zero in every row with a label.")
        labels = np.ma.getdata(labels)[known]
        values = np.zeros(len(known), np.float32)
        if isinstance(head, layers.ClassHead):
            # Labels that were given as an array are positions already.
            is_read = isinstance(table.roles["label"], str)
            values[known] = head.positions(labels) if is_read else labels
            _require_two_rows(head, values[weights > 0], weights[weights > 0], subject)
        else:
            values[known] = (head.loss.targets(labels).astype(np.float64) - head.mean) / head.scale
        return cls(table, head, values, (weights / weights[weights > 0].mean()).astype(np.float32))

    @property
    def used(self) -> np.ndarray:
        """Whether each row counts."""
        return self.weights > 0

    @property
    def has_classes(self) -> bool:
        return isinstance(self.head, layers.ClassHead)

    def constant(self, rows: np.ndarray) -> np.ndarray:
        """The best prediction that is the same for all of `rows`."""
        values, weights = self.values[rows], self.weights[rows]
        if not self.has_classes:
            return np.array([np.average(values, weights=weights)])
        totals = np.bincount(values.astype(int), weights, self.head.width)
        return np.maximum(totals / totals.sum(), _LEAST_PROBABILITY)

    def loss(self, rows: np.ndarray, predicted: np.ndarray) -> float:
        """The log loss of probabilities, or the mean squared error of standardized numbers."""
        predicted = np.broadcast_to(predicted, (len(rows), self.head.width))
        if self.has_classes:
            right = predicted[np.arange(len(rows)), self.values[rows].astype(int)]
            losses = -np.log(np.maximum(right, _LEAST_PROBABILITY))
        else:
            losses = (predicted[:, 0] - self.values[rows]) ** 2
        return float(np.average(losses, weights=self.weights[rows]))

    def errors(self, rows: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
        """The errors that a user reads, by name. The first is the one that training lowers."""
        loss = self.loss(rows, predicted)
        if isinstance(self.head, layers.NumberHead):
            return {"rmse": loss**0.5 * self.head.scale}
        wrong = predicted.argmax(axis=-1) != self.values[rows]
        rate = float(np.average(wrong, weights=self.weights[rows]))
        return {"log_loss": loss, "error_rate": rate}


def _require_two_rows(
    head: layers.ClassHead, positions: np.ndarray, weights: np.ndarray, subject: str
) -> None:
    """A weight of 2 counts as two rows."""
    counts = np.bincount(positions.astype(int), np.maximum(weights, 1))
    if (counts > 0).sum() < 2:
        raise ValueError(f"{subject} has only one class in the rows that have a weight.")
    lone = [head.classes[at] for at in np.flatnonzero((counts > 0) & (counts < 2))]
    if lone:
        raise ValueError(
            f"{subject} must have each class in two rows or more, one to learn from and one to "
            f"test on. Received one row of {lone!r:.200}. Merge such classes, or drop their rows."
        )
