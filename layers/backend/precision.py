"""JAX and PyTorch cut 64-bit inputs to 32 bits, unless they are told not to."""

import sys

import numpy as np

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
        for end in (e for e in (value.min(), value.max()) if not -(2**31) <= e < 2**31):
            raise ValueError(f"Keras would cut {end} to 32 bits on this back end. {X64_REMEDY}")
