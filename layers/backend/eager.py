"""Runs TensorFlow's eager calls through the same graph as traced ones.

This is the one place that uses private methods of tensors and concrete functions.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from tfops.encodings.evaluation.arrays import Array
from tfops.layers.backend.framework import (
    tf,
)
from tfops.layers.fused.graph import COMPILE_FROM

_MAX_GRAPHS = 32


def same_rows(tensors: Sequence[Array], axes: int) -> bool:
    """Whether eager tensors agree in their first `axes` axes."""
    return len({x._shape_tuple()[:axes] for x in tensors}) <= 1


class Graphs:
    """One graph for each signature. It stands in for `tf.function`, whose argument binding
    takes longer than encoding a small batch does."""

    def __init__(self) -> None:
        self._traced: dict[Hashable, Any] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Graphs, ()

    def clear(self) -> None:
        self._traced.clear()

    def run(
        self,
        build: Callable[[Sequence[Array], bool], Array],
        tensors: Sequence[Array],
        *,
        free_axes: int,
        key: Hashable = None,
    ) -> Array:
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
