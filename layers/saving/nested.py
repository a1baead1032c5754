"""The config of a layer inside an encoder's.

Legacy Keras' HDF5 and SavedModel loaders do not find a nested layer by its registered name.
"""

from collections.abc import Mapping

from tfops.layers.backend.framework import keras
from tfops.layers.base.exact import Config, ExactLayer

_SAME = "same_as"


def save_each(layers: Mapping[str, keras.layers.Layer]) -> dict[str, Config]:
    """A config for each name. A layer with several names is written only for the first."""
    first: dict[int, str] = {}
    return {
        name: save(layer)
        if first.setdefault(id(layer), name) == name
        else {_SAME: first[id(layer)]}
        for name, layer in sorted(layers.items())
    }


def load_each(saved: Mapping[str, Config]) -> dict[str, keras.layers.Layer]:
    """Reverses `save_each`."""
    layers = {name: load(config) for name, config in saved.items() if _SAME not in config}
    return {name: layers[config.get(_SAME, name)] for name, config in saved.items()}


def save(layer: keras.layers.Layer) -> Config:
    if not isinstance(layer, ExactLayer):
        return keras.layers.serialize(layer)
    return {"tfops": keras.utils.get_registered_name(type(layer)), **layer.get_config()}


def load(saved: Config) -> keras.layers.Layer:
    config = dict(saved)
    if "tfops" not in config:
        return keras.layers.deserialize(config)
    name = config.pop("tfops")
    kind = keras.utils.get_registered_object(name)
    if not (isinstance(kind, type) and issubclass(kind, ExactLayer)):
        raise ValueError(f"A feature's layer must be a registered tfops layer. Received {name!r}.")
    return kind.from_config(config)
