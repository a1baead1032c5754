"""Reads the training rows of a TableEncoder, and gives each column its input and its layers."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from tfops import schema, vocab
from tfops.data import sources
from tfops.layers.backend.framework import Layer, Layers
from tfops.layers.bag import Bag
from tfops.layers.base.column import ColumnLayer
from tfops.layers.category import Category
from tfops.layers.fitting import encoder_fit, warming
from tfops.layers.learned_bins import LearnedBins
from tfops.layers.table import choices, report
from tfops.layers.table.choices import Chooser
from tfops.layers.table.columns import Column
from tfops.layers.table.known import Table
from tfops.layers.table.reading import Kind, Source

_USUAL_QUANTILES = 1000


def kinds_to_fit(table: Table, chooser: Chooser, opened: Source, asked: object) -> dict[str, Kind]:
    """The inputs that the given vocabulary lacks, with the kind of each if that is settled."""
    asked = asked if isinstance(asked, Mapping) else {}
    given = [name for name in table.given.schema if not table.leaves_out(name)]
    left_out = [name for name in table.left_out if name not in table.given.schema]
    opened.require(left_out, "is in `exclude` (--exclude)")
    opened.require(chooser.ops, "is in `ops`")
    opened.require(asked, "is in `kinds` (--kind)")
    opened.require(table.trend, "is in `trend`")
    opened.require(given, "is in the vocabulary and not in `exclude`")
    # The user's spelling of a name wins over the table's.
    named: dict[str, Kind] = dict.fromkeys(table.trend)
    named |= {name: choices.kind_for(layer) for name, layer in chooser.ops.items()} | dict(asked)
    taken = {name.casefold() for name in (*named, *given)}
    kinds = dict.fromkeys(name for name in opened.names if name.casefold() not in taken) | named
    return {n: kind for n, kind in kinds.items() if n not in given and not table.leaves_out(n)}


def fit(
    source: sources.Sources,
    opened: Source,
    kinds: Mapping[str, Kind],
    default: ColumnLayer,
    options: Mapping[str, Any],
) -> vocab.Vocabulary:
    """The vocabulary of these columns, with the edges that `default` needs."""
    if not kinds:
        return vocab.Vocabulary({})
    # LearnedBins picks its few edges from the usual vocabulary.
    is_special = _has_own_settings(default) and not isinstance(default, LearnedBins)
    wanted = {name.casefold() for name in kinds}
    reading = {
        **options,
        "exclude": [name for name in opened.names if name.casefold() not in wanted],
        "kinds": {name: kind for name, kind in kinds.items() if kind},
        "notice": opened.options.notice,
    }
    try:
        return vocab.fit_table(
            source,
            default.num_quantiles if is_special else _USUAL_QUANTILES,
            distinct=getattr(default, "distinct", False),
            **reading,
        )
    except sources.NoUsableColumn:
        # A given vocabulary may lack only the columns that hold no values.
        return vocab.Vocabulary({})


def choose_all(
    chooser: Chooser, fitted: vocab.Vocabulary, opened: Source | None, fresh: Mapping[str, Kind]
) -> tuple[dict[str, Column], dict[str, Layer]]:
    """Each column's input, and each feature's fitted layer. `fresh` were fitted from `opened`."""
    shapes: dict[str, tuple[int, ...]] = {}
    ready: Layers = {}
    if opened:
        first = next(opened.read(fitted.schema))
        shapes = {name: values.shape[1:] for name, values in first.batch.items()}
        ready = _fit_apart(chooser, fitted.schema, opened, fresh)
    columns: dict[str, Column] = {}
    layers: dict[str, Layer] = {}
    for name in fitted.schema:
        columns[name], own = chooser.choose(name, fitted, shapes.get(name, ()), ready.get(name))
        layers |= own
    return columns, layers


def check_kinds(rules: schema.Schema, asked: object) -> None:
    """Refuses a kind that differs from the one that the model was built for."""
    if not isinstance(asked, Mapping):
        return
    for name, kind in asked.items():
        wanted = schema.NUMBER if kind == "id" else getattr(kind, "kind", kind)
        if name in rules and wanted != rules[name].kind:
            raise ValueError(
                f"The encoder was built with {name!r} of the kind {rules[name].kind!r}. Received "
                f"{wanted!r}. Adapt a new encoder, and build the model from that."
            )


def extend_all(
    columns: Mapping[str, Column], layers: Layers, fitted: vocab.Vocabulary, ops: Layers
) -> tuple[dict[str, Column], dict[str, Layer]]:
    """The columns and layers with the new words and bins. Those given in `ops` stay as they are."""
    entries = {name: choices.entry_of(fitted, name) for name in columns}
    found: dict[str, object] = {}
    for name, column in columns.items():
        for feature in (name, *column.extras):
            layer = layers[feature]
            ids = fitted.schema[name].ids[: choices.MOST_IDS]
            if isinstance(layer, Category) and layer is not ops.get(feature):
                found[feature] = layer.fitted_to(entries[name] if layer.takes_words else ids)
            elif isinstance(entries[name], vocab.Feature) and layer is not ops.get(feature):
                found[feature] = entries[name]
    new_columns = {}
    new_layers = warming.extended(layers, found)
    for name, column in columns.items():
        why = report.why(name, fitted.schema[name], entries[name], new_layers[name])
        new_columns[name] = dataclasses.replace(column, rule=fitted.schema[name], why=why)
    return new_columns, new_layers


def _fit_apart(
    chooser: Chooser, rules: schema.Schema, opened: Source, fresh: Mapping[str, Kind]
) -> Layers:
    """A layer with other settings than the fit's, or one of Keras', needs a pass of its own."""
    apart = {
        name: chooser.for_members(layer)
        for name, layer in chooser.ops.items()
        if not isinstance(layer, ColumnLayer | Bag) or (name in fresh and _has_own_settings(layer))
    }
    if not apart:
        return {}
    # A StringLookup that has learnt the missing word "" does not load again.
    batches = (
        {name: x[x != ""] if x.dtype == object else x for name, x in chunk.batch.items()}
        for chunk in opened.read(rules.select(apart))
    )
    return encoder_fit.from_data(batches, apart, chooser.default, 1)[0]


def _has_own_settings(layer: Layer) -> bool:
    if not encoder_fit.is_blank(layer) or layer.reads != schema.NUMBER:
        return False
    return (layer.num_quantiles, layer.distinct) != (_USUAL_QUANTILES, False)
