"""Tells whether a call computes at once, builds a graph, or only infers shapes."""

import contextlib
import dataclasses
import gc
import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from tfops.layers.backend.framework import BACKEND, Array, keras, tensorflow_is_loaded, tf

Function = TypeVar("Function", bound=Callable[..., Any])
Holder = TypeVar("Holder", bound=keras.layers.Layer)


@dataclasses.dataclass
class Calls:
    """What a layer knows of its callers. Keras does not look into this object.

    Attributes:
        inputs: The shape and type of the latest input, or a dict of them by name.
        in_model: Whether a model calls the layer. Keras may then have cast its inputs.
        graphs: The graphs that hold the layer's edges as constants.
        models: The models that have called it.
        eager: The graphs that serve its eager calls, by their inputs' signature.
    """

    inputs: Any = None
    in_model: bool = False
    graphs: weakref.WeakSet[object] = dataclasses.field(default_factory=weakref.WeakSet)
    models: weakref.WeakSet[keras.Model] = dataclasses.field(default_factory=weakref.WeakSet)
    eager: dict[Hashable, Any] = dataclasses.field(default_factory=dict)

    def __reduce__(self) -> tuple[type, tuple[Any, bool]]:
        """A copy of a layer is in no graph yet."""
        return Calls, (self.inputs, self.in_model)

    def note(self, x: Array) -> None:
        """Remembers the graph, if any, that is being built for the input `x`."""
        if is_building_tf_graph() and not is_inferring_shapes():
            self.graphs.add(tf.compat.v1.get_default_graph())
        elif BACKEND == "jax":
            from tfops.layers.backend.jax import JAX

            if JAX.is_compiling(x):
                self.graphs.add(JAX)  # JAX does not say when it drops a trace.


def holders_of(layer: keras.layers.Layer, kind: type[Holder]) -> list[Holder]:
    """The models or layers of a `kind` that hold `layer` at any depth, or are `layer`.

    A layer is not told what holds it, and a model that was just loaded has never called it. So
    they are looked for among all objects.
    """
    found = [each for each in gc.get_objects() if issubclass(type(each), kind)]
    return [each for each in found if any(inner is layer for inner in each._flatten_layers())]


def retrace(model: keras.Model) -> None:
    """Makes `model` trace its layers again on its next `fit`, `evaluate` or `predict`."""
    model.train_function = model.test_function = model.predict_function = None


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
