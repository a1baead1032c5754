"""JAX as a back end.

It is called directly, since `keras.ops` has no bit cast and narrows 64-bit types.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpy.typing import DTypeLike

from tfops.encodings.evaluation.arrays import Array, Ops
from tfops.layers.backend.precision import X64_REMEDY, check_fits, is_narrow


class Jax(Ops):
    """Constants stay NumPy's, so that a plan belongs to no trace."""

    xp = jax.numpy
    index = np.int32
    on_host = False

    def is_compiling(self, x: Array) -> bool:
        """Whether `x` is traced for a real batch, and not just for its shape."""
        return isinstance(x, jax.core.Tracer) and all(isinstance(n, int) for n in x.shape)

    def accept(self, value: np.ndarray) -> Array:
        """A NumPy array as one of the back end's, with no integer changed."""
        check_fits(value)
        return self.xp.asarray(value)

    def constant(self, value: Any, dtype: DTypeLike | None = None) -> Array:
        value = np.asarray(value, dtype)
        if value.itemsize == 8 and is_narrow():
            raise ValueError(f"These edges need {value.dtype}, which JAX lacks. {X64_REMEDY}")
        return value

    def cast(self, x: Array, dtype: DTypeLike) -> Array:
        return x.astype(dtype)

    def bitcast(self, x: Array, dtype: DTypeLike) -> Array:
        return jax.lax.bitcast_convert_type(x, np.dtype(dtype))

    def compile(self, function: Callable[..., Array]) -> Callable[..., Array]:
        return jax.jit(function)


JAX = Jax()
