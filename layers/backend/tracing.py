"""Tells whether a call computes at once, builds a graph, or only infers shapes."""

import contextlib
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from tfops.encodings.evaluation.arrays import Array
from tfops.layers.backend.framework import BACKEND, keras, tensorflow_is_loaded, tf

Function = TypeVar("Function", bound=Callable[..., Any])


class Traces:
    """The graphs that hold a layer's edges as constants, and the models that have called it.

    A copy starts with none.
    """

    def __init__(self) -> None:
        self.graphs: weakref.WeakSet[object] = weakref.WeakSet()
        self.models: weakref.WeakSet[keras.Model] = weakref.WeakSet()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Traces, ()

    def retrace_models(self) -> None:
        """Makes each model trace the layer again on its next `fit`, `evaluate` or `predict`."""
        for model in self.models:
            model.train_function = model.test_function = model.predict_function = None

    def note(self, x: Array) -> None:
        """Remembers the graph, if any, that is being built for the input `x`."""
        if is_building_tf_graph() and not is_inferring_shapes():
            self.graphs.add(tf.compat.v1.get_default_graph())
        elif BACKEND == "jax":
            from tfops.layers.backend.jax import JAX

            if JAX.is_compiling(x):
                self.graphs.add(JAX)  # JAX does not say when it drops a trace.


def without_autograph(function: Function) -> Function:
    """Marks `function` as `tf.autograph.experimental.do_not_convert` does, without TensorFlow."""
    function.autograph_info__ = None  # type: ignore[attr-defined]
    return function


def plain_python(function: Function) -> Function:
    """Keeps out AutoGraph and Dynamo, which would spend seconds here and change nothing."""
    if BACKEND == "torch":
        import torch

        function = torch.compiler.disable(function)
    return without_autograph(function)


def is_building_tf_graph() -> bool:
    """Whether TensorFlow is tracing, as it does for tf.data under any back end."""
    return tensorflow_is_loaded() and not tf.executing_eagerly()


def is_inferring_shapes() -> bool:
    """Whether the graph being built is one that Keras throws away after reading its shapes."""
    if not is_building_tf_graph():
        return False
    return "scratch_graph" in getattr(tf.compat.v1.get_default_graph(), "name", "")


def is_eager(x: Array) -> bool:
    """Whether TensorFlow would compute on `x` at once."""
    return tensorflow_is_loaded() and isinstance(x, tf.Tensor) and tf.executing_eagerly()


def outside_graphs() -> contextlib.AbstractContextManager[object]:
    """A scope whose TensorFlow ops run at once, even while a graph is being built."""
    return tf.init_scope() if tensorflow_is_loaded() else contextlib.nullcontext()
