"""How far new data has moved from the data that a vocabulary was fitted to."""

import collections
import dataclasses
from collections.abc import Mapping

import numpy as np

from tfops.data import sources
from tfops.data.options import Options
from tfops.schema import DATE, NUMBER, TAGS, TEXT, WORD, Rule, texts, times
from tfops.vocab import files
from tfops.vocab.counts import Counts
from tfops.vocab.dates import Dates
from tfops.vocab.feature import Feature
from tfops.vocab.health import ENOUGH_CELLS, missing_share
from tfops.vocab.rules import Entry
from tfops.vocab.sketch import ColumnTally, Sketch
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
        read = {n: rules[n].apply(x, n) for n, x in data.items() if n in rules and rules[n].settled}
        new = Sketch().update({**data, **read})
    else:
        parts = sources.resolve(data, Options())
        new = files.sketch_files(parts, files.options_like(vocabulary, parts, Options())[0])
    if len(vocabulary) and not new.tallies.keys() & {*vocabulary.words, *vocabulary.dates}:
        vocabulary = vocabulary.select(vocabulary)
    return compare(vocabulary, new)


def compare(vocabulary: Vocabulary, new: Sketch) -> list[Drift]:
    """The drift of each column of every kind, the largest first."""
    if not any(tally.size or tally.missing for tally in new.tallies.values()):
        raise ValueError("Drift needs at least one row of new data. Received no rows.")
    rules = vocabulary.schema
    drifts = [_drift(n, vocabulary.entry(n), rules[n], new.tallies.get(n)) for n in rules]
    return sorted(drifts, key=lambda each: -each.drift)


def _drift(name: str, entry: Entry, rule: Rule, tally: ColumnTally) -> Drift:
    kind = rule.kind if rule.kind in (NUMBER, DATE) else WORD
    if tally is None or not tally.size:
        return Drift(name, 1.0, None, 0, None if tally is None else 1.0, None, kind)
    if kind != tally.kind:
        raise ValueError(f"Feature {name!r} was fitted to {kind}s. Received {tally.kind}s.")
    fitted = entry.seconds if isinstance(entry, Dates) else entry
    now = tally.missing / (tally.size + tally.missing)
    found = Drift(name, 0.0, None, tally.size, now, None, kind)
    if isinstance(fitted, Feature):
        found = _of_numbers(found, fitted, tally.distribution())
    elif rule.kind == WORD:
        found = _of_words(found, fitted, tally.counted)
    else:
        found = _of_parts(found, rule, fitted, tally.counted)
    was = missing_share(fitted.count, fitted.missing)
    if was is not None and abs(now - was) >= found.drift:
        return dataclasses.replace(found, drift=abs(now - was), at=None)
    return found


def fitted_curve(feature: Feature) -> tuple[np.ndarray, np.ndarray, float]:
    """The fitted distribution: values, the shares below and up to each, and their slack.

    Edges alone fix a share only to within a bucket: it may be higher by the slack.
    """
    if feature.landmarks:
        values, *ranks = zip(*feature.landmarks, strict=True)
        return np.array(values), np.array(ranks) / ranks[1][-1], 0.0
    values_ = np.unique(feature.edges)
    buckets = feature.edges.size + 1
    counts = [np.searchsorted(feature.edges, values_, side) for side in ("left", "right")]
    return values_, np.array(counts) / buckets, 1 / buckets


def _of_numbers(found: Drift, feature: Feature, new: Counts) -> Drift:
    values, fitted, slack = fitted_curve(feature)
    shares = np.array([new.below(values), new.below(values, "right")]) / new.total
    gaps = np.maximum(fitted - shares, shares - fitted - slack).max(axis=0).clip(min=0)
    at = values[gaps.argmax()].item() if gaps.any() else None
    outside = float(shares[0, 0] + (1 - shares[1, -1]))
    return dataclasses.replace(found, drift=float(gaps.max()), at=at, outside_share=outside)


def _of_parts(found: Drift, rule: Rule, words: Words, new: Mapping[str, int]) -> Drift:
    """Compares what a model reads in each cell, since whole cells seldom recur."""
    before = _count_parts(rule, dict(zip(words.values, words.counts.tolist(), strict=True)))
    now = _count_parts(rule, new)
    values = sorted(before, key=lambda part: (-before[part], part))
    counts = np.array([before[part] for part in values])
    parts = Words(tuple(values), counts, before.total(), 0, len(values), words.exact, 0.0)
    moved = _of_words(dataclasses.replace(found, count=max(now.total(), 1)), parts, now)
    return dataclasses.replace(found, drift=moved.drift, at=moved.at)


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


def _of_words(found: Drift, words: Words, new: Mapping[str, int]) -> Drift:
    again = np.array([new.get(word, 0) for word in words.values], np.int64)
    # Among many cells a word seen once is as good as unseen: new rows bring others like it.
    repeated = np.count_nonzero(words.counts > (words.count >= ENOUGH_CELLS))
    common = min(_COMPARED_WORDS, repeated)

    def groups(counts: np.ndarray, total: int) -> np.ndarray:
        known = np.append(counts[:common], counts[common:repeated].sum())
        return np.append(known, total - known.sum()) / max(total, 1)

    gaps = np.abs(groups(words.counts, words.count) - groups(again, found.count))
    unseen = sorted(new.keys() - set(words.values), key=lambda word: (-new[word], word))
    return dataclasses.replace(
        found,
        drift=float(gaps.sum() / 2),
        at=words.values[gaps[:common].argmax()] if gaps[:common].any() else None,
        unseen_share=(found.count - int(again.sum())) / found.count,
        unseen=tuple(unseen[:_EXAMPLES]),
    )
