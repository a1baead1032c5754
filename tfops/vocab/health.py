"""Whether each feature's edges can do their job."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from tfops.vocab.feature import Feature
from tfops.vocab.vocabulary import Vocabulary

# A bucket is crowded from this share of the distinct values, if that is over twice its due.
_CROWDED = 0.5
_MOSTLY_MISSING = 0.5


@dataclasses.dataclass(frozen=True)
class Health:
    """One feature's line in the report.

    Attributes:
        count, missing_share: None where only the edges are known.
        min, max: Of the data, or else of the edges.
        distinct_edges: How many different values the edges have.
        tie_share: The share of edges that repeat the one before.
        warnings: A sentence for each fault.
    """

    name: str
    count: int | None
    missing_share: float | None
    min: float
    max: float
    edges: int
    distinct_edges: int
    tie_share: float
    warnings: tuple[str, ...]


def check_health(vocabulary: Vocabulary) -> dict[str, Health]:
    """Each feature's health, by name."""
    return {name: _health(name, feature) for name, feature in vocabulary.items()}


def missing_share(count: int | None, missing: int | None) -> float | None:
    """The share of all values that were missing, if it is known."""
    return None if count is None or missing is None else missing / max(count + missing, 1)


def spell(value: float) -> str:
    """A number as the reports show it: in full before the point, and to six digits or more."""
    whole = isinstance(value, int) or (abs(value) < 1e15 and (abs(value) >= 1e5 or value % 1 == 0))
    return str(round(value)) if whole else f"{value:.6g}"


def spell_apart(low: float, high: float) -> tuple[str, str]:
    """Two numbers, with all their digits if six would make them look the same."""
    alike = low != high and spell(low) == spell(high)
    return (repr(low), repr(high)) if alike else (spell(low), spell(high))


def _health(name: str, feature: Feature) -> Health:
    edges = feature.edges
    distinct = 1 + int(np.count_nonzero(edges[1:] != edges[:-1]))
    return Health(
        name=name,
        count=feature.count,
        missing_share=missing_share(feature.count, feature.missing),
        min=edges[0].item() if feature.min is None else feature.min,
        max=edges[-1].item() if feature.max is None else feature.max,
        edges=edges.size,
        distinct_edges=distinct,
        tie_share=1 - distinct / edges.size,
        warnings=tuple(_warnings(feature)),
    )


def _warnings(feature: Feature) -> Iterator[str]:
    edges, crowd = feature.edges, feature.crowd
    if feature.min is not None and feature.min == feature.max:
        yield f"It is constant: every value is {spell(feature.min)}. Discard it, or fit more data."
    elif crowd and crowd.share >= _CROWDED and crowd.share > min(2 / (edges.size + 1), 0.99):
        low, high = spell_apart(crowd.low, crowd.high)
        yield (
            f"The edges cannot tell {low} from {high}: {crowd.share:.0%} of the distinct values "
            "share one bucket. Fit with distinct=True (--distinct)."
        )
    elif feature.min is None and edges.size > 1 and edges[0] == edges[-1]:
        edge = spell(edges[0].item())
        yield f"The edges are constant: they cannot tell {edge} from any larger value."
    share = missing_share(feature.count, feature.missing)
    if share is not None and share > _MOSTLY_MISSING:
        yield f"{share:.0%} of its values are missing. Give its layer with_missing=True."
    if feature.min == -math.inf or feature.max == math.inf:
        yield "It has infinite values, which share the end buckets with finite ones."
