"""PyTorch as a back end.

It is called directly, since `keras.ops` has no bit cast and narrows 64-bit types.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike

from tfops.encodings.evaluation.arrays import Array, Ops
from tfops.layers.backend.framework import keras
from tfops.layers.backend.tracing import holders_of


class Torch(Ops):
    """One for each device."""

    xp = torch
    index = np.int64
    on_host = False

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def dtype(self, x: Array) -> np.dtype:
        return np.dtype(str(x.dtype).removeprefix("torch."))

    def constant(self, value: Any, dtype: DTypeLike | None = None) -> Array:
        with torch.inference_mode(False):  # A plan made for `predict` may later be trained.
            return torch.as_tensor(np.array(value, dtype), device=self._device)

    def cast(self, x: Array, dtype: DTypeLike) -> Array:
        return x.to(getattr(torch, np.dtype(dtype).name))

    def bitcast(self, x: Array, dtype: DTypeLike) -> Array:
        return x.detach().view(getattr(torch, np.dtype(dtype).name))

    def take(self, table: Array, index: Array) -> Array:
        return table[index]

    def select(self, x: Array, positions: Array) -> Array:
        return x[:, positions]


def list_parameters_again(changed: keras.layers.Layer) -> None:
    """Tells each model that holds a layer of its new weights.

    Keras lists a model's parameters for PyTorch only once. The gradients of a weight that is not
    in that list are never cleared, and so add up over the steps.
    """
    for holder in holders_of(changed, keras.layers.Layer):
        if hasattr(holder, "_torch_params"):
            holder._track_variables()
