"""Pads sequences of different lengths to one length."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

__all__ = ["pad_time"]


def pad_time(
    sequences: Sequence[ArrayLike], length: int | None = None, *, axis: int = 0, value: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Stacks `[steps, ...]` arrays into one, padded at the end, and marks the real steps.

    >>> padded, mask = pad_time([[1, 2], [3]])
    >>> padded.tolist(), mask.tolist()
    ([[1, 2], [3, 0]], [[True, True], [True, False]])

    Args:
        sequences: arrays that differ only in their first axis, which is time.
        length: the steps to pad to; by default, those of the longest sequence.
        axis: where the batch axis goes: 0 for `[batch, time, ...]`, 1 for `[time, batch, ...]`.
        value: what the padding holds.
    """
    arrays = [np.asarray(sequence) for sequence in sequences]
    if not arrays or any(array.ndim == 0 for array in arrays):
        raise ValueError("`sequences` must hold at least one array, each with a time axis.")
    if axis not in (0, 1):
        raise ValueError(f"`axis` must be 0 or 1. Received {axis}.")
    shapes = {array.shape[1:] for array in arrays}
    if len(shapes) > 1:
        raise ValueError(f"Steps must all have one shape. Received {sorted(shapes)}.")
    steps = np.array([len(array) for array in arrays])
    length = int(steps.max()) if length is None else length
    if length < steps.max():
        raise ValueError(
            f"`length` must cover the longest sequence, of {steps.max()} steps. Received {length}."
        )
    real = np.concatenate(arrays)
    mask = np.arange(length) < steps[:, None]
    padded = np.full(mask.shape + real.shape[1:], value, real.dtype)
    padded[mask] = real
    if axis == 1:
        return np.ascontiguousarray(padded.swapaxes(0, 1)), np.ascontiguousarray(mask.T)
    return padded, mask
