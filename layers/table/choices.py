"""Chooses each column's layers and input type from what the data holds."""

import dataclasses
import warnings
from collections.abc import Collection

import numpy as np

from tfops import schema, vocab
from tfops.encodings import Table, scale
from tfops.encodings.calendar import DAY, waves
from tfops.encodings.table import flag, through
from tfops.layers.backend import precision
from tfops.layers.backend.framework import Layer, Layers, keras
from tfops.layers.bag import Bag
from tfops.layers.base.column import ColumnLayer
from tfops.layers.calendar import Calendar
from tfops.layers.category import Category
from tfops.layers.fitting import encoder_fit
from tfops.layers.learned_bins import LearnedBins
from tfops.layers.table import report
from tfops.layers.table.columns import Column
from tfops.layers.table.report import Entry
from tfops.layers.tabulated import Tabulated
from tfops.schema import texts

# The entries to which a layer can be fitted, by the kind that it reads.
_ENTRIES_FOR = {
    schema.NUMBER: (vocab.Feature,),
    schema.WORD: (vocab.Words, vocab.Feature),
    schema.DATE: (vocab.Dates,),
}
_LISTS = (schema.TEXT, schema.TAGS)
MOST_IDS = 10_000
# A trend goes on for this many times the training range beyond either end, and is then level.
_TREND_REACH = 1
# A number's range, for its trend, leaves out this share of its values at either end.
_WILD_SHARE = 0.01


def kind_for(layer: Layer) -> str | schema.Rule | None:
    """The kind as which a column must be read for `layer`, or None if the data decides."""
    if isinstance(layer, Bag):
        return schema.TEXT if layer.normalize else schema.TAGS
    if isinstance(layer, Category) and layer.is_fitted:
        if not layer.takes_words:
            return schema.NUMBER
        return schema.Rule(schema.WORD, words=tuple(layer.values or ()))
    if isinstance(layer, ColumnLayer):
        return getattr(layer, "reads", schema.NUMBER)
    takes_text = keras.layers.StringLookup | keras.layers.TextVectorization
    return schema.WORD if isinstance(layer, takes_text) else None


def entry_of(fitted: vocab.Vocabulary, name: str) -> Entry:
    """A column's entry. A vocabulary counts times of day as words, and here they are seconds."""
    entry, rule = fitted.entry(name), fitted.schema[name]
    if rule.kind != schema.TIME or not isinstance(entry, vocab.Words):
        return entry
    seconds = rule.apply(list(entry.values), name).astype(np.float64)
    counts = entry.counts[~np.isnan(seconds)]
    seconds = seconds[~np.isnan(seconds)]
    order = np.argsort(seconds)
    ranks = np.arange(1, 1000) / 1000 * counts.sum()
    return vocab.Feature(
        seconds[order][counts[order].cumsum().searchsorted(ranks)],
        count=entry.count,
        missing=entry.missing,
        min=float(seconds.min()),
        max=float(seconds.max()),
        distinct=len(np.unique(seconds)),
    )


def bag_size(rule: schema.Rule) -> int:
    return rule.buckets if rule.kind == schema.TEXT else texts.FIRST_TAG + len(rule.words or ())


def form_of(rule: schema.Rule) -> tuple[object, ...]:
    """What of a rule the shapes of a model's inputs and weights depend on."""
    if rule.kind in _LISTS:
        return rule.kind, rule.length, bag_size(rule)
    return (rule.kind,)


