"""The `encode` node: the tables of a tfops layer, as an export stores them."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np

from tfops import encodings
from tfops.encodings.evaluation import plan
from tfops.encodings.evaluation.arrays import NUMPY
from tfops.runtime.storage import Description


def describe(definition: encodings.Encoding) -> Description:
    """The stored form of an encoding. A preprocessing function becomes nodes of its own.

    The tables are all that runs. `kind` and `settings` let the layer be made again.
    """
    fields = dataclasses.fields(definition) if definition.kind else ()  # type: ignore[arg-type]
    settings = {field.name: getattr(definition, field.name) for field in fields}
    return {
        "kind": definition.kind,
        "settings": {name: None if callable(each) else each for name, each in settings.items()},
        "tables": [table.describe() for table in definition.tables],
    }


class Feature:
    """One feature of an `encode` node.

    Attributes:
        operand: Which of the node's operands holds its values. None for a feature that is
            pinned or discarded, whose columns are `constant`.
        elements: Which of the operand's elements are its own, in each group.
    """

    def __init__(self, description: Description) -> None:
        self.name: str = description["name"]
        self.operand: int | None = description.get("operand")
        self.preprocessed: int | None = description.get("preprocessed")
        self.elements = slice(*description.get("elements", [None]))
        self.constant: np.ndarray = description.get("constant", np.zeros(0, np.float32))
        self.definition = encodings.Stored([*map(encodings.Table.of, description["tables"])])
        self.edges: np.ndarray = description["settings"].get("edges", self.definition.knots)


class Encoder:
    """An `encode` node: each feature's columns, element by element, side by side."""

    def __init__(self, descriptions: Sequence[Description]) -> None:
        self.features = [Feature(description) for description in descriptions]
        self._plan = functools.cache(self._make_plan)

    def __call__(self, *operands: np.ndarray, groups: int = 1) -> np.ndarray:
        """`groups` is the number of vectors in one observation, such as its time steps."""
        rows = max(map(len, operands), default=1)
        values = [x if len(x) == rows else x.repeat(rows, axis=0) for x in operands]
        values = [x.reshape(rows * groups, math.prod(x.shape[1:]) // groups) for x in values]
        encode, constants = self._plan(tuple([(x.dtype, x.shape[1]) for x in values]), groups)
        values = [x[:, 0] if x.shape[1] == 1 else x for x in values]
        if constants.size or not values:
            values.append(np.tile(constants, (rows, 1)))
        encoded = encode(values)
        return encoded.reshape(rows, groups, encoded.shape[1])

    def _make_plan(
        self, operands: Sequence[tuple[np.dtype, int]], groups: int
    ) -> tuple[plan.Encode, np.ndarray]:
        """The constants are one more operand, which passes through."""
        slots = []
        constants = [np.zeros((groups, 0), np.float32)]
        start = 0
        for feature in self.features:
            source, tables = feature.operand, feature.definition.tables
            if source is None:
                constants.append(feature.constant.reshape(groups, len(feature.constant) // groups))
                source, tables = len(operands), encodings.Raw().tables
                positions = range(start, start := start + constants[-1].shape[1])
            else:
                positions = range(operands[source][1])[feature.elements]
            slots += [plan.Slot(source, at, tables, feature.preprocessed) for at in positions]
        sources = [plan.Source(*each) for each in (*operands, (np.dtype(np.float32), start))]
        return plan.build(NUMPY, sources, slots), np.hstack(constants)
