"""Watches the Keras layers that a model calls, however the model is put together."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator, Sequence

import tensorflow as tf

from tfops import layers
from tfops.export.type_names import Layer, Nest
from tfops.layers.fused import graph

Around = Callable[[Layer, Nest, Callable[[], Nest]], Nest]
Method = Callable[..., Nest]

_LOCK = threading.RLock()


@contextlib.contextmanager
def layer_calls(around: Around) -> Iterator[None]:
    """Sends this thread's layer calls to `around(layer, inputs, proceed)`.

    Keras has no hook for this, and the layers of a subclassed model or of a TF-Agents
    network show their order only by being called. This is the one place that patches a layer.
    """

    def watched(original: Method) -> Method:
        def call(layer: Layer, *args: Nest, **kwargs: Nest) -> Nest:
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
def _wrapped(owner: type, name: str, wrap: Callable[[Method], Method]) -> Iterator[None]:
    """Replaces a function for this thread, until the block ends."""
    with _LOCK:
        original, thread = getattr(owner, name), threading.get_ident()
        replacement, inherited = wrap(original), name not in vars(owner)

        @functools.wraps(original)
        def dispatch(*args: Nest, **kwargs: Nest) -> Nest:
            return (replacement if threading.get_ident() == thread else original)(*args, **kwargs)

        # The mark by which AutoGraph leaves a function alone, yet converts what Keras asks it to.
        dispatch.autograph_info__ = None  # type: ignore[attr-defined]
        setattr(owner, name, dispatch)
        try:
            yield
        finally:
            if inherited:
                delattr(owner, name)
            else:
                setattr(owner, name, original)


def functions_inlined() -> contextlib.AbstractContextManager[None]:
    """Runs this thread's `tf.function`s as plain Python, so that the layers in them are seen.

    `tf.config.run_functions_eagerly` would do that to every thread of the process.
    """

    def inlined(original: Method) -> Method:
        return lambda function, /, *args, **kwargs: function.python_function(*args, **kwargs)

    return _wrapped(type(tf.function(lambda: None)), "__call__", inlined)


def functions_retraced() -> contextlib.AbstractContextManager[None]:
    """Traces each `tf.function` that this thread calls anew, so that none brings a stale graph."""

    def retraced(original: Method) -> Method:
        def call(
            function: tf.types.experimental.PolymorphicFunction, /, *args: Nest, **kwargs: Nest
        ) -> Nest:
            spec = function.function_spec
            fresh = tf.function(
                function.python_function, spec.input_signature, jit_compile=spec.jit_compile
            )
            return original(fresh, *args, **kwargs)

        return call

    return _wrapped(type(tf.function(lambda: None)), "__call__", retraced)
