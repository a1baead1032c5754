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
from tfops.checks import probes
from tfops.checks.answers import features_behind
from tfops.encodings import Encoding
from tfops.export import (
    action_notes,
    encoders,
    interception,
    lowering,
    meaning,
    model_adapter,
    other_backends,
    substitutes,
)
from tfops.export.lowering import Unsupported, Value
from tfops.export.nodes import Nodes
from tfops.export.type_names import Layer, Model, Nest
from tfops.layers.fused.graph import Block
from tfops.runtime import features
from tfops.runtime.predictions import Class
from tfops.runtime.storage import Description
from tfops.schema import TAGS, WORD, Rule, Schema

_RANDOM_OPS = ("Random", "StatelessRandom", "Multinomial", "StatelessMultinomial")
_EDGES_SAMPLED = 100_000
# A SavedModel and a TFLite file each end at 2 GB, and an edge may bring a row and its slopes.
_MOST_EDGES = 25_000_000


class Trace:
    """A model's graph for one row, and what its layers contributed.

    Attributes:
        encodings: The features behind each output of a tfops layer, by the tensor's name.
        spans: Each layer that was called and the ops it made, inner layers first.
        networks: The outermost of those layers.
    """

    def __init__(self, adapter: model_adapter.ModelAdapter) -> None:
        self.adapter = adapter
        self.encodings: dict[str, list[encoders.Part]] = {}
        self.spans: list[tuple[Layer, range]] = []
        self.networks: list[Layer] = []
        self._heads: dict[str, meaning.Meaning] = {}
        self._edge_counts: dict[Encoding, int] = {}
        self._depth = 0
        self._graph = tf.Graph()

        def noted(features: Nest) -> Nest:
            # Keras builds some layers in a graph of their own, which is passed over.
            self._graph = tf.compat.v1.get_default_graph()
            return adapter.function(features)

        with interception.layer_calls(self._around), interception.encodings(self._after):
            self.function = dataclasses.replace(adapter, function=noted).concrete(1)
        self.inputs = dict(zip(adapter.inputs, self.function.inputs, strict=False))

    def _around(self, layer: Layer, proceed: Callable[[], Nest]) -> Nest:
        if tf.compat.v1.get_default_graph() is not self._graph:
            return proceed()
        if encoders.is_ours(layer):
            self._edge_counts |= {each: each.knots.size for each in encoders.definitions_of(layer)}
            count = sum(self._edge_counts.values())
            if count > _MOST_EDGES:
                raise ValueError(
                    f"An export has at most {_MOST_EDGES:,} edges in all. Received {count:,}. "
                    "Fit fewer for each column, with `num_quantiles`."
                )
        start = self._graph.version
        if not self._depth:
            self.networks.append(layer)
        self._depth += 1
        outputs = proceed()
        self._depth -= 1
        if hasattr(layer, "export_meaning"):
            outputs = tf.identity(outputs)  # A head may pass its input on, which has no meaning.
            self._heads[outputs.name] = layer.export_meaning()
        self.spans.append((layer, range(start, self._graph.version)))
        return outputs

    def _after(self, blocks: Sequence[Block], encoded: tf.Tensor) -> tf.Tensor:
        if tf.compat.v1.get_default_graph() is self._graph:
            parts = encoders.parts(blocks)
            encoded = tf.identity(encoded)
            self.encodings[encoded.name] = parts
        return encoded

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

    @functools.cached_property
    def _behind(self) -> dict[tf.Operation, frozenset[str]]:
        """The names of the inputs that each op is computed from."""
        ops = self.function.graph.get_operations()
        return features_behind(
            {tensor.op: name for name, tensor in self.inputs.items()},
            ((op, [tensor.op for tensor in self.sources(op)]) for op in ops),
        )

    def keys(self) -> dict[str, list[str | int]]:
        """An even sample of the keys of the lookup tables that each input meets."""
        handles = {inner.name: outer for outer, inner in self.function.graph.captures}
        met: dict[str, list[str | int]] = {}
        for op in self.function.graph.get_operations():
            if op.type == "LookupTableFindV2" and op.inputs[0].name in handles:
                types = map(op.get_attr, ("Tin", "Tout"))
                keys, _ = substitutes.table_contents(handles[op.inputs[0].name], *types)
                for name in self._behind[op.inputs[1].op]:
                    if (self.inputs[name].dtype == tf.string) == (keys.dtype == object):
                        met.setdefault(name, []).extend(probes.sampled(keys))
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
        return meaning.of_outputs(outputs, model, self._heads, labels, classes, scores)

    def draws_random_numbers(self) -> bool:
        """Whether the outputs are a sample."""
        return any(op.type.startswith(_RANDOM_OPS) for op in self.ops_behind(self.function.outputs))

    def edges(self) -> dict[str, list[float]]:
        """The distinct finite edges that each input meets, or an even sample if they are many."""
        met: dict[str, list[np.ndarray]] = {}
        for part in (part for parts in self.encodings.values() for part in parts):
            edges = part.definition.knots
            if part.tensors and edges.size:
                for name in self._behind[part.tensors[0].op]:
                    met.setdefault(name, []).append(edges[np.isfinite(edges)])
        step = sum(len(x) for each in met.values() for x in each) // _EDGES_SAMPLED + 1
        return {
            name: sorted({edge for x in each for edge in x[::step].tolist()})
            for name, each in met.items()
        }


def trace(adapter: model_adapter.ModelAdapter) -> Trace:
    """Traces one row, and notes which layer made each op."""
    try:
        return Trace(adapter)
    except TypeError:
        # AutoGraph takes seconds over TF-Agents, so it is kept for code that branches on tensors.
        return Trace(dataclasses.replace(adapter, autograph=True))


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

    def result(end: int) -> Description:
        shape = nodes[end]["shape"]
        dtype = nodes[end]["dtype"]
        shape = shape[1:] if shape[:1] == [1] else shape
        return {"node": index[nodes.unshaped(end)], "shape": shape, "dtype": dtype}

    inputs = {name: model_adapter.one_row(spec) for name, spec in traced.adapter.inputs.items()}
    outputs = zip(names, ends, meanings, strict=False)
    return runtime.Policy(
        {
            **({"schema": traced.schema} if traced.schema else {}),
            **traced.policy_entries(),
            **(description or {}),
            **({"state": traced.adapter.state} if traced.adapter.state else {}),
            "inputs": [
                {"name": name, "shape": list(shape), "dtype": dtype.name}
                for name, (shape, dtype) in inputs.items()
            ],
            "structure": structure,
            "outputs": [{"name": name, **result(end), **told} for name, end, told in outputs],
            "logits": result(ends[-1]) if len(choices) == 1 else None,
            "parameters": parameters,
            "nodes": [{**nodes[i], "inputs": [index[j] for j in nodes[i]["inputs"]]} for i in kept],
        }
    )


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
        dtype = model_adapter.one_row(spec).dtype.name
        values[tensor.name] = nodes.add("input", [], tensor.shape, dtype, name=name)
    graph = traced.function.graph
    needed = {op.name for op in ops}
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
    described = []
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
        described.append(description)
    return nodes.add("encode", operands, output.shape, "float32", groups=groups, features=described)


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
    if first.kind == TAGS:
        fields.append("words")
    settled = {}
    for field in fields:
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
