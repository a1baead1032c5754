"""Tells whether a call computes at once, builds a graph, or only infers shapes."""

import inspect
import sys
import weakref
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfops.encodings.evaluation.arrays import Array
from tfops.layers.backend.framework import BACKEND


class Traces:
    """The graphs that hold a layer's constants, and the latest inputs. A copy starts empty."""

    def __init__(self) -> None:
        self.graphs: weakref.WeakSet[Any] = weakref.WeakSet()
        self.inputs: Any = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Traces, ()


def plain_python(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keeps out AutoGraph and Dynamo, which would spend seconds here and change nothing."""
    wrapper = tf.autograph.experimental.do_not_convert(function)
    if BACKEND == "torch":
        wrapper = sys.modules["torch"].compiler.disable(wrapper)
    wrapper.__signature__ = inspect.signature(function)  # Legacy Keras reads the arguments.
    return wrapper


def is_inferring_shapes() -> bool:
    """Whether the graph being built is one that Keras throws away after reading its shapes."""
    name = getattr(tf.compat.v1.get_default_graph(), "name", "")
    return not tf.executing_eagerly() and "scratch_graph" in name


def is_eager(x: Array) -> bool:
    """Whether TensorFlow would compute on `x` at once."""
    return isinstance(x, tf.Tensor) and tf.executing_eagerly()
