"""Builds the NumPy runtime's form of a model from a trace of one row.

Tracing finds the computation whatever holds the layers: Sequential, functional and
subclassed models, and TF-Agents' networks, masks and normalizers.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfops import runtime
from tfops.encodings import Encoding
from tfops.export import (
    action_notes,
    encoders,
    interception,
    limits,
    lowering,
    meaning,
    model_adapter,
    other_backends,
    substitutes,
)
from tfops.export.lowering import Unsupported, Value
from tfops.export.nodes import Nodes
from tfops.export.type_names import Concrete, Layer, Model, Nest
from tfops.runtime import features, observations
from tfops.runtime.predictions import Class
from tfops.runtime.storage import Description
from tfops.schema import TAGS, WORD, Rule, Schema

_RANDOM_OPS = ("Random", "StatelessRandom", "Multinomial", "StatelessMultinomial")
_KEYS_SAMPLED, _EDGES_SAMPLED = 1000, 100_000


@dataclasses.dataclass(frozen=True)
class Trace:
    """A model's graph for one row, and what its layers contributed.

    Attributes:
        encodings: The features behind each output of a tfops layer, by the tensor's name.
        spans: Each layer that was called and the ops it made, inner layers first.
        heads: What each head says of its result, by that tensor's name.
    """

    adapter: model_adapter.ModelAdapter
    function: Concrete
    inputs: dict[str, tf.Tensor]
    encodings: dict[str, list[encoders.Part]]
    spans: list[tuple[Layer, range]]
    networks: list[Layer]
    heads: dict[str, meaning.Meaning]

    def sources(self, op: tf.Operation) -> list[tf.Tensor]:
        """What an op's value is made from, with each tfops layer as one step."""
        parts = self.encodings.get(op.outputs[0].name) if op.outputs else None
        if parts is None:
            return list(op.inputs)
        return [tensor for part in parts for tensor in part.tensors]

    def ops_behind(self, tensors: list[tf.Tensor]) -> list[tf.Operation]:
        """The ops that `tensors` need, in order."""
        needed, ops = {tensor.op.name for tensor in tensors}, []
        for op in reversed(self.function.graph.get_operations()):
            if op.name in needed:
                ops.append(op)
                needed.update(tensor.op.name for tensor in self.sources(op))
        return ops[::-1]

    def inputs_behind(self, tensor: tf.Tensor) -> frozenset[str]:
        """The names of the inputs that a tensor is computed from."""
        return self._behind[tensor.op.name]

    @functools.cached_property
    def _behind(self) -> dict[str, frozenset[str]]:
        behind = {tensor.op.name: frozenset([name]) for name, tensor in self.inputs.items()}
        for op in self.function.graph.get_operations():
            sets = [behind[tensor.op.name] for tensor in self.sources(op)]
            behind.setdefault(op.name, sets[0] if len(sets) == 1 else frozenset().union(*sets))
        return behind

    def keys(self) -> dict[str, list[str | int]]:
        """An even sample of the keys of the lookup tables that each input meets."""
        handles = {inner.name: outer for outer, inner in self.function.graph.captures}
        met: dict[str, list[str | int]] = {}
        for op in self.function.graph.get_operations():
            if op.type == "LookupTableFindV2" and op.inputs[0].name in handles:
                types = map(op.get_attr, ("Tin", "Tout"))
                keys, _ = substitutes.table_contents(handles[op.inputs[0].name], *types)
                keys = keys[np.linspace(0, len(keys) - 1, min(len(keys), _KEYS_SAMPLED), dtype=int)]
                for name in self.inputs_behind(op.inputs[1]):
                    if (self.inputs[name].dtype == tf.string) == (keys.dtype == object):
                        met.setdefault(name, []).extend(observations.plain(keys).tolist())
        return met

    @functools.cached_property
    def _tables(self) -> list[Description]:
        """What each TableEncoder knows of its table."""
        layers = {id(layer): layer for layer, _ in self.spans}.values()
        return [x.export_description() for x in layers if hasattr(x, "export_description")]

    @functools.cached_property
    def schema(self) -> Description | None:
        """How training read the columns, as JSON. None if the model has no TableEncoder."""
        rules: dict[str, Rule] = {}
        for table in self._tables:
            for name, rule in Schema.from_json(table["schema"]).items():
                rules[name] = _one_rule(name, rules[name], rule) if name in rules else rule
        return Schema(rules).to_json() if rules else None

    def policy_entries(self) -> Description:
        """What a policy adds to the description: its network's form and its actions' types."""
        entries: Description = {}
        for network in self.networks:
            entries |= getattr(network, "policy_entries", dict)()
        if types := action_notes.types_of(getattr(self.adapter.owner, "action_spec", ())):
            entries["action_types"] = types
        return entries

    def meanings(
        self, classes: Sequence[Class] | None = None, scores: str | None = None
    ) -> list[meaning.Meaning]:
        """What each output stands for. The arguments are those of `save`."""
        labels = {name: each for table in self._tables for name, each in table["labels"].items()}
        outputs, model = self.function.outputs, self.adapter.owner
        return meaning.of_outputs(outputs, model, self.heads, labels, classes, scores)

    def draws_random_numbers(self) -> bool:
        """Whether the outputs are a sample."""
        return any(op.type.startswith(_RANDOM_OPS) for op in self.ops_behind(self.function.outputs))

    def edges(self) -> dict[str, list[float]]:
        """The distinct finite edges that each input meets, or an even sample if they are many."""
        met: dict[str, list[np.ndarray]] = {}
        for part in (part for parts in self.encodings.values() for part in parts):
            edges = part.definition.knots
            for name in self.inputs_behind(part.values) if part.tensors and edges.size else ():
                met.setdefault(name, []).append(edges[np.isfinite(edges)])
        step = sum(len(x) for each in met.values() for x in each) // _EDGES_SAMPLED + 1
        return {
            name: sorted({edge for x in each for edge in x[::step].tolist()})
            for name, each in met.items()
        }


