"""The columns of the tfops layers, from the same definitions that the layers use."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from tfops import encodings as columns
from tfops.encodings.scale import Scale, z_score

KINDS: dict[str, type[columns.Definition]] = {
    "quantile": columns.Quantile,
    "piecewise": columns.Piecewise,
    "raw": columns.Raw,
    "zeros": columns.Zeros,
}


def describe(definition: columns.Definition) -> dict[str, Any]:
    """The stored form of a definition. A preprocessing function becomes nodes of its own."""
    (kind,) = (name for name, each in KINDS.items() if isinstance(definition, each))
    settings = {f.name: getattr(definition, f.name) for f in dataclasses.fields(definition)}
    description = {"kind": kind, "settings": settings}
    if isinstance(definition, columns.Quantile) and definition.with_z_score:
        centre, factor = definition.scale.centre, definition.scale.factor
        description["z"] = {"centre": centre.as_integer_ratio(), "factor": factor}
    if callable(settings.get("preprocessing")):
        settings["preprocessing"] = None
    return description


class Feature:
    """One feature of an `encode` node.

    Attributes:
        operand: Which of the node's operands holds its values. None for a feature that is
            pinned or discarded, whose columns are `constant`.
        elements: Which of the operand's elements are its own, in each group.
        width: The number of columns for each element.
    """

    def __init__(self, description: Mapping[str, Any]) -> None:
        self.name: str = description["name"]
        self.operand: int | None = description.get("operand")
        self.preprocessed: int | None = description.get("preprocessed")
        self.elements = slice(*description.get("elements", [None]))
        self.constant: np.ndarray = description.get("constant", np.zeros(0, np.float32))
        self.edges: np.ndarray = description["settings"].get("edges", np.zeros(0))
        self.definition = KINDS[description["kind"]](**description["settings"])
        self.width = len(self.definition.names)
        z = description.get("z")
        self._scale = z and Scale(Fraction(*z["centre"]), z["factor"])
        self._steps = functools.cache(self._tabulate)

    def of(self, operands: Sequence[np.ndarray], groups: int) -> np.ndarray:
        """The columns of its own elements of the values, and of p(values) if those follow."""
        return self(*(x.reshape(len(x), groups, -1)[..., self.elements] for x in operands))

    def __call__(self, x: np.ndarray, preprocessed: np.ndarray | None = None) -> np.ndarray:
        """The columns of `x`, on a new last axis."""
        definition = self.definition
        if not isinstance(definition, columns.Quantile):
            return definition(x)
        cuts, rows = self._steps(x.dtype)
        x = x.astype(cuts.dtype, copy=False)
        step = cuts.searchsorted(x, "right")
        if x.dtype.kind == "f":
            step[np.isnan(x)] = -1
        result = rows.take(step, axis=0)
        if self._scale:
            at = self.width - 1 - definition.with_missing
            if preprocessed is None:
                result[..., at] = z_score(x, self._scale, definition.preprocessing)
            else:
                z = z_score(preprocessed, self._scale, None)
                result[..., at] = np.where(step < 0, 0, z)
        return result

    def _tabulate(self, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
        """The cuts, and the columns for each step between them. The last row is for NaN."""
        assert isinstance(self.definition, columns.Quantile)
        cuts, q = self.definition.steps(dtype)
        missing = np.arange(len(q) + 1) == len(q)
        return cuts, self.definition.rows(np.append(q, 0), missing=missing)


class Encoder:
    """An `encode` node: each feature's columns, element by element, side by side."""

    def __init__(self, descriptions: Sequence[Mapping[str, Any]]) -> None:
        self.features = [Feature(description) for description in descriptions]

    def __call__(self, *operands: np.ndarray, groups: int = 1) -> np.ndarray:
        """`groups` is the number of vectors in one observation, such as its time steps."""
        rows = max((len(operand) for operand in operands), default=1)
        parts = []
        for feature in self.features:
            if feature.operand is None:
                part = feature.constant[None]
            else:
                own = (feature.operand, feature.preprocessed)
                part = feature.of([operands[at] for at in own if at is not None], groups)
            part = part.reshape(len(part), groups, part[0].size // groups)
            parts.append(part if len(part) == rows else part.repeat(rows, axis=0))
        return np.concatenate(parts, axis=-1)
