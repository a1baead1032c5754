"""Refuses inputs whose type is too narrow for a layer's edges.

Keras casts a model's inputs to the type of its Input, which is float32 by default. JAX and PyTorch
cut 64-bit inputs to 32 bits, unless they are told not to.
"""

import sys
import warnings

import numpy as np

from tfops.encodings import Encoding
from tfops.layers.backend.framework import BACKEND, keras

_SWITCH = {"jax": "JAX_ENABLE_X64=1", "torch": "KERAS_X64_MODE=explicit_x64"}
X64_REMEDY = (
    f"Set {_SWITCH.get(BACKEND)} and give the `keras.Input` a 64-bit `dtype`, "
    "or call the layer on NumPy arrays or in tf.data, where it is always exact."
)


def is_narrow() -> bool:
    """Whether a model's inputs are cut to 32 bits, as they are by default off TensorFlow."""
    if BACKEND == "torch":
        return getattr(keras.config, "x64_mode", lambda: "off")() == "off"
    return BACKEND == "jax" and not sys.modules["jax"].config.jax_enable_x64


def check_fits(value: np.ndarray) -> None:
    """Refuses an integer that would be cut."""
    if value.dtype.kind in "iu" and value.size and is_narrow():
        for end in (value.min(), value.max()):
            if not -(2**31) <= end < 2**31:
                raise ValueError(f"Keras would cut {end} to 32 bits on this back end. {X64_REMEDY}")


def check_type(
    encoding: Encoding, dtype: np.dtype, label: str, guarded: bool, on_narrow_backend: bool
) -> None:
    """Refuses a type that cannot tell the edges apart, and warns of one that only moves an edge."""
    remedy = (
        X64_REMEDY
        if on_narrow_backend
        else 'Keep the values in 64 bits, as with `keras.Input(..., dtype="float64")` or "int64".'
    )
    if guarded and (pair := encoding.confused_in(dtype)):
        raise ValueError(
            f"{label} is {dtype.name}, which cannot tell the edge {_spelled(pair[0])} from "
            f"{_spelled(pair[1])}. {remedy}"
        )
    if dtype.itemsize == 8 or (dtype.kind in "biu" and not on_narrow_backend):
        return
    cuts = encoding.whole_cuts
    held_in = np.int32 if dtype.kind in "biu" else dtype
    with np.errstate(all="ignore"):
        lost = cuts[cuts.astype(held_in).astype(cuts.dtype) != cuts]
    if lost.size:
        message = f"{label} is {dtype.name}, which cannot hold the edge {int(lost[0])}. {remedy}"
        if on_narrow_backend:
            raise ValueError(message)
        warnings.warn(message, RuntimeWarning, stacklevel=2)


def _spelled(edge: float) -> str:
    return str(edge).removesuffix(".0")
