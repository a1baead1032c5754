"""The columns of Identity and Discard."""

import dataclasses
import functools

import numpy as np

from tfops.encodings.encoding import Encoding
from tfops.encodings.table import Table

_VALUE = Table(("value",), np.zeros((1, 1), np.float32), slopes=np.ones((1, 1)), bounds=None)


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
