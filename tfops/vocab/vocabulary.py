"""A fitted vocabulary: an immutable mapping from a feature's name to its entry."""

import functools
import types
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from tfops.arguments import nearest
from tfops.outputs.atomic import StrPath
from tfops.schema import DATE, NUMBER, Rule, Schema, old_formats
from tfops.vocab import folder, limits, rules
from tfops.vocab.dates import Dates
from tfops.vocab.feature import Feature
from tfops.vocab.words import Words

_Entry = TypeVar("_Entry")


class Vocabulary(Mapping[str, Feature]):
    """What a table's columns hold. `fit`, `fit_table` and `load` make one; so do your own edges.

    As a mapping it has the columns of numbers, in name order. The other columns are in `words`
    and `dates`. `a | b` has the columns of both, and takes `b`'s where they share a name.

    >>> from tfops import vocab
    >>> vocab.Vocabulary({"age": [18, 30, 65]})["age"].edges
    array([18., 30., 65.])
    >>> homes = vocab.fit_table({"area": [50, 80], "city": ["Oslo", "Lima"]})
    >>> list(homes), list(homes.words)
    (['area'], ['city'])

    Args:
        features: A `Feature`, or sorted edges, for each column of numbers.
        words: A `Words` for each column of words.
        dates: A `Dates` for each column of dates.
        schema: The rule by which each column was read, where that is known.
    """

    # A vocabulary that an earlier release pickled lacks these.
    _words: dict[str, Words] = {}
    _dates: dict[str, Dates] = {}
    _rules: dict[str, Rule] = {}

    def __init__(
        self,
        features: Mapping[str, Feature | ArrayLike],
        words: Mapping[str, Words] | None = None,
        dates: Mapping[str, Dates] | None = None,
        *,
        schema: Mapping[str, Rule] | None = None,
    ) -> None:
        if isinstance(features, Vocabulary):
            words = features.words if words is None else words
            dates = features.dates if dates is None else dates
            schema = features._rules if schema is None else schema
        words, dates = words or {}, dates or {}
        limits.check_columns({"numbers": features, "words": words, "dates": dates})
        self._features = {name: _feature(name, features[name]) for name in sorted(features)}
        self._words = _checked(words, Words)
        self._dates = _checked(dates, Dates)
        self._rules = {
            name: rule
            for name, rule in Schema(schema).items()
            if name in {NUMBER: features, DATE: dates}.get(rule.kind, words)
        }
        total = sum(feature.edges.size for feature in self._features.values())
        limits.check(total, limits.MAX_TOTAL_EDGES, "edges in all", "the vocabulary")

    @property
    def words(self) -> Mapping[str, Words]:
        """The columns of words, in name order."""
        return types.MappingProxyType(self._words)

    @property
    def dates(self) -> Mapping[str, Dates]:
        """The columns of dates, in name order."""
        return types.MappingProxyType(self._dates)

    @functools.cached_property
    def schema(self) -> Schema:
        """Every column's rule, in name order, to read new rows just as the fitted ones were."""
        entries = sorted(self._entries().items())
        return Schema({name: self._rules.get(name) or rules.open_rule(e) for name, e in entries})

    @property
    def kinds(self) -> dict[str, old_formats.Description]:
        """Every column's kind and spelling, as in the `found` of `data.read`."""
        return {name: old_formats.describe(rule) for name, rule in self.schema.items()}

    def entry(self, name: str) -> Feature | Words | Dates:
        """What one column of any kind holds."""
        for column in self._features, self._words, self._dates:
            if name in column:
                return column[name]
        hint = nearest(name, self._entries())
        raise KeyError(f"The vocabulary has no feature {name!r}.{hint}")

    def select(self, names: Iterable[str]) -> "Vocabulary":
        """A vocabulary of the columns in `names`, of any kind."""
        chosen = {name: self.entry(name) for name in ([names] if isinstance(names, str) else names)}
        return of_entries(chosen, self._rules)

    def __or__(self, other: "Vocabulary") -> "Vocabulary":
        if not isinstance(other, Vocabulary):
            return NotImplemented
        others = other._entries()
        kept = {name: rule for name, rule in self._rules.items() if name not in others}
        return of_entries(self._entries() | others, kept | other._rules)

    def __reduce__(self) -> tuple[object, ...]:
        return of_entries, (self._entries(), self._rules)

    def _entries(self) -> dict[str, rules.Entry]:
        return {**self._features, **self._words, **self._dates}

    def __getitem__(self, name: str) -> Feature:
        if name in self._features:
            return self._features[name]
        if name in self._words or name in self._dates:
            kind = "words" if name in self._words else "dates"
            raise KeyError(f"Feature {name!r} holds {kind}, not numbers. It is in `.{kind}`.")
        hint = nearest(name, self._features)
        raise KeyError(f"The vocabulary has no feature {name!r}.{hint}")

    def __contains__(self, name: object) -> bool:
        return name in self._features

    def __iter__(self) -> Iterator[str]:
        return iter(self._features)

    def __len__(self) -> int:
        return len(self._features)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Vocabulary):
            return self._entries() == other._entries()
        return super().__eq__(other)

    def __repr__(self) -> str:
        def some(names: Collection[str]) -> str:
            first = ", ".join(map(repr, list(names)[:8]))
            return f"{first}, ..." if len(names) > 8 else first

        others = {"words": list(self._words), "dates": list(self._dates)}
        parts = [some(self), *(f"{kind}=[{some(each)}]" for kind, each in others.items() if each)]
        return f"Vocabulary({', '.join(filter(None, parts))})"

    def save(self, directory: StrPath) -> None:
        """Writes a `.buckets` file for each column of numbers, and a manifest with the rest.

        They replace the vocabulary in `directory`, all of it or none. Other files stay.
        """
        folder.write(self._entries(), self._rules, directory)


def of_entries(entries: Mapping[str, rules.Entry], schema: Mapping[str, Rule]) -> Vocabulary:
    features = {name: each for name, each in entries.items() if isinstance(each, Feature)}
    words = {name: each for name, each in entries.items() if isinstance(each, Words)}
    dates = {name: each for name, each in entries.items() if isinstance(each, Dates)}
    return Vocabulary(features, words, dates, schema=schema)


_of_entries = of_entries  # Its name in earlier pickles.


def _feature(name: str, given: Feature | ArrayLike) -> Feature:
    try:
        return given if isinstance(given, Feature) else Feature(np.asarray(given))
    except ValueError as error:
        raise ValueError(f"Feature {name!r}: {error}") from None


def _checked(entries: Mapping[str, _Entry], kind: type) -> dict[str, _Entry]:
    for name, entry in entries.items():
        if not isinstance(entry, kind):
            raise ValueError(f"Feature {name!r} must be a {kind.__name__}. Received {entry!r:.60}.")
    return dict(sorted(entries.items()))


def load(directory: StrPath) -> Vocabulary:
    """Reads what `Vocabulary.save` wrote, or a plain folder of `<feature>.buckets` files.

    >>> from tfops import vocab
    >>> vocab.fit({"area": [50, 80, 120]}, num_quantiles=2).save("homes")
    >>> vocab.load("homes")["area"].edges
    array([80.])

    Args:
        directory: The vocabulary's folder. Loading it runs no code.
    """
    return of_entries(*folder.read(directory))
