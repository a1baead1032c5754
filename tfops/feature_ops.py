"""The layers as plain functions, under the names that MLGO's `feature_ops` uses."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from tfops import layers, vocab
from tfops.layers.backend import tensors
from tfops.layers.backend.framework import Array
from tfops.layers.backend.tracing import plain_python
from tfops.layers.base.column import ColumnLayer
from tfops.outputs.atomic import StrPath

__all__ = ["build_quantile_map", "discard_fn", "get_normalize_fn", "identity_fn"]


def build_quantile_map(directory: StrPath) -> dict[str, list[float]]:
    """The edges of each `<feature>.buckets` file in `directory`. Subfolders are not read.

    >>> from tfops import feature_ops, vocab
    >>> vocab.Vocabulary({"size": [1, 10]}).save("vocab")
    >>> feature_ops.build_quantile_map("vocab")
    {'size': [1.0, 10.0]}

    Args:
        directory: A vocabulary's folder.
    """
    return {name: feature.edges.tolist() for name, feature in vocab.load(directory).items()}


@plain_python
def discard_fn(obs: ArrayLike) -> Array:
    """No columns, on a new last axis.

    >>> from tfops import feature_ops
    >>> tuple(feature_ops.discard_fn([[2], [8]]).shape)
    (2, 1, 0)

    Args:
        obs: Values of any type.
    """
    return _apply(layers.Discard(), obs)


@plain_python
def identity_fn(obs: ArrayLike) -> Array:
    """The value as one float32 column, on a new last axis.

    >>> from tfops import feature_ops
    >>> feature_ops.identity_fn([2, 8]).numpy().tolist()
    [[2.0], [8.0]]

    Args:
        obs: Numbers.
    """
    return _apply(layers.Identity(), obs)


def get_normalize_fn(
    quantile: Any,
    with_sqrt: bool,
    with_z_score_normalization: bool,
    eps: float = 1e-8,
    preprocessing_fn: Any = None,
) -> Callable[[ArrayLike], Array]:
    """A function from values to q, q², √q and z, on a new last axis.

    As in MLGO, the edges are rounded to a float value's type, so float32 0.7 is on the edge 0.7.

    >>> from tfops import feature_ops
    >>> normalize = feature_ops.get_normalize_fn([2, 2, 2, 3, 4, 5, 8, 16, 51], False, False)
    >>> [round(float(column), 3) for column in normalize([8])[0]]
    [0.778, 0.605]

    Args:
        quantile: Sorted edges, with repeats kept.
        with_sqrt: Adds √q.
        with_z_score_normalization: Adds z.
        eps: Added to z's divisor.
        preprocessing_fn: Applied to the values and the edges, for z only.
    """
    layer = layers.QuantileNormalize(
        quantile,
        with_sqrt=with_sqrt,
        with_z_score=with_z_score_normalization,
        eps=eps,
        preprocessing_fn=preprocessing_fn,
        round_edges=True,
    )
    layer.encodings()  # Refuses `quantile=None` now, and not at the first call.

    return plain_python(lambda obs: _apply(layer, obs))


def _apply(layer: ColumnLayer, obs: ArrayLike) -> Array:
    """Only a functional model needs the layer's own bookkeeping."""
    obs = tensors.as_tensor(obs)
    return layer(obs) if tensors.is_keras_tensor(obs) else layer.call(obs)
