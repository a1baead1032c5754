"""Adapts a layer that has been trained, so that it answers as before and can learn what is new.

Every weight keeps its meaning. A new word starts as an unseen one was, and a number beyond the old
range as the nearer end. Layers with no weights stay as they are, since the weights of the layers
after them depend on their columns.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tfops.encodings import Encoding
from tfops.encodings.category import OTHER
from tfops.encodings.edges import with_extremes
from tfops.layers.backend.framework import IS_LEGACY_KERAS, NOT_TENSORFLOW, Layer, Layers, keras
from tfops.layers.backend.tracing import holders_of, retrace
from tfops.layers.bag import Bag
from tfops.layers.base.exact import ExactLayer
from tfops.layers.base.fitted import Entry, FittedLayer
from tfops.layers.category import MAX_VALUES, Category
from tfops.layers.fused import embeddings
from tfops.layers.fused.embeddings import ByEncoding, EmbeddingTable, Learned
from tfops.layers.learned_bins import MAX_BINS, LearnedBins
from tfops.schema import texts

# One `adapt` adds at most this many bins beyond either end of a number's range.
_MOST_NEW_BINS = 8

Growth = Callable[[np.ndarray], np.ndarray]
# For each old and new shape of a weight that grew, what makes the new array from the old.
Growths = dict[tuple[tuple[int, ...], tuple[int, ...]], Growth]


def must_keep(layer: Layer, owner: ExactLayer) -> bool:
    """Whether trained weights depend on the rows of `layer`, which `owner` holds or is."""
    if not (isinstance(layer, Category | LearnedBins) and layer.is_fitted and owner.built):
        return False
    table = owner._embeddings.of.get(layer.encodings()[0])
    if table and table.weights and table.weights[1].numpy().any():  # The gates start at zero.
        return True
    would_have_moved = table and table.weights and layer.trainable and owner.trainable
    return not would_have_moved and (owner._calls.in_model or bool(owner._inbound_nodes))


def extend_layer(layer: FittedLayer, entries: Sequence[Entry]) -> None:
    """Extends a Category or LearnedBins that is in no encoder, in place."""
    if len(entries) != len(layer.encodings()):
        raise ValueError(
            f"Layer {layer.name!r} was trained on {len(layer.encodings())} columns. Received "
            f"{len(entries)}. Adapt a new layer, and build the model from that."
        )
    if len(entries) > 1:
        warnings.warn(
            f"Layer {layer.name!r} has been trained, so it keeps its edges. To take in a wider "
            "range, give each column a name in a FeatureEncoder.",
            stacklevel=4,
        )
        return
    old = {layer.name: layer}
    new = extended(old, {layer.name: layer.fitted_to(entries[0], adapted=True)})
    growths = grow(layer, old, new)
    twin = new[layer.name]
    layer.num_quantiles = twin.num_quantiles
    layer._fit.encodings = twin.encodings()
    layer._restore(twin._state())
    update_models(layer, growths)


def extended(old: Layers, found: Mapping[str, Entry | FittedLayer]) -> dict[str, Layer]:
    """The layers, with the new `values` of a Category and the new `edges` of LearnedBins."""
    layers, outer_edges = dict(old), {}
    for name, fit in found.items():
        layer = old[name]
        if isinstance(layer, Category):
            layers[name] = _with_new_values(name, layer, fit.values)
        elif isinstance(layer, LearnedBins):
            outer_edges[name] = [*layer.outer_edges, *_edges_beyond(layer, fit)]
    # All gain as many weights as the one that needs most, so they can still share one variable.
    bins = {name: old[name].encodings()[0] for name in outer_edges}
    room = MAX_BINS - max((each.most_bins for each in bins.values()), default=0)
    held = {name: each.most_bins - each.inner_bins for name, each in bins.items()}
    gain = min(max([0, *(len(outer_edges[name]) - held[name] for name in bins)]), room)
    for name, edges in outer_edges.items():
        size = bins[name].most_bins + gain
        kept = edges[: held[name] + gain]
        layers[name] = old[name].copy_with(num_quantiles=size, outer_edges=kept)
    return layers


def _with_new_values(name: str, layer: Category, found: Sequence[object]) -> Category:
    old = layer.values or []
    known = set(old)
    new = [value for value in found if value not in known][: MAX_VALUES - len(old)]
    if new and not layer.dim:
        warnings.warn(
            f"Column {name!r} has the new words {new!r:.100}. They count as unseen, since one-hot "
            "columns for them would not fit the model. Give its Category a `dim`.",
            stacklevel=5,
        )
    return layer.copy_with(values=[*old, *new]) if new and layer.dim else layer


def _edges_beyond(layer: LearnedBins, entry: Entry) -> list[float]:
    """Some of the new data's edges outside the layer's range, the nearest first on each side."""
    knots = layer.encodings()[0].knots
    edges = np.unique(with_extremes(entry, 48))
    added = []
    for beyond in edges[edges < knots[0]][::-1], edges[edges > knots[-1]]:
        step = -(-len(beyond) // _MOST_NEW_BINS) or 1
        added += beyond[::-step][::-1].tolist()  # The furthest is always kept.
    return added


def grow(encoder: ExactLayer, old: Layers, new: Layers) -> Growths:
    """Gives the encoder weights for the `new` layers, which start from what the `old` learned."""
    own = encoder._embeddings
    before, tables = own.read(), own.learned
    successor = {each: each for each in before}
    for name, layer in old.items():
        if layer is not new[name]:
            successor.update(zip(layer.encodings(), new[name].encodings(), strict=True))

    def grown(learned: ByEncoding) -> ByEncoding:
        return {successor[each]: _grown(part, successor[each]) for each, part in learned.items()}

    def growth(table: EmbeddingTable, larger: EmbeddingTable) -> Growth:
        gates = np.zeros(len(table.encodings))
        return lambda rows: larger.join(grown(table.split(rows, gates)))[0]

    after = grown(before)
    if all(part.rows.shape == after[successor[each]].rows.shape for each, part in before.items()):
        return {}
    own.rebuild(encoder, {successor[each] for each in own.frozen}, after)
    pairs = [(table, own.of[successor[table.encodings[0]]]) for table in tables]
    return {(table.shape, larger.shape): growth(table, larger) for table, larger in pairs}


def grow_bag(bag: Bag, size: int) -> Growths:
    """Gives a bag of tags a row for each new tag."""
    if size <= (bag.size or 0):
        return {}
    before, bag.size = bag.rows.numpy(), size
    with embeddings.replacing(bag, [bag.rows]):
        bag.build(None)

    def growth(rows: np.ndarray) -> np.ndarray:
        return _with_copies(rows, texts.UNSEEN_TAG, size)

    bag.rows.assign(growth(before))
    return {(before.shape, tuple(bag.rows.shape)): growth}


def _grown(learned: Learned, encoding: Encoding) -> Learned:
    rows = encoding.rows
    if rows is None or rows.spread is None:
        return learned
    if rows.basis is None:
        return learned._replace(rows=_with_copies(learned.rows, OTHER, rows.count))
    gain = rows.basis.shape[1] - learned.rows.shape[1]
    return learned._replace(rows=np.pad(learned.rows, [(0, 0), (0, gain), (0, 0)]))


def _with_copies(rows: np.ndarray, row: int, count: int) -> np.ndarray:
    """`rows`, filled up to `count` with copies of one of them."""
    return np.concatenate([rows, rows[[row] * (count - len(rows))]])


def update_models(encoder: ExactLayer, growths: Growths) -> None:
    """Lets each model that holds the encoder train on, with what its optimizer has learned."""
    keras_has_traced = False
    for model in holders_of(encoder, keras.Model):
        steps = ("train_function", "test_function", "predict_function")
        keras_has_traced |= any(getattr(model, step, None) for step in steps)
        retrace(model)
        optimizer = getattr(model, "optimizer", None)
        if IS_LEGACY_KERAS:  # There the wrapper for mixed precision holds no weight's state.
            optimizer = getattr(optimizer, "inner_optimizer", optimizer)
        # Legacy Keras keeps `built` private. Its oldest optimizers take any variable.
        if growths and any(getattr(optimizer, flag, None) for flag in ("built", "_built")):
            _rebuild(optimizer, model, growths)
    # Keras' old graphs linger, and cannot be told from the user's own.
    if keras_has_traced:
        encoder._calls.graphs.clear()
    elif encoder._calls.graphs and not NOT_TENSORFLOW:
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
