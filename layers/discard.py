"""The Discard layer."""

from typing import Any

from tfops.arguments import require_count
from tfops.encodings import Encoding, Zeros
from tfops.layers.backend.framework import keras
from tfops.layers.base.column import ColumnLayer


@keras.utils.register_keras_serializable(package="tfops")
class Discard(ColumnLayer):
    """Accepts values of any type, strings too, and ignores them.

    >>> from tfops.layers import Discard
    >>> Discard()([[2], [8]]).shape
    TensorShape([2, 1, 0])

    Args:
        width: The number of zero columns that each value gives.
    """

    setting_names = ("width",)

    def __init__(self, width: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_count("width", width, least=0)
        self.width: int = int(width)

    def encodings(self) -> tuple[Encoding, ...]:
        return (Zeros(self.width),)
