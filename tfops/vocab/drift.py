"""How far new data has moved from the data that a vocabulary was fitted to."""

import dataclasses
from typing import Any

import numpy as np

from tfops.vocab.counts import Counts
from tfops.vocab.feature import Feature
from tfops.vocab.health import missing_share
from tfops.vocab.sketch import Sketch, tallies
from tfops.vocab.vocabulary import Vocabulary


@dataclasses.dataclass(frozen=True)
class Drift:
    """One feature's drift.

    Attributes:
        drift: From 0 to 1: the largest gap between the two cumulative distributions (the
            Kolmogorov-Smirnov distance), or the change in the missing share if that is
            larger. It is 1 if the new data has no value for the feature.
        at: The value where the distributions are furthest apart, if that gave the drift.
        count, missing_share: Of the new data.
        outside_share: The share of new values outside the fitted range, or else the edges'.
    """

    name: str
    drift: float
    at: float | None
    count: int
    missing_share: float | None
    outside_share: float | None


def measure_drift(vocabulary: Vocabulary, data: Any) -> list[Drift]:
    """Every feature's drift, the largest first. `data` is a Sketch, or what `fit` takes."""
    found = tallies(data if isinstance(data, Sketch) else Sketch().update(data))
    if not any(tally.size or tally.missing for tally in found.values()):
        raise ValueError("Drift needs at least one row of new data. Received no rows.")
    drifts = []
    for name, feature in vocabulary.items():
        tally = found.get(name)
        if tally is None or not tally.size:
            drifts.append(Drift(name, 1.0, None, 0, None if tally is None else 1.0, None))
        else:
            drifts.append(_drift(name, feature, tally.distribution(), tally.size, tally.missing))
    return sorted(drifts, key=lambda each: -each.drift)


def fitted_curve(feature: Feature) -> tuple[np.ndarray, np.ndarray, float]:
    """The fitted distribution: values, the shares below and up to each, and their slack.

    Edges alone fix a share only to within a bucket: it may be higher by the slack.
    """
    if feature.landmarks:
        values, *ranks = zip(*feature.landmarks, strict=True)
        return np.array(values), np.array(ranks) / ranks[1][-1], 0.0
    values_, buckets = np.unique(feature.edges), feature.edges.size + 1
    counts = [np.searchsorted(feature.edges, values_, side) for side in ("left", "right")]
    return values_, np.array(counts) / buckets, 1 / buckets


def _shares(new: Counts, values: np.ndarray) -> np.ndarray:
    """The share of `new` below each of `values`, and up to each."""
    running = np.concatenate([[0], np.cumsum(new.weights)])
    places = [np.searchsorted(new.values, values), np.searchsorted(new.values, values, "right")]
    return running[np.array(places)] / running[-1]


def _drift(name: str, feature: Feature, new: Counts, count: int, missing: int) -> Drift:
    values, fitted, slack = fitted_curve(feature)
    shares = _shares(new, values)
    gaps = np.maximum(fitted - shares, shares - fitted - slack).max(axis=0).clip(min=0)
    drift, at = float(gaps.max()), values[gaps.argmax()].item()
    before, after = missing_share(feature.count, feature.missing), missing / (count + missing)
    if before is not None and abs(after - before) > drift:
        drift, at = abs(after - before), None
    outside = float(shares[0, 0] + (1 - shares[1, -1]))
    return Drift(name, drift, at if drift else None, count, after, outside)