def trace(adapter: model_adapter.ModelAdapter) -> Trace:
    """Traces one row, and notes which layer made each op."""
    try:
        return _trace(adapter)
    except TypeError:
        # AutoGraph takes seconds over TF-Agents, so it is kept for code that branches on tensors.
        return _trace(dataclasses.replace(adapter, autograph=True))


def _trace(adapter: model_adapter.ModelAdapter) -> Trace:
    inputs: dict[str, tf.Tensor] = {}
    encodings: dict[str, list[encoders.Part]] = {}
    spans: list[tuple[Layer, range]] = []
    open_layers: list[Layer] = []
    edges: dict[Encoding, int] = {}
    networks: list[Layer] = []
    heads: dict[str, meaning.Meaning] = {}

    def around(layer: Layer, layer_inputs: Nest, proceed: Callable[[], Nest]) -> Nest:
        graph = tf.compat.v1.get_default_graph()
        if graph is not next(iter(inputs.values())).graph:
            return proceed()  # Keras builds some layers in a graph of their own.
        if encoders.is_ours(layer):
            found = (each for part in encoders.definitions_of(layer) for each in part)
            edges.update((each, each.knots.size) for each in found)
            limits.check_edges(sum(edges.values()))
        start = graph.version
        if not open_layers:
            networks.append(layer)
        open_layers.append(layer)
        outputs = proceed()
        open_layers.pop()
        if hasattr(layer, "export_meaning"):
            outputs = tf.identity(outputs)  # A head may pass its input on, which has no meaning.
            heads[outputs.name] = layer.export_meaning()
        spans.append((layer, range(start, graph.version)))
        return outputs

    def after(blocks: Any, encoded: tf.Tensor) -> tf.Tensor:
        if tf.compat.v1.get_default_graph() is not next(iter(inputs.values())).graph:
            return encoded
        parts, marked = encoders.parts(blocks), tf.identity(encoded)
        encodings[marked.name] = parts
        return marked

    def one_row(*tensors: tf.Tensor) -> Nest:
        inputs.update(zip(adapter.inputs, tensors, strict=True))
        return adapter(inputs)

    with (
        interception.functions_inlined(),
        interception.layer_calls(around),
        interception.encodings(after),
    ):
        function = tf.function(one_row, autograph=adapter.autograph)
        function = function.get_concrete_function(*adapter.specs(1).values())
    return Trace(adapter, function, inputs, encodings, spans, networks, heads)


