"""Binds a table's columns to a model's inputs by name, and names the columns of its outputs."""

import itertools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from tfops.encodings.category import FIRST, MISSING, OTHER
from tfops.formats import arguments
from tfops.runtime.observations import exactly
from tfops.runtime.policy import Policy

PREDICTION = "prediction"

Batch = dict[str, np.ndarray]


def sources(policy: Policy, present: Collection[str], order: Sequence[str]) -> dict[str, list[str]]:
    """The columns behind each input that the model reads: its own, or one for each element.

    `present` names the table's columns, and `order` those of a model's one input, if given.
    """
    if order:
        name, spec = next(iter(policy.inputs.items()))
        if len(policy.inputs) > 1:
            raise ValueError(
                f"--columns is for a model with one input. This one has {len(policy.inputs)}, "
                "which take the columns of the same names."
            )
        if len(order) not in (1, size := math.prod(spec.shape)):
            raise ValueError(f"--columns must name {size} columns. Received {len(order)}.")
        return {name: list(order)}
    found, known = {}, {name.casefold() for name in present}
    # With every feature pinned or discarded, the others still count the rows.
    for name in policy.needed or policy.inputs:
        own = name.casefold() in known
        found[name] = [name] if own else _element_names(policy, name) or [name]
        if len(policy.inputs) == 1 and found[name] == [name] and not own:
            raise ValueError(
                f"The model's input {name!r}, of shape {list(policy.inputs[name].shape)}, is not "
                f"a column.{arguments.nearest(name, present, close=True)} Name its columns in "
                "order with --columns."
            )
    return found


def _element_names(policy: Policy, name: str) -> list[str]:
    """The names that a tfops layer knows for the columns of an input that is a matrix."""
    nodes, size = policy.description["nodes"], math.prod(policy.inputs[name].shape)
    for node in nodes:
        if node["op"] == "encode" and [nodes[at].get("name") for at in node["inputs"][:1]] == [
            name
        ]:
            names = [feature["name"] for feature in node["features"]]
            places = [feature.get("elements") for feature in node["features"]]
            if places == [[at, at + 1] for at in range(size)] and len(set(names)) == size:
                return names
    return []


def inputs(policy: Policy, bound: Mapping[str, Sequence[str]]) -> Callable[[Batch], Batch]:
    """A function from a batch of columns to the model's inputs, with the same rows."""
    # A model from JAX or PyTorch takes its words as positions, and may take dates in 32 bits.
    positions = {
        name: {"": MISSING, **dict(zip(found["values"], itertools.count(FIRST)))}
        for name, found in policy.description.get("columns", {}).items()
        if "values" in found
    }

    def converted(values: np.ndarray, name: str, dtype: np.dtype) -> np.ndarray:
        if name in positions and dtype.kind != "O":
            found = map(positions[name].get, values.ravel().tolist(), itertools.repeat(OTHER))
            values = np.fromiter(found, dtype, values.size).reshape(values.shape)
        elif values.dtype.kind == "M" and dtype.kind == "i":
            values = np.where(np.isnat(values), np.iinfo(dtype).min, values.view(np.int64))
        return exactly(values, dtype, name)

    def of(batch: Batch) -> Batch:
        arrays = {}
        for name, columns in bound.items():
            shape, dtype = policy.inputs[name]
            parts = [converted(batch[column], column, dtype) for column in columns]
            array = parts[0] if len(parts) == 1 else np.stack(parts).swapaxes(0, 1)
            if array[:1].size != math.prod(shape):
                raise ValueError(
                    f"Feature {name!r} must have {math.prod(shape)} values in each row. "
                    f"Received {array[:1].size}."
                )
            arrays[name] = array.reshape(len(array), *shape)
        return arrays

    return of


def outputs(policy: Policy, values: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """One column for each element of the outputs. A classifier's first column is the class."""
    described, classes = policy.description["outputs"], policy.description.get("classes")
    columns: Batch = {}
    for output, value in zip(described, values, strict=True):
        name = PREDICTION if policy.description["structure"] == "single" else output["name"]
        flat = value.reshape(len(value), -1)
        if classes and len(described) == 1 and fits(output, classes):
            columns |= _classified(name, flat, classes, policy.description["nodes"][output["node"]])
        elif flat.shape[1] == 1:
            columns[name] = flat[:, 0]
        else:
            columns |= {f"{name}_{at}": column for at, column in enumerate(flat.T)}
    return columns


def fits(output: Mapping[str, Any], classes: Sequence[Any]) -> bool:
    """Whether an output has a score for each class, one for the second of two, or an index."""
    size = math.prod(output["shape"])
    if np.dtype(output["dtype"]).kind == "f":
        return size == len(classes) or (size, len(classes)) == (1, 2)
    return size == 1 and np.dtype(output["dtype"]).kind in "iub"


def _classified(
    name: str, scores: np.ndarray, classes: Sequence[Any], node: Mapping[str, Any]
) -> dict[str, np.ndarray]:
    words = np.array([*map(str, classes), ""], object)
    if scores.dtype.kind != "f":
        if (stray := scores[(scores < 0) | (scores >= len(classes))]).size:
            raise ValueError(f"The model has {len(classes)} classes, and gave index {stray[0]}.")
        return {name: words[scores[:, 0].astype(np.intp)]}
    is_probability = node.get("activation") == "Sigmoid" or node["op"] in ("Sigmoid", "softmax")
    if scores.shape[1] == len(classes):
        best = scores.argmax(axis=1)
    else:
        best = (scores[:, 0] > (0.5 if is_probability else 0)).astype(np.intp)
    best[np.isnan(scores).any(axis=1)] = -1
    title = "probability" if is_probability else "score"
    scored = zip(words[-1 - scores.shape[1] : -1], scores.T, strict=True)
    return {name: words[best], **{f"{title}_{word}": column for word, column in scored}}
