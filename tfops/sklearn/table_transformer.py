"""TableTransformer, which needs no TensorFlow."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from tfops import data, encodings, schema, vocab
from tfops.arguments import require_counts
from tfops.encodings import calendar
from tfops.encodings.edges import has_wide_tie, with_extremes
from tfops.schema import texts
from tfops.sklearn.inputs import Rows, TakesTables


class TableTransformer(TransformerMixin, TakesTables):
    """Turns a raw table into a float32 matrix, with no gaps, for any other estimator.

    A number gives its rank, the rank's square, a z-score and a flag for a missing value. A date
    gives its place in the span and in its cycles. A word or a tag gives a 1 in a column of its own,
    and free text the counts of its hashed words, scaled to a length of 1.

    >>> from tfops.sklearn import TableTransformer
    >>> homes = {"area": [50, 80, None], "city": ["Oslo", "Lima", "Oslo"]}
    >>> transformer = TableTransformer().fit(homes)
    >>> transformer.get_feature_names_out()[-3:].tolist()
    ['city_Oslo', 'city_Lima', 'city_(other)']
    >>> transformer.transform({"area": [60], "city": ["LIMA"]})[:, -3:].tolist()
    [[0.0, 1.0, 0.0]]

    Args:
        max_words: The commonest so many words or tags of a column get a column each. The rest
            share one with missing and unseen ones.
        text_width: The number of columns for a free text.
        exclude: Columns to leave out.
        read_options: Those of `data.read`, such as `{"kinds": {"zip": "word"}}`.
    """

    def __init__(
        self,
        *,
        max_words: int = 64,
        text_width: int = 1024,
        exclude: Sequence[str] = (),
        read_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.max_words, self.text_width = max_words, text_width
        self.exclude, self.read_options = exclude, read_options

    def fit(self, X: Rows, y: object = None) -> Self:
        """Settles how each column is read, and fits its encoding. `y` is not used."""
        require_counts(1, max_words=self.max_words, text_width=self.text_width)
        options = {**(self.read_options or {}), "exclude": self._excluded()}
        self.vocabulary_ = vocab.fit_table(self._table_to_fit(X), **options)
        self.encodings_ = {name: self._encoding(name) for name in self.vocabulary_.schema}
        return self

    def transform(self, X: Rows) -> np.ndarray:
        """The columns of each of X's columns, side by side."""
        table = self._table_to_predict(X)
        rules = self.vocabulary_.schema
        options = {**(self.read_options or {}), "kinds": rules, "columns": list(rules)}
        batches = data.read(table, **options)
        return np.vstack(
            [np.hstack([self._encode(n, batch[n]) for n in rules]) for batch in batches]
        )

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> np.ndarray:
        """Each input's name with the name of each of its columns, such as `city_Oslo`."""
        check_is_fitted(self)
        given = {}
        if input_features is not None and self._names is not None:
            if len(input_features) != len(self._names):
                raise ValueError("input_features should have length equal to number of features.")
            if hasattr(self, "feature_names_in_") and list(input_features) != self._names:
                raise ValueError("input_features is not equal to feature_names_in_.")
            given = dict(zip(self._names, input_features, strict=True))
        names = [f"{given.get(n, n)}_{own}" for n in self.encodings_ for own in self._own_names(n)]
        return np.array(names, object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _encoding(self, name: str) -> encodings.Encoding | None:
        """The encoding of a number, a date or a time of day. Other kinds need none."""
        entry = self.vocabulary_.entry(name)
        if isinstance(entry, vocab.Dates):
            ends = np.unique(with_extremes(entry.seconds, 1))
            return calendar.Calendar(ends, calendar.supported(np.ptp(ends), entry.resolution))
        if isinstance(entry, vocab.Feature):
            edges = entry.edges
        elif self.vocabulary_.schema[name].kind == schema.TIME:
            edges = np.linspace(0, calendar.DAY, 24 * 60 + 1)
        else:
            return None
        wide = has_wide_tie(edges)
        return encodings.Quantile(edges, with_sqrt=False, with_missing=True, round_edges=wide)

    def _own_names(self, name: str) -> Sequence[str]:
        rule, encoding = self.vocabulary_.schema[name], self.encodings_[name]
        if encoding:
            return encoding.names
        if rule.kind == schema.TEXT:
            return [f"hash{at}" for at in range(self.text_width)]
        return [*(rule.words or ())[: self.max_words], "(other)"]

    def _encode(self, name: str, values: np.ndarray) -> np.ndarray:
        kind, encoding = self.vocabulary_.schema[name].kind, self.encodings_[name]
        if values.ndim > 1 and kind not in (schema.TEXT, schema.TAGS):
            raise ValueError(f"Column {name!r} must have one value in each row. Received a vector.")
        if encoding:
            if values.dtype.kind == "M":
                values = values.view(np.int64)
            elif np.ma.is_masked(values):
                values = np.ma.filled(values.astype(np.float64), np.nan)
            return _evaluator(encoding, values.dtype)(np.ma.getdata(values)[:, None])
        names = self._own_names(name)
        counts = np.zeros((len(values), len(names)), np.float32)
        other = len(names) - 1
        if kind == schema.WORD:
            place = {word: at for at, word in enumerate(names[:other])}
            counts[np.arange(len(values)), [place.get(word, other) for word in values]] = 1
            return counts
        rows, ids = np.nonzero(values)[0], values[values != 0]
        if kind == schema.TAGS:
            places = ids - texts.FIRST_TAG
            counts[rows, np.where((places >= 0) & (places < other), places, other)] = 1
            return counts
        np.add.at(counts, (rows, ids % len(names)), 1)
        return counts / np.maximum(np.linalg.norm(counts, axis=1, keepdims=True), 1)


# Kept outside the transformer, which must pickle and must not change when it transforms.
@functools.lru_cache(1024)
def _evaluator(encoding: encodings.Encoding, dtype: np.dtype) -> Any:
    return encodings.fused((encoding,), dtype)
