"""Brings what an earlier release stored in the runtime's file to the latest format.

Version 1 stored an encoding's settings and not its tables. Version 2 had no schema, only each
column's kind, and one list of classes for the whole model.
"""

import dataclasses
import functools
import math
from fractions import Fraction
from typing import Any

import numpy as np

from tfops import encodings, schema
from tfops.encodings.scale import Scale
from tfops.runtime import predictions
from tfops.runtime.operations import Node
from tfops.runtime.storage import Description

_FIRST_ENCODINGS: dict[str | None, Any] = {
    each.kind: each
    for each in (encodings.Quantile, encodings.Piecewise, encodings.Raw, encodings.Zeros)
}


def upgraded(description: Description, version: int) -> Description:
    """The same policy, as the latest format describes it."""
    if version < 2:
        for node in description["nodes"]:
            if node["op"] == "encode":
                node["features"] = [_with_tables(feature) for feature in node["features"]]
    if version < 3:
        _add_schema(description)
        _move_classes(description)
    return description


def _add_schema(description: Description) -> None:
    columns = description.pop("columns", None)
    missing = description.pop("missing", ())
    if not columns:
        return
    nodes = description["nodes"]
    rules = dict(schema.upgrade(columns, missing))
    for node in nodes:
        source = nodes[node["inputs"][0]] if node["op"] == "find" else {}
        name = source.get("name")
        if name in rules and source["dtype"] == "object":
            words = filter(None, node["settings"]["keys"].tolist())
            rules[name] = rules[name].with_words(words)
    description["schema"] = schema.Schema(rules).to_json()


def _move_classes(description: Description) -> None:
    """Gives the classes to the one output, unless it is a single score of unknown meaning."""
    classes = description.pop("classes", None)
    output, *others = description["outputs"]
    dtype = np.dtype(output["dtype"])
    if not classes or others or not predictions.fits(output["shape"], dtype, classes):
        return
    node = description["nodes"][output["node"]]
    last_step = node.get("activation") or node["op"]
    if dtype.kind != "f":
        output.update(classes=classes, scores=predictions.INDEX)
    elif last_step in ("Sigmoid", "softmax"):
        output.update(classes=classes, scores=predictions.PROBABILITY)
    elif last_step == "dense":
        output.update(classes=classes, scores=predictions.LOGIT)
    elif math.prod(output["shape"]) > 1:
        output.update(classes=classes, scores=predictions.SCORE)


def _with_tables(feature: Node) -> Node:
    encoding = _FIRST_ENCODINGS[feature["kind"]](**feature["settings"])
    tabulate = encoding.tabulate
    if z := feature.pop("z", None):
        if "preprocessed" in feature:
            encoding = dataclasses.replace(encoding, preprocessing=np.positive)
        tabulate = functools.partial(encoding.tabulate, Scale(Fraction(*z["centre"]), z["factor"]))
    return {**feature, "tables": [table.describe() for table in tabulate() if table.names]}
