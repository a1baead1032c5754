"""The one-pass, mergeable fit."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tfops.vocab import inputs, limits
from tfops.vocab.tally import Tally
from tfops.vocab.vocabulary import Vocabulary

_MAX_THREADS = 4
_THREADED_VALUES = 1 << 20
_THREADED_VALUES_A_FEATURE = 1 << 15


class Sketch:
    """Summarises batches in bounded memory. Sketches of different shards can be merged.

    >>> left, right = Sketch(), Sketch()
    >>> left.update({"x": [1, 2, 3, 4]}).merge(right.update({"x": [5, 6, 7, 8]}))
    Sketch(1 feature)
    >>> left.finish(num_quantiles=4)["x"].edges
    array([2.75, 4.5 , 6.25])
    """

    def __init__(self) -> None:
        self._tallies: dict[str, Tally] = {}

    def __repr__(self) -> str:
        return f"Sketch({len(self._tallies)} feature{'s' * (len(self._tallies) != 1)})"

    def update(self, batch: Any) -> "Sketch":
        """Adds a dict of arrays, or anything else that `fit` takes, and returns this sketch.

        An array may have any shape: its elements are pooled. A batch that is refused leaves
        the sketch as it was.
        """
        for columns in inputs.batches(batch):
            self._check_room(columns)
            flat = {name: inputs.flatten(name, column) for name, column in columns.items()}
            for name, (_, missing) in flat.items():
                self._tally(name).missing += missing
            jobs = [(self._tallies[name], values) for name, (values, _) in flat.items()]
            _each(Tally.add, jobs, sum(values.size for _, values in jobs))
        return self

    def merge(self, other: "Sketch") -> "Sketch":
        """Adds all that `other` has seen, and returns this sketch. `other` is unchanged."""
        if not isinstance(other, Sketch):
            raise ValueError(f"`other` must be a Sketch. Received a {type(other).__name__}.")
        self._check_room(other._tallies)
        for name, tally in other._tallies.items():
            self._tally(name).merge(tally)
        return self

    def finish(self, num_quantiles: int = 1000, *, distinct: bool = False) -> Vocabulary:
        """The vocabulary of the data so far, as `fit` gives it. The sketch can go on."""
        limits.check_num_quantiles(num_quantiles)
        found, parts = self._tallies, int(num_quantiles)
        if not any(tally.size or tally.missing for tally in found.values()):
            raise ValueError("A fit needs at least one row. Received no rows.")
        total = len(found) * (parts - 1)
        limits.check(total, limits.MAX_TOTAL_EDGES, "edges in all", f"{len(found):,} features")
        for name, tally in found.items():
            if not tally.has_finite_value():
                raise ValueError(
                    f"Feature {name!r} needs at least one finite value. "
                    f"Received {tally.missing:,} missing and {tally.size:,} infinite ones."
                )
        jobs = [(tally, parts, distinct) for tally in found.values()]
        features = _each(Tally.finish, jobs, sum(tally.size for tally in found.values()))
        return Vocabulary(dict(zip(found, features, strict=True)))

    def _tally(self, name: str) -> Tally:
        if name not in self._tallies:
            self._tallies[name] = Tally()
        return self._tallies[name]

    def _check_room(self, names: Any) -> None:
        new = [name for name in names if name not in self._tallies]
        limits.check(len(self._tallies) + len(new), limits.MAX_FEATURES, "features", "the data")
        for name in new:
            limits.check_name(name)


def _each(work: Callable[..., Any], jobs: Sequence[tuple[Any, ...]], values: int) -> list[Any]:
    """Runs one job a feature: on threads, if there are enough `values` to pay for them."""
    threads = min(len(jobs), os.cpu_count() or 1, _MAX_THREADS)
    if threads < 2 or values < max(_THREADED_VALUES, _THREADED_VALUES_A_FEATURE * len(jobs)):
        return [work(*job) for job in jobs]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda job: work(*job), jobs))


def tallies(sketch: Sketch) -> dict[str, Tally]:
    """A sketch's state by feature, for the other modules of this package."""
    return sketch._tallies


def fit(data: Any, num_quantiles: int = 1000, *, distinct: bool = False) -> Vocabulary:
    """Fits each feature's quantiles in one pass.

    The edges are exact up to 65,536 distinct values a feature, and within 0.1% in rank after.

    Args:
        data: A dict of arrays, a pandas frame, a pyarrow table, an iterable of these, or a
            `tf.data.Dataset` of dicts. NaN, None and masked values count as missing.
        num_quantiles: Gives `num_quantiles - 1` edges, by `np.quantile`'s default rule.
        distinct: Counts each distinct value once, so that one common value cannot use up
            the edges.
    """
    limits.check_num_quantiles(num_quantiles)
    return Sketch().update(data).finish(num_quantiles, distinct=distinct)
