"""Edges that follow the observations which a learning policy meets."""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from tfops.envs.rows import Features
from tfops.training.checkpoints import under

# More of them make the steps between ranks uneven, and gained nothing.
EDGES = 17
# An edge's rank then has a standard error of 0.008.
SAMPLE_SIZE = 4096
# A refit waits until there are this many times the observations of the last one.
_GROWTH = 1.1
# Names in a checkpoint.
EDGES_PREFIX, FITTED_AT = "edges.", "edges_fitted_at"
_ROWS = "reservoir.rows."
_KEYS = "reservoir.keys"
COUNT = "reservoir.count"

# Given rows and the names of some features, the values to fit each entry of a vocabulary to.
Entries = Callable[[Features, Collection[str]], Mapping[str, np.ndarray]]


class Refitter:
    """A sample of all the observations so far, and the edges that were last fitted to it.

    Each observation draws a random key, and those with the lowest keys stay. A `vocab.Sketch` is
    more exact, but is megabytes a feature, which is too much to checkpoint at every iteration.

    The features in `names` get edges, and those also in `fixed` get them only once. An entry's
    `edges` are its evenly spaced quantiles, from the least value to the greatest.
    """

    def __init__(
        self, entries: Entries, names: Collection[str], fixed: Collection[str] = ()
    ) -> None:
        self._entries, self._names, self._fixed = entries, names, fixed
        self.restore({})

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Takes back `arrays()`, from among a checkpoint's other arrays."""
        self.rows = under(_ROWS, arrays)
        self.edges = edges_in(arrays)
        self._keys = arrays.get(_KEYS, np.zeros(0))
        self._count = int(arrays.get(COUNT, 0))
        self._fitted_at = int(arrays.get(FITTED_AT, 0))

    def add(self, rows: Features, stand_for: int | None = None) -> bool:
        """Takes in observations, and says whether it has refitted the edges.

        `stand_for` is the number of observations of which `rows` are an even sample.
        """
        size = len(next(iter(rows.values())))
        count = stand_for or size
        # Each doubling of the run counts alike. With equal weights, the edges would crowd into
        # the state in which a good policy rests, and blur the way there.
        old_keys = self._keys / (1 + count / (self._count or count))
        new_keys = np.random.default_rng(self._count).exponential(size / count, size)
        keys = np.concatenate([old_keys, new_keys])
        kept = keys.argsort(kind="stable")[:SAMPLE_SIZE]
        if self.rows:
            rows = {name: np.concatenate([old, rows[name]]) for name, old in self.rows.items()}
        self.rows = {name: values[kept] for name, values in rows.items()}
        self._keys, self._count = keys[kept], self._count + count
        if self._count < _GROWTH * self._fitted_at:
            return False
        names = [name for name in self._names if not self._fitted_at or name not in self._fixed]
        found = self._entries(self.rows, names)
        self.edges = self.edges | {entry: _quantiles(values) for entry, values in found.items()}
        self._fitted_at = self._count
        return True

    def edge_arrays(self) -> dict[str, np.ndarray]:
        """What to keep with a validated policy, for `edges_in`."""
        return {EDGES_PREFIX + entry: edges for entry, edges in self.edges.items()}

    def arrays(self) -> dict[str, np.ndarray]:
        """What a checkpoint must hold."""
        rows = {_ROWS + name: values for name, values in self.rows.items()}
        counts = {COUNT: np.array(self._count), FITTED_AT: np.array(self._fitted_at)}
        return {**rows, _KEYS: self._keys, **counts, **self.edge_arrays()}


def edges_in(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The edges among a checkpoint's arrays."""
    return under(EDGES_PREFIX, arrays)


def _quantiles(values: np.ndarray) -> np.ndarray:
    """Values that were seen, not points between them, so that a rising map changes no rank."""
    finite = values[np.isfinite(values)].astype(np.float64)
    if not finite.size:
        return np.zeros(EDGES)
    return np.quantile(finite, np.linspace(0, 1, EDGES), method="nearest")


def lines(old: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slope and shift of the line that best gives each old column from the new one.

    A first layer that absorbs them acts after a refit much as it did before.
    """
    old, new = old.astype(np.float64), new.astype(np.float64)
    both = ((old - old.mean(0)) * (new - new.mean(0))).mean(0)
    spread = new.var(0)
    slopes = np.divide(both, spread, out=np.ones_like(both), where=spread > 1e-12)
    return slopes, old.mean(0) - slopes * new.mean(0)