@dataclasses.dataclass(frozen=True)
class Chooser:
    """The choices that the user has made, by the names of TableEncoder's arguments."""

    ops: Layers
    default: ColumnLayer
    members: int
    trend: Collection[str]

    def choose(
        self, name: str, fitted: vocab.Vocabulary, shape: tuple[int, ...], ready: Layer | None
    ) -> tuple[Column, dict[str, Layer]]:
        """A column's input, and the fitted layer of each feature that is made from it.

        `ready` is the column's own layer, if that has been fitted already.
        """
        rule, entry = fitted.schema[name], entry_of(fitted, name)
        layers = {name: self._own_layer(name, rule, entry) if ready is None else ready}
        for role, layer in self._extra_layers(name, rule, entry).items():
            feature = f"{name} ({role})"
            while feature in fitted.schema:
                feature += "_"
            layers[feature] = layer
        if rule.kind in _LISTS:
            shape = (rule.length,)
        dtype = _input_type(rule, entry, list(layers.values()))
        why = report.why(name, rule, entry, layers[name])
        return Column(rule, dtype, shape, why, tuple(layers)[1:]), layers

    def for_members(self, layer: Layer) -> Layer:
        """`layer`, but a template with weights has them for each member."""
        is_learned = isinstance(layer, Category | LearnedBins) and layer.dim
        if self.members == 1 or not (is_learned and encoder_fit.is_blank(layer)):
            return layer
        return layer.copy_with(members=self.members)

    def _own_layer(self, name: str, rule: schema.Rule, entry: Entry) -> Layer:
        """The fitted layer of the feature that has the column's own name."""
        layer = self.ops.get(name)
        if layer is None:
            if message := report.warning(name, rule, entry):
                warnings.warn(message, report.IdWarning, stacklevel=5)
            layer = self._usual_layer(name, rule, entry)
        is_list = rule.kind in _LISTS
        if isinstance(layer, Bag) and is_list and not layer.built:
            layer.size, layer.members = bag_size(rule), self.members
        if is_list and isinstance(layer, ColumnLayer):
            raise _mismatch(name, rule, layer)
        if not encoder_fit.is_blank(layer):
            return layer
        if not isinstance(entry, _ENTRIES_FOR[layer.reads]):
            raise _mismatch(name, rule, layer)
        return encoder_fit.fitted(name, self.for_members(layer), entry, adapted=True)

    def _usual_layer(self, name: str, rule: schema.Rule, entry: Entry) -> Layer:
        if rule.kind == schema.TEXT:
            return Bag(dim=4)
        if rule.kind == schema.TAGS:
            return Bag(dim=8, normalize=False)
        if isinstance(entry, vocab.Words):
            # Words that occur once teach the row for other words, which unseen ones will use.
            min_count = 2 if entry.count >= 1000 else 1
            return Category(dim=4, min_count=5 if report.doubt(name, rule, entry) else min_count)
        if isinstance(entry, vocab.Dates):
            # Bins are level beyond the range, and would take a share of a trend from its line.
            return Calendar(bins=0 if name in self.trend else 16)
        return _tabulated(flag()) if name in self.trend else self.default

    def _extra_layers(self, name: str, rule: schema.Rule, entry: Entry) -> dict[str, Layer]:
        layers: dict[str, Layer] = {}
        if name not in self.ops and rule.kind == schema.TIME:
            layers["clock"] = _tabulated(_clock())
        if name not in self.ops and rule.ids and isinstance(self.default, LearnedBins):
            layers["ID"] = Category(rule.ids[:MOST_IDS], dim=4, members=self.members)
        if name in self.trend:
            if isinstance(entry, vocab.Words):
                raise ValueError(
                    f"A column in `trend` must hold numbers or dates. Received {name!r}, which is "
                    f"of the kind {rule.kind!r}."
                )
            layers["trend"] = _tabulated(_trend(entry))
        return layers


def _mismatch(name: str, rule: schema.Rule, layer: Layer) -> ValueError:
    return ValueError(
        f"Column {name!r} is of the kind {rule.kind!r}, and {type(layer).__name__} takes "
        f"{getattr(layer, 'reads', schema.NUMBER)}s."
    )


def _tabulated(table: Table) -> Tabulated:
    return Tabulated.of_tables([[table.describe()]])


def _clock() -> Table:
    """Waves over the day, by which 23:59 lies beside 00:00."""
    turns = np.linspace(0, 1, 49)
    names, rows = waves("day", turns)
    return through(names, turns * DAY, rows)


def _trend(entry: vocab.Feature | vocab.Dates) -> Table:
    if isinstance(entry, vocab.Dates):
        low, high = report.ends(entry.seconds)
        return scale.trend(low, high, _TREND_REACH, least_is_missing=True)
    low, high = np.quantile(entry.edges, [_WILD_SHARE, 1 - _WILD_SHARE])
    return scale.trend(low, high, _TREND_REACH)


def _input_type(rule: schema.Rule, entry: Entry, layers: list[Layer]) -> str:
    if rule.kind in _LISTS:
        return "int32"
    if isinstance(entry, vocab.Words):
        return "int32" if getattr(layers[0], "indexed", False) else "string"
    if isinstance(entry, vocab.Dates):
        return "int32" if precision.is_narrow() else "int64"
    may_be_missing = entry.missing or rule.missing_numbers
    if not isinstance(layers[0], ColumnLayer) and entry.integer and not may_be_missing:
        return "int64"
    return "float64" if _needs_float64(entry, layers) else "float32"


def _needs_float64(entry: vocab.Feature, layers: list[Layer]) -> bool:
    """Whether float32, which every back end keeps, would merge values that must stay apart."""
    edges = np.unique(entry.edges)
    with np.errstate(over="ignore"):
        narrow = edges.astype(np.float32)
    if not np.isfinite(narrow).all() or len(np.unique(narrow)) < 0.9 * len(edges):
        return True
    ours = [layer for layer in layers if isinstance(layer, ColumnLayer)]
    if precision.is_narrow():  # There float64 is refused, so it is kept for real need.
        return any(layer.encodings()[0].confused_in(narrow.dtype) for layer in ours)
    return any(layer.needs_float64 for layer in ours)
