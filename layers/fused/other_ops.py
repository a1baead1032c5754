"""JAX and PyTorch as back ends.

They are called directly, since `keras.ops` has no bit cast and narrows 64-bit types.
"""

import functools
import importlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import DTypeLike

from tfops.encodings.evaluation import plan
from tfops.encodings.evaluation.arrays import Array, Ops

_SWITCH = {"jax": "JAX_ENABLE_X64=1", "torch": "KERAS_X64_MODE=explicit_x64"}
X64_REMEDY = (
    f"Set {_SWITCH.get(tf.keras.backend.backend())} and give the `keras.Input` a 64-bit `dtype`, "
    "or call the layer on NumPy arrays or in tf.data, where it is always exact."
)


def is_narrow() -> bool:
    """Whether a model's inputs are cut to 32 bits, as they are by default off TensorFlow."""
    if tf.keras.backend.backend() == "torch":
        return getattr(tf.keras.config, "x64_mode", lambda: "off")() == "off"
    return tf.keras.backend.backend() == "jax" and not sys.modules["jax"].config.jax_enable_x64


def check_fits(value: np.ndarray) -> None:
    """Refuses an integer that would be cut."""
    if value.dtype.kind in "iu" and value.size and is_narrow():
        for end in (e for e in (value.min(), value.max()) if not -(2**31) <= e < 2**31):
            raise ValueError(f"Keras would cut {end} to 32 bits on this back end. {X64_REMEDY}")


class Jax(Ops):
    """Constants stay NumPy's, so that a plan belongs to no trace."""

    index = np.int32
    on_host = False

    def __init__(self) -> None:
        self._jax = importlib.import_module("jax")
        self.xp = self._jax.numpy

    def is_compiling(self, x: Array) -> bool:
        """Whether `x` is traced for a real batch, and not just for its shape."""
        return isinstance(x, self._jax.core.Tracer) and all(isinstance(n, int) for n in x.shape)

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
        return self._jax.lax.bitcast_convert_type(x, dtype)

    @functools.lru_cache(64)  # noqa: B019
    def plan(self, sources: Sequence[plan.Source], slots: Sequence[plan.Slot]) -> plan.Encode:
        return self._jax.jit(plan.build(self, sources, slots))


class Torch(Ops):
    """One for each device."""

    index = np.int64
    on_host = False

    def __init__(self, device: Any) -> None:
        self.xp, self._device = importlib.import_module("torch"), device

    def accept(self, value: np.ndarray) -> Array:
        """A NumPy array as one of the back end's."""
        return self.constant(value)

    def dtype(self, x: Array) -> np.dtype:
        return np.dtype(str(x.dtype).removeprefix("torch."))

    def constant(self, value: Any, dtype: DTypeLike | None = None) -> Array:
        with self.xp.inference_mode(False):  # A plan made for `predict` may later be trained.
            return self.xp.as_tensor(np.array(value, dtype), device=self._device)

    def cast(self, x: Array, dtype: DTypeLike) -> Array:
        return x.to(getattr(self.xp, np.dtype(dtype).name))

    def bitcast(self, x: Array, dtype: DTypeLike) -> Array:
        return x.detach().view(getattr(self.xp, np.dtype(dtype).name))

    def take(self, table: Array, index: Array) -> Array:
        return table[index]

    def select(self, x: Array, positions: Array) -> Array:
        return x[:, positions]

    def plan(self, sources: Sequence[plan.Source], slots: Sequence[plan.Slot]) -> plan.Encode:
        return plan.cached(self, sources, slots)


jax, torch = functools.cache(Jax), functools.cache(Torch)
