"""The columns of Identity and Discard."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class Raw:
    """The value itself."""

    names = ("value",)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """`x` in float32, on a new last axis."""
        with np.errstate(over="ignore"):
            return x.astype(np.float32)[..., None]


@dataclasses.dataclass(frozen=True)
class Zeros:
    """`width` columns that ignore the value."""

    width: int = 0

    @property
    def names(self) -> tuple[str, ...]:
        """The columns, in order."""
        return tuple(f"zero{index}" for index in range(self.width))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Zeros, on a new last axis."""
        return np.zeros((*x.shape, self.width), np.float32)
