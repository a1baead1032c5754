"""Replaces the weights of a layer that is built, for which neither Keras has a public way."""

import contextlib
from collections.abc import Iterator, Sequence

from tfops.encodings.evaluation.arrays import Array
from tfops.layers.backend.framework import IS_LEGACY_KERAS, keras
from tfops.layers.backend.tracing import outside_graphs


@contextlib.contextmanager
def replacing(layer: keras.layers.Layer, old: Sequence[Array]) -> Iterator[None]:
    """Takes the weights `old` from `layer`, and lets `add_weight` give it others meanwhile."""
    if IS_LEGACY_KERAS:
        gone = set(map(id, old))
        for weights in (layer._trainable_weights, layer._non_trainable_weights):
            weights[:] = [each for each in weights if id(each) not in gone]
        for name, child in layer._trackable_children().items():
            if id(child) in gone:
                layer._delete_tracking(name)
        with outside_graphs(), keras.backend.name_scope(layer.name):
            yield
        return
    for each in old:
        layer._untrack_variable(each)
    layer._tracker.unlock()
    try:
        with outside_graphs(), keras.name_scope(layer.name):
            yield
    finally:
        layer._tracker.lock()
