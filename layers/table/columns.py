"""One input of a TableEncoder: how its cells are read, and the form in which a graph takes them."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from tfops import schema
from tfops.encodings.evaluation.arrays import Array
from tfops.layers.backend import precision, tensors
from tfops.layers.category import Category


@dataclasses.dataclass(frozen=True)
class Column:
    """An input.

    Attributes:
        dtype, shape: Those of one row of the model's input.
        why: What it holds, in words.
        extras: The features that the encoder makes from it, besides the one of its own name.
    """

    rule: schema.Rule
    dtype: str
    shape: tuple[int, ...]
    why: str
    extras: tuple[str, ...] = ()

    @property
    def takes_positions(self) -> bool:
        """Whether the input holds each word's position, for a back end that has no strings."""
        return self.rule.kind == schema.WORD and self.dtype != "string"

    def to_json(self) -> dict[str, Any]:
        """All but the rule, which is stored in the schema."""
        return {
            "dtype": self.dtype,
            "shape": list(self.shape),
            "why": self.why,
            "extras": list(self.extras),
        }

    @classmethod
    def from_json(cls, rule: schema.Rule, saved: Mapping[str, Any]) -> Self:
        shape, extras = tuple(saved["shape"]), tuple(saved["extras"])
        return cls(rule, saved["dtype"], shape, saved["why"], extras)

    def read(self, cells: Any, name: str, layer: object) -> np.ndarray:
        """The input for a column of raw values, or for one that is an input already."""
        is_int32 = isinstance(cells, np.ndarray) and cells.dtype == self.dtype == "int32"
        if is_int32 and self.rule.kind in (schema.WORD, schema.DATE):
            return cells  # The rule would take positions, and a missing date, for raw values.
        if isinstance(cells, str) or not np.iterable(cells):
            cells = [cells]  # The dict is one record.
        return self.as_input(self.rule.apply(cells, name), layer, f"Column {name!r}")

    def as_input(self, values: np.ndarray, layer: object, subject: str) -> np.ndarray:
        """What the rule has read, in the input's shape and type. `subject` names it in errors."""
        if values.shape[1:] != self.shape:
            if values[:1].size != np.prod(self.shape) and len(values):
                raise ValueError(
                    f"{subject} must have shape {list(self.shape)} in each row. "
                    f"Received {list(values.shape[1:])}."
                )
            values = values.reshape(-1, *self.shape)
        if self.rule.kind == schema.WORD:
            if self.takes_positions and isinstance(layer, Category):
                return layer.positions(values)
            return values
        if self.dtype.startswith("float"):
            with np.errstate(over="ignore"):
                return np.ma.filled(values.astype(self.dtype, copy=False), np.nan)
        return self._as_integers(values, subject)

    def without_marks(self, x: Array) -> Array:
        """The input, with each number that the rule takes for missing made a missing value."""
        marks, ops = list(self.rule.missing_numbers), tensors.ops_of(x)
        if not marks:
            return x
        dtype = ops.dtype(x)
        gap: float
        if self.rule.kind == schema.DATE and dtype.kind == "i":
            limits = np.iinfo(dtype)
            gap, marks = limits.min, [mark for mark in marks if limits.min < mark <= limits.max]
        elif self.dtype.startswith("float"):
            dtype, gap = np.result_type(dtype, np.float32), np.nan
            x = ops.cast(x, dtype)
        else:
            return x
        for mark in marks:
            x = ops.xp.where(x == ops.constant(mark, dtype), ops.constant(gap, dtype), x)
        return x

    def _as_integers(self, given: np.ndarray, subject: str) -> np.ndarray:
        values = given
        if self.rule.kind == schema.DATE:
            values = np.where(np.isnat(given), np.iinfo(self.dtype).min, given.view(np.int64))
        with np.errstate(invalid="ignore"):
            whole = np.ma.getdata(values).astype(self.dtype, copy=False)
        changed = given[np.ma.filled(whole != values, True)]
        if changed.size:
            shown = "a missing value" if changed[0] is np.ma.masked else changed[0]
            remedy = f" {precision.X64_REMEDY}" if self.dtype == "int32" else ""
            raise ValueError(f"{subject} must fit {self.dtype}. Received {shown}.{remedy}")
        return whole
