"""A fitted vocabulary: an immutable mapping from a feature's name to its entry."""

import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from tfops.data.options import DATE, NUMBER, WORD
from tfops.formats.arguments import nearest
from tfops.formats.atomic import StrPath
from tfops.vocab import folder, limits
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
        spellings: What `data.read` found of how the source wrote each column, for `kinds`.
    """

    # A vocabulary that was pickled before it had these lacks them.
    _words: dict[str, Words] = {}
    _dates: dict[str, Dates] = {}
    _spellings: dict[str, dict[str, Any]] = {}

    def __init__(
        self,
        features: Mapping[str, Any],
        words: Mapping[str, Words] | None = None,
        dates: Mapping[str, Dates] | None = None,
        *,
        spellings: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        whole = features if isinstance(features, Vocabulary) else None
        words = (whole.words if whole is not None else {}) if words is None else words
        dates = (whole.dates if whole is not None else {}) if dates is None else dates
        limits.check_columns({"numbers": features, "words": words, "dates": dates})
        self._features = {name: _feature(name, features[name]) for name in sorted(features)}
        self._words, self._dates = _checked(words, Words), _checked(dates, Dates)
        self._spellings = {name: dict(entry) for name, entry in (spellings or {}).items()}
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

    @property
    def kinds(self) -> dict[str, dict[str, Any]]:
        """Every column, as `data.read(kinds=)` takes it to read new rows in the same way.

        After a fit it also notes each decimal mark and unit. Those are not saved.
        """
        kinds: dict[str, dict[str, Any]] = {name: {"kind": NUMBER} for name in self._features}
        kinds |= {name: {"kind": WORD} for name in self._words}
        kinds |= {n: {"kind": DATE, "day_first": each.day_first} for n, each in self._dates.items()}
        return {name: self._spellings.get(name, {}) | kinds[name] for name in sorted(kinds)}

    def select(self, names: Iterable[str]) -> "Vocabulary":
        """A vocabulary of the columns in `names`, of any kind."""
        kinds, chosen = self.kinds, dict.fromkeys([names] if isinstance(names, str) else names)
        for name in chosen:
            if name not in kinds:
                raise KeyError(f"The vocabulary has no feature {name!r}.{nearest(name, kinds)}")
        columns = ({n: each[n] for n in chosen if n in each} for each in self._columns())
        return Vocabulary(*columns, spellings={name: kinds[name] for name in chosen})

    def __or__(self, other: "Vocabulary") -> "Vocabulary":
        if not isinstance(other, Vocabulary):
            return NotImplemented
        rest = self.select(self.kinds.keys() - other.kinds.keys())
        pairs = zip(rest._columns(), other._columns(), strict=True)
        return Vocabulary(*({**a, **b} for a, b in pairs), spellings=rest.kinds | other.kinds)

    def _columns(self) -> tuple[Any, Any, Any]:
        return self._features, self._words, self._dates

    def __getitem__(self, name: str) -> Feature:
        if name in self._features:
            return self._features[name]
        if name in self._words or name in self._dates:
            kind = "words" if name in self._words else "dates"
            raise KeyError(f"Feature {name!r} holds {kind}, not numbers. It is in `.{kind}`.")
        hint = nearest(name, self._features, close=True)
        raise KeyError(f"The vocabulary has no feature {name!r}.{hint}")

    def __contains__(self, name: object) -> bool:
        return name in self._features

    def __iter__(self) -> Iterator[str]:
        return iter(self._features)

    def __len__(self) -> int:
        return len(self._features)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Vocabulary):
            return self._columns() == other._columns()
        return super().__eq__(other)

    def __repr__(self) -> str:
        def some(names: Mapping[str, Any]) -> str:
            return ", ".join([*map(repr, list(names)[:8]), *["..."] * (len(names) > 8)])

        others: dict[str, Any] = {"words": self._words, "dates": self._dates}
        parts = [some(self), *(f"{kind}=[{some(each)}]" for kind, each in others.items() if each)]
        return f"Vocabulary({', '.join(filter(None, parts))})"

    def save(self, directory: StrPath) -> None:
        """Writes a `.buckets` file for each column of numbers, and a manifest with the rest.

        They replace the vocabulary in `directory`, all of it or none. Other files stay.
        """
        folder.write(self._columns(), directory)


def _feature(name: str, given: Any) -> Feature:
    try:
        return given if isinstance(given, Feature) else Feature(given)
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
    return Vocabulary(*folder.read(directory))
