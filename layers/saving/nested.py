"""The config of a layer inside an encoder's.

Legacy Keras' HDF5 and SavedModel loaders do not find a nested layer by its registered name.
"""

from collections.abc import Mapping
from typing import Any

from tfops.layers.backend.framework import keras
from tfops.layers.base.column import ColumnLayer


def save(layer: keras.layers.Layer) -> dict[str, Any]:
    if isinstance(layer, ColumnLayer):
        return {"tfops": keras.utils.get_registered_name(type(layer)), **layer.get_config()}
    return keras.layers.serialize(layer)


def load(saved: Mapping[str, Any]) -> keras.layers.Layer:
    config = dict(saved)
    if "tfops" not in config:
        return keras.layers.deserialize(config)
    name = config.pop("tfops")
    kind = keras.utils.get_registered_object(name)
    if not (isinstance(kind, type) and issubclass(kind, ColumnLayer)):
        raise ValueError(f"A feature's layer must be a registered tfops layer. Received {name!r}.")
    return kind.from_config(config)
