"""What each column does in a trained model: its importance, its effect, and whether it leaks."""

import collections
import dataclasses
import re

import numpy as np

from tfops import schema, vocab
from tfops.data import blocks
from tfops.layers.table.labels import is_known
from tfops.layers.table.report import Entry
from tfops.tabular import folds
from tfops.tabular.fitting import Fit
from tfops.tabular.training import Network, Progress

# Each column is shuffled in this many rows, or in fewer if the table is wide.
_MOST_ROWS, _FEWEST_ROWS, _CELLS = 4000, 200, 100_000
_ROWS_FOR_AN_EFFECT, _POINTS, _WORDS_SHOWN, _WORDS_TRIED = 100, 21, 10, 100
MOST_EFFECTS = 60
# A column leaks if rows that are neighbours in it differ in the label this little, against chance.
_LEAK = 0.01


@dataclasses.dataclass(frozen=True)
class Column:
    """One input.

    Attributes:
        importance: The rise of the loss on held-out rows when the column is shuffled, as a share
            of the constant's loss.
        values: Some of the column's values, or None if its effect was not measured.
        effect: The mean prediction, as [values, outputs], when every row is given each value.
    """

    name: str
    kind: str
    importance: float
    leaks: bool
    values: np.ndarray | None = None
    effect: np.ndarray | None = None


def explain(fit: Fit, progress: Progress = lambda share, detail: None) -> list[Column]:
    """Every input, the most important first. A model with no test is judged by its own rows."""
    targets = fit.targets
    rules = fit.network.encoder.schema
    random = np.random.default_rng(0)
    tested = fit.test.network if fit.test else fit.network
    rows = fit.test.rows if fit.test else np.flatnonzero(targets.weights)
    most = np.clip(_CELLS // len(rules), _FEWEST_ROWS, _MOST_ROWS)
    rows = np.sort(random.permutation(rows)[:most])
    held = fit.test.folds[rows] if fit.test else np.full(len(rows), folds.EVERY_MEMBER)
    sample = targets.table.sample(rules, rows)
    order = random.permutation(len(rows))

    def loss(batch: blocks.Batch) -> float:
        return targets.loss(rows, _predict(tested, batch, held))

    whole = loss(sample)
    constant = targets.loss(rows, targets.constant(rows)) or 1
    columns: list[Column] = []
    for name, rule in rules.items():
        progress(len(columns) / len(rules), name)
        rise = loss({**sample, name: sample[name][order]}) - whole
        leaks = _leaks(sample[name][order], targets.values[rows][order], targets.has_classes)
        columns.append(Column(name, rule.kind, rise / constant, leaks))
    columns.sort(key=lambda column: -column.importance)
    some = blocks.take(sample, order[:_ROWS_FOR_AN_EFFECT])
    shown = [_with_effect(each, fit, sample, some) for each in columns[:MOST_EFFECTS]]
    return shown + columns[MOST_EFFECTS:]


def _predict(network: Network, batch: blocks.Batch, held: np.ndarray) -> np.ndarray:
    positions = network.encoder.positions(network.encoder.arrays(batch))
    return network.predict(np.asarray(positions), held)


def _leaks(values: np.ndarray, labels: np.ndarray, are_classes: bool) -> bool:
    """Whether a row's label is all but given by its neighbours' in the order of this column."""
    if values.ndim > 1 or len(values) < folds.FEWEST_TO_TEST:
        return False
    # Whether a value is missing may be what gives the label away, so gaps sort together.
    labels = labels[np.ma.argsort(values, kind="stable")]
    if are_classes:
        shares = np.bincount(labels.astype(int)) / len(labels)
        # Between two classes there is always one change.
        changes = (labels[1:] != labels[:-1]).sum() - (np.count_nonzero(shares) - 1)
        return bool(changes < _LEAK * len(labels) * (1 - shares @ shares))
    ranks = np.sort(labels).searchsorted(labels).astype(float)
    return bool(np.mean(np.diff(ranks) ** 2) < _LEAK * 2 * ranks.var())


def _with_effect(column: Column, fit: Fit, sample: blocks.Batch, some: blocks.Batch) -> Column:
    name = column.name
    rule = fit.vocabulary.schema[column.name]
    head = fit.targets.head
    values = _values_to_try(rule, fit.vocabulary.entry(name), sample[name])
    if not len(values):
        return column
    rows = blocks.size(some)
    batch = blocks.take(some, np.tile(np.arange(rows), len(values)))
    batch[name] = rule.apply(values, name).repeat(rows, axis=0)
    scores = _predict(fit.network, batch, np.full(len(batch[name]), folds.EVERY_MEMBER))
    predicted = np.asarray(head(scores.astype(np.float32)))
    effect = predicted.reshape(len(values), rows, -1).mean(axis=1)
    if rule.kind == schema.TEXT:
        # The words that move the prediction most, each way.
        order = np.argsort(-effect[:, -1])
        if len(order) > _WORDS_SHOWN:
            order = np.r_[order[: _WORDS_SHOWN // 2], order[-_WORDS_SHOWN // 2 :]]
        values, effect = values[order], effect[order]
    return dataclasses.replace(column, values=values, effect=effect)


def _values_to_try(rule: schema.Rule, entry: Entry, seen: np.ndarray) -> np.ndarray:
    if rule.kind == schema.TEXT and isinstance(entry, vocab.Words):
        words = collections.Counter(re.findall(r"\w{3,}", " ".join(entry.values).lower()))
        return np.array([word for word, _ in words.most_common(_WORDS_TRIED)], object)
    if rule.kind in (schema.WORD, schema.TAGS):
        return np.array((rule.words or ())[:_WORDS_SHOWN], object)
    if seen.ndim > 1:
        return np.array([])
    known = np.sort(np.ma.getdata(seen)[is_known(seen)])
    known = known[np.isfinite(known)]
    places = np.linspace(0.01, 0.99, _POINTS) * len(known)
    return np.unique(known[places.astype(int)]) if len(known) else known
