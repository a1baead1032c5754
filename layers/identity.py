"""The Identity layer."""

from tfops.encodings import Encoding, Raw
from tfops.layers.backend.framework import keras
from tfops.layers.base.column import ColumnLayer


@keras.utils.register_keras_serializable(package="tfops")
class Identity(ColumnLayer):
    """Passes each value on as one float32 column. NaN stays NaN.

    >>> from tfops.layers import Identity
    >>> Identity()([2, 8]).numpy().tolist()
    [[2.0], [8.0]]

    Args:
        **kwargs: Those of any Keras layer, such as `name`.
    """

    def encodings(self) -> tuple[Encoding, ...]:
        return (Raw(),)
