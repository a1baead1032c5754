"""TableRegressor and TableClassifier. TensorFlow loads on the first `fit`."""

import collections
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from tfops.data import blocks, frames, sources
from tfops.schema import cells
from tfops.sklearn.inputs import Rows, TakesTables, is_path
from tfops.tabular.folds import FEWEST_TO_TEST
from tfops.tabular.table import Given, Table

if TYPE_CHECKING:
    from tfops.export import Report
    from tfops.layers import TableEncoder
    from tfops.tabular.targets import Head

_ROWS_A_PREDICTION = 8192
# Only a table of fewer rows than this is searched for repeated ones.
_MOST_TO_MERGE = 100

_ARGUMENTS = """
    Args:
        members: The number of networks. Each holds out a fold of its own, and together they stop at
            the step that does best on those folds.
        hidden: The width of each hidden layer. By default it follows the number of rows.
        max_steps: The length of a run that never stops gaining. It too follows the rows.
        group: A column whose groups each stay within one fold. It is no input.
        time: A column of dates or numbers. The latest fifth of the rows is then held out, and
            decides when to stop and whether to follow a trend beyond the training range. After
            that the model is trained again on all rows.
        exclude: Columns that are no inputs.
        read_options: Those of `data.read`, such as `{"kinds": {"zip": "word"}}`.
        random_state: Fixes the starting weights, the folds and the order of the rows.

    Attributes:
        model_: The Keras model, from raw inputs to the label's own units or classes.
        encoder_: Its `TableEncoder`.
        errors_: The errors of the "model" and of a "constant" on held-out rows. A table of fewer
            than 25 rows has none, since all its rows are needed for training.
    """


