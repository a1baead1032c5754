"""The containers that samplers return."""

import dataclasses
from typing import NamedTuple

import numpy as np

from tfops.clrs.specs import Location, Type

__all__ = ["DataPoint", "Features", "Feedback"]


@dataclasses.dataclass(eq=False, repr=False)
class DataPoint:
    """One probe's values: `[B, ...]` for an input or output, `[T, B, ...]` for a hint."""

    name: str
    location: Location
    type_: Type
    data: np.ndarray

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, DataPoint):
            return NotImplemented
        alike = (self.name, self.location, self.type_) == (other.name, other.location, other.type_)
        return alike and np.array_equal(self.data, other.data)

    def __repr__(self) -> str:
        shape = np.shape(self.data)
        return f"DataPoint({self.name!r}, {self.location}, {self.type_}, shape={shape})"


class Features(NamedTuple):
    """A batch of problems, their steps, and each one's true number of steps."""

    inputs: list[DataPoint]
    hints: list[DataPoint]
    lengths: np.ndarray


class Feedback(NamedTuple):
    """A batch of problems with their answers."""

    features: Features
    outputs: list[DataPoint]
