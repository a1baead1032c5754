"""Opens a FeatureEncoder that was saved in format version 1 or 2."""

from collections.abc import Iterable

from tfops.layers.base.exact import ExactLayer


def thaw_if_mixed(fitted: Iterable[ExactLayer]) -> None:
    """`trainable` had no effect then, so frozen features lie in the same weights as the others."""
    learned = [layer for layer in fitted if layer._embeddings.have_weights]
    if any(layer.trainable for layer in learned):
        for layer in learned:
            layer.trainable = True
