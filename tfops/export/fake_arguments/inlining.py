"""Copies a function into one graph with no calls, for analysis. The copy is never run.

TensorFlow's shape inference then carries the chosen input shapes through every call.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.export import eager, internals

_CALLS = {"PartitionedCall", "StatefulPartitionedCall"}
_BRANCHES = {"If", "StatelessIf", "Case", "StatelessCase"}
_LOOPS = {"While", "StatelessWhile"}
NO_DATA = (tf.resource, tf.variant)


class Inlined:
    """The copy of `function` for inputs of the given shapes.

    Attributes:
        inputs: the copies of the function's own parameters, without what it captures.
        operations: every op, after those that feed it.
        shapes_fit: false if some op cannot take the given shapes.
    """

    def __init__(self, function: Any, shapes: Sequence[Sequence[int]]) -> None:
        self._graph = tf.Graph()
        self._stands_for: dict[str, list[tf.Tensor]] = {}
        self._constants: dict[str, np.ndarray | None] = {}
        self._labels: dict[str, str] = {}
        self.shapes_fit = True
        own = function.inputs[: len(shapes)]
        captured = function.inputs[len(shapes) :]
        values = [
            None if tensor.dtype in NO_DATA else tf.get_static_value(tensor)
            for tensor in function.captured_inputs
        ]
        with self._graph.as_default():
            self.inputs = [self._opaque(t, shape) for t, shape in zip(own, shapes, strict=True)]
            captures = [
                self._opaque(tensor) if value is None else tf.constant(value, tensor.dtype)
                for tensor, value in zip(captured, values, strict=True)
            ]
            self._copy(function.graph, self.inputs + captures, "")
        self.operations: list[tf.Operation] = self._graph.get_operations()
        self._variable: set[str] = set()
        for op in self.operations:
            if self._op_varies(op):
                self._variable.add(op.name)

    def label(self, op: tf.Operation) -> str:
        """How an error names an op: its type, and its name under the calls that hold it."""
        return f"{op.type} {self._labels.get(op.name, op.name)!r}"

    def stands_for(self, tensor: tf.Tensor) -> list[tf.Tensor]:
        """What a branch's result or a loop's variable may be equal to."""
        return self._stands_for.get(tensor.name, [])

    def varies(self, tensor: tf.Tensor) -> bool:
        """Whether an input or a variable can change a tensor."""
        return tensor.op.name in self._variable

    def constant(self, tensor: tf.Tensor) -> np.ndarray | None:
        """A tensor's value, if no input or variable can change it."""
        if self.varies(tensor) or tensor.dtype in NO_DATA:
            return None
        if tensor.name not in self._constants:
            value = tf.get_static_value(tensor)
            if value is None:
                inputs = [self.constant(each) for each in tensor.op.inputs]
                if eager.can_run(tensor.op) and all(each is not None for each in inputs):
                    value = eager.run(tensor.op, inputs)[tensor.value_index]
            self._constants[tensor.name] = None if value is None else np.asarray(value)
        return self._constants[tensor.name]

    def _op_varies(self, op: tf.Operation) -> bool:
        if op.type in ("Shape", "Size", "Rank") and op.inputs[0].shape.is_fully_defined():
            return False
        return (
            op.type == "Placeholder"
            or op.op_def.is_stateful
            or any(map(self.varies, op.inputs))
            or any(value.HasField("func") for value in op.node_def.attr.values())
        )

    def _opaque(
        self, like: tf.Tensor, shape: Any = None, stands_for: Sequence[tf.Tensor] = ()
    ) -> tf.Tensor:
        tensor = tf.raw_ops.Placeholder(
            dtype=like.dtype, shape=like.shape if shape is None else shape
        )
        internals.copy_held(like, tensor)
        self._stands_for[tensor.name] = list(stands_for)
        return tensor

    def _copy(self, graph: Any, arguments: Sequence[tf.Tensor], scope: str) -> list[tf.Tensor]:
        copies = {old.name: new for old, new in zip(graph.inputs, arguments, strict=True)}
        for op in graph.get_operations():
            if op.outputs and op.outputs[0].name in copies:
                continue
            # Only TensorFlow 1's loops have an input that is made later.
            inputs = [copies[t.name] if t.name in copies else self._opaque(t) for t in op.inputs]
            for old, new in zip(op.outputs, self._copy_op(op, inputs, scope), strict=True):
                copies[old.name] = new
        return [copies[tensor.name] for tensor in graph.outputs]

    def _copy_op(self, op: tf.Operation, inputs: list[tf.Tensor], scope: str) -> list[tf.Tensor]:
        def body(name: str) -> Any:
            return internals.called_graph(op.graph, name)

        inner = f"{scope}{op.name}/"
        if op.type in _CALLS:
            return self._copy(body(op.get_attr("f").name), inputs, inner)
        if body(op.type):
            return self._copy(body(op.type), inputs, inner)
        if op.type in _BRANCHES:
            branches = (
                [op.get_attr("then_branch"), op.get_attr("else_branch")]
                if op.type.endswith("If")
                else op.get_attr("branches")
            )
            results = [self._copy(body(branch.name), inputs[1:], inner) for branch in branches]
            return [
                self._opaque(t, None, each) for t, *each in zip(op.outputs, *results, strict=True)
            ]
        if op.type in _LOOPS:
            step = body(op.get_attr("body").name)
            state = [
                start if _is_copy(after, before) else self._opaque(before, None, [start])
                for start, before, after in zip(inputs, step.inputs, step.outputs, strict=True)
            ]
            self._copy(body(op.get_attr("cond").name), state, inner)
            self._copy(step, state, inner)
            return state

        attributes = {k: v for k, v in op.node_def.attr.items() if not k.startswith("_")}
        try:
            copy = self._graph.create_op(op.type, inputs, attrs=attributes, op_def=op.op_def)
            for old, new in zip(op.outputs, copy.outputs, strict=True):
                new.set_shape(old.shape)
        except ValueError:
            self.shapes_fit = False
            return [self._opaque(tensor) for tensor in op.outputs]
        self._labels[copy.name] = scope + op.name
        return list(copy.outputs)


def _is_copy(tensor: tf.Tensor, of: tf.Tensor) -> bool:
    while tensor.op.type == "Identity":
        tensor = tensor.op.inputs[0]
    return tensor is of
