"""Keeps what was fitted beside the weights on the routes that never ask a layer for its state.

The list from `get_weights` holds what it always did. The fit rides on the list itself, which may be
empty, and in the metadata of each array's type, which survives copies and pickling.

An `.h5` file of weights gets one more dataset. An `.h5` file of a whole model has the fit in its
config. Release 813eaf9 wrote a file beside each TensorFlow checkpoint, which is still read.
"""

import json
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from tfops.formats import versions
from tfops.layers.backend.framework import Layer, keras, tf
from tfops.layers.base.exact import Config, ExactLayer, layers_in
from tfops.layers.base.stateful import State, pack, unpack
from tfops.outputs.atomic import StrPath

_NAME = "tfops_fitted"
_VERSION = 2

Method = Callable[..., Any]


class Weights(list[np.ndarray]):
    """`metadata` is what each of the arrays' types has."""

    metadata: dict[str, bytes]


def get_weights(method: Method, layer: Layer) -> list[np.ndarray]:
    arrays = method(layer)
    states = [state for each in layers_in(layer) if (state := each.carried_state())]
    if not states:
        return arrays
    weights = Weights()
    weights.metadata = {_NAME: pack(states)}
    for array in arrays:
        if isinstance(array, np.ndarray) and array.dtype.kind == "f":
            array = array.view(np.dtype(array.dtype, metadata=weights.metadata))
        weights.append(array)
    return weights


def set_weights(method: Method, layer: Layer, weights: Sequence[np.ndarray]) -> None:
    for carrier in (weights, *(getattr(each, "dtype", None) for each in weights)):
        if packed := (getattr(carrier, "metadata", None) or {}).get(_NAME):
            states = unpack(packed)
            fitted = [each for each in layers_in(layer) if each.carried_state()]
            # With another number of fitted layers, these weights are only a part of that model's.
            if len(fitted) == len(states):
                for each, state in zip(fitted, states, strict=True):
                    each.take_carried_state(state)
            break
    method(layer, weights)


def save_weights(method: Method, model: Layer, filepath: StrPath, *args: Any, **kwargs: Any) -> Any:
    result = method(model, filepath, *args, **kwargs)
    path = os.fspath(filepath)
    states = [[layer.name, layer.carried_state()] for layer in layers_in(model)]
    is_fitted = any(state for _, state in states)
    if is_fitted and not path.endswith(".weights.h5") and h5py.is_hdf5(path):
        content = json.dumps({"version": _VERSION, "layers": states}).encode()
        with h5py.File(path, "a") as file:
            if _NAME not in file:  # It is there if the user declined to overwrite.
                file[_NAME] = np.frombuffer(content, np.uint8)
    return result


def load_weights(method: Method, model: Layer, filepath: StrPath, *args: Any, **kwargs: Any) -> Any:
    if any(layer.carried_state() for layer in layers_in(model)):
        _restore(model, os.fspath(filepath), by_name=kwargs.get("by_name", False))
    return method(model, filepath, *args, **kwargs)


def _restore(model: keras.Model, path: str, by_name: bool) -> None:
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            content = file[_NAME][()].tobytes() if _NAME in file else None
            config = file.attrs.get("model_config")
        if config is not None:
            _restore_from_config(model, json.loads(config), by_name, path)
    else:
        content = _beside_checkpoint(path)
    if content:
        saved = json.loads(content)
        versions.check(saved["version"], _VERSION, path)
        for layer, state in _paired(list(layers_in(model)), saved["layers"], by_name):
            if state:
                layer.take_carried_state(state)


def _beside_checkpoint(path: str) -> bytes | None:
    """The old extra file, unless the checkpoint has been written again since."""
    index = Path(f"{path}.index")
    beside = Path(f"{path}.{_NAME}")
    if not (beside.exists() and index.exists()):
        return None
    is_newer = any(name.endswith("/fitted") for name, _ in tf.train.list_variables(path))
    return None if is_newer else beside.read_bytes()


def _restore_from_config(model: keras.Model, config: Config, by_name: bool, path: str) -> None:
    own = list(_outermost(model))
    saved = list(_configs_in(config, {type(layer).__name__ for layer in own}))
    if not saved and not by_name:
        raise ValueError(
            f"{path} does not hold the edges that its weights were trained with. Save the model as "
            "a `.keras` file, or its weights as a `.weights.h5` file."
        )
    for layer, found in _paired(own, [(each["name"], each) for each in saved], by_name):
        rebuilt = type(layer).from_config(found)
        for inner, theirs in zip(layers_in(layer), layers_in(rebuilt), strict=False):
            if state := theirs.carried_state():
                inner.take_carried_state(json.loads(json.dumps(state)))


def _paired(
    own: Sequence[ExactLayer], saved: Sequence[tuple[str, State]], by_name: bool
) -> list[tuple[ExactLayer, State]]:
    """Each layer with what was saved for it: by position, or else by name."""
    if not by_name and len(own) == len(saved):
        return [(layer, found) for layer, (_, found) in zip(own, saved, strict=True)]
    named = dict(saved)
    return [(layer, named[layer.name]) for layer in own if layer.name in named]


def _outermost(layer: Layer) -> Iterator[ExactLayer]:
    """Our layers that are inside no other of ours, in the order of a model's config."""
    if isinstance(layer, ExactLayer):
        yield layer
        return
    if isinstance(layer, keras.Model):
        inside = layer.layers
    else:
        inside = layer._flatten_layers(include_self=False, recursive=False)
    for inner in inside:
        yield from _outermost(inner)


def _configs_in(config: Any, class_names: Collection[str]) -> Iterator[Config]:
    """The configs of the layers that `_outermost` would find."""
    if isinstance(config, dict):
        name = str(config.get("class_name"))
        if name.startswith("tfops>") or name.split(">")[-1] in class_names:
            yield config["config"]
            return
        config = list(config.values())
    if isinstance(config, list):
        for each in config:
            yield from _configs_in(each, class_names)
