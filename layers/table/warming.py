"""Adapts an encoder that has been built, so that it answers as before and can learn what is new.

Every weight keeps its meaning. A new word starts as an unseen one was, and a number beyond the old
range as the nearer end. Layers with no weights stay as they are, since the weights of the layers
after them depend on their columns.
"""

import dataclasses
import gc
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import cast

import numpy as np

from tfops import schema, vocab
from tfops.encodings import Encoding, Rows
from tfops.encodings.bins import Bins
from tfops.encodings.category import OTHER
from tfops.encodings.edges import with_extremes
from tfops.layers.backend import variables
from tfops.layers.backend.framework import IS_LEGACY_KERAS, NOT_TENSORFLOW, keras
from tfops.layers.bag import Bag
from tfops.layers.base.exact import ExactLayer, layers_in
from tfops.layers.category import MAX_VALUES, Category
from tfops.layers.fused.embeddings import EmbeddingTable, Learned
from tfops.layers.learned_bins import MAX_BINS, LearnedBins
from tfops.layers.table import choices, report
from tfops.layers.table.choices import Layer
from tfops.layers.table.columns import Column
from tfops.schema import texts

# One `adapt` adds at most this many bins beyond either end of a number's range.
_MOST_NEW_BINS = 8

Shape = tuple[int, ...]
# For each old and new shape of a weight that grew, what makes the new array from the old.
Growths = dict[tuple[Shape, Shape], Callable[[np.ndarray], np.ndarray]]


def check_kinds(rules: schema.Schema, asked: object) -> None:
    """Refuses a kind that differs from the one that the model was built for."""
    for name, kind in asked.items() if isinstance(asked, Mapping) else ():
        wanted = schema.NUMBER if kind == "id" else getattr(kind, "kind", kind)
        if name in rules and wanted != rules[name].kind:
            raise ValueError(
                f"The encoder was built with {name!r} of the kind {rules[name].kind!r}. Received "
                f"{wanted!r}. Adapt a new encoder, and build the model from that."
            )


def extend(
    columns: Mapping[str, Column],
    layers: Mapping[str, Layer],
    fitted: vocab.Vocabulary,
    given: Sequence[Layer],
) -> tuple[dict[str, Column], dict[str, Layer]]:
    """The columns and layers with the new words and bins. The `given` layers stay as they are."""
    new_columns, new_layers, outer_edges = {}, dict(layers), {}
    for name, column in columns.items():
        rule, entry = fitted.schema[name], choices.entry_of(fitted, name)
        for feature in (name, *column.extras):
            layer = layers[feature]
            if any(layer is each for each in given):
                continue
            if isinstance(layer, Category):
                found = (
                    layer.fitted_to(entry).values
                    if layer.takes_words
                    else rule.ids[: choices.MOST_IDS]
                )
                new_layers[feature] = with_new_values(name, layer, found or ())
            elif isinstance(layer, LearnedBins) and isinstance(entry, vocab.Feature):
                outer_edges[feature] = [*layer.outer_edges, *edges_beyond(layer, entry)]
        why = report.why(name, rule, entry, new_layers[name])
        new_columns[name] = dataclasses.replace(column, rule=rule, why=why)
    new_layers |= with_outer_edges({name: layers[name] for name in outer_edges}, outer_edges)
    return new_columns, new_layers


def with_new_values(name: str, layer: Category, found: Sequence[object]) -> Category:
    """The layer with a row for each value in `found` that it lacks, after the old rows."""
    old = layer.values or []
    known = set(old)
    new = [value for value in found if value not in known][: MAX_VALUES - len(old)]
    if new and not layer.dim:
        warnings.warn(
            f"Column {name!r} has the new words {new!r:.100}. They count as unseen, since one-hot "
            "columns for them would not fit the model. Give its Category a `dim`.",
            stacklevel=5,
        )
    if not (new and layer.dim):
        return layer
    return Category.from_config({**layer.get_config(), "values": [*old, *new]})


