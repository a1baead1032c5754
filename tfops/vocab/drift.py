"""How far new data has moved from the data that a vocabulary was fitted to."""

import collections
import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfops.data import sources
from tfops.data.options import Options
from tfops.schema import DATE, NUMBER, TAGS, TEXT, WORD, Rule, texts, times
from tfops.vocab import files, sketch
from tfops.vocab.counts import Counts
from tfops.vocab.feature import Feature
from tfops.vocab.health import ENOUGH_CELLS, missing_share
from tfops.vocab.sketch import Sketch
from tfops.vocab.vocabulary import Vocabulary
from tfops.vocab.words import Words

# So many words are compared one by one. More would let chance alone give a large drift.
_COMPARED_WORDS = 100
_EXAMPLES = 5


@dataclasses.dataclass(frozen=True)
class Drift:
    """How far one column has moved from the data that was fitted.

    >>> from tfops import vocab
    >>> fitted = vocab.fit_table({"city": ["Oslo", "Lima", "Oslo", "Lima"]})
    >>> (city,) = vocab.measure_drift(fitted, {"city": ["Oslo", "Lima", "Oslo", "Pune"]})
    >>> city.drift, city.unseen_share, city.unseen
    (0.25, 0.25, ('Pune',))

    Args:
        name: The column's name.
        drift: From 0 to 1. For numbers and dates, the largest gap between the two cumulative
            distributions. For words, the share of cells that would have to change for the two to
            agree. It is the change in the missing share if that is larger, and 1 if the new data
            has no value for the column.
        at: The value, or the word, where the two differ most, if that gave the drift. A date is
            in seconds since 1970.
        count: The values in the new data.
        missing_share: The share of the new cells that are missing.
        outside_share: The share of new values outside the fitted range, or else the edges'.
        kind: "number", "word" or "date".
        unseen_share: The share of new words that the vocabulary does not have.
        unseen: The commonest few of those.
    """

    name: str
    drift: float
    at: float | str | None
    count: int
    missing_share: float | None
    outside_share: float | None
    kind: str = NUMBER
    unseen_share: float | None = None
    unseen: tuple[str, ...] = ()


def measure_drift(vocabulary: Vocabulary, data: Sketch | sources.Sources) -> list[Drift]:
    """Every column's drift, the largest first.

    >>> from tfops import vocab
    >>> fitted = vocab.fit({"size": [1, 2, 3, 4]})
    >>> vocab.measure_drift(fitted, {"size": [3, 4, 5, 6]})[0].drift
    0.5

    Args:
        vocabulary: What was fitted.
        data: A `Sketch`, or what `fit` takes. If it has none of the vocabulary's words and dates,
            as when `data.read` has skipped them, the numbers alone are compared.
    """
    if isinstance(data, Sketch):
        new = data
    elif isinstance(data, Mapping) and not (vocabulary.words or vocabulary.dates):
        # As for `fit`, the arrays may have any shapes.
        rules = vocabulary.schema
        new = Sketch().update(
            {
                n: rules[n].apply(x, n) if n in rules and rules[n].settled else x
                for n, x in data.items()
            }
        )
    else:
        new, _ = files.sketch_like(vocabulary, sources.resolve(data, Options()), Options())
    if len(vocabulary) and not sketch.tallies(new).keys() & {*vocabulary.words, *vocabulary.dates}:
        vocabulary = vocabulary.select(vocabulary)
    return compare(vocabulary, new)


def compare(vocabulary: Vocabulary, new: Sketch) -> list[Drift]:
    """The drift of each column of every kind, the largest first."""
    found = sketch.tallies(new)
    if not any(tally.size or tally.missing for tally in found.values()):
        raise ValueError("Drift needs at least one row of new data. Received no rows.")
    drifts = []
    for name, entry in vocabulary.kinds.items():
        kind, tally = entry["kind"], found.get(name)
        if tally is None or not tally.size:
            drifts.append(Drift(name, 1.0, None, 0, None if tally is None else 1.0, None, kind))
            continue
        if kind != (other := sketch.kind_of(tally)):
            raise ValueError(f"Feature {name!r} was fitted to {kind}s. Received {other}s.")
        before: Feature | Words
        if kind == WORD:
            before = vocabulary.words[name]
            if (rule := vocabulary.schema[name]).kind == WORD:
                moved = _of_words(before, tally.counted, tally.size)
            else:
                moved = _of_parts(rule, before, tally.counted)
        else:
            before = vocabulary.dates[name].seconds if kind == DATE else vocabulary[name]
            moved = _of_numbers(before, tally.distribution())
        was = missing_share(before.count, before.missing)
        now = tally.missing / (tally.size + tally.missing)
        if was is not None and abs(now - was) >= moved["drift"]:
            moved |= {"drift": abs(now - was), "at": None}
        drifts.append(Drift(name, count=tally.size, missing_share=now, kind=kind, **moved))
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


def _of_numbers(feature: Feature, new: Counts) -> dict[str, Any]:
    values, fitted, slack = fitted_curve(feature)
    shares = np.array([new.below(values), new.below(values, "right")]) / new.total
    gaps = np.maximum(fitted - shares, shares - fitted - slack).max(axis=0).clip(min=0)
    return {
        "drift": float(gaps.max()),
        "at": values[gaps.argmax()].item() if gaps.any() else None,
        "outside_share": float(shares[0, 0] + (1 - shares[1, -1])),
    }


def _of_parts(rule: Rule, words: Words, new: Mapping[str, int]) -> dict[str, Any]:
    """Compares what a model reads in each cell, since whole cells seldom recur."""
    before = _count_parts(rule, dict(zip(words.values, words.counts.tolist(), strict=True)))
    now = _count_parts(rule, new)
    values = sorted(before, key=lambda part: (-before[part], part))
    counts = np.array([before[part] for part in values])
    parts = Words(tuple(values), counts, before.total(), 0, len(values), words.exact, 0.0)
    return _of_words(parts, now, max(now.total(), 1)) | {"unseen_share": None, "unseen": ()}


def _count_parts(rule: Rule, cells: Mapping[str, int]) -> collections.Counter[str]:
    """The words of free texts, the tags of lists, or the hours of times of day."""
    counts: collections.Counter[str] = collections.Counter()
    for cell, count in cells.items():
        if rule.kind == TEXT:
            parts = texts.words_in(cell)
        elif rule.kind == TAGS:
            parts = texts.tags_in(cell, rule.separator)
        else:
            seconds = times.parse(cell)
            parts = [cell if seconds is None else f"{seconds // 3600}:00"]
        counts.update(dict.fromkeys(parts, count))
    return counts


def _of_words(words: Words, new: Mapping[str, int], size: int) -> dict[str, Any]:
    again = np.array([new.get(word, 0) for word in words.values], np.int64)
    # Among many cells a word seen once is as good as unseen: new rows bring others like it.
    repeated = np.count_nonzero(words.counts > (words.count >= ENOUGH_CELLS))
    common = min(_COMPARED_WORDS, repeated)

    def groups(counts: np.ndarray, total: int) -> np.ndarray:
        known = np.append(counts[:common], counts[common:repeated].sum())
        return np.append(known, total - known.sum()) / max(total, 1)

    gaps = np.abs(groups(words.counts, words.count) - groups(again, size))
    unseen = sorted(new.keys() - set(words.values), key=lambda word: (-new[word], word))
    return {
        "drift": float(gaps.sum() / 2),
        "at": words.values[gaps[:common].argmax()] if gaps[:common].any() else None,
        "outside_share": None,
        "unseen_share": (size - int(again.sum())) / size,
        "unseen": tuple(unseen[:_EXAMPLES]),
    }
