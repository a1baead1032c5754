"""Runs an export's NumPy runtime, and reads from it which feature each column encodes."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tfops import runtime, schema
from tfops.checks import answers
from tfops.checks.answers import Answers, Intermediate, Rows, Runner, by_row, row_count
from tfops.runtime import buffers, features, fixed_point, observations, one_row
from tfops.runtime.operations import Node

# A wider model takes too long to run row by row on all its edges.
_WIDEST_BY_ROW = 2048


class Column(NamedTuple):
    """One encoded column.

    Attributes:
        feature: The input that it encodes, and `element` the position in that input.
        step: The least change that another bucket makes in it, or infinity.
    """

    feature: str
    element: int
    name: str
    step: float


@dataclasses.dataclass(frozen=True)
class Encoding:
    """The output of one tfops layer, and the inputs that it may depend on.

    Attributes:
        edges: For each part of an input that the layer takes as it is: the input's name, the
            positions in it, and their edges.
    """

    node: int
    features: frozenset[str]
    columns: list[Column]
    edges: list[tuple[str, tuple[int, ...], np.ndarray]]

    @functools.cached_property
    def half_steps(self) -> np.ndarray:
        return np.array([column.step / 2 for column in self.columns], np.float32)


def features_behind(nodes: list[Node]) -> dict[int, frozenset[str]]:
    """The inputs that each node is computed from."""
    inputs = {at: node["name"] for at, node in enumerate(nodes) if node["op"] == "input"}
    return answers.features_behind(inputs, enumerate(node["inputs"] for node in nodes))


def encodings(policy: runtime.Policy) -> list[Encoding]:
    """Describes each tfops layer that reads an input."""
    nodes = policy.description["nodes"]
    behind = features_behind(nodes)
    found = []
    for index, node in enumerate(nodes):
        if node["op"] != "encode" or not behind[index]:
            continue
        groups = node["groups"]
        edges = []
        columns: list[list[Column]] = [[] for _ in range(groups)]
        for feature in map(features.Feature, node["features"]):
            name = feature.name
            names = feature.definition.names
            if feature.operand is None:
                elements = np.arange(len(feature.constant) // max(len(names), 1))
            else:
                source = node["inputs"][feature.operand]
                every = np.arange(math.prod(nodes[source]["shape"])).reshape(groups, -1)
                elements = every[:, feature.elements].ravel()
                name = min(behind[source]) if len(behind[source]) == 1 else name
                if nodes[source]["op"] == "input" and len(feature.edges):
                    edges.append((name, tuple(elements.tolist()), feature.edges))
            steps = {"q": 0.5 / max(len(feature.edges), 1)}
            for group, own in zip(columns, np.split(elements, groups), strict=True):
                for at in own.tolist():
                    group += [Column(name, at, each, steps.get(each, np.inf)) for each in names]
        found.append(Encoding(index, behind[index], [c for each in columns for c in each], edges))
    return found


def runner(policy: runtime.Policy, layers: list[Encoding]) -> Runner:
    """Its intermediates are `layers`, in order."""
    wanted = _wanted(policy, layers)
    return lambda rows: _answers(policy, layers, policy.evaluate(rows, wanted), row_count(rows))


def through_schema(run: Runner, rules: Mapping[str, schema.Rule]) -> Runner:
    """Reads the spellings and marks that the graphs must know as `predict` does, and then runs."""
    # A model of an earlier release does not know what its training saw.
    rules = {name: rule for name, rule in rules.items() if rule.settled}
    spellings = {name: rule.lookup() for name, rule in rules.items() if rule.kind == schema.WORD}

    def read(name: str, values: np.ndarray) -> np.ndarray:
        if name in spellings and values.dtype == object:
            words = [spellings[name].get(word, word) for word in observations.plain(values).flat]
            return np.array(words, object).reshape(values.shape)
        if name not in rules or not (marks := rules[name].missing_numbers):
            return values
        if rules[name].kind == schema.DATE:
            return np.where(np.isin(values, marks), np.iinfo(values.dtype).min, values)
        is_number = rules[name].kind == schema.NUMBER and values.dtype.kind == "f"
        return rules[name].apply(values) if is_number else values

    return lambda rows: run({name: read(name, values) for name, values in rows.items()})


def one_at_a_time(policy: runtime.Policy, layers: list[Encoding]) -> Runner | None:
    """Runs the path that `bind` and a single record take. A policy with state has none."""
    if policy.initial_state or sum(len(each.columns) for each in layers) > _WIDEST_BY_ROW:
        return None
    numbers = [name for name, spec in policy.needed.items() if spec.dtype != object]
    graph = one_row.RowGraph(policy.description, buffers.record_type(numbers, policy.needed, {}))
    # Its columns are worked out in float64, so near zero they differ by more than is allowed.
    results = [graph.result(each) for each in _wanted(policy, [])]

    def run(rows: Rows) -> Answers:
        count = row_count(rows)
        packed = answers.packed(rows, numbers)
        words = [(cell, by_row(rows[name], count)) for name, cell in graph.words.items()]
        found = [np.empty((count, *result.shape), result.dtype) for result in results]
        for at in range(count):
            graph.given[:] = packed[at].data
            for cell, column in words:
                cell[:] = column[at]
            graph.run()
            for kept, result in zip(found, results, strict=True):
                kept[at] = result
        return _answers(policy, [], found, count)

    return run


def _wanted(policy: runtime.Policy, layers: list[Encoding]) -> list[Node]:
    """Each layer's columns, then the logits if there are any, then the outputs."""
    description = policy.description
    columns = [{"node": each.node, "shape": [len(each.columns)]} for each in layers]
    return [*columns, *filter(None, [description["logits"]]), *description["outputs"]]


def _answers(
    policy: runtime.Policy, layers: list[Encoding], found: list[np.ndarray], count: int
) -> Answers:
    """From the values of `_wanted`."""
    found = [by_row(values, count) for values in found]
    names = [output["name"] for output in policy.description["outputs"]]
    return Answers(
        dict(zip(names, found[-len(names) :], strict=True)),
        found[len(layers)] if policy.description["logits"] else None,
        [Intermediate(each.features, values) for each, values in zip(layers, found, strict=False)],
    )


def in_fixed_point(policy: runtime.Policy) -> Runner | None:
    """Runs the compiler wrapper's evaluator, if it takes this policy."""
    if {(s.dtype.name, math.prod(s.shape)) for s in policy.inputs.values()} != {("int64", 1)}:
        return None
    try:
        decide = fixed_point.Policy(policy.to_bytes()).bind(policy.inputs)
    except (NotImplementedError, OverflowError):
        return None
    slowly = policy.bind(policy.inputs)

    def action(row: np.ndarray) -> int:
        try:
            return decide(row.tobytes())
        except OverflowError:  # The wrapper gives such a row to NumPy too.
            return int(slowly(row.tobytes()))

    def run(rows: Rows) -> Answers:
        actions = [[action(row)] for row in answers.packed(rows, policy.inputs)]
        return Answers({policy.description["outputs"][0]["name"]: np.array(actions)})

    return run
