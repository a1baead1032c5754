"""Runs an export's NumPy runtime, and reads from it which feature each column encodes."""

import dataclasses
import functools
import math

import numpy as np

from tfops import runtime
from tfops.export.checks.answers import Answers, Intermediate, Rows, Runner, by_row, row_count
from tfops.runtime import features
from tfops.runtime.fixed_point import policy as fixed


@dataclasses.dataclass(frozen=True)
class Column:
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


def encodings(policy: runtime.Policy) -> list[Encoding]:
    """Describes each tfops layer that reads an input."""
    nodes = policy.description["nodes"]
    behind: list[frozenset[str]] = []
    found = []
    for index, node in enumerate(nodes):
        own = frozenset([node["name"]] if node["op"] == "input" else [])
        behind.append(own.union(*(behind[source] for source in node["inputs"])))
        if node["op"] != "encode" or not behind[index]:
            continue
        blocks, edges = [], []
        places = [np.arange(math.prod(nodes[at]["shape"])) for at in node["inputs"]]
        for feature in features.Encoder(node["features"]).features:
            name, size = feature.name, len(feature.constant) // max(feature.width, 1)
            elements = np.arange(size)
            if feature.operand is not None:
                source = node["inputs"][feature.operand]
                every = places[feature.operand].reshape(node["groups"], -1)
                elements = every[:, feature.elements].ravel()
                name = min(behind[source]) if len(behind[source]) == 1 else name
                if nodes[source]["op"] == "input" and len(feature.edges):
                    edges.append((name, tuple(elements.tolist()), feature.edges))
            step = 0.5 / max(len(feature.edges), 1)
            block = [
                Column(name, element, column, step if column == "q" else np.inf)
                for element in elements.tolist()
                for column in feature.definition.names
            ]
            blocks.append(
                np.array(block, object).reshape(node["groups"], len(block) // node["groups"])
            )
        found.append(Encoding(index, behind[index], np.hstack(blocks).ravel().tolist(), edges))
    return found


def runner(policy: runtime.Policy, layers: list[Encoding]) -> Runner:
    """Its intermediates are `layers`, in order."""
    description = policy.description
    logits = [description["logits"]] if description["logits"] else []
    wanted = [*({"node": e.node, "shape": [len(e.columns)]} for e in layers), *logits]

    def run(rows: Rows) -> Answers:
        count = row_count(rows)
        found = policy.evaluate(rows, [*wanted, *description["outputs"]])
        inside, results = [by_row(x, count) for x in found[: len(wanted)]], found[len(wanted) :]
        return Answers(
            {
                o["name"]: by_row(r, count)
                for o, r in zip(description["outputs"], results, strict=True)
            },
            inside[-1] if logits else None,
            [Intermediate(e.features, values) for e, values in zip(layers, inside, strict=False)],
        )

    return run


def one_at_a_time(policy: runtime.Policy) -> Runner | None:
    """Runs `Policy.bind`, if it takes a path of its own for this policy."""
    if not policy.has_fast_path or {spec.dtype.name for spec in policy.inputs.values()} != {
        "int64"
    }:
        return None
    description = policy.description
    decide, score = (policy.bind(policy.inputs, logits=logits) for logits in (False, True))

    def run(rows: Rows) -> Answers:
        count = row_count(rows)
        stacked = np.hstack([by_row(rows[name], count) for name in policy.inputs])
        with np.errstate(all="ignore"):
            outputs = by_row([decide(row) for row in stacked], count)
            logits = (
                by_row([score(row) for row in stacked], count) if description["logits"] else None
            )
        return Answers({description["outputs"][0]["name"]: outputs}, logits)

    return run


def fixed_point(policy: runtime.Policy) -> Runner | None:
    """Runs the compiler wrapper's evaluator, if it takes this policy."""
    try:
        decide = fixed.Policy(policy.to_bytes()).bind(policy.inputs)
    except (NotImplementedError, OverflowError):
        return None
    if {(s.dtype.name, math.prod(s.shape)) for s in policy.inputs.values()} != {("int64", 1)}:
        return None
    slowly = policy.bind(policy.inputs)

    def action(row: np.ndarray) -> int:
        try:
            return decide(row.tobytes())
        except OverflowError:  # The wrapper gives such a row to NumPy too.
            return int(slowly(row))

    def run(rows: Rows) -> Answers:
        count = row_count(rows)
        stacked = np.hstack([by_row(rows[name], count) for name in policy.inputs])
        with np.errstate(all="ignore"):
            actions = by_row([action(row) for row in stacked], count)
        return Answers({policy.description["outputs"][0]["name"]: actions}, None)

    return run
