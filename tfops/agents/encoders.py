"""Builds the FeatureEncoder that a TF-Agents network starts with."""

import functools
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents import specs

from tfops import layers
from tfops import vocab as vocabularies
from tfops.formats import arguments

ENCODINGS: dict[str, Callable[[], Any]] = {
    "quantile": layers.QuantileNormalize,
    "piecewise": layers.PiecewiseLinear,
    "zscore": functools.partial(layers.QuantileNormalize, with_quantile=False),
    "raw": layers.Identity,
}


def make_encoder(
    observation_spec: Mapping[str, Any],
    vocab: Any,
    *,
    encoding: str = "quantile",
    ops: Mapping[str, Any] | None = None,
) -> layers.FeatureEncoder:
    """An encoder of exactly the spec's features, for any network's `preprocessing_combiner`.

    `make_policy` describes the arguments. Features of `vocab` that the spec lacks are left out.
    """
    check_encoding(encoding)
    inputs, known = tensor_specs(observation_spec), as_vocabulary(vocab) or {}
    ops = ops or {}
    arguments.require_known("`ops`", ops, inputs)
    chosen = {name: ops[name] if name in ops else ENCODINGS[encoding]() for name in inputs}
    for name, layer in chosen.items():
        if name not in known and getattr(layer, "edges", ()) is None:
            raise ValueError(
                f"Feature {name!r} is not in the vocabulary.{arguments.nearest(name, known)} "
                "Fit it, or give it a layer that needs no edges, such as Discard, in `ops`."
            )
    return layers.FeatureEncoder({n: known[n] for n in inputs if n in known}, chosen, batch_dims=1)


def check_encoding(encoding: str) -> None:
    if encoding not in ENCODINGS:
        raise ValueError(
            f"`encoding` must be one of {', '.join(ENCODINGS)}. Received {encoding!r}."
        )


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
            f"The observation spec must be a dict of features. Received {observation_spec!r}."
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
