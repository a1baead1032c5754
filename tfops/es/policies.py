"""The kinds of starting policy: how each becomes flat weights, and takes them back."""

import contextlib
import functools
import hashlib
import importlib
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from tfops import arguments, runtime
from tfops.es.evaluators.function import Loader
from tfops.outputs import atomic
from tfops.runtime import features, manifest, storage

# What a user may give as `policy`. It is told by its attributes, so TensorFlow is not imported.
Given = Any


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


class Start:
    """Bare weights. A scoring function gets them in their first shape."""

    def __init__(self, weights: np.ndarray) -> None:
        with np.errstate(over="ignore"):
            self.weights = weights.astype(np.float32).ravel()
        self.shape = weights.shape
        if not self.weights.size:
            raise ValueError("`policy` has no trainable weights. Build a Keras model first.")
        if not (finite := np.isfinite(self.weights)).all():
            at = finite.argmin()
            raise ValueError(
                f"A policy's weights must be finite. Received {self.weights[at]} at index {at}."
            )

    def structure(self) -> bytes | None:
        """The policy for `runtime.from_bytes`."""
        return None

    def fingerprint(self) -> str:
        """Tells policies apart by all but their trainable weights, which a resume replaces."""
        return str(list(self.shape))

    def released_fingerprint(self, export: Path) -> str:
        """That of a version 1 run's policy, which it took in another way. Its `export` may tell."""
        return self.fingerprint()

    def loader_factory(self) -> Callable[[], Loader]:
        """Called in a worker, it gives the function that turns weights into a policy."""
        return functools.partial(_array_loader, self.shape)

    def adopt(self, best: Mapping[str, np.ndarray]) -> None:
        """Gives the best policy's weights to the caller's object."""

    def export(self, directory: Path) -> None:
        """Saves the policy with the adopted weights."""


class RuntimeStart(Start):
    def __init__(self, policy: runtime.Policy) -> None:
        super().__init__(policy.parameters)
        self._policy = policy

    def structure(self) -> bytes:
        return self._policy.to_bytes()

    def fingerprint(self) -> str:
        # Not the policy's bytes, which change with the version of their format.
        inputs = self._policy.inputs.items()
        parts: list[object] = [(name, each.shape, each.dtype.name) for name, each in inputs]
        for node in self._policy.description["nodes"]:
            if node["op"] == "dense":
                parts.append((node["fan_in"], node["shape"][-1], node["activation"]))
            elif node["op"] == "constant" and node["value"].size > 1:
                parts.append(node["value"].tolist())
            elif node["op"] == "encode":
                for each in map(features.Feature, node["features"]):
                    parts.append((each.name, each.definition.names, each.constant.tolist()))
                    parts.append(np.asarray(each.edges, float).tolist())
        return digest(repr(parts).encode())

    def released_fingerprint(self, export: Path) -> str:
        with contextlib.suppress(OSError, ValueError):
            return RuntimeStart(runtime.load(export)).fingerprint()
        return self.fingerprint()

    def loader_factory(self) -> Callable[[], Loader]:
        return functools.partial(_runtime_loader, self.structure())

    def adopt(self, best: Mapping[str, np.ndarray]) -> None:
        self._policy.set_parameters(best["parameters"])

    def export(self, directory: Path) -> None:
        # An earlier export's other forms go, since they would hold other weights.
        with atomic.new_directory(directory, manifest.OUTPUT) as staged:
            (staged / storage.FILE_NAME).write_bytes(self._policy.to_bytes())


class _AgentStart(RuntimeStart):
    """A TF-Agents policy, or the folder of its export."""

    def __init__(self, policy: Given) -> None:
        require_tf_agents()
        from tfops import agents, export

        if isinstance(policy, str | os.PathLike):
            saved = runtime.load(policy)
            policy = agents.load_policy(policy)
        else:
            saved = export.to_runtime(policy)
        super().__init__(saved)
        self._agent_policy = policy
        self._network = agents.network_of(policy)

    def adopt(self, best: Mapping[str, np.ndarray]) -> None:
        _assign(self._network, best["parameters"])

    def export(self, directory: Path) -> None:
        from tfops import agents

        agents.PolicySaver(self._agent_policy).save(directory)


