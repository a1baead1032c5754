"""What every encoding has, and the three that fit nothing: `Stored`, `Raw` and `Zeros`."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from tfops.encodings import rounding
from tfops.encodings.evaluation import arrays, plan
from tfops.encodings.table import Table

_VALUE = Table(("value",), np.zeros((1, 1), np.float32), slopes=np.ones((1, 1)), bounds=None)


@dataclasses.dataclass(frozen=True, eq=False)
class Rows:
    """A second step, after tables that give one column: the position of a row.

    Attributes:
        names: The columns of a row.
        count: The number of rows.
        spread: How far from zero each weight may start, for each row or each column of `basis`.
            With None, the rows are one-hot and have no weights.
        basis: With this [count, parameters] matrix, the rows are `basis @ weights`, and a position
            between two rows gets the straight line between them. Without it they are the weights.
        pace: A factor on the rows, which makes an optimizer's steps that much longer.
        members: The columns are this many equal runs, which share no weight.
    """

    names: Sequence[str]
    count: int
    spread: Any = None
    basis: np.ndarray | None = None
    pace: float = 1.0
    members: int = 1


class Encoding:
    """One value's columns. A subclass is a frozen dataclass that implements `tabulate`.

    Attributes:
        kind: With the dataclass's fields, lets an export be made into layers again. An export
            runs from its tables, so an encoding needs no kind.
        matches_exactly: Whether a value must equal a knot to count as it, as an ID must.
    """

    kind: ClassVar[str | None] = None
    matches_exactly: ClassVar[bool] = False

    def tabulate(self) -> Sequence[Table]:
        """The tables whose columns, side by side, are the encoding's."""
        raise NotImplementedError

    @functools.cached_property
    def tables(self) -> tuple[Table, ...]:
        return tuple(table for table in self.tabulate() if table.names)

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(name for table in self.tables for name in table.names)

    @property
    def rows(self) -> Rows | None:
        return None

    @functools.cached_property
    def outputs(self) -> Sequence[str]:
        """The columns after any second step."""
        return self.rows.names if self.rows else self.names

    @property
    def function(self) -> Callable[[Any], Any] | None:
        """The function of x that a table with the warp "given" takes."""
        return None

    @property
    def knots(self) -> np.ndarray:
        """The sorted values at which the columns bend or jump."""
        cuts = [table.cuts for table in self.tables if table.cuts.size and not table.period]
        return getattr(self, "edges", cuts[0] if cuts else np.zeros(0))

    @functools.cached_property
    def whole_cuts(self) -> np.ndarray:
        """The cuts at which the columns jump, if they are whole numbers that must stay exact."""
        steps = (t for t in self.tables if t.slopes is None and not (t.round_cuts or t.period))
        cuts = next((table.cuts for table in steps if table.cuts.size), np.zeros(0))
        return cuts[np.abs(cuts) <= 2**64] if (cuts == np.round(cuts)).all() else cuts[:0]

    @functools.cached_property
    def suits_float32(self) -> bool:
        """Whether rounding a value to float32 leaves its columns as good as unchanged."""
        return not self.confused_in(np.dtype(np.float32)) and rounding.is_slight(self.knots)

    def confused_in(self, dtype: np.dtype) -> tuple[float, float] | None:
        """Two values that the columns must tell apart and `dtype` cannot, if there are any."""
        known = vars(self).setdefault("_confused", {})
        if dtype not in known:
            known[dtype] = rounding.confused(self.knots, dtype, self.matches_exactly)
        return known[dtype]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """The float32 columns of `x`, on a new last axis."""
        values = [x.reshape(-1)]
        if self.function:
            values.append(np.asarray(self.function(values[0].astype(np.float32)), np.float32))
        sources = tuple(plan.Source(each.dtype, 1) for each in values)
        slot = plan.Slot(0, 0, self.tables, 1 if self.function else None)
        columns = plan.cached(arrays.NUMPY, sources, (slot,))(values)
        return columns.reshape(*x.shape, len(self.names))


@dataclasses.dataclass(frozen=True, eq=False)
class Stored(Encoding):
    """Tables as they were given, or read from a file."""

    given: Sequence[Table]

    def tabulate(self) -> Sequence[Table]:
        return self.given


@dataclasses.dataclass(frozen=True)
class Raw(Encoding):
    """The value itself."""

    kind = "raw"

    def tabulate(self) -> list[Table]:
        return [_VALUE]


@dataclasses.dataclass(frozen=True)
class Zeros(Encoding):
    """`width` columns that ignore the value."""

    kind = "zeros"
    width: int = 0

    def tabulate(self) -> list[Table]:
        return [_zeros(self.width)]


@functools.cache
def _zeros(width: int) -> Table:
    return Table([f"zero{index}" for index in range(width)], np.zeros((1, width), np.float32))


def fused(encodings: Sequence[Encoding], dtype: DTypeLike) -> Callable[[np.ndarray], np.ndarray]:
    """A function from [rows, len(encodings)] of `dtype` to all their columns, as [rows, width]."""
    source = plan.Source(np.dtype(dtype), len(encodings))
    slots = [plan.Slot(0, at, each.tables) for at, each in enumerate(encodings)]
    encode = plan.build(arrays.NUMPY, [source], slots)

    def checked(x: np.ndarray) -> np.ndarray:
        if (x.dtype, x.shape[1:]) != (source.dtype, (source.size,)):
            raise ValueError(
                f"The values must be {source.dtype} of shape [rows, {source.size}]. "
                f"Received {x.dtype} of shape {list(x.shape)}."
            )
        return encode([x])

    return checked
