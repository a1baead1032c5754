"""The Category layer."""

import dataclasses
import functools
import itertools
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfops.arguments import require_counts
from tfops.encodings.category import FIRST, MISSING, OTHER, Categories
from tfops.layers.backend import tensors
from tfops.layers.backend.framework import (
    NOT_TENSORFLOW,
    Array,
    Shape,
    keras,
    tensorflow_is_loaded,
    tf,
)
from tfops.layers.base.exact import optional_count
from tfops.layers.base.fitted import Entry, FittedLayer, Part
from tfops.layers.base.stateful import State
from tfops.layers.inputs import host
from tfops.schema import WORD

# float32 holds every position below 2**24.
MAX_VALUES = 2**20


@keras.utils.register_keras_serializable(package="tfops")
class Category(FittedLayer):
    """Encodes words or whole numbers as one-hot columns, or as a trainable embedding.

    The first column is for a missing value, which is "", None or NaN. The second is for every
    other value: one that was too rare to keep, or was never seen. The `values` follow.

    >>> from tfops.layers import Category
    >>> layer = Category()
    >>> layer.adapt(["Oslo", "Lima", "Oslo"])
    >>> layer.values
    ['Oslo', 'Lima']
    >>> layer(["Lima", "Rome", ""]).numpy().astype(int).tolist()
    [[0, 0, 0, 1], [0, 1, 0, 0], [1, 0, 0, 0]]

    Args:
        values: Different strings, or different integers. Leave them out to `adapt` them, which
            pools all the values that it is given and puts the commonest first.
        dim: Gives each value this many trainable columns, in place of one-hot ones.
        members: Gives `dim` columns this many times over, with weights apart, for an ensemble.
        min_count: `adapt` keeps the values that occur at least this often.
        max_values: `adapt` keeps at most this many values.
        indexed: Also takes `positions(words)` in place of words. JAX and PyTorch have no strings,
            so it is true by default there.
        flatten: Merges the new axis into the input's last one, ready for a Dense layer.
    """

    reads = WORD
    fitted_argument = "values"
    setting_names = ("dim", "members", "min_count", "max_values", "indexed", "flatten")

    def __init__(
        self,
        values: Entry | None = None,
        dim: int | None = None,
        *,
        members: int = 1,
        min_count: int = 1,
        max_values: int = 10_000,
        indexed: bool | None = None,
        flatten: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(axis=None, flatten=flatten, **kwargs)
        require_counts(1, members=members, min_count=min_count, max_values=max_values)
        if dim is None and members > 1:
            raise ValueError("`members` needs a `dim`, since one-hot columns have no weights.")
        self.dim = optional_count("dim", dim)
        self.members = int(members)
        self.min_count = int(min_count)
        self.max_values = int(max_values)
        self.indexed = NOT_TENSORFLOW if indexed is None else bool(indexed)
        self.lookup: tf.lookup.StaticHashTable | None = None
        self._accept(values)

    @property
    def values(self) -> list[Any] | None:
        """The values that have a row of their own, or None before `adapt`."""
        return list(self._fit.encodings[0].values) if self.is_fitted else None

    @property
    def takes_words(self) -> bool:
        """Whether the layer is fitted, and to words rather than to integers."""
        return self.is_fitted and self._fit.encodings[0].are_words

    def build(self, input_shape: Shape | None) -> None:
        self.encodings()  # The weights depend on the number of values.
        super().build(input_shape)

    def positions(self, words: host.Values) -> np.ndarray:
        """Each word's row as int32: 0 if it is missing, 1 for other words, and then `values`."""
        self.encodings()
        words = host.as_array(words)
        found = map(self._words.rows.get, words.ravel().tolist(), itertools.repeat(OTHER))
        return np.fromiter(found, np.int32, words.size).reshape(words.shape)

    def know_spellings(self, spellings: Mapping[str, str]) -> None:
        """Also takes each key for the word that it maps to, or for a missing one if that is "".

        A TableEncoder gives these from its schema, so the layer does not save them.
        """
        words = dataclasses.replace(self._words, spellings=spellings)
        if words.rows != self._words.rows:
            self._set_words(words)

    def _part_of(self, feature: Entry) -> Part:
        if hasattr(feature, "counts"):
            kept = min(int((feature.counts >= self.min_count).sum()), self.max_values)
            return self._parse(feature.values[:kept])[0]
        if hasattr(feature, "edges"):
            found = np.r_[feature.edges, [e for e in (feature.min, feature.max) if e is not None]]
            values = np.unique(found[found == np.round(found)])
            if feature.distinct not in (None, len(values)) or feature.integer is False:
                raise ValueError(
                    f"Category needs every value, and this vocabulary has only the quantiles of "
                    f"{feature.distinct:,} different numbers. Pass `values`, or use `adapt`."
                )
            feature = values
        return self._parse(feature)[0]

    def _parse(self, given: Entry) -> list[Part]:
        if hasattr(given, "counts"):
            return [self._part_of(given)]
        if isinstance(given, str | bytes) or not np.iterable(given):
            raise ValueError(f"`values` must be a list. Received {given!r:.60}.")
        is_array = hasattr(given, "shape")  # Or a tensor, whose elements would be tensors too.
        values = [_plain(each) for each in (np.asarray(given) if is_array else given)]
        for each in values:
            if type(each) is not type(values[0]) or type(each) not in (str, int) or each == "":
                raise ValueError(
                    f'`values` must be all words or all integers, and "" stands for a missing '
                    f"word. Received {each!r:.60}."
                )
        if isinstance(given, set | frozenset):  # Their order differs from run to run.
            values.sort()
        if len(set(values)) < len(values) or len(values) > MAX_VALUES:
            raise ValueError(
                f"`values` must be different, and at most {MAX_VALUES:,}. Received "
                f"{len(values):,}, of which {len(set(values)):,} differ."
            )
        return [tuple(values)]

    def _spell(self, encoding: Categories) -> State:
        return list(encoding.values)

    def _define(self, parts: Sequence[Part]) -> list[Categories]:
        return [Categories(parts[0], self.dim, self.members)]

    def _set_parts(self, parts: Sequence[Part]) -> None:
        super()._set_parts(parts)
        self.supports_jit = self.indexed or not self.takes_words
        self._set_words(_Words(parts[0]))

    def _set_words(self, words: "_Words") -> None:
        self._words, self.lookup = words, None
        if self.takes_words and tensorflow_is_loaded():  # Only TensorFlow has tensors of text.
            rows = {key: row for key, row in words.rows.items() if isinstance(key, str)}
            self.lookup = tensors.lookup_table(list(rows), np.array([*rows.values()]), OTHER)

    def _as_tensor(self, value: host.Values, label: str) -> Array:
        return super()._as_tensor(host.gaps_as_words(value) if self.takes_words else value, label)

    def _prepare(self, x: Array) -> Array:
        if self.takes_words and tensors.is_text(x):
            if isinstance(x, np.ndarray):
                return self.positions(x)
            if self.lookup is None:  # TensorFlow was loaded after the layer was fitted.
                self._set_words(self._words)
            return self.lookup.lookup(x)  # type: ignore[union-attr]
        if self.takes_words and not self.indexed:
            raise ValueError(
                f"Layer {self.name!r} takes words, such as {[*self._words.values[:1]]}. Received "
                f'{tensors.type_name(x)}. A model needs `keras.Input(..., dtype="string")`.'
            )
        return x


@dataclasses.dataclass(frozen=True)
class _Words:
    values: tuple[str, ...] | tuple[int, ...]
    spellings: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def rows(self) -> dict[str | bytes, int]:
        """The row of each word and of each other spelling, as text and as bytes."""
        own = {"": MISSING} | {str(word): FIRST + at for at, word in enumerate(self.values)}
        spelled = {text: own[word] for text, word in self.spellings.items() if word in own}
        rows = spelled | own
        return {key: row for text, row in rows.items() for key in (text, text.encode())}


def _plain(value: Any) -> object:
    if isinstance(value, bytes | str):
        return value.decode() if isinstance(value, bytes) else str(value)
    whole = isinstance(value, numbers.Real | np.bool_) and float(value).is_integer()
    return int(value) if whole else value
