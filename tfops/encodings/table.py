"""The one form in which every encoding is evaluated and stored."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

# Far beyond any real column, and far enough below float32's largest for a network to stay finite.
LIMIT = 1e30


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """With k the number of cuts at or below x: `rows[k] + slopes[k] * (x - cuts[max(k - 1, 0)])`.

    Attributes:
        names: The columns.
        rows: float32, with one more row than there are cuts.
        cuts: Sorted, with repeats allowed. They are compared with x exactly, in x's own type.
        slopes: float64, shaped like `rows`. None stands for zeros.
        missing: The columns for NaN. None stands for zeros.
        strict: Marks the cuts that x must exceed. They follow the other cuts of the same value.
        origins: In a table with no cuts, the x from which each column's slope counts. Each is
            the sum of two rows of float64, so that an int64 keeps every bit.
        bounds: The range to which a table with slopes cuts its columns. None passes x through.
        warp: In a table with no cuts, measures the distance from the origin after "log1p" or
            "square". With "given", the caller supplies a function of x in place of x.
        period: If it is not 0, an integer x is first taken modulo this.
        round_cuts: Rounds the cuts to a float x's type, so that float32 0.7 is on the cut 0.7.
        least_is_missing: The least integer of x's type stands for NaN.
    """

    names: Sequence[str]
    rows: np.ndarray
    cuts: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    slopes: np.ndarray | None = None
    missing: np.ndarray | None = None
    strict: np.ndarray | None = None
    origins: np.ndarray | None = None
    bounds: Sequence[float] | None = (-LIMIT, LIMIT)
    warp: str | None = None
    period: int = 0
    round_cuts: bool = False
    least_is_missing: bool = False

    @property
    def missing_row(self) -> np.ndarray:
        return np.zeros(len(self.names), np.float32) if self.missing is None else self.missing

    def describe(self) -> dict[str, Any]:
        """The fields that are not at their defaults, as JSON values and arrays."""
        values = {f.name: (getattr(self, f.name), f.default) for f in dataclasses.fields(self)}
        return {
            name: value
            for name, (value, default) in values.items()
            if (value.size or name == "rows" if isinstance(value, np.ndarray) else value != default)
        }

    @classmethod
    def of(cls, description: Mapping[str, Any]) -> "Table":
        """Reverses `describe`. Lists may stand for arrays."""
        types = {"rows": "f4", "missing": "f4", "slopes": "f8", "origins": "f8", "strict": "?"}
        fields = dict(description)
        for name in fields.keys() & {*types, "cuts"}:
            fields[name] = np.asarray(fields[name], types.get(name))
        table = cls(**fields)
        shape = len(table.cuts) + 1, len(table.names)
        for name in ("rows", "slopes"):
            if name in fields and fields[name].shape != shape:
                raise ValueError(
                    f"`{name}` must have one more row than there are cuts, so shape {shape}. "
                    f"Received shape {fields[name].shape}."
                )
        return table


def flag() -> Table:
    """A column that is 1 for a missing value."""
    return Table(("missing",), np.zeros((1, 1), np.float32), missing=np.ones(1, np.float32))


def through(
    names: Sequence[str],
    knots: np.ndarray,
    values: np.ndarray,
    at_ties: np.ndarray | None = None,
    **fields: Any,
) -> Table:
    """Straight lines through `values` at the sorted `knots`, and level beyond the ends.

    The columns jump at a repeated knot. The knot itself gets its last row of `at_ties`, or else
    the middle of the jump.
    """
    values = np.asarray(values, np.float64).reshape(len(knots), -1)
    cuts, first, repeats = np.unique(knots, return_index=True, return_counts=True)
    entering, leaving = values[first], values[first + repeats - 1]
    on = (entering + leaving) / 2 if at_ties is None else at_ties[first + repeats - 1]
    with np.errstate(over="ignore"):
        slopes = (entering[1:] - leaving[:-1]) / 2 / np.diff(cuts / 2)[:, None]
    level = np.zeros_like(values[:1])
    # A repeated knot is two cuts, and the segment between them holds that value alone.
    tied = np.flatnonzero(repeats > 1)
    strict = np.insert(repeats > 1, tied, False) if tied.size else None
    rows = np.r_[values[:1], np.insert(leaving, tied, on[tied].reshape(-1, len(names)), 0)]
    slopes = np.r_[level, np.insert(np.r_[slopes.clip(-1e300, 1e300), level], tied, 0, 0)]
    cuts = np.insert(cuts, tied, cuts[tied])
    return Table(names, rows.astype(np.float32), cuts, slopes, strict=strict, **fields)
