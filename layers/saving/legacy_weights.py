"""Keeps what was fitted beside the weights in legacy Keras' two older formats.

Those never ask a layer for its own state. An HDF5 file gets one more dataset, and a TensorFlow
checkpoint one more file.
"""

import functools
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from tfops.formats import atomic, versions
from tfops.layers.base.exact import layers_in

_NAME = "tfops_fitted"


def saving(save_weights: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(save_weights)
    def save(model: Any, filepath: Any, overwrite: bool = True, *args: Any, **kwargs: Any) -> Any:
        path = os.fspath(filepath)
        result = save_weights(model, filepath, overwrite, *args, **kwargs)
        states = [[layer.name, layer._state()] for layer in layers_in(model)]
        if any(state for _, state in states) and not path.endswith(".weights.h5"):
            content = json.dumps({"version": 1, "layers": states}).encode()
            if os.path.exists(f"{path}.index"):
                atomic.write_bytes(f"{path}.{_NAME}", content)
            elif h5py.is_hdf5(path):
                with h5py.File(path, "a") as file:
                    if _NAME not in file:  # It is there if the user declined to overwrite.
                        file[_NAME] = np.frombuffer(content, np.uint8)
        return result

    return save


def loading(load_weights: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(load_weights)
    def load(model: Any, filepath: Any, *args: Any, **kwargs: Any) -> Any:
        path, content = os.fspath(filepath), None
        if os.path.exists(f"{path}.{_NAME}"):
            content = Path(f"{path}.{_NAME}").read_bytes()
        elif h5py.is_hdf5(path):
            with h5py.File(path) as file:
                content = file[_NAME][()].tobytes() if _NAME in file else None
        if content:
            saved = json.loads(content)
            versions.check(saved["version"], 1, path)
            own, states = list(layers_in(model)), saved["layers"]
            if kwargs.get("by_name") or len(own) != len(states):
                states = [[each.name, dict(states).get(each.name)] for each in own]
            for layer, (_, state) in zip(own, states, strict=True):
                if state:
                    layer.restore_state(state)
        return load_weights(model, filepath, *args, **kwargs)

    return load