def to_runtime(
    model: Model,
    *,
    inputs: Nest = None,
    pinned: Mapping[str, Any] | None = None,
    classes: Sequence[Class] | None = None,
    scores: str | None = None,
    description: Mapping[str, Any] | None = None,
) -> runtime.Policy:
    """The NumPy runtime's form of a Keras model or a TF-Agents policy. It writes no file.

    >>> import tensorflow as tf
    >>> from tfops import export
    >>> model = tf.keras.Sequential([tf.keras.Input([1]), tf.keras.layers.Rescaling(2)])
    >>> export.to_runtime(model)([[21.0]]).tolist()
    [[42.0]]

    Args:
        model: A Keras model or layer, or a TF-Agents policy that does not sample.
        inputs: As in `save`.
        pinned: As in `save`.
        classes: As in `save`.
        scores: As in `save`.
        description: More entries for the result's `description`, as JSON values and arrays.

    Raises:
        ValueError: The runtime cannot express one of the layers, which the message names.
    """
    if model_adapter.needs_tensorflow(model):
        given = {"inputs": inputs, "pinned": pinned, "classes": classes, "scores": scores}
        return other_backends.call(to_runtime, model, description=description, **given)
    traced = trace(model_adapter.describe(model, inputs=inputs, pinned=pinned))
    return translate(traced, description, traced.meanings(classes, scores))


def translate(
    traced: Trace, description: Mapping[str, Any] | None, meanings: Sequence[meaning.Meaning]
) -> runtime.Policy:
    """The runtime's form of a trace, with more entries for its description and its outputs."""
    graph, nodes = traced.function.graph, Nodes()
    ops = traced.ops_behind(graph.outputs)
    values, parameters = _starting_values(traced, ops, nodes)
    for op in ops:
        if op.outputs[0].name in values:
            continue
        try:
            if op.outputs[0].name in traced.encodings:
                results: list[Value] = [_encode(traced, op.outputs[0], values, nodes)]
            else:
                results = lowering.lower(op, [values[t.name] for t in op.inputs], nodes)
        except (Unsupported, KeyError) as error:
            raise _refusal(traced, op, error) from error
        values.update({t.name: value for t, value in zip(op.outputs, results, strict=False)})
    structure, names = traced.adapter.output_names(traced.function.structured_outputs)
    ends = [lowering.node_of(values[tensor.name], nodes) for tensor in graph.outputs]
    choices = [i for i in nodes.reached_from(ends) if nodes[i]["op"] == "argmax"]
    ends += nodes[choices[0]]["inputs"] if len(choices) == 1 else []
    kept = nodes.reached_from([nodes.unshaped(end) for end in ends])
    index = {old: new for new, old in enumerate(kept)}
    results_by_row = [
        {
            "node": index[nodes.unshaped(end)],
            "shape": _row_shape(nodes[end]["shape"]),
            "dtype": nodes[end]["dtype"],
        }
        for end in ends
    ]
    return runtime.Policy(
        {
            **({"schema": traced.schema} if traced.schema else {}),
            **traced.policy_entries(),
            **(description or {}),
            **({"state": traced.adapter.state} if traced.adapter.state else {}),
            "inputs": [
                {"name": name, "shape": spec.shape.as_list()[1:], "dtype": _input_dtype(spec)}
                for name, spec in traced.adapter.inputs.items()
            ],
            "structure": structure,
            "outputs": [
                {"name": name, **result, **told}
                for name, result, told in zip(names, results_by_row, meanings, strict=False)
            ],
            "logits": results_by_row[-1] if len(choices) == 1 else None,
            "parameters": parameters,
            "nodes": [{**nodes[i], "inputs": [index[j] for j in nodes[i]["inputs"]]} for i in kept],
        }
    )


def _row_shape(shape: list[int]) -> list[int]:
    return shape[1:] if shape[:1] == [1] else shape


def _input_dtype(spec: tf.TensorSpec) -> str:
    return np.dtype(spec.dtype.as_numpy_dtype).name


