"""Takes scikit-learn's `X` as a table whose columns have names."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from tfops.data import frames, sources

# A frame, a dict of columns, a list of records, a matrix, or the path of a table.
Rows = Any


class TakesTables(BaseEstimator):
    """A frame's columns are matched by name. A matrix's are in the order that `fit` saw."""

    exclude: Sequence[str]
    read_options: Mapping[str, Any] | None

    def _excluded(self) -> list[str]:
        if given := sorted({"columns", "exclude"}.intersection(self.read_options or ())):
            raise ValueError(
                f"To leave columns out, pass `exclude` to {type(self).__name__} itself. "
                f"Received {given[0]!r} in `read_options`."
            )
        return [self.exclude] if isinstance(self.exclude, str) else list(self.exclude)

    def _table_to_fit(self, X: Rows) -> sources.Sources:
        X = _records_as_columns(X)
        for stale in ("feature_names_in_", "n_features_in_"):
            if hasattr(self, stale):
                delattr(self, stale)
        if is_path(X):
            self._names: list[str] | None = None
            return X
        if _has_names(X):
            self._names = [name for name, _ in frames.named_columns(X)]
            self.n_features_in_ = len(self._names)
            if all(isinstance(name, str) for name in getattr(X, "column_names", None) or _keys(X)):
                self.feature_names_in_ = np.array(self._names, object)
            return X
        matrix = validate_data(self, _exact(X), dtype=None, ensure_all_finite=False)
        self._names = [f"x{at}" for at in range(matrix.shape[1])]
        return _columns(self._names, matrix)

    def _table_to_predict(self, X: Rows) -> sources.Sources:
        check_is_fitted(self)
        X = _records_as_columns(X)
        is_by_name = self._names is None or hasattr(self, "feature_names_in_")
        if is_path(X) or (is_by_name and _has_names(X)):
            return X
        if self._names is None:
            raise ValueError("This was fitted on files, so X must have names: pass a frame.")
        if _has_names(X):
            named = dict(frames.named_columns(X))
            if named.keys() >= set(self._names):
                return X
        matrix = check_array(_exact(X), dtype=None, ensure_all_finite=False)
        validate_data(self, X, reset=False, skip_check_array=True)
        return _columns(self._names, matrix)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def is_path(X: Rows) -> bool:
    first = X[0] if isinstance(X, list | tuple) and X else X
    return isinstance(first, str | os.PathLike)


def _records_as_columns(X: Rows) -> Rows:
    if not (isinstance(X, list) and X and all(isinstance(row, Mapping) for row in X)):
        return X
    for at, row in enumerate(X):
        if odd := row.keys() ^ X[0].keys():
            raise ValueError(
                f"Only one of records 0 and {at} has {odd.pop()!r}. A missing value is None."
            )
    return {name: [row[name] for row in X] for name in X[0]}


def _has_names(X: Rows) -> bool:
    """One of SciPy's sparse matrices is a dict too."""
    return frames.has_names(X) and not issparse(X)


def _keys(X: Rows) -> list[object]:
    return list(X if isinstance(X, Mapping) or not hasattr(X, "columns") else X.columns)


def _exact(X: Rows) -> Rows:
    """NumPy would spell every number of a list of rows as text, if one cell is text."""
    has_text = isinstance(X, list) and np.asarray(X).dtype.kind == "U"
    return np.array(X, object) if has_text else X


def _columns(names: list[str], matrix: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip(names, matrix.T, strict=True))
