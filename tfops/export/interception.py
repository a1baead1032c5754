"""Watches the Keras layers that a model calls, however the model is put together."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from tfops import layers
from tfops.layers.fused import graph

Around = Callable[[Any, Any, Callable[[], Any]], Any]

_LOCK = threading.RLock()


@contextlib.contextmanager
def layer_calls(around: Around) -> Iterator[None]:
    """Sends this thread's layer calls to `around(layer, inputs, proceed)`.

    Keras has no hook for this, and the layers of a subclassed model or of a TF-Agents
    network show their order only by being called. This is the one place that patches a layer.
    """

    def watched(original: Callable[..., Any]) -> Callable[..., Any]:
        def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
            proceed = functools.partial(original, layer, *args, **kwargs)
            return around(layer, args[0] if args else kwargs.get("inputs"), proceed)

        return call

    # FeatureEncoder's eager calls go around Keras.
    classes = {tf.keras.layers.Layer, layers.FeatureEncoder}
    classes |= {sys.modules[k].layers.Layer for k in ("keras", "tf_keras") if k in sys.modules}
    with contextlib.ExitStack() as stack:
        for each in classes:
            stack.enter_context(_wrapped(each, "__call__", watched))
        yield


@contextlib.contextmanager
def encodings(after: Callable[[Sequence[graph.Block], tf.Tensor], tf.Tensor]) -> Iterator[None]:
    """Passes the result of each fused encoding, which every tfops layer ends in, to `after`."""
    token = graph.observer.set(after)
    try:
        yield
    finally:
        graph.observer.reset(token)


@contextlib.contextmanager
def _wrapped(owner: Any, name: str, wrap: Callable[[Any], Any]) -> Iterator[None]:
    """Replaces a function for this thread, until the block ends."""
    with _LOCK:
        original, thread = getattr(owner, name), threading.get_ident()
        replacement = wrap(original)

        @functools.wraps(original)
        def dispatch(*args: Any, **kwargs: Any) -> Any:
            return (replacement if threading.get_ident() == thread else original)(*args, **kwargs)

        # The mark by which AutoGraph leaves a function alone, yet converts what Keras asks it to.
        dispatch.autograph_info__ = None  # type: ignore[attr-defined]
        setattr(owner, name, dispatch)
        try:
            yield
        finally:
            setattr(owner, name, original)


@contextlib.contextmanager
def functions_inlined() -> Iterator[None]:
    """Runs every `tf.function` as plain Python, so that the layers in it are seen."""
    with _LOCK:
        before = tf.config.functions_run_eagerly()
        tf.config.run_functions_eagerly(True)
        try:
            yield
        finally:
            tf.config.run_functions_eagerly(before)