def _starting_values(
    traced: Trace, ops: list[tf.Operation], nodes: Nodes
) -> tuple[dict[str, Value], np.ndarray]:
    """The values of the inputs, variables and captured tensors; and the flat parameters."""
    values: dict[str, Value] = {}
    for name, tensor in traced.inputs.items():
        spec = traced.adapter.inputs[name]
        if not spec.shape[1:].is_fully_defined():
            raise ValueError(
                "The NumPy runtime needs every axis but the batch to have a known length. "
                f"Received shape {spec.shape} for {name!r}."
            )
        values[tensor.name] = nodes.add("input", [], tensor.shape, _input_dtype(spec), name=name)
    graph, needed = traced.function.graph, {op.name for op in ops}
    captured = {id(outer): inner for outer, inner in graph.captures if inner.op.name in needed}
    for outer, inner in graph.captures:
        if inner.op.name in needed:
            values[inner.name] = outer if outer.dtype == tf.resource else np.asarray(outer)
    for variable in graph.variables:
        if id(variable.handle) in captured:
            values[captured[id(variable.handle)].name] = np.asarray(variable.numpy())
    trainable = {
        id(variable.handle): variable
        for network in traced.networks
        # A policy may also run a value network, which has no part in the action.
        # Legacy Keras lists a lookup layer's table among the variables.
        if any(id(getattr(each, "handle", None)) in captured for each in network.variables)
        for variable in network.trainable_variables
    }
    weights = [np.asarray(variable.numpy()) for variable in trainable.values()]
    start = 0
    for handle, array in zip(trainable, weights, strict=True):
        if handle in captured:
            node = nodes.add("parameter", [], array.shape, array.dtype.name, start=start)
            values[captured[handle].name] = node
        start += array.size
    return values, np.concatenate([np.zeros(0), *(w.ravel() for w in weights)], dtype=np.float32)


def _encode(traced: Trace, output: tf.Tensor, values: dict[str, Value], nodes: Nodes) -> int:
    """The node for a tfops layer. Features that are constant become constant columns."""
    operands: list[int] = []
    descriptions = []
    parts = traced.encodings[output.name]
    groups = output.shape[0]

    def operand(value: Value) -> int:
        node = nodes.unshaped(lowering.node_of(value, nodes))
        if node not in operands:
            operands.append(node)
        return operands.index(node)

    for part in parts:
        description = {"name": part.name, **features.describe(part.definition)}
        if not part.whole:
            description["elements"] = [part.elements.start, part.elements.stop]
        given = [values[tensor.name] for tensor in part.tensors]
        arrays = [value[None] for value in given if isinstance(value, np.ndarray)]
        if not given:
            count = groups * len(part.elements) * len(part.definition.names)
            description["constant"] = np.zeros(count, np.float32)
        elif len(arrays) == len(given):
            own = dict(zip(("operand", "preprocessed"), range(len(arrays)), strict=False))
            encode = features.Encoder([description | own])
            description["constant"] = encode(*arrays, groups=groups).ravel()
        else:
            description.update(zip(("operand", "preprocessed"), map(operand, given), strict=False))
        descriptions.append(description)
    return nodes.add(
        "encode", operands, output.shape, "float32", groups=groups, features=descriptions
    )


def _refusal(traced: Trace, op: tf.Operation, error: Exception) -> ValueError:
    """Names the innermost layer that made `op`, or that uses it if none did."""
    positions = {each.name: at for at, each in enumerate(op.graph.get_operations())}
    suspects = [op, *(user for tensor in op.outputs for user in tensor.consumers())]
    found = [
        (layer, each)
        for each in suspects
        for layer, span in traced.spans
        if positions[each.name] in span
    ]
    layer, op = found[0] if found else (None, op)
    where = f"layer {layer.name!r} ({type(layer).__name__})" if layer else f"the op {op.name!r}"
    if op.type.startswith(_RANDOM_OPS):
        advice = " Wrap the policy in GreedyPolicy." if traced.adapter.kind == "policy" else ""
        return ValueError(f"The NumPy runtime cannot express {where}: it is random.{advice}")
    what = op.type if isinstance(error, KeyError) else error
    return ValueError(f"The NumPy runtime cannot express {where}: it uses {what}.")


def _one_rule(name: str, first: Rule, second: Rule) -> Rule:
    """The rule for a column that two encoders share. An export reads each cell only once."""
    fields = ["kind", "missing", "decimal", "unit", "day_first", "year_first", "length"]
    settled = {}
    for field in [*fields, "words"] if first.kind == TAGS else fields:
        one, other = getattr(first, field), getattr(second, field)
        if one is not None and other is not None and one != other:
            raise ValueError(
                f"Two encoders read column {name!r} differently: its `{field}` is {one!r:.60} in "
                f"one and {other!r:.60} in the other. Adapt them on the same rows and options."
            )
        settled[field] = one if other is None else other
    rule = dataclasses.replace(second, **settled)
    if rule.kind != WORD or first.words == second.words:
        return rule
    return rule.with_words(list(dict.fromkeys([*(second.words or ()), *(first.words or ())])))