class _TableEstimator(TakesTables):
    _kind: str

    def __init__(
        self,
        *,
        members: int = 5,
        hidden: Sequence[int] | None = None,
        max_steps: int | None = None,
        group: str | None = None,
        time: str | None = None,
        exclude: Sequence[str] = (),
        read_options: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.members, self.hidden, self.max_steps = members, hidden, max_steps
        self.group, self.time, self.exclude = group, time, exclude
        self.read_options, self.random_state = read_options, random_state

    def fit(
        self,
        X: Rows,
        y: ArrayLike | str,
        sample_weight: ArrayLike | str | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Trains the model.

        Args:
            X: A frame, a dict of columns or a matrix, with raw values. It may also be a file, a
                folder or a glob, which is streamed and so may be larger than memory.
            y: The labels, or the name of their column in `X`.
            sample_weight: Each row's weight, or the name of their column.
            groups: Each row's group, in place of `group`.
        """
        if y is None:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        if groups is not None and self.group is not None:
            raise ValueError("Pass `groups` to `fit` or `group` to the estimator. Received both.")
        source = self._table_to_fit(X)
        group = self.group if groups is None else groups
        given = {"label": y, "weight": sample_weight, "group": group, "time": self.time}
        roles = {role: _checked(role, x, source) for role, x in given.items() if x is not None}
        exclude = self._excluded()
        name = y.name if isinstance(getattr(y, "name", None), str) else None  # type: ignore[union-attr]
        if name is not None and name not in exclude:
            _require_no_copy(source, name, np.asarray(roles["label"]))
        source, roles = _merged_if_tiny(source, roles)

        from tfops.tabular import fitting

        head: Head | str = self._kind
        if isinstance(labels := roles["label"], np.ndarray):
            head, roles["label"] = self._head(labels, name)
        fit = fitting.fit(
            Table(source, roles, exclude, dict(self.read_options or {})),
            head,
            members=self.members,
            hidden=self.hidden,
            steps=self.max_steps,
            seed=int(check_random_state(self.random_state).randint(2**30)),
        )
        self.model_, self.errors_ = fit.model, fit.errors()
        if isinstance(y, str) and fit.targets.has_classes:
            self.classes_ = np.array(fit.targets.head.classes)
        return self

    @property
    def encoder_(self) -> "TableEncoder":
        from tfops.layers import TableEncoder

        return next(layer for layer in self.model_.layers if isinstance(layer, TableEncoder))

    def export(self, directory: str | os.PathLike[str], **options: Any) -> "Report | None":
        """Writes every form of `model_` and checks them. `options` are those of `export.save`."""
        check_is_fitted(self)
        from tfops import export

        return export.save(self.model_, directory, **options)

    def _head(self, labels: np.ndarray, name: str | None) -> "tuple[Head, np.ndarray]":
        """The head for these labels, and the labels as `Table` takes them."""
        raise NotImplementedError

    def _outputs(self, X: Rows) -> np.ndarray:
        from tfops.layers.backend.tensors import as_tensor

        table = self._table_to_predict(X)
        outputs = [
            self.model_({name: as_tensor(x) for name, x in batch.items()})
            for batch in blocks.batches([self.encoder_.arrays(table)], _ROWS_A_PREDICTION)
        ]
        return np.concatenate(outputs)


class TableRegressor(RegressorMixin, _TableEstimator):
    __doc__ = (
        """Predicts a number from a raw table, with an ensemble of networks that stops by itself.

    >>> from tfops.sklearn import TableRegressor
    >>> homes = {"area": [40, 80, 120] * 10, "city": ["Oslo", "Lima"] * 15}
    >>> prices = [2000 * area for area in homes["area"]]
    >>> regressor = TableRegressor(random_state=0).fit(homes, prices)
    >>> regressor.predict({"area": [80], "city": ["Lima"]}).round(-4).tolist()
    [160000.0]
    """
        + _ARGUMENTS
    )
    _kind = "number"

    def predict(self, X: Rows) -> np.ndarray:
        """The estimate of the label's mean for each row, in the label's own units."""
        return self._outputs(X)[:, 0]

    def _head(self, labels: np.ndarray, name: str | None) -> "tuple[Head, np.ndarray]":
        from tfops.layers import NumberHead

        labels = check_array(labels, ensure_2d=False, dtype=np.float64, input_name="y")
        if labels.min() == labels.max():
            rows = "1 sample" if len(labels) == 1 else "every row"
            raise ValueError(f"y is {labels[0]:g} in {rows}, so there is nothing to learn.")
        return NumberHead(labels.mean(), labels.std(), label=name, takes="scores"), labels


class TableClassifier(ClassifierMixin, _TableEstimator):
    __doc__ = (
        """Predicts a class from a raw table, with an ensemble of networks that stops by itself.

    >>> from tfops.sklearn import TableClassifier
    >>> homes = {"area": [40, 80, 120] * 10, "city": ["Oslo", "Lima"] * 15}
    >>> kinds = ["flat", "flat", "house"] * 10
    >>> classifier = TableClassifier(random_state=0).fit(homes, kinds)
    >>> classifier.predict({"area": [120], "city": ["Lima"]}).tolist()
    ['house']
    """
        + _ARGUMENTS
    )
    _kind = "classes"

    def predict_proba(self, X: Rows) -> np.ndarray:
        """Each row's probability of each of `classes_`."""
        return self._outputs(X)

    def predict(self, X: Rows) -> np.ndarray:
        """Each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _head(self, labels: np.ndarray, name: str | None) -> "tuple[Head, np.ndarray]":
        from tfops.layers import ClassHead

        gaps = [at for at, x in enumerate(labels.tolist()) if cells.builtin(x) in (None, "")]
        if gaps:
            raise ValueError(f"Input y contains NaN or another missing value, in row {gaps[0]}.")
        check_classification_targets(labels)
        self.classes_, positions = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has one class, {labels[0]!r}, so there is nothing to learn.")
        return ClassHead(self.classes_.tolist(), label=name, takes="probabilities"), positions


def _checked(role: str, given: ArrayLike | str, source: sources.Sources) -> Given:
    """A column's name, or an array with one value for each row."""
    if isinstance(given, str):
        return given
    if is_path(source):
        raise ValueError(f"With files as X, the {role} must be the name of a column.")
    if frames.is_pandas(given):
        # scikit-learn would make floats of pandas' own booleans and integers.
        given = given.infer_objects().to_numpy()  # type: ignore[union-attr]
    values = column_or_1d(given, warn=True)
    rows = len(frames.named_columns(source)[0][1])
    if len(values) != rows:
        raise ValueError(f"X has {rows:,} rows, and the {role} has {len(values):,} values.")
    return values


def _require_no_copy(source: sources.Sources, name: str, labels: np.ndarray) -> None:
    """Refuses an input that has both the name and the values of the label."""
    column = dict(frames.named_columns(source)).get(name)
    if column is None:
        return
    pairs = zip(frames.as_array(column).tolist(), labels.tolist(), strict=True)
    if all(cells.builtin(cell) == cells.builtin(label) for cell, label in pairs):
        raise ValueError(
            f"X holds the label {name!r}, which would give the answer away. Drop that column, or "
            f"pass y={name!r}."
        )


def _merged_if_tiny(
    source: sources.Sources, roles: dict[str, Given]
) -> tuple[sources.Sources, dict[str, Given]]:
    """A table that is too small for folds, with each different row once, in sorted order.

    It is trained on as one batch, so a weight of 2 then means just what a repeated row does.
    """
    labels = roles["label"]
    weights = roles.get("weight", np.ones(np.size(labels)))
    if isinstance(labels, str) or isinstance(weights, str) or len(labels) >= _MOST_TO_MERGE:
        return source, roles
    if roles.keys() - {"label", "weight"} or weights.dtype.kind not in "biuf":
        return source, roles
    columns = {name: frames.as_array(x) for name, x in frames.named_columns(source)}
    cells_by_column = [x.tolist() for x in (*columns.values(), labels)]
    keys = [repr(row) for row in zip(*cells_by_column, strict=True)]
    totals: dict[str, float] = collections.defaultdict(float)
    for key, weight in zip(keys, weights.tolist(), strict=True):
        totals[key] += weight
    kept = sorted(key for key, total in totals.items() if total)
    if not 0 < len(kept) < FEWEST_TO_TEST or not (weights >= 0).all():
        return source, roles
    rows = [keys.index(key) for key in kept]
    merged = {"label": labels[rows], "weight": np.array([totals[key] for key in kept])}
    return {name: x[rows] for name, x in columns.items()}, dict(merged)