class _KerasStart(Start):
    def __init__(self, model: Given, in_numpy: bool) -> None:
        variables = model.trainable_variables if model.built else []
        super().__init__(np.concatenate([[], *(np.ravel(v.numpy()) for v in variables)]))
        self._model, self._in_numpy = model, in_numpy

    def structure(self) -> bytes:
        from tfops import export

        return export.to_runtime(self._model).to_bytes()

    def fingerprint(self) -> str:
        # Layers' names are left out: Keras numbers them afresh for each model that it builds.
        return digest(str([tuple(weight.shape) for weight in self._model.weights]).encode())

    def loader_factory(self) -> Callable[[], Loader]:
        if self._in_numpy:
            return functools.partial(_runtime_loader, self.structure())
        legacy = any(base.__module__.startswith("tf_keras") for base in type(self._model).__mro__)
        classes = {type(layer).__name__: type(layer) for layer in self._model._flatten_layers()}
        packed = cloudpickle.dumps(classes), cloudpickle.dumps(self._model)
        return functools.partial(_keras_loader, legacy, *packed)

    def adopt(self, best: Mapping[str, np.ndarray]) -> None:
        _assign(self._model, best["parameters"])

    def export(self, directory: Path) -> None:
        from tfops import export

        export.save(self._model, directory)


def adapt(policy: Given, *, in_numpy: bool, exporting: bool) -> Start:
    if isinstance(policy, str | os.PathLike):
        saved = runtime.load(policy)
        if not exporting or not _is_agent(Path(policy), saved):
            return RuntimeStart(saved)
    if isinstance(policy, str | os.PathLike) or hasattr(policy, "action_spec"):
        # A folder is rebuilt now, so that one which cannot be exported is refused before training.
        return _AgentStart(policy)
    if isinstance(policy, runtime.Policy):
        return RuntimeStart(policy)
    if hasattr(policy, "get_weights"):
        return _KerasStart(policy, in_numpy)
    weights = np.asarray(policy)
    if weights.dtype.kind not in "iuf":
        raise ValueError(
            "`policy` must be an export's folder, a TF-Agents policy, a Keras model, a "
            f"runtime.Policy or an array of numbers. Received {policy!r}."
        )
    arguments.warn_ignored("an array is scored as it is", in_numpy=in_numpy)
    return Start(weights)


def _is_agent(path: Path, saved: runtime.Policy) -> bool:
    folder = manifest.locate(path.parent if path.is_file() else path)
    described = (folder / manifest.FILE_NAME).is_file()
    return bool(saved.description["logits"] or described and manifest.read(folder).kind == "policy")


def require_tf_agents() -> None:
    """So that a lack of it shows before the training, and not at the export."""
    importlib.import_module("tfops.agents.networks")


def _assign(model: Given, weights: np.ndarray) -> None:
    variables = model.trainable_variables
    ends = np.cumsum([np.prod(variable.shape, dtype=int) for variable in variables])
    for variable, values in zip(variables, np.split(weights, ends[:-1]), strict=True):
        dtype = getattr(variable.dtype, "name", variable.dtype)
        variable.assign(values.reshape(variable.shape).astype(dtype))


def _array_loader(shape: tuple[int, ...]) -> Loader:
    return lambda weights: weights.reshape(shape).copy()


def _runtime_loader(structure: bytes) -> Loader:
    policy = runtime.from_bytes(structure)

    def load(weights: np.ndarray) -> runtime.Policy:
        policy.set_parameters(weights)
        return policy

    return load


def _keras_loader(legacy: bool, classes: bytes, packed_model: bytes) -> Loader:
    if "tensorflow" not in sys.modules:
        os.environ["TF_USE_LEGACY_KERAS"] = str(int(legacy))
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    import tensorflow as tf

    with tf.keras.utils.custom_object_scope(cloudpickle.loads(classes)):
        model = cloudpickle.loads(packed_model)

    def load(weights: np.ndarray) -> Given:
        _assign(model, weights)
        return model

    return load
