"""Gives each feature of a FeatureEncoder its layer, from a vocabulary or from data."""

import collections
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfops import vocab as vocabularies
from tfops.layers import adapting, features, keras_ops
from tfops.layers.base import ColumnLayer
from tfops.layers.discard import Discard
from tfops.layers.fitted import FittedLayer
from tfops.layers.fused import eager

Layers = Mapping[str, tf.keras.layers.Layer]


def is_blank(layer: tf.keras.layers.Layer) -> bool:
    """Whether `layer` needs edges and has none."""
    return isinstance(layer, FittedLayer) and layer.edges is None


def check_settings(vocab: Any, ops: Layers, default: Any) -> None:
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
        if not isinstance(layer, tf.keras.layers.Layer):
            raise ValueError(
                f"`ops[{name!r}]` must be a `tf.keras` layer, such as `Identity()`. "
                f"Received {layer!r:.60}."
            )


def from_vocabulary(vocab: Mapping[str, Any] | None, ops: Layers, default: Any) -> Layers:
    """Each feature's layer. With no vocabulary, templates stay blank until `adapt`."""
    layers = dict.fromkeys(vocab or (), default) | dict(ops)
    for name, layer in layers.items():
        if vocab is None or not is_blank(layer):
            continue
        if name not in vocab:
            raise ValueError(
                f"Feature {name!r} in `ops` has no vocabulary.{features.nearest(name, vocab)}"
            )
        layers[name] = _fitted(name, layer, vocab[name], adapted=False)
    return layers


def from_data(data: Any, ops: Layers, default: Any, axes: int) -> tuple[Layers, dict[str, Any]]:
    """Each feature's layer and its first batch. Keras' layers are adapted in place."""
    sketches: dict[tuple[int, bool], vocabularies.Sketch] = {}
    held: dict[str, list[tf.Tensor]] = collections.defaultdict(list)
    layers: dict[str, Any] = {}
    samples: dict[str, np.ndarray] = {}
    for batch in adapting.batches(data):
        if not adapting.has_names(batch):
            raise ValueError(
                "FeatureEncoder adapts to dicts of named features; QuantileNormalize adapts to a "
                f"matrix. Received {type(batch).__name__}."
            )
        for name in getattr(batch, "column_names", None) or batch:
            layer, values = layers.setdefault(name, ops.get(name, default)), batch[name]
            if name not in samples:
                samples[name] = _sample(name, values, layer)
            if is_blank(layer):
                settings = layer.num_quantiles, layer.distinct
                sketches.setdefault(settings, vocabularies.Sketch()).update({name: values})
            elif not isinstance(layer, ColumnLayer) and keras_ops.needs_adapting(layer):
                held[name].append(eager.as_tensor(values, f"Feature {name!r}"))
    if not layers:
        raise ValueError("`adapt` needs at least one row. Received no rows.")
    for name, layer in ops.items():
        if name not in layers and not isinstance(layer, Discard):
            raise ValueError(
                f"Feature {name!r} in `ops` is not in the data.{features.nearest(name, layers)}"
            )
    for (num_quantiles, distinct), sketch in sketches.items():
        for name, feature in sketch.finish(num_quantiles, distinct=distinct).items():
            layers[name] = _fitted(name, layers[name], feature, adapted=True)
    for name, batches in held.items():
        keras_ops.adapt(layers[name], batches, min(axes, batches[0].shape.rank))
    return {**ops, **layers}, samples


def _sample(name: str, values: Any, layer: tf.keras.layers.Layer) -> np.ndarray:
    sample = np.asarray(values)
    first = sample.flat[:1].tolist()
    if is_blank(layer) and first and isinstance(first[0], str | bytes):
        raise ValueError(
            f"Feature {name!r} must hold real numbers. Received {first[0]!r:.60}. For text, give "
            "it a layer such as `StringLookup` or `Discard` in `ops`."
        )
    return sample


def _fitted(name: str, template: FittedLayer, feature: Any, *, adapted: bool) -> FittedLayer:
    try:
        return template.fitted_to(feature, adapted=adapted)
    except ValueError as error:
        raise ValueError(f"Feature {name!r}: {error}") from None
