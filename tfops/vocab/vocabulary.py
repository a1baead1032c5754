"""A fitted vocabulary: an immutable mapping from a feature's name to its entry."""

import difflib
from collections.abc import Iterator, Mapping
from typing import Any

from tfops.formats.atomic import StrPath
from tfops.vocab import folder, limits
from tfops.vocab.feature import Feature


class Vocabulary(Mapping[str, Feature]):
    """Features in name order. `fit` and `load` make one; so do edges of your own.

    >>> Vocabulary({"age": [18, 30, 65]})["age"].edges
    array([18., 30., 65.])
    """

    def __init__(self, features: Mapping[str, Any]) -> None:
        limits.check(len(features), limits.MAX_FEATURES, "features", "the vocabulary")
        for name in features:
            limits.check_name(name)
        self._features = {name: _entry(name, features[name]) for name in sorted(features)}
        total = sum(feature.edges.size for feature in self._features.values())
        limits.check(total, limits.MAX_TOTAL_EDGES, "edges in all", "the vocabulary")

    def __getitem__(self, name: str) -> Feature:
        if name not in self._features:
            nearest = difflib.get_close_matches(str(name), self._features, n=1)
            hint = f" The nearest is {nearest[0]!r}." if nearest else ""
            raise KeyError(f"The vocabulary has no feature {name!r}.{hint}")
        return self._features[name]

    def __contains__(self, name: object) -> bool:
        return name in self._features

    def __iter__(self) -> Iterator[str]:
        return iter(self._features)

    def __len__(self) -> int:
        return len(self._features)

    def __repr__(self) -> str:
        names = [repr(name) for name in list(self)[:8]] + ["..."] * (len(self) > 8)
        return f"Vocabulary({', '.join(names)})"

    def save(self, directory: StrPath) -> None:
        """Writes a `.buckets` file for each feature, and a manifest.

        They replace the vocabulary in `directory`, all of it or none. Other files stay.
        """
        folder.write(self._features, directory)


def _entry(name: str, given: Any) -> Feature:
    try:
        return given if isinstance(given, Feature) else Feature(given)
    except ValueError as error:
        raise ValueError(f"Feature {name!r}: {error}") from None


def load(directory: StrPath) -> Vocabulary:
    """Reads what `Vocabulary.save` wrote, or a plain folder of `<feature>.buckets` files."""
    return Vocabulary(folder.read(directory))
