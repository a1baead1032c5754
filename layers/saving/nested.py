"""The config of a layer inside an encoder's.

Legacy Keras' HDF5 and SavedModel loaders do not find a nested layer by its registered name.
"""

from collections.abc import Mapping

from tfops.layers.backend.framework import Layer, Layers, keras
from tfops.layers.base.exact import Config, ExactLayer

_SAME = "same_as"


def save_each(layers: Layers) -> dict[str, Config]:
    """A config for each name. A layer with several names is written only for the first."""
    first_names: dict[int, str] = {}
    saved = {}
    for name, layer in sorted(layers.items()):
        first = first_names.setdefault(id(layer), name)
        saved[name] = save(layer) if first == name else {_SAME: first}
    return saved


def load_each(saved: Mapping[str, Config]) -> dict[str, Layer]:
    """Reverses `save_each`."""
    layers = {name: load(config) for name, config in saved.items() if _SAME not in config}
    return {name: layers[config.get(_SAME, name)] for name, config in saved.items()}


def save(layer: Layer) -> Config:
    if layer.weights:
        # Another part of the model may hold this layer too, and a `.keras` file has its weights
        # once. There Keras marks a layer as shared from the second time that it meets it.
        keras.layers.serialize(layer)
        config = keras.layers.serialize(layer)
        if _is_marked(config):
            return config
    if not isinstance(layer, ExactLayer):
        return keras.layers.serialize(layer)
    return {"tfops": keras.utils.get_registered_name(type(layer)), **layer.get_config()}


def load(saved: Config) -> Layer:
    config = dict(saved)
    if _is_marked(config):  # Legacy Keras' `layers.deserialize` would drop the mark.
        return keras.utils.deserialize_keras_object(config)
    if "tfops" not in config:
        return keras.layers.deserialize(config)
    name = config.pop("tfops")
    kind = keras.utils.get_registered_object(name)
    if not (isinstance(kind, type) and issubclass(kind, ExactLayer)):
        raise ValueError(f"A feature's layer must be a registered tfops layer. Received {name!r}.")
    return kind.from_config(config)


def _is_marked(config: Config) -> bool:
    return config.keys() >= {"shared_object_id", "module"}
