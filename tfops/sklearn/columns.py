"""The layers without weights as transformers. Each gives the float32 numbers of its layer."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from tfops import encodings, vocab
from tfops.arguments import require_choice
from tfops.encodings.edges import as_edges, has_wide_tie, with_extremes
from tfops.encodings.transform import OUTPUTS
from tfops.sklearn.inputs import Rows

_ROWS_A_BLOCK = 2048


class _Transformer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fits a vocabulary of X's columns, and applies the encodings that `_define` makes of it."""

    num_quantiles: int
    distinct: bool

    def _define(self, features: Sequence[vocab.Feature]) -> Sequence[encodings.Encoding]:
        raise NotImplementedError

    def fit(self, X: Rows, y: object = None) -> Self:
        """Finds each column's exact quantiles, from all rows. NaN is left out, and `y` unused."""
        X = validate_data(self, X, ensure_all_finite=False)
        names = [*getattr(self, "feature_names_in_", map("x{}".format, range(X.shape[1])))]
        for at in np.flatnonzero(~np.isfinite(X[0])):
            if not np.isfinite(X[:, at]).any():
                raise ValueError(f"Column {names[at]!r} must hold a finite number. Received none.")
        columns = dict(zip(names, _by_column(X), strict=True))
        self.vocabulary_ = vocab.fit(columns, self.num_quantiles, distinct=self.distinct)
        self.encodings_ = tuple(self._define([self.vocabulary_[name] for name in names]))
        return self

    def transform(self, X: Rows) -> np.ndarray:
        """The columns of each of X's columns, side by side, as float32."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, ensure_all_finite=False)
        return _fused(self.encodings_, X.dtype)(X)

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> np.ndarray:
        """Each input's name with the name of each of its columns, such as `area_bin0`."""
        pairs = zip(super().get_feature_names_out(input_features), self.encodings_, strict=True)
        return np.array([f"{name}_{own}" for name, each in pairs for own in each.names], object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class QuantileTransform(_Transformer):
    """Replaces each value by its rank, as scikit-learn's `QuantileTransformer` does.

    Unlike that, it fits on all rows, returns float32, and gives NaN the middle rank.

    >>> from tfops.sklearn import QuantileTransform
    >>> ranks = QuantileTransform(num_quantiles=2).fit([[0], [10], [1000]])
    >>> ranks.transform([[5], [505]]).tolist(), ranks.inverse_transform([[0.25]]).tolist()
    ([[0.25], [0.75]], [[5.0]])

    Args:
        num_quantiles, output, distinct: As in `layers.QuantileTransform`.
    """

    def __init__(
        self, num_quantiles: int = 1000, output: str = "uniform", *, distinct: bool = False
    ) -> None:
        self.num_quantiles = num_quantiles
        self.output = output
        self.distinct = distinct

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> np.ndarray:
        """The inputs' own names."""
        return OneToOneFeatureMixin.get_feature_names_out(self, input_features)

    def inverse_transform(self, X: Rows) -> np.ndarray:
        """The values that have the ranks `X`, within the range that was fitted."""
        check_is_fitted(self)
        X = check_array(X, ensure_all_finite=False)
        return _fused(self.inverses_, X.dtype)(X)

    def _define(self, features: Sequence[vocab.Feature]) -> Sequence[encodings.Encoding]:
        require_choice("output", self.output, OUTPUTS)
        forward = [encodings.Transform.of(each, self.output) for each in features]
        self.inverses_ = tuple(dataclasses.replace(each, inverse=True) for each in forward)
        return forward


class QuantileNormalize(_Transformer):
    """Gives each column four: its rank q among the quantiles, q², √q and a z-score.

    >>> from tfops.sklearn import QuantileNormalize
    >>> encoder = QuantileNormalize(num_quantiles=5).fit([[1], [2], [3], [4], [5], [6]])
    >>> encoder.get_feature_names_out(["x0"]).tolist(), encoder.transform([[2]])[:, :3].tolist()
    (['x0_q', 'x0_q2', 'x0_sqrt_q', 'x0_z'], [[0.25, 0.0625, 0.5]])

    Args:
        num_quantiles, with_sqrt, with_z_score, ties, with_missing, distinct: As in
            `layers.QuantileNormalize`.
    """

    def __init__(
        self,
        num_quantiles: int = 1000,
        *,
        with_sqrt: bool = True,
        with_z_score: bool = True,
        ties: str = "upper",
        with_missing: bool = False,
        distinct: bool = False,
    ) -> None:
        self.num_quantiles = num_quantiles
        self.distinct = distinct
        self.ties = ties
        self.with_sqrt = with_sqrt
        self.with_z_score = with_z_score
        self.with_missing = with_missing

    def _define(self, features: Sequence[vocab.Feature]) -> Sequence[encodings.Encoding]:
        require_choice("ties", self.ties, ("upper", "mid"))
        define = functools.partial(
            encodings.Quantile,
            with_sqrt=bool(self.with_sqrt),
            with_z_score=bool(self.with_z_score),
            with_missing=bool(self.with_missing),
            ties=self.ties,
            round_edges=any(has_wide_tie(each.edges) for each in features),
        )
        return [define(each.edges) for each in features]


class PiecewiseLinear(_Transformer):
    """Gives each bin a column: 0 below the bin, 1 above it, and a straight line across it.

    >>> from tfops.sklearn import PiecewiseLinear
    >>> PiecewiseLinear(num_quantiles=2).fit([[0], [10], [100]]).transform([[55]]).tolist()
    [[1.0, 0.5]]

    Args:
        num_quantiles, with_missing, distinct: As in `layers.PiecewiseLinear`.
    """

    def __init__(
        self, num_quantiles: int = 32, *, with_missing: bool = False, distinct: bool = False
    ) -> None:
        self.num_quantiles = num_quantiles
        self.with_missing = with_missing
        self.distinct = distinct

    def _define(self, features: Sequence[vocab.Feature]) -> Sequence[encodings.Encoding]:
        bounds = [as_edges(np.unique(with_extremes(each))) for each in features]
        return [encodings.Piecewise(edges, bool(self.with_missing)) for edges in bounds]


def _by_column(x: np.ndarray) -> np.ndarray:
    """`x.T` with each column in one piece. Copying in blocks that fit the cache is far faster."""
    if x.flags.f_contiguous:
        return x.T
    blocks = np.array_split(x.T, -(-len(x) // _ROWS_A_BLOCK), axis=1)
    return np.concatenate(blocks, axis=1, out=np.empty(x.shape[::-1], x.dtype))


# Kept outside the transformers, which must pickle and must not change when they transform.
@functools.lru_cache(16)
def _fused(each: tuple[encodings.Encoding, ...], dtype: np.dtype) -> Callable[..., np.ndarray]:
    return encodings.fused(each, dtype)
