"""Brings what an earlier release stored in the runtime's file to the latest format.

Version 1 stored an encoding's settings and not its tables.
"""

import dataclasses
import functools
from fractions import Fraction

import numpy as np

from tfops import encodings
from tfops.encodings.scale import Scale
from tfops.runtime.operations import Node
from tfops.runtime.storage import Description

_FIRST_ENCODINGS = {
    each.kind: each
    for each in (encodings.Quantile, encodings.Piecewise, encodings.Raw, encodings.Zeros)
}


def upgraded(description: Description, version: int) -> Description:
    """The same policy, as the latest format describes it."""
    if version < 2:
        for node in description["nodes"]:
            if node["op"] == "encode":
                node["features"] = [_with_tables(feature) for feature in node["features"]]
    return description


def _with_tables(feature: Node) -> Node:
    encoding = _FIRST_ENCODINGS[feature["kind"]](**feature["settings"])
    tabulate = encoding.tabulate
    if z := feature.pop("z", None):
        if "preprocessed" in feature:
            encoding = dataclasses.replace(encoding, preprocessing=np.positive)
        tabulate = functools.partial(encoding.tabulate, Scale(Fraction(*z["centre"]), z["factor"]))
    return {**feature, "tables": [table.describe() for table in tabulate() if table.names]}
