"""A runtime's graph as simple steps, with the inputs and outputs that a signature names."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tfops import runtime, schema
from tfops.codegen import tables, values
from tfops.codegen.values import Operand, Unsupported
from tfops.runtime import manifest, operations
from tfops.runtime.elementwise import ELEMENTWISE
from tfops.runtime.predictions import Class


@dataclasses.dataclass(frozen=True, eq=False)
class Field:
    """An input or an output: its name, its key in the signature, and its value for one row.

    Attributes:
        rule: How training read an input's column, if the model has a schema.
        meaning: An output's `label`, `classes` and `scores`, as far as they are known.
    """

    name: str
    key: str
    value: Operand
    rule: schema.Rule | None = None
    meaning: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def classes(self) -> Sequence[Class]:
        return self.meaning.get("classes") or ()


@dataclasses.dataclass(frozen=True, eq=False)
class Program:
    """What C and ONNX are written from.

    Attributes:
        inputs: With a state, they include its parts and the step type.
        outputs: With a state, they include its next parts, under the same names.
        state: The first value of each part of the state, by name.
        logits: The scores from which a policy's one choice is made.
        encoded: The columns of the tfops layers.
    """

    inputs: list[Field]
    outputs: list[Field]
    state: Mapping[str, np.ndarray]
    logits: Operand | None
    encoded: list[tables.Group]
    is_policy: bool


def trace(policy: runtime.Policy, contents: manifest.Manifest) -> Program:
    """Runs the policy's nodes on recording values. `contents` gives the signature's keys.

    Raises:
        Unsupported: A node cannot be written as steps.
    """
    description = policy.description
    inputs = {name: values.step("input", [], *spec) for name, spec in policy.every_input.items()}
    results: list[Operand] = []
    encoded: list[tables.Group] = []
    with np.errstate(all="ignore"):
        for node in description["nodes"]:
            operands = [results[at] for at in node["inputs"]]
            if node["op"] == "input":
                result = inputs[node["name"]]
            elif node["op"] == "encode":
                result, groups = tables.encode(node, operands)
                encoded += groups
            else:
                try:
                    result = _applied(node, policy.parameters, operands)
                except (TypeError, AttributeError) as error:  # It asks more of a `Value`.
                    raise Unsupported(f"it uses {node['op']} on {node['dtype']} values") from error
            # As in the runtime, each value has an axis for the rows in front.
            results.append(values.cast(result.reshape(1, *node["shape"]), node["dtype"]))

    def value_of(output: Mapping[str, Any]) -> Operand:
        return results[output["node"]].reshape(tuple(output["shape"]))

    keys = contents.input_keys
    is_policy = contents.kind == "policy"
    if keys.keys() != inputs.keys() or len(contents.outputs) != len(description["outputs"]):
        raise ValueError(f"{manifest.FILE_NAME} lists other inputs or outputs than the NumPy form.")
    rules = schema.Schema.from_json(description["schema"]) if description.get("schema") else {}
    given = [Field(name, keys[name], value, rules.get(name)) for name, value in inputs.items()]
    outputs = [
        Field(listed["name"], listed["key"], value_of(output), meaning=output)
        for listed, output in zip(contents.outputs, description["outputs"], strict=True)
    ]
    logits = value_of(description["logits"]) if is_policy and description["logits"] else None
    return Program(given, outputs, policy.initial_state, logits, encoded, is_policy)


def _applied(node: operations.Node, parameters: np.ndarray, operands: list[Operand]) -> Operand:
    """Applies the runtime's own definition, unless that needs the values themselves."""
    op = node["op"]
    if not all(isinstance(x, np.ndarray) for x in operands):
        if op == "dense":
            return _dense(node, parameters, *operands)
        if op in _NOT_EXPRESSED:
            raise Unsupported(_NOT_EXPRESSED[op])
        if op in _REWRITTEN:
            return _REWRITTEN[op](*operands, **node.get("settings", {}))
    return operations.build(node, parameters)(*operands)


def _dense(node: operations.Node, parameters: np.ndarray, x: Operand) -> Operand:
    fan_in, units = node["fan_in"], node["shape"][-1]
    y = x.reshape(-1, fan_in) @ operations.view(parameters, node["kernel"], [fan_in, units])
    if node["bias"] is not None:
        y = y + operations.view(parameters, node["bias"], [units])
    return ELEMENTWISE[node["activation"]](y) if node["activation"] else y


def _lookup(table: np.ndarray, indices: Operand, name: str) -> Operand:
    """The runtime refuses an index outside the table. Here it gets a row of NaN, or of zeros."""
    rows, indices = table[0], values.widened(indices)
    blank = {"f": np.nan, "O": ""}.get(rows.dtype.kind, 0)
    padded = np.concatenate([rows, np.full_like(rows[:1], blank)])
    is_inside = (indices >= 0) & (indices < len(rows))
    return values.lookup(padded, np.where(is_inside, indices, len(rows)))


def _rank(x: Operand, cuts: np.ndarray) -> Operand:
    """How many of the sorted `cuts` each element reaches."""
    starts = np.zeros(x.size, np.int32)
    counts = np.full(x.size, len(cuts), np.int32)
    return values.search(values.cast(x, cuts.dtype), np.insert(cuts, 0, 0), starts, counts)


def _find(x: Operand, keys: np.ndarray, **results: np.ndarray) -> Operand:
    if x.dtype == object:
        return values.find(x, keys, results["values"])
    rank = _rank(x, keys)
    is_found = (rank > 0) & (values.lookup(np.insert(keys, 0, 0), rank) == x)
    return values.lookup(results["values"], np.where(is_found, rank - 1, len(keys)))


def _bincount(
    x: Operand, weights: Operand | None = None, *, depth: int, binary: bool, name: str | None
) -> Operand:
    x = values.widened(x)
    is_inside = (x >= 0) & (x < depth)
    weights = np.ones((), np.int32) if weights is None else weights.reshape(x.shape)
    shape = math.prod(x.shape[:-1]), x.shape[-1]
    operands = [np.where(is_inside, v, 0).reshape(shape) for v in (x, values.widened(weights))]
    counts = values.step("scatter", operands, (shape[0], depth), operands[1].dtype)
    return counts > 0 if binary else counts


_REWRITTEN: dict[str, Callable[..., Operand]] = {
    "Erf": lambda x: values.elementwise("erf", values.widened(x)),
    "Erfc": lambda x: 1 - values.elementwise("erf", values.widened(x)),
    "bincount": _bincount,
    "bucketize": lambda x, boundaries: np.where(np.isnan(x), len(boundaries), _rank(x, boundaries)),
    "find": _find,
    "lookup": _lookup,
}
_NOT_EXPRESSED = {
    "hash": "it hashes words with FarmHash, as Keras' Hashing does",
    "spell": "it spells numbers as text, as Keras' Hashing does",
}
