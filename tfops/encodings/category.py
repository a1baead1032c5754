"""The columns of Category."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfops.encodings.edges import as_edges
from tfops.encodings.encoding import Encoding, Rows
from tfops.encodings.table import Table

# The rows before the values' own.
MISSING, OTHER, FIRST = 0, 1, 2
# A learned row is its weights times this, which makes them learn so much faster.
PACE = 4.0
SPREAD = 0.0125
# Up to this many integers, the table holds the one-hot rows themselves.
_MOST_IN_TABLE = 64


@dataclasses.dataclass(frozen=True, eq=False)
class Categories(Encoding):
    """A row for missing values, one for all others, and one for each of `values`.

    Integers find their row in the table. Words are looked up first, so x is their row's position.
    """

    matches_exactly = True

    values: Sequence[Any]
    dim: int | None = None
    members: int = 1

    @property
    def are_words(self) -> bool:
        return not len(self.values) or isinstance(self.values[0], str)

    def tabulate(self) -> list[Table]:
        count = FIRST + len(self.values)
        if self.are_words:
            zero = np.zeros((1, 1), np.float32)
            return [Table(("position",), zero, slopes=np.ones((1, 1)), bounds=(0, count - 1))]
        order = np.argsort(self.values)
        # Each value is two cuts, and the segment between them holds that value alone.
        cuts = as_edges(np.take(self.values, order).repeat(2))
        picks = np.full(2 * count - 3, OTHER)
        picks[1::2] = FIRST + order
        names = ("position",)
        rows = np.arange(count, dtype=np.float32)[:, None]
        if not self.rows:
            names, rows = self._labels(), np.eye(count, dtype=np.float32)  # type: ignore[assignment]
        return [Table(names, rows[picks], cuts, None, rows[MISSING], np.arange(len(cuts)) % 2 > 0)]

    @functools.cached_property
    def rows(self) -> Rows | None:
        count = FIRST + len(self.values)
        if self.dim:
            # A row that training never meets stays at zero.
            spread = np.r_[np.zeros(FIRST), np.full(len(self.values), SPREAD)]
            names = [f"learned{at}" for at in range(self.dim)] * self.members
            return Rows(names, count, spread, pace=PACE, members=self.members)
        in_table = not self.are_words and len(self.values) <= _MOST_IN_TABLE
        return None if in_table else Rows(self._labels(), count)

    def _labels(self) -> list[str]:
        return ["(missing)", "(other)", *map(str, self.values)]
