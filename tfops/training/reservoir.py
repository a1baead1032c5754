"""Statistics that follow a policy: a sketch of the observations that it has met."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from tfops import vocab

_PREFIX, _KEYS, _COUNT = "reservoir.rows.", "reservoir.keys", "reservoir.count"


class Reservoir:
    """An even sample of all the rows added, of a fixed size. Workers' reservoirs can be merged.

    Each row draws a random key, and the rows with the lowest keys stay. So the result repeats
    bit for bit and does not depend on the order of merging. A `vocab.Sketch` is more exact, but
    is megabytes a feature, which is too much to send, refit and checkpoint at every step.

    >>> seen = Reservoir().update({"x": np.arange(1, 5)}, seed=1)
    >>> seen.merge(Reservoir().update({"x": np.arange(5, 9)}, seed=2)).vocabulary(4)["x"].edges
    array([2.75, 4.5 , 6.25])

    Args:
        size: The most rows to keep. An edge's rank has a standard error of 0.5 / sqrt(size).

    Attributes:
        rows: The sample, by feature.
        count: How many rows have been added in all.
    """

    rows: dict[str, np.ndarray]
    count: int
    _keys: np.ndarray

    def __init__(self, size: int = 4096) -> None:
        self._size = size
        self._limit = np.inf
        self.restore({})

    def update(
        self, features: Mapping[str, np.ndarray], seed: int | Sequence[int] | None = None
    ) -> Self:
        """Adds arrays with a row for each observation. Reservoirs to merge need distinct seeds."""
        count = len(next(iter(features.values()), ()))
        keys = np.random.default_rng(self.count if seed is None else seed).exponential(size=count)
        kept = keys < self._limit
        rows = {name: np.asarray(values)[kept] for name, values in features.items()}
        return self._add([(rows, keys[kept], count)])

    def merge(self, *others: "Reservoir") -> Self:
        """Adds all that the `others` have seen."""
        return self._add([(other.rows, other._keys, other.count) for other in others])

    def blank(self) -> "Reservoir":
        """An empty reservoir for a worker, which keeps only the rows that could enter this one."""
        blank = Reservoir(self._size)
        blank._limit = self._keys[-1] if len(self._keys) == self._size else self._limit
        return blank

    def fade(self, factor: float) -> None:
        """Makes the rows so far count `factor` times as much as those to come."""
        self._keys = self._keys / factor

    def _add(self, new: Sequence[tuple[Mapping[str, np.ndarray], np.ndarray, int]]) -> Self:
        if not (parts := [part for part in [(self.rows, self._keys, self.count), *new] if part[2]]):
            return self
        rows, keys, counts = zip(*parts, strict=True)
        if odd := {name for each in rows for name in each.keys() ^ rows[0].keys()}:
            raise ValueError(f"Feature {min(odd)!r} is in some observations and not in others.")
        kept = (joined := np.concatenate(keys)).argsort(kind="stable")[: self._size]
        self.rows = {name: np.concatenate([each[name] for each in rows])[kept] for name in rows[0]}
        self._keys = joined[kept]
        self.count = sum(counts)
        return self

    def vocabulary(self, num_quantiles: int = 100) -> vocab.Vocabulary:
        """The quantiles of each feature in the sample."""
        return vocab.fit(self.rows, num_quantiles)

    def quantiles(self, count: int = 101) -> dict[str, np.ndarray]:
        """For each feature, [elements, count] evenly spaced quantiles from least to greatest.

        Values that are not finite are left out, and an element with no others gets zeros.
        """
        return quantiles(self.rows, count)

    def arrays(self) -> dict[str, np.ndarray]:
        """What a checkpoint must hold. All the names begin with "reservoir."."""
        rows = {_PREFIX + name: values for name, values in self.rows.items()}
        return {**rows, _KEYS: self._keys, _COUNT: np.array(self.count)}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Takes back `arrays()`, from among a checkpoint's other arrays."""
        self.rows = {n.removeprefix(_PREFIX): a for n, a in arrays.items() if n.startswith(_PREFIX)}
        self._keys, self.count = arrays.get(_KEYS, np.zeros(0)), int(arrays.get(_COUNT, 0))


def quantiles(rows: Mapping[str, np.ndarray], count: int) -> dict[str, np.ndarray]:
    """`Reservoir.quantiles`, of any rows."""
    found = {}
    for name, values in rows.items():
        columns = values.reshape(len(values), -1).T.astype(np.float64)
        finite = np.isfinite(columns)
        ordered = np.sort(np.where(finite, columns, np.inf))
        ordered[~finite.any(axis=1)] = 0
        # Values that were seen, not points between them, so a rising map changes no rank.
        last = np.maximum(finite.sum(axis=1, keepdims=True) - 1, 0)
        places = np.rint(last * np.linspace(0, 1, count)).astype(int)
        found[name] = np.take_along_axis(ordered, places, axis=1)
    return found


def lines(old: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slope and shift of the line that best gives each old column from the new one.

    A first layer that absorbs them acts after a refit much as it did before.
    """
    old, new = old.astype(np.float64), new.astype(np.float64)
    both, spread = ((old - old.mean(0)) * (new - new.mean(0))).mean(0), new.var(0)
    slopes = np.divide(both, spread, out=np.ones_like(both), where=spread > 1e-12)
    return slopes, old.mean(0) - slopes * new.mean(0)
