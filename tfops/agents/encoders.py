"""Builds the FeatureEncoder that a TF-Agents network starts with."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf
from tf_agents import specs

from tfops import arguments, encodings, layers
from tfops.encodings.category import Categories
from tfops.envs import environments, spaces
from tfops.envs.policies import columns
from tfops.layers.fused import keras_layers
from tfops.runtime.spaces import features as flattened

Layer: TypeAlias = tf.keras.layers.Layer
Ops = Mapping[str, Layer]
Readings = Mapping[str, spaces.Reading]
# A Gymnasium space, or TF-Agents' specs in dicts and tuples.
ObservationSpec = object


def make_encoder(
    observation_spec: ObservationSpec,
    vocab: columns.Edges | str | os.PathLike[str] | None = None,
    *,
    encoding: str = "quantile",
    ops: Ops | None = None,
) -> Layer:
    """An encoder of exactly the spec's features, for any network's `preprocessing_combiner`.

    >>> import gymnasium
    >>> from tfops import envs
    >>> space = gymnasium.make("CartPole-v1").observation_space
    >>> encoder = make_encoder(space, envs.vocabulary("CartPole-v1"), encoding="zscore")
    >>> encoder(space.sample()[None]).shape
    TensorShape([1, 4])

    Args:
        observation_spec: A Gymnasium space, or TF-Agents' specs without batch axes.
        vocab: A Vocabulary, its folder, or a dict of edges. The elements of a feature `x` share
            the entry "x", or have their own as "x[0]", "x[1]" and so on. The rows of a matrix may
            share "x[:,0]", "x[:,1]" and so on. A Discrete space or a bounded integer that has no
            entry is a category.
        encoding: "quantile", "piecewise", "zscore", "raw", "centred" or "magnitude".
        ops: Layers for the features that should be encoded in another way.
    """
    arguments.require_choice("encoding", encoding, columns.ENCODINGS)
    is_space = environments.is_space(observation_spec)
    readings = readings_of(observation_spec if is_space else flattened(_as_dicts(observation_spec)))
    encoder = build(readings, columns.as_vocabulary(vocab), encoding, ops or {})
    is_flat = isinstance(observation_spec, Mapping) and {*observation_spec} == readings.keys()
    return encoder if is_flat else _ByName(encoder)


def _as_dicts(nest: object) -> object:
    """Makes each tuple a dict from its positions."""
    if isinstance(nest, tuple | list):
        nest = dict(enumerate(nest))
    return {k: _as_dicts(v) for k, v in nest.items()} if isinstance(nest, Mapping) else nest


class _ByName(Layer):
    """Gives an encoder the named features of one tensor, or of nested dicts and tuples."""

    def __init__(self, encoder: layers.FeatureEncoder, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.encoder = encoder

    def call(self, observation: object) -> tf.Tensor:
        return self.encoder(flattened(observation, self.encoder.feature_layers))

    def get_config(self) -> dict[str, Any]:
        return {"encoder": self.encoder.get_config()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "_ByName":
        return cls(layers.FeatureEncoder.from_config(config["encoder"]))


def build(
    readings: Readings, edges: columns.Edges, encoding: str, ops: Ops
) -> layers.FeatureEncoder:
    """An encoder with a layer from `ops` or else the named `encoding` for each feature."""
    arguments.require_known("`ops`", ops, readings)
    chosen = {}
    for name, reading in readings.items():
        layer = ops.get(name)
        if layer is None:
            layer = layer_of(columns.default_encodings(name, reading, edges, encoding))
        elif _needs_edges(layer) and name not in edges:
            entries = columns.entry_names(name, reading.shape, edges)
            each = [layer.fitted_to(edges[entry]).edges.tolist() for entry in entries]
            layer = type(layer).from_config({**layer.get_config(), "edges": each})
        chosen[name] = layer
    shared = {name: edges[name] for name in ops if name in edges}
    return layers.FeatureEncoder(shared, chosen, batch_dims=1)


def layer_of(defined: Sequence[encodings.Encoding]) -> Layer:
    """The layer with one encoding for all of a feature's elements, or with one for each."""
    first = defined[0]
    if isinstance(first, encodings.Zeros):
        return layers.Discard(first.width)
    if isinstance(first, encodings.Raw):
        return layers.Identity()
    if isinstance(first, Categories):
        return layers.Category(first.values)
    edges = [each.knots for each in defined] if len(defined) > 1 else first.knots
    if isinstance(first, encodings.Transform):
        return layers.QuantileTransform(output=first.output, edges=edges)
    if isinstance(first, encodings.Piecewise):
        unpadded = not first.min_bins
        return layers.PiecewiseLinear(edges, with_missing=first.with_missing, flatten=unpadded)
    if isinstance(first, encodings.Quantile):
        settings: dict[str, Any] = dataclasses.asdict(first) | {"edges": edges}
        return layers.QuantileNormalize(preprocessing_fn=settings.pop("preprocessing"), **settings)
    return layers.Tabulated.of_tables([[t.describe() for t in each.tables] for each in defined])


def _needs_edges(layer: Layer) -> bool:
    return not getattr(layer, "is_fitted", True)


def refittable(ops: Ops) -> dict[str, columns.Define]:
    """For the layers that take edges and have as many columns under any, how they encode."""

    def definer(layer: Layer) -> columns.Define:
        return lambda entry: layer.fitted_to(entry).encodings()[0]

    steady = layers.QuantileNormalize, layers.QuantileTransform
    return {n: definer(x) for n, x in ops.items() if type(x) in steady and _needs_edges(x)}


def adapt_layers(ops: Ops, rows: Mapping[str, np.ndarray]) -> bool:
    """Adapts the layers that lack their statistics and take no edges. Says if there were any."""
    arguments.require_known("`ops`", ops, rows)
    blank = {
        name: layer
        for name, layer in ops.items()
        if (isinstance(layer, layers.Category) and not layer.is_fitted)
        or (not getattr(layer, "is_adapted", True) and keras_layers.needs_adapting(layer))
    }
    for name, layer in blank.items():
        layer.adapt(rows[name] if rows[name].ndim > 1 else rows[name][:, None])
    return bool(blank)


def columns_of(encoder: layers.FeatureEncoder) -> dict[str, int]:
    """How many columns each feature gives, once the encoder has been called."""
    return {name: len(encoder._columns_of(name)) for name in encoder.feature_layers}


def readings_of(observation_spec: ObservationSpec) -> dict[str, spaces.Reading]:
    """The features of a space, or of a dict of specs. Bounded integers are categories."""
    if environments.is_space(observation_spec):
        return spaces.readings(observation_spec)
    if not isinstance(observation_spec, Mapping) or not observation_spec:
        raise ValueError(
            "The observation spec must be a dict of features, or a Gymnasium space. "
            f"Received {observation_spec!r}."
        )
    readings = {}
    for name, spec in sorted(observation_spec.items()):
        if not isinstance(spec, tf.TensorSpec | specs.ArraySpec) or None in tuple(spec.shape):
            raise ValueError(
                f"Feature {name!r} needs one spec of known shape, without batch axes. "
                f"Received {spec!r}."
            )
        dtype = np.dtype(tf.as_dtype(spec.dtype).as_numpy_dtype)
        categories = None
        if hasattr(spec, "minimum") and dtype.kind in "iu":
            low = int(np.min(spec.minimum))
            high = int(np.max(spec.maximum))
            categories = range(low, high + 1) if high - low < spaces.MAX_CATEGORIES else None
        readings[name] = spaces.Reading(tuple(spec.shape), dtype, categories)
    return readings
