"""Builds the FeatureEncoder that a TF-Agents network starts with."""

import contextlib
import functools
import math
import os
import random
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents import specs

from tfops import layers
from tfops import vocab as vocabularies
from tfops.envs import environments, spaces
from tfops.formats import arguments
from tfops.layers.fused import keras_layers
from tfops.runtime.spaces import features as flattened

ENCODINGS: dict[str, Callable[[], Any]] = {
    "quantile": layers.QuantileNormalize,
    "piecewise": layers.PiecewiseLinear,
    "zscore": functools.partial(layers.QuantileNormalize, with_quantile=False),
    "raw": layers.Identity,
    "centred": lambda: layers.QuantileTransform(output="centred"),
}


def make_encoder(
    observation_spec: Any,
    vocab: Any = None,
    *,
    encoding: str = "quantile",
    ops: Mapping[str, Any] | None = None,
) -> tf.keras.layers.Layer:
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
            the entry "x", or have their own as "x[0]", "x[1]" and so on. A Discrete space or a
            bounded integer that has no entry is a category.
        encoding: "quantile", "piecewise", "zscore", "raw" or "centred".
        ops: Layers for the features that should be encoded in another way.
    """
    check_encoding(encoding)
    if environments.is_space(observation_spec):
        flat = specs_of_readings(spaces.readings(observation_spec))
    else:
        flat = flattened(_tuples_as_dicts(observation_spec))
    inputs, known, ops = tensor_specs(flat), as_vocabulary(vocab) or {}, ops or {}
    arguments.require_known("`ops`", ops, inputs)
    chosen = {}
    for name, spec in inputs.items():
        layer = ops[name] if name in ops else ENCODINGS[encoding]()
        values = categories(flat[name])
        if not needs_edges(layer) or name in known:
            chosen[name] = layer
        elif values and name not in ops and f"{name}[0]" not in known:
            chosen[name] = layers.Identity() if values == range(2) else layers.Category([*values])
        else:
            chosen[name] = fitted(layer, name, spec.shape.num_elements(), known)
    encoder = layers.FeatureEncoder({n: known[n] for n in flat if n in known}, chosen, batch_dims=1)
    is_flat = isinstance(observation_spec, Mapping) and {*observation_spec} == flat.keys()
    return encoder if is_flat else _ByName(encoder)


def _tuples_as_dicts(nest: Any) -> Any:
    if isinstance(nest, tuple | list):
        nest = dict(enumerate(nest))
    return {k: _tuples_as_dicts(v) for k, v in nest.items()} if isinstance(nest, Mapping) else nest


class _ByName(tf.keras.layers.Layer):
    """Gives an encoder the named features of one tensor, or of nested dicts and tuples."""

    def __init__(self, encoder: layers.FeatureEncoder, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.encoder = encoder

    def call(self, observation: Any) -> tf.Tensor:
        return self.encoder(flattened(observation, self.encoder.feature_layers))

    def get_config(self) -> dict[str, Any]:
        return {"encoder": self.encoder.get_config()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "_ByName":
        return cls(layers.FeatureEncoder.from_config(config["encoder"]))


def needs_edges(layer: Any) -> bool:
    return not getattr(layer, "is_fitted", True)


def fitted(template: Any, name: str, size: int, vocab: Mapping[str, Any]) -> Any:
    """A copy of `template` with the edges of a feature, or of each of its `size` elements."""
    if name in vocab:
        return template.fitted_to(vocab[name])
    names = spaces.element_names(name, size)
    if missing := [each for each in names if each not in vocab]:
        lacks = name if missing == names else missing[0]
        raise ValueError(
            f"Feature {lacks!r} is not in the vocabulary.{arguments.nearest(lacks, vocab)} "
            "Fit it, or give it a layer that needs no edges, such as Discard, in `ops`."
        )
    edges = [template.fitted_to(vocab[each]).edges.tolist() for each in names]
    return type(template).from_config({**template.get_config(), "edges": edges})


def to_fit(
    rows: Mapping[str, np.ndarray],
    inputs: Mapping[str, Any],
    ops: Mapping[str, Any] | None,
    pooled: Collection[str],
) -> dict[str, np.ndarray]:
    """The values of a vocabulary's entries. A category has none."""
    numbers = {n: v for n, v in rows.items() if n in (ops or ()) or not categories(inputs[n])}
    return spaces.elements(numbers, [name for name in pooled if name in numbers])


def pooled_features(pooled: Any, inputs: Mapping[str, Any], mask: str | None) -> list[str]:
    """Reads the argument `pooled`. Candidates for one choice are alike, so they share edges."""
    if pooled is None:
        sizes = {name: math.prod(spec.shape) for name, spec in inputs.items()}
        return [name for name, size in sizes.items() if size == sizes.get(mask or "")]
    names = [*inputs] * pooled if isinstance(pooled, bool) else np.ravel(pooled).tolist()
    arguments.require_known("`pooled`", names, inputs)
    return names


