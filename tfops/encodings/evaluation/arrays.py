"""The operations that a back end supplies, here as NumPy has them."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

Array = Any
Step = Callable[[Array], Array]


class Ops:
    """Arithmetic and comparisons are Python's operators. Types are always NumPy's.

    Attributes:
        xp: Has `where`, `minimum`, `maximum`, `log`, `floor`, `isnan` and `reshape`.
        index: The type of an index.
        on_host: Whether arrays can be written to, and their sizes chosen among at each call.
        rounding_error: If float64 arithmetic must be avoided, a function that gives what
            float64 values lose in a cast to float32.
    """

    xp: Any = np
    index: DTypeLike = np.intp
    on_host = True
    rounding_error: Step | None = None

    def dtype(self, x: Array) -> np.dtype:
        return np.dtype(x.dtype)

    def constant(self, value: Any, dtype: DTypeLike | None = None) -> Array:
        return np.asarray(value, dtype)

    def accept(self, value: np.ndarray) -> Array:
        """A caller's array as one of the back end's."""
        return self.constant(value)

    def cast(self, x: Array, dtype: DTypeLike) -> Array:
        return x.astype(dtype, copy=False)

    def bitcast(self, x: Array, dtype: DTypeLike) -> Array:
        return x.view(dtype)

    def isnan(self, x: Array) -> Array:
        return self.xp.isnan(x)

    def replace(self, x: Array, mask: Array, value: Array) -> Array:
        """`x`, with `value` wherever `mask` is set, which it seldom is."""
        return x if self.on_host and not mask.any() else self.xp.where(mask, value, x)

    def clamp(self, x: Array, low: Array, high: Array) -> Array:
        return self.xp.minimum(self.xp.maximum(x, low), high)

    def advance(self, index: Array, probe: Array, mask: Array, step: Array) -> Array:
        """`probe`, which is `index + step`, where `mask` is set, and `index` elsewhere."""
        return index + mask * step if self.on_host else self.xp.where(mask, probe, index)

    def take(self, table: Array, index: Array) -> Array:
        """The rows of `table`. Every index is in range."""
        return self.xp.take(table, index, axis=0, mode="clip")

    def between_rows(self, bases: Array, weights: Array, positions: Array, starts: Array) -> Array:
        """The straight line between two learned rows, for positions of [rows, features].

        The rows are those of `bases @ weights`, end to end, and each feature's begin at its entry
        in `starts`.
        """
        table = self.xp.reshape(bases @ weights, (-1, weights.shape[-1]))
        index, fraction = self.whole_and_fraction(positions, starts)
        below = self.take(table, index)
        return below + fraction * (self.take(table, index + 1) - below)

    def whole_and_fraction(self, positions: Array, starts: Array) -> tuple[Array, Array]:
        """The row below each position, and the way from it to the next as [rows, features, 1]."""
        whole = self.cast(positions, self.index)
        fraction = positions - self.cast(whole, np.float32)
        return whole + starts, self.xp.reshape(fraction, (-1, positions.shape[1], 1))

    def select(self, x: Array, positions: Array) -> Array:
        """The columns of `x`."""
        return self.xp.take(x, positions, axis=1, mode="clip")

    def concat(self, parts: Sequence[Array], axis: int) -> Array:
        return self.xp.concatenate(parts, axis)

    def stack(self, parts: Sequence[Array]) -> Array:
        """Vectors as the columns of a matrix."""
        return np.array(parts).T.copy() if self.on_host else self.xp.stack(parts, 1)

    def split(self, x: Array, widths: Sequence[int]) -> Sequence[Array]:
        ends = np.cumsum(widths).tolist()
        return [x[:, end - width : end] for end, width in zip(ends, widths, strict=True)]

    def repeat(self, row: Array, like: Array) -> Array:
        """`row`, which is [1, width], for each row of `like`."""
        return self.xp.tile(row, (like.shape[0], 1))

    def compile(self, function: Callable[..., Array]) -> Callable[..., Array]:
        return function

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        """Surrounds each evaluation. Infinities and NaN are expected on the way."""
        return np.errstate(all="ignore")


NUMPY = Ops()