def edges_beyond(layer: LearnedBins, entry: vocab.Feature) -> list[float]:
    """Some of the new data's edges outside the layer's range, the nearest first on each side."""
    knots, edges = layer.encodings()[0].knots, np.unique(with_extremes(entry, 48))
    added = []
    for beyond in edges[edges < knots[0]][::-1], edges[edges > knots[-1]]:
        step = -(-len(beyond) // _MOST_NEW_BINS) or 1
        added += beyond[::-step][::-1].tolist()  # The furthest is always kept.
    return added


def with_outer_edges(
    layers: Mapping[str, LearnedBins], outer_edges: Mapping[str, list[float]]
) -> dict[str, LearnedBins]:
    """All gain as many weights as the one that needs most, so they can still share one variable."""
    bins = {name: cast(Bins, layer.encodings()[0]) for name, layer in layers.items()}
    room = MAX_BINS - max((each.most_bins for each in bins.values()), default=0)
    # How many outer edges each has weights for.
    held = {name: each.most_bins - each.inner_bins for name, each in bins.items()}
    gain = min(max([0, *(len(outer_edges[name]) - held[name] for name in layers)]), room)
    return {
        name: LearnedBins.from_config(
            {
                **layer.get_config(),
                "num_quantiles": bins[name].most_bins + gain,
                "outer_edges": outer_edges[name][: held[name] + gain],
            }
        )
        for name, layer in layers.items()
    }


def grow(
    encoder: ExactLayer,
    columns: Mapping[str, Column],
    old: Mapping[str, Layer],
    new: Mapping[str, Layer],
) -> Growths:
    """Gives the encoder weights for the `new` layers, which start from what the `old` learned."""
    growths = grow_embeddings(encoder, old, new)
    for name, column in columns.items():
        if isinstance(bag := new[name], Bag):
            growths |= _grow_bag(bag, choices.bag_size(column.rule))
    return growths


def grow_embeddings(
    encoder: ExactLayer, old: Mapping[str, Layer], new: Mapping[str, Layer]
) -> Growths:
    embeddings = encoder._embeddings
    successor: dict[Encoding, Encoding] = {each: each for each in embeddings.of}
    for name, layer in old.items():
        if layer is not new[name]:
            successor.update(zip(layer.encodings(), new[name].encodings(), strict=True))

    def grown(learned: Mapping[Encoding, Learned]) -> dict[Encoding, Learned]:
        return {successor[each]: _grown(part, successor[each]) for each, part in learned.items()}

    before, tables = embeddings.read(), dict(embeddings.of)
    after = grown(before)
    if all(part.rows.shape == after[successor[each]].rows.shape for each, part in before.items()):
        return {}
    frozen = frozenset(successor[each] for each in embeddings.frozen)
    order = [each for layer in new.values() for each in getattr(layer, "encodings", tuple)()]
    held = set(successor.values())
    embeddings.rebuild(encoder, [each for each in order if each in held], frozen, after)

    def growth(table: EmbeddingTable, larger: EmbeddingTable) -> Callable[[np.ndarray], np.ndarray]:
        gates = np.zeros(len(table.encodings))
        return lambda rows: larger.join(grown(table.split(rows, gates)))[0]

    pairs = {(tables[each], embeddings.of[successor[each]]) for each in before}
    return {(table.shape, larger.shape): growth(table, larger) for table, larger in pairs}


def _grown(learned: Learned, encoding: Encoding) -> Learned:
    rows = cast(Rows, encoding.rows)
    if rows.basis is None:
        return learned._replace(rows=_with_copies(learned.rows, OTHER, rows.count))
    gain = rows.basis.shape[1] - learned.rows.shape[1]
    return learned._replace(rows=np.pad(learned.rows, [(0, 0), (0, gain), (0, 0)]))


def _with_copies(rows: np.ndarray, row: int, count: int) -> np.ndarray:
    """`rows`, filled up to `count` with copies of one of them."""
    return np.concatenate([rows, rows[[row] * (count - len(rows))]])


def _grow_bag(bag: Bag, size: int) -> Growths:
    """Gives a bag of tags a row for each new tag."""
    if size <= (bag.size or 0):
        return {}
    before, bag.size = bag.rows.numpy(), size
    with variables.replacing(bag, [bag.rows]):
        bag.build(None)

    def growth(rows: np.ndarray) -> np.ndarray:
        return _with_copies(rows, texts.UNSEEN_TAG, size)

    bag.rows.assign(growth(before))
    return {(before.shape, tuple(bag.rows.shape)): growth}


def update_models(encoder: ExactLayer, growths: Growths) -> None:
    """Lets each model that holds the encoder train on, with what its optimizer has learned.

    A layer is not told which models hold it, and one that was just loaded has never called it. So
    the models are looked for among all objects.
    """
    models = [each for each in gc.get_objects() if issubclass(type(each), keras.Model)]
    keras_has_traced = False
    for model in models:
        if any(layer is encoder for layer in layers_in(model)):
            steps = ("train_function", "test_function", "predict_function")
            keras_has_traced |= any(getattr(model, step, None) for step in steps)
            model.train_function = model.test_function = model.predict_function = None
            optimizer = getattr(model, "optimizer", None)
            if IS_LEGACY_KERAS:  # There the wrapper for mixed precision holds no weight's state.
                optimizer = getattr(optimizer, "inner_optimizer", optimizer)
            if growths and _is_built(optimizer):
                _rebuild(optimizer, model, growths)
    # Keras' old graphs linger, and cannot be told from the user's own.
    if keras_has_traced:
        encoder._traces.graphs.clear()
    elif encoder._traces.graphs and not NOT_TENSORFLOW:
        warnings.warn(
            f"Layer {encoder.name!r} was traced before this `adapt`. Keras' own methods follow it, "
            "but each `tf.function` of yours that uses the layer must be made again.",
            RuntimeWarning,
            stacklevel=4,
        )


def _rebuild(optimizer: keras.optimizers.Optimizer, model: keras.Model, growths: Growths) -> None:
    """An optimizer is bound to the variables that it was built for, so it is made anew."""
    fresh = type(optimizer).from_config(optimizer.get_config())
    fresh.build(model.trainable_variables)
    if len(fresh.variables) == len(optimizer.variables):
        for old, new in zip(optimizer.variables, fresh.variables, strict=True):
            shapes = tuple(old.shape), tuple(new.shape)
            if shapes[0] == shapes[1]:
                new.assign(old.numpy())
            elif shapes in growths:
                new.assign(growths[shapes](old.numpy()))
    # The user may hold the optimizer too, so the same object takes the new state.
    vars(optimizer).clear()
    vars(optimizer).update(vars(fresh))


def _is_built(optimizer: object) -> bool:
    """Legacy Keras keeps this private. Its oldest optimizers never are, and take any variable."""
    return bool(getattr(optimizer, "built", None) or getattr(optimizer, "_built", None))
