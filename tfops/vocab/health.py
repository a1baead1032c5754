"""Whether what was fitted to each column can do its job."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from tfops.arguments import require_choice
from tfops.schema import WORD
from tfops.vocab import dates
from tfops.vocab.dates import Dates
from tfops.vocab.feature import Feature
from tfops.vocab.vocabulary import Vocabulary
from tfops.vocab.words import Words

# A bucket is crowded from this share of the distinct values, if that is over twice its due.
_CROWDED = 0.5
_MOSTLY_MISSING = 0.5
# Words are no category if this share of the cells differ, among this many cells or more.
_MOSTLY_DISTINCT, ENOUGH_CELLS = 0.9, 50
_TEXT_CHARACTERS = 40
_COMMONEST = 5


@dataclasses.dataclass(frozen=True)
class Health:
    """The report's line for a column of numbers.

    >>> from tfops import vocab
    >>> vocab.check_health(vocab.fit({"calls": [0, 0, 0, 0, 1]}, 4))["calls"].distinct_edges
    1

    Args:
        name: The column's name.
        count: The values seen, or None where only the edges are known.
        missing_share: The share of cells that were missing, or None likewise.
        min: The smallest value, or else the first edge.
        max: The largest value, or else the last edge.
        edges: How many edges there are.
        distinct_edges: How many different values the edges have.
        tie_share: The share of edges that repeat the one before.
        warnings: A sentence for each fault.
        exact: Whether the edges are exact, as in `Feature`.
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
    exact: bool | None = None


@dataclasses.dataclass(frozen=True)
class WordsHealth:
    """The line for a column of words. `commonest` pairs a few words with their shares."""

    name: str
    count: int
    missing_share: float | None
    distinct: int
    exact: bool
    commonest: tuple[tuple[str, float], ...]
    warnings: tuple[str, ...]
    # The schema may take the words for "text", "tags" or a "time" of day.
    kind: str = WORD


@dataclasses.dataclass(frozen=True)
class DatesHealth:
    """The line for a column of dates. `first` and `last` are in UTC."""

    name: str
    count: int | None
    missing_share: float | None
    first: str
    last: str
    resolution: int
    warnings: tuple[str, ...]


ColumnHealth = Health | WordsHealth | DatesHealth


def check_health(vocabulary: Vocabulary, kinds: str | None = None) -> dict[str, ColumnHealth]:
    """A `Health` for each column of numbers, by name.

    >>> from tfops import vocab
    >>> vocab.check_health(vocab.fit({"rooms": [3, 3]}))["rooms"].warnings
    ('It is constant: every value is 3. Discard it, or fit more data.',)

    Args:
        vocabulary: What was fitted.
        kinds: With "all", words and dates get a line too. Theirs also have `name`, `count`,
            `missing_share` and `warnings`.
    """
    found: dict[str, ColumnHealth] = {name: _health(name, vocabulary[name]) for name in vocabulary}
    if kinds is not None:
        require_choice("kinds", kinds, ["all"])
        for name, words in vocabulary.words.items():
            found[name] = _of_words(name, words, vocabulary.schema[name].kind)
        found |= {name: _of_dates(name, each) for name, each in vocabulary.dates.items()}
    return found


def missing_share(count: int | None, missing: int | None) -> float | None:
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
        exact=feature.exact,
    )


def _warnings(feature: Feature) -> Iterator[str]:
    edges, crowd = feature.edges, feature.crowd
    if feature.min is not None and feature.min == feature.max:
        yield _constant(spell(feature.min))
    elif crowd and crowd.share >= _CROWDED and crowd.share > min(2 / (edges.size + 1), 0.99):
        low, high = spell_apart(crowd.low, crowd.high)
        yield (
            f"The edges cannot tell {low} from {high}: {crowd.share:.0%} of the distinct values "
            "share one bucket. Fit with distinct=True (--distinct)."
        )
    elif feature.min is None and edges.size > 1 and edges[0] == edges[-1]:
        edge = spell(edges[0].item())
        yield f"The edges are constant: they cannot tell {edge} from any larger value."
    yield from _mostly_missing(feature, " Give its layer with_missing=True.")
    if feature.min == -math.inf or feature.max == math.inf:
        yield "It has infinite values, which share the end buckets with finite ones."


def _constant(value: str) -> str:
    return f"It is constant: every value is {value}. Discard it, or fit more data."


def _mostly_missing(column: Feature | Words, remedy: str = "") -> Iterator[str]:
    share = missing_share(column.count, column.missing)
    if share is not None and share > _MOSTLY_MISSING:
        yield f"{share:.0%} of its values are missing.{remedy}"


def _of_words(name: str, words: Words, kind: str) -> WordsHealth:
    shares = (words.counts[:_COMMONEST] / max(words.count, 1)).tolist()
    return WordsHealth(
        name=name,
        count=words.count,
        missing_share=missing_share(words.count, words.missing),
        distinct=words.distinct,
        exact=words.exact,
        commonest=tuple(zip(words.values, shares, strict=False)),
        warnings=(*(_word_warnings(words) if kind == WORD else ()), *_mostly_missing(words)),
        kind=kind,
    )


def _word_warnings(words: Words) -> Iterator[str]:
    if words.distinct == len(words.values) == 1 and not words.missing:
        yield _constant(f"{words.values[0]!r:.60}")
    if words.count >= ENOUGH_CELLS and words.distinct >= _MOSTLY_DISTINCT * words.count:
        what = "free text" if words.mean_length > _TEXT_CHARACTERS else "an ID"
        yield f"It looks like {what}: nearly every cell has a value of its own. Leave it out."
        return
    first: dict[str, str] = {}
    for word in words.values:
        if (other := first.setdefault(word.casefold(), word)) != word:
            yield f"{other!r:.60} and {word!r:.60} differ in letter case, so they are two words."
            return


def _of_dates(name: str, column: Dates) -> DatesHealth:
    numbers = _health(name, column.seconds)
    first = dates.spell(numbers.min)
    last = dates.spell(numbers.max)
    warnings = tuple(_mostly_missing(column.seconds))
    if first == last:
        warnings = (_constant(first), *warnings)
    return DatesHealth(
        name, numbers.count, numbers.missing_share, first, last, column.resolution, warnings
    )
