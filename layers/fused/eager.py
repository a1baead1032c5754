"""Runs eager calls through the same graph as traced ones."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.layers.fused.graph import COMPILE_FROM

_MAX_GRAPHS = 32


def as_tensor(value: Any, name: str = "The input") -> Any:
    """A tensor of the value's own type. TensorFlow would read Python floats as float32."""
    if isinstance(value, tf.Tensor):
        return value
    if isinstance(value, tf.RaggedTensor | tf.SparseTensor):
        raise ValueError(f"{name} must be a dense tensor. Received a {type(value).__name__}.")
    if is_keras_tensor(value):
        return value
    if any(tf.is_tensor(each) for each in tf.nest.flatten(value)):
        return tf.convert_to_tensor(value)
    try:
        return tf.convert_to_tensor(np.asarray(value))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of one type. Received {value!r:.60}.") from error


def is_keras_tensor(value: object) -> bool:
    """Whether `value` is a placeholder of a functional model, in either Keras."""
    return type(value).__name__.endswith("KerasTensor")


class Graphs:
    """One graph for each signature. It stands in for `tf.function`, whose argument binding
    takes longer than encoding a small batch does."""

    def __init__(self) -> None:
        self._traced: dict[Hashable, Any] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Graphs, ()

    def run(
        self,
        build: Callable[[Sequence[tf.Tensor], bool], tf.Tensor],
        tensors: Sequence[tf.Tensor],
        *,
        free_axes: int,
        key: Hashable = None,
    ) -> tf.Tensor:
        """`build(tensors, may_compile)`, traced once for all sizes of the first `free_axes`."""
        shapes = [x._shape_tuple() for x in tensors]
        large = tensors[0]._num_elements() * len(tensors) >= COMPILE_FROM
        signature = tuple([(len(shape), shape[free_axes:]) for shape in shapes])
        key = key, large, signature, tuple([x._datatype_enum() for x in tensors])
        graph = self._traced.get(key)
        if graph is None:
            specs = [
                tf.TensorSpec([None] * len(shape[:free_axes]) + list(shape[free_axes:]), x.dtype)
                for x, shape in zip(tensors, shapes, strict=True)
            ]
            function = tf.function(lambda *inputs: build(inputs, large), autograph=False)
            graph = function.get_concrete_function(*specs)
            if len(self._traced) >= _MAX_GRAPHS:
                self._traced.clear()
            self._traced[key] = graph
        return graph._call_flat(list(tensors), graph.captured_inputs)
