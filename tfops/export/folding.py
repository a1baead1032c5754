"""Inlines a traced function's calls and folds its constants, with Grappler."""

import dataclasses
import gc
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfops.export import internals
from tfops.export.type_names import Concrete, GraphDef, Nest, NodeDef
from tfops.layers.backend.tensorflow import LARGE_BYTES

# No arithmetic optimizer: it may round differently from the model in training.
_PASSES = ("function", "constfold", "dependency", "pruning")
_WRITES = ("Assign", "ResourceApply", "ResourceScatter", "ResourceStridedSliceAssign", "Rng")


@dataclasses.dataclass
class Body:
    """A function's graph, in a form that can be copied into another function.

    Attributes:
        inputs: The names of the tensors that stand for its flat arguments.
        outputs: The names of its flat results.
        captures: The tensors that it closes over, by the names that stand for them.
    """

    graph: GraphDef
    inputs: list[str]
    outputs: list[str]
    captures: dict[str, tf.Tensor]
    variables: list[tf.Variable]

    def __call__(self, arguments: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """Copies the body into the graph being traced, and returns its flat results."""
        target = tf.compat.v1.get_default_graph()
        given = dict(zip(self.inputs, arguments, strict=True))
        replaced = {_node(name) for name in (*given, *self.captures)}
        graph = tf.compat.v1.GraphDef(versions=self.graph.versions)
        graph.node.extend(node for node in self.graph.node if node.name not in replaced)
        # Branches and loop bodies get new names, since their originals still hold the old ones.
        internals.import_functions(self.graph.library, graph.node)
        for node in graph.node:
            node.input[:] = [i for i in node.input if not (i[0] == "^" and i[1:] in replaced)]
        read = {_node(name) for node in graph.node for name in node.input}
        captured = {n: target.capture(t) for n, t in self.captures.items() if _node(n) in read}
        for variable in self.variables:
            target.watch_variable(variable)
        bound = {n: tensor for n, tensor in {**given, **captured}.items() if _node(n) in read}
        inner = [name for name in self.outputs if name not in given]
        found = tf.graph_util.import_graph_def(graph, bound, inner, name="") or []
        tensors = {**given, **dict(zip(inner, found, strict=True))}
        return [tensors[name] for name in self.outputs]

    def simplify(self) -> None:
        """Inlines calls, folds constants and takes known branches."""
        if kept := [_node(name) for name in self.outputs]:
            self.graph = internals.grappler(self.graph, kept, _PASSES)
        if _take_known_branches(self.graph):
            self.simplify()


def concrete(
    function: Callable[..., Nest], specs: Iterable[tf.TensorSpec], **options: bool | None
) -> Concrete:
    """Traces `function`, without AutoGraph unless the options of `tf.function` ask for it."""
    return tf.function(function, **{"autograph": False, **options}).get_concrete_function(*specs)


def fold(function: Concrete, *, keep_variables: bool, capture_large: bool = False) -> Body:
    """The function's body with calls inlined. Variables that it only reads become constants.

    With `capture_large`, large constants stay outside the graph, and all its copies share them.
    """
    source = function.graph
    captures = {inner.name: outer for outer, inner in source.captures}
    inputs = [tensor.name for tensor in source.inputs if tensor.name not in captures]
    graph = source.as_graph_def()
    variables = list(source.variables)
    writes = any(node.op.startswith(_WRITES) for node in _nodes(graph))
    if variables and not (keep_variables or writes):
        graph = internals.frozen(function)
        variables = []
        open_ends = {node.name for node in graph.node if node.op == "Placeholder"}
        captures = {name: tensor for name, tensor in captures.items() if _node(name) in open_ends}
    for node in graph.node:
        value = captures.get(name := f"{node.name}:0")
        if value is not None and value.dtype != tf.resource:
            if not (capture_large and np.asarray(value).nbytes > LARGE_BYTES):
                _redefine(node, "Const", captures.pop(name))
        elif capture_large and node.op == "Const" and node.ByteSize() > LARGE_BYTES:
            captures[name] = tf.constant(tf.make_ndarray(node.attr["value"].tensor))
            _redefine(node, "Placeholder", captures[name])
    if not any(node.op.startswith("Xla") for node in _nodes(graph)):
        _drop_attributes(graph, "_XlaMustCompile", "_noinline")
    # Lowered control flow would keep the graph from TFLite and XLA.
    _drop_attributes(graph, "_lower_using_switch_merge")
    body = Body(graph, inputs, [tensor.name for tensor in source.outputs], captures, variables)
    body.simplify()
    return body


def free_graphs(folder: Path) -> None:
    """Frees the spent copies of a large graph, which refer to themselves and so would linger."""
    if (folder / "saved_model.pb").stat().st_size > 1 << 24:
        gc.collect()


def _redefine(node: NodeDef, op: str, value: tf.Tensor) -> None:
    """Makes a node a "Const" with this value, or a "Placeholder" for it."""
    node.op = op
    node.ClearField("attr")
    node.attr["dtype"].type = value.dtype.as_datatype_enum
    if op == "Const":
        node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value.numpy()))
    else:
        node.attr["shape"].shape.CopyFrom(value.shape.as_proto())


def _take_known_branches(graph: GraphDef) -> bool:
    """Makes a plain call of each `If` on a constant, which Grappler does only once lowered."""
    constants = {node.name: node.attr["value"].tensor for node in graph.node if node.op == "Const"}
    known = [n for n in graph.node if n.op in ("If", "StatelessIf") and n.input[0] in constants]
    for node in known:
        taken = "then_branch" if tf.make_ndarray(constants[node.input.pop(0)]) else "else_branch"
        node.op = "StatefulPartitionedCall" if node.op == "If" else "PartitionedCall"
        node.attr["f"].CopyFrom(node.attr[taken])
        for name in set(node.attr) - {"f", "Tin", "Tout"}:
            del node.attr[name]
    return bool(known)


def _node(tensor_name: str) -> str:
    return tensor_name.partition(":")[0]


def _nodes(graph: GraphDef) -> Iterator[NodeDef]:
    return itertools.chain(graph.node, *(each.node_def for each in graph.library.function))


def _drop_attributes(graph: GraphDef, *names: str) -> None:
    for holder in itertools.chain(_nodes(graph), graph.library.function):
        for name in names:
            if name in holder.attr:
                del holder.attr[name]
