"""The Discard layer."""

import numbers
from typing import Any

from tfops.encodings import Encoding, Zeros
from tfops.layers.backend.framework import keras
from tfops.layers.base.column import ColumnLayer
from tfops.layers.base.exact import Config


@keras.utils.register_keras_serializable(package="tfops")
class Discard(ColumnLayer):
    """Accepts values of any type, strings too, and ignores them.

    >>> from tfops.layers import Discard
    >>> Discard()([[2], [8]]).shape
    TensorShape([2, 1, 0])

    Args:
        width: The number of zero columns that each value gives.
    """

    def __init__(self, width: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(width, numbers.Integral) or width < 0:
            raise ValueError(f"`width` must be an integer, zero or more. Received {width!r}.")
        self.width: int = int(width)

    def encodings(self) -> tuple[Encoding, ...]:
        return (Zeros(self.width),)

    def get_config(self) -> Config:
        return {**super().get_config(), "width": self.width}
