"""Views the compiler's raw observations as NumPy arrays, in the shapes that traces use."""

import functools

import numpy as np

from tfops.formats import logformat


@functools.lru_cache
def _layout(header: logformat.Header) -> np.dtype:
    """A record type for one observation. Shape [1] becomes a scalar, and [1, n] a vector."""
    return np.dtype(
        [
            (name, spec.dtype, spec.shape[1:] if spec.shape[:1] == (1,) else spec.shape)
            for name, spec in header.features.items()
        ]
    )


def one(observation: bytes, header: logformat.Header) -> dict[str, np.ndarray]:
    """Each feature of one observation."""
    row = np.frombuffer(observation, _layout(header)).reshape(())
    return {name: row[name] for name in header.features}


def stacked(observations: list[bytes], header: logformat.Header) -> dict[str, np.ndarray]:
    """Each feature as `[steps, ...]`."""
    rows = np.frombuffer(b"".join(observations), _layout(header))
    return {name: rows[name].copy() for name in header.features}
