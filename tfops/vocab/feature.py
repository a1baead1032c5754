"""One entry of a vocabulary: a feature's edges, and what the fit saw."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tfops.vocab import limits

# float64 holds every integer up to this size.
EXACT_FLOAT = 2**53


class Landmark(NamedTuple):
    """A point of the fitted distribution: how many values lay below `value`, and up to it."""

    value: float
    below: int
    through: int


class Crowd(NamedTuple):
    """The bucket with the most distinct values: two of them, and its share of them all."""

    low: float
    high: float
    share: float


@dataclasses.dataclass(frozen=True, eq=False)
class Feature:
    """A column of numbers: its edges and statistics. These are None where only edges are known.

    >>> from tfops import vocab
    >>> rooms = vocab.fit({"rooms": [1, 2, 2, None, 5]}, num_quantiles=2)["rooms"]
    >>> rooms.edges, rooms.count, rooms.missing, rooms.integer, rooms.distinct
    (array([2.]), 4, 1, True, 3)

    Args:
        edges: Sorted, finite and read-only. float64, or int64 for integers past 2**53.
        count: The values seen, missing ones aside. A vector counts each element.
        missing: The NaNs, nulls and masked values seen.
        min: The smallest value, which may be infinite.
        max: The largest value, which may be infinite.
        mean: The mean of the finite values.
        std: The population's standard deviation, of the finite values.
        exact: Whether the edges are the data's very quantiles. If not, they come from a stream
            with many distinct values, and are within 0.1% in rank.
        landmarks: The data's percentiles, which drift is measured against.
        crowd: What the health report says about values that share a bucket.
        integer: Whether every finite value is a whole number, whatever its type.
        distinct: How many different values there are. It is an estimate if not `exact`.
    """

    edges: np.ndarray
    count: int | None = None
    missing: int | None = None
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    std: float | None = None
    exact: bool | None = None
    landmarks: tuple[Landmark, ...] | None = dataclasses.field(default=None, repr=False)
    crowd: Crowd | None = dataclasses.field(default=None, repr=False)
    integer: bool | None = None
    distinct: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "edges", as_edges(self.edges))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Feature)
            and self.edges.tolist() == other.edges.tolist()
            and statistics(self) == statistics(other)
        )

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        # Through the constructor, so that a copy's edges are read-only too.
        return Feature, (self.edges, *statistics(self).values())


def statistics(feature: Feature) -> dict[str, Any]:
    """Every field but the edges."""
    return {f.name: getattr(feature, f.name) for f in dataclasses.fields(feature)[1:]}


def as_edges(values: ArrayLike) -> np.ndarray:
    """A checked, read-only copy of `values`, in float64 wherever that is exact."""
    given = np.asarray(values)
    if given.ndim != 1 or not given.size or given.dtype.kind not in "biuf":
        raise ValueError(f"`edges` must be a list of one or more numbers. Received {given!r:.80}.")
    limits.check(given.size, limits.MAX_EDGES, "edges a feature", "`edges`")
    size = max(-int(given.min()), int(given.max())) if given.dtype.kind in "iu" else 0
    wide = size > EXACT_FLOAT and int(given.max()) < 2**63
    # Adding zero turns -0.0 into 0.0.
    edges = given.astype(np.int64 if wide else np.float64) + 0
    if not np.isfinite(edges).all():
        raise ValueError(f"`edges` must be finite. Received {edges[~np.isfinite(edges)][0]}.")
    if (falls := edges[1:] < edges[:-1]).any():
        at = falls.argmax()
        raise ValueError(f"`edges` must be sorted. Received {edges[at + 1]} after {edges[at]}.")
    edges.flags.writeable = False
    return edges
