"""Watches the Keras layers that a model calls, however the model is put together."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import tensorflow as tf

from tfops import layers
from tfops.export.type_names import Layer, Nest
from tfops.layers.fused import graph

Around = Callable[[Layer, Callable[[], Nest]], Nest]
Method = Callable[..., Nest]
Function: TypeAlias = tf.types.experimental.PolymorphicFunction

_LOCK = threading.RLock()
_FUNCTION_CLASS = type(tf.function(lambda: None))


@contextlib.contextmanager
def layer_calls(around: Around) -> Iterator[None]:
    """Sends this thread's layer calls to `around(layer, proceed)`.

    Keras has no hook for this, and the layers of a subclassed model or of a TF-Agents
    network show their order only by being called. This is the one place that patches a layer.
    """

    def watched(original: Method, layer: Layer, /, *args: Nest, **kwargs: Nest) -> Nest:
        return around(layer, functools.partial(original, layer, *args, **kwargs))

    # FeatureEncoder's eager calls go around Keras.
    classes = {tf.keras.layers.Layer, layers.FeatureEncoder}
    classes |= {sys.modules[k].layers.Layer for k in ("keras", "tf_keras") if k in sys.modules}
    with contextlib.ExitStack() as stack:
        for each in classes:
            stack.enter_context(_calls_replaced(each, watched))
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
def _calls_replaced(owner: type, replacement: Method) -> Iterator[None]:
    """Sends this thread's calls of an instance to `replacement(original, instance, ...)`."""
    with _LOCK:
        original = owner.__call__
        thread = threading.get_ident()
        inherited = "__call__" not in vars(owner)

        @functools.wraps(original)
        def dispatch(*args: Nest, **kwargs: Nest) -> Nest:
            if threading.get_ident() == thread:
                return replacement(original, *args, **kwargs)
            return original(*args, **kwargs)

        # The mark by which AutoGraph leaves a function alone, yet converts what Keras asks it to.
        dispatch.autograph_info__ = None  # type: ignore[attr-defined]
        owner.__call__ = dispatch  # type: ignore[method-assign]
        try:
            yield
        finally:
            if inherited:
                del owner.__call__
            else:
                owner.__call__ = original  # type: ignore[method-assign]


def functions_inlined() -> contextlib.AbstractContextManager[None]:
    """Runs this thread's `tf.function`s as plain Python, so that the layers in them are seen.

    `tf.config.run_functions_eagerly` would do that to every thread of the process.
    """

    def inlined(original: Method, function: Function, /, *args: Nest, **kwargs: Nest) -> Nest:
        return function.python_function(*args, **kwargs)

    return _calls_replaced(_FUNCTION_CLASS, inlined)


def functions_retraced() -> contextlib.AbstractContextManager[None]:
    """Traces each `tf.function` that this thread calls anew, so that none brings a stale graph."""

    def retraced(original: Method, function: Function, /, *args: Nest, **kwargs: Nest) -> Nest:
        spec = function.function_spec
        python = function.python_function
        fresh = tf.function(python, spec.input_signature, jit_compile=spec.jit_compile)
        return original(fresh, *args, **kwargs)

    return _calls_replaced(_FUNCTION_CLASS, retraced)