def with_mask(ops: Mapping[str, Any] | None, mask: str | None) -> dict[str, Any]:
    """A mask is not encoded, unless `ops` says how."""
    return {**({} if mask is None else {mask: layers.Discard()}), **(ops or {})}


def templates(inputs: Mapping[str, Any], encoding: str, ops: Mapping[str, Any]) -> dict[str, Any]:
    """The layers that take a feature's edges and keep their number of columns under any."""
    default = ENCODINGS[encoding]()
    chosen = {name: default for name, spec in inputs.items() if not categories(spec)} | dict(ops)
    steady = layers.QuantileNormalize, layers.QuantileTransform
    return {n: layer for n, layer in chosen.items() if type(layer) in steady and needs_edges(layer)}


def categories(spec: Any) -> range | None:
    """The values of a bounded integer spec, if they are few enough for a column each."""
    if not hasattr(spec, "minimum") or not tf.as_dtype(spec.dtype).is_integer:
        return None
    low, high = int(np.min(spec.minimum)), int(np.max(spec.maximum))
    return range(low, high + 1) if high - low < spaces.MAX_CATEGORIES else None


def adapt_layers(ops: Mapping[str, Any] | None, rows: Mapping[str, np.ndarray]) -> bool:
    """Adapts the layers that lack their statistics and take no edges. Says if there were any."""
    arguments.require_known("`ops`", ops or (), rows)
    blank = {
        name: layer
        for name, layer in (ops or {}).items()
        if (isinstance(layer, layers.Category) and not layer.is_fitted)
        or (not getattr(layer, "is_adapted", True) and keras_layers.needs_adapting(layer))
    }
    for name, layer in blank.items():
        layer.adapt(rows[name] if rows[name].ndim > 1 else rows[name][:, None])
    return bool(blank)


@contextlib.contextmanager
def seeded(ops: Mapping[str, Any] | None, seed: int) -> Iterator[None]:
    """Makes `seed` decide the first weights of the layers that are built in the block."""
    state = random.getstate()
    random.seed(int(seed))  # Keras draws from here for an initializer that is made in `build`.
    for _, outer in sorted((ops or {}).items()):
        for layer in [outer, *getattr(outer, "submodules", ())]:
            for key, value in [] if getattr(layer, "built", True) else [*vars(layer).items()]:
                is_initializer = isinstance(value, tf.keras.initializers.Initializer)
                if is_initializer and (config := value.get_config()).get("seed", 0) is None:
                    setattr(
                        layer, key, value.from_config(config | {"seed": random.getrandbits(31)})
                    )
    try:
        yield
    finally:
        random.setstate(state)


def check_encoding(encoding: str) -> None:
    arguments.require_choice("encoding", encoding, ENCODINGS)


def as_vocabulary(vocab: Any) -> Any:
    """A Vocabulary from itself, its folder or a dict of edges. None stays None."""
    if vocab is None or isinstance(vocab, vocabularies.Vocabulary):
        return vocab
    if isinstance(vocab, str | os.PathLike):
        return vocabularies.load(vocab)
    return vocabularies.Vocabulary(vocab)


def tensor_specs(observation_spec: Mapping[str, Any]) -> dict[str, tf.TensorSpec]:
    """Specs in name order, each named for its feature, as LLVM's input names require."""
    if not isinstance(observation_spec, Mapping) or not observation_spec:
        raise ValueError(
            "The observation spec must be a dict of features, or a Gymnasium space. "
            f"Received {observation_spec!r}."
        )
    inputs = {}
    for name, spec in sorted(observation_spec.items()):
        if not isinstance(spec, tf.TensorSpec | specs.ArraySpec) or None in tuple(spec.shape):
            raise ValueError(
                f"Feature {name!r} needs one spec of known shape, without batch axes. "
                f"Received {spec!r}."
            )
        inputs[name] = tf.TensorSpec(spec.shape, spec.dtype, name)
    return inputs


def specs_of(rows: Mapping[str, np.ndarray]) -> dict[str, tf.TensorSpec]:
    """The observation spec of one row of a batch."""
    return {name: tf.TensorSpec(v.shape[1:], v.dtype, name) for name, v in sorted(rows.items())}


def specs_of_readings(readings: Mapping[str, spaces.Reading]) -> dict[str, specs.ArraySpec]:
    """The observation spec of an environment. Only a category has bounds."""
    return {
        name: specs.BoundedArraySpec(shape, dtype, values[0], values[-1], name)
        if values
        else specs.ArraySpec(shape, dtype, name)
        for name, (shape, dtype, values) in readings.items()
    }
