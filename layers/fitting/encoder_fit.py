"""Gives each feature of a FeatureEncoder its layer, from a vocabulary or from data."""

import collections
from collections.abc import Mapping

import numpy as np

from tfops import vocab as vocabularies
from tfops.data import frames
from tfops.layers.backend.framework import Layer, Layers, keras
from tfops.layers.base.column import ColumnLayer
from tfops.layers.base.fitted import Entry, FittedLayer
from tfops.layers.discard import Discard
from tfops.layers.fitting import adapting
from tfops.layers.fused import keras_layers
from tfops.layers.inputs import features, host
from tfops.schema import DATE, WORD


def is_blank(layer: Layer) -> bool:
    """Whether `layer` needs edges and has none."""
    return isinstance(layer, FittedLayer) and not layer.is_fitted


def check_settings(vocab: object, ops: Layers, default: object) -> None:
    """Refuses constructor arguments of the wrong kind."""
    if vocab is not None and not isinstance(vocab, Mapping):
        raise ValueError(
            f"`vocab` must be a Vocabulary, its folder, or a dict of edges. Received {vocab!r:.60}."
        )
    if not isinstance(default, ColumnLayer):
        raise ValueError(f"`default` must be a tfops layer. Received {default!r:.60}.")
    for name in [*(vocab or ()), *ops]:
        if not isinstance(name, str):
            raise ValueError(f"A feature's name must be a string. Received {name!r}.")
    for name, layer in ops.items():
        if not isinstance(layer, keras.layers.Layer):
            raise ValueError(
                f"`ops[{name!r}]` must be a `tf.keras` layer, such as `Identity()`. "
                f"Received {layer!r:.60}."
            )


def from_vocabulary(vocab: Mapping[str, Entry] | None, ops: Layers, default: ColumnLayer) -> Layers:
    """Each feature's layer. With no vocabulary, templates stay blank until `adapt`."""
    layers = dict.fromkeys(vocab or (), default) | dict(ops)
    for name, layer in layers.items():
        if vocab is None or not is_blank(layer):
            continue
        if (entry := _entry_for(layer, vocab, name)) is None:
            raise ValueError(
                f"Feature {name!r} in `ops` has no vocabulary.{features.nearest(name, vocab)}"
            )
        layers[name] = fitted(name, layer, entry, adapted=False)
    return layers


def _entry_for(layer: FittedLayer, vocab: Mapping[str, Entry], name: str) -> Entry | None:
    """The entry of a vocabulary that `layer` can be fitted to, or None."""
    if isinstance(vocab, vocabularies.Vocabulary) and layer.reads in (WORD, DATE):
        return (vocab.words if layer.reads == WORD else vocab.dates).get(name, vocab.get(name))
    return vocab.get(name)


def from_data(
    data: adapting.Data, ops: Layers, default: ColumnLayer, axes: int
) -> tuple[Layers, dict[str, np.ndarray]]:
    """Each feature's layer and its first batch. Keras' layers are adapted in place."""
    fit = adapting.Fit(exact=adapting.is_one_batch(data))
    held: dict[str, list[np.ndarray]] = collections.defaultdict(list)
    layers: dict[str, Layer] = {}
    samples: dict[str, np.ndarray] = {}
    for batch in adapting.batches(data):
        if not frames.has_names(batch):
            raise ValueError(
                "FeatureEncoder adapts to dicts of named features; QuantileNormalize adapts to a "
                f"matrix. Received {type(batch).__name__}."
            )
        columns = {}
        for name, column in host.columns_of(batch).items():
            layer = layers.setdefault(name, ops.get(name, default))
            values = (frames.as_array if isinstance(layer, Discard) else adapting.as_read)(column)
            samples.setdefault(name, values)
            if is_blank(layer):
                columns[name] = layer, values
            elif not isinstance(layer, ColumnLayer) and keras_layers.needs_adapting(layer):
                held[name].append(host.as_array(values))
        fit.add(columns)
    if not layers:
        raise ValueError("`adapt` needs at least one row. Received no rows.")
    for name, layer in ops.items():
        if name not in layers and not isinstance(layer, Discard):
            raise ValueError(
                f"Feature {name!r} in `ops` is not in the data.{features.nearest(name, layers)}"
            )
    for name, entry in fit.finish().items():
        layers[name] = fitted(name, layers[name], entry, adapted=True)
    for name, batches in held.items():
        keras_layers.adapt(layers[name], batches, min(axes, batches[0].ndim))
    return {**ops, **layers}, samples


def fitted(name: str, template: FittedLayer, entry: Entry, *, adapted: bool) -> FittedLayer:
    """`template.fitted_to`, with the feature's name in any error."""
    try:
        return template.fitted_to(entry, adapted=adapted)
    except ValueError as error:
        raise ValueError(f"Feature {name!r}: {error}") from None
