"""Adapts a trained FeatureEncoder, Category or LearnedBins again, as a TableEncoder does.

Each word keeps its row and each number its curve. New words and outer bins are added.
"""

import warnings
from collections.abc import Mapping, Sequence

from tfops.layers.backend.framework import keras
from tfops.layers.base.exact import ExactLayer
from tfops.layers.base.fitted import Entry, FittedLayer
from tfops.layers.category import Category
from tfops.layers.learned_bins import LearnedBins
from tfops.layers.table import warming

Layers = Mapping[str, keras.layers.Layer]


def must_keep(layer: keras.layers.Layer, owner: ExactLayer) -> bool:
    """Whether trained weights depend on the rows of `layer`, which `owner` holds or is."""
    if not (isinstance(layer, Category | LearnedBins) and layer.is_fitted and owner.built):
        return False
    table = owner._embeddings.of.get(layer.encodings()[0])
    if table and table.weights and table.weights[1].numpy().any():  # The gates start at zero.
        return True
    would_have_moved = table and table.weights and layer.trainable and owner.trainable
    return not would_have_moved and (owner._calls.in_model or bool(owner._inbound_nodes))


def extend_encoder(
    encoder: ExactLayer, old: Layers, fresh: Layers
) -> tuple[Layers, warming.Growths]:
    """The layers that take the place of `old`. The encoder gets the weights for them."""
    if unshared := old.keys() ^ fresh.keys():
        raise ValueError(
            f"Layer {encoder.name!r} has been trained, so its features must stay the same. Only "
            f"one of the old and the new data has {min(unshared)!r}. Adapt a new layer."
        )
    # Fixed columns stay as they are too, since the weights after the encoder depend on them.
    layers = _extended(old, {name: each for name, each in fresh.items() if each is not old[name]})
    return layers, warming.grow_embeddings(encoder, old, layers)


def extend_layer(layer: FittedLayer, entries: Sequence[Entry]) -> None:
    """Does the same for one layer, in place."""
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
    new = _extended(old, {layer.name: layer.fitted_to(entries[0], adapted=True)})[layer.name]
    growths = warming.grow_embeddings(layer, old, {layer.name: new})
    layer.num_quantiles, layer._fit.encodings = new.num_quantiles, new.encodings()
    layer._restore(new._state())
    warming.update_models(layer, growths)


def _extended(old: Layers, fresh: Layers) -> dict[str, keras.layers.Layer]:
    layers, outer_edges = dict(old), {}
    for name, found in fresh.items():
        layer = old[name]
        if isinstance(layer, Category):
            layers[name] = warming.with_new_values(name, layer, found.values)
        elif isinstance(layer, LearnedBins):
            outer_edges[name] = [*layer.outer_edges, *warming.edges_beyond(layer, found.edges)]
    return layers | warming.with_outer_edges({name: old[name] for name in outer_edges}, outer_edges)
