"""What LLVM's development mode needs of a policy's folder: output_spec.json and model.tflite.

LLVM binds tensors by `name:port` and compares only their sizes in bytes. Where it does not
find an output's name it takes output 0, with no error.
"""

import json
import math
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tfops.export import lite
from tfops.export.tensorflow_runners import SavedModel
from tfops.formats import llvm_policy
from tfops.runtime.manifest import Manifest

FILE_NAME = "output_spec.json"
_C_TYPES = {"int64": "int64_t", "int32": "int32_t", "float32": "float"}


def write_output_spec(directory: Path, signature: str, keys: list[str]) -> None:
    """Lists the outputs with these keys in the signature, each logged under its key."""
    _, outputs = lite.signature_tensors(lite.interpreter(directory), signature)
    entries = [{"logging_name": key, "tensor_spec": _tensor_spec(outputs[key])} for key in keys]
    (directory / FILE_NAME).write_text(json.dumps(entries, indent=2) + "\n")


def _tensor_spec(details: lite.Details) -> dict[str, Any]:
    name, _, port = details["name"].rpartition(":")
    dtype = np.dtype(details["dtype"]).name
    return {
        "name": name,
        "port": int(port) if port.isdigit() else None,
        "type": _C_TYPES.get(dtype, dtype),
        "shape": details["shape"].tolist(),
    }


def modes(manifest: Manifest, saved: SavedModel, usable: Collection[str]) -> dict[str, str]:
    """Why each of LLVM's modes cannot load the policy, or "". Empty if it is not for LLVM.

    `saved` is the opened SavedModel, and `usable` names the runtimes that run it.
    """
    decision = manifest.outputs[0]["key"]
    keys = manifest.input_keys
    if decision not in llvm_policy.FEATURES:
        return {}
    needs = {"development": "TFLite", "release": "XLA", "interactive": "NumPy"}
    absent = {m: f"it needs the {form} form" for m, form in needs.items() if form not in usable}
    if saved.takes_batches:
        absent["release"] = "it needs a policy saved with batch_size=1"
    inputs = {keys[n]: (s.dtype.name, math.prod(s.shape)) for n, s in saved.inputs.items()}
    return llvm_policy.obstacles(decision, inputs, {keys[name] for name in saved.read}, absent)


def violations(directory: Path, manifest: Manifest) -> Iterator[str]:
    """Each way in which LLVM would refuse the policy, or read the wrong tensor."""
    opened = lite.interpreter(directory)
    for name in sorted({name for name, _, _ in lite.operators(directory)}):
        if name.startswith("custom:"):
            yield f"{lite.FILE_NAME} uses {name.removeprefix('custom:')}, which is not built in."
    inputs = {details["name"]: details for details in opened.get_input_details()}
    features = [f"action_{each['key']}:0" for each in manifest.inputs]
    optional = {f"action_{key}:0": dtype for key, dtype in llvm_policy.TIME_STEP.items()}
    for name in features:
        if name not in inputs:
            yield f"{lite.FILE_NAME} has no input {name!r}."
    for name, details in inputs.items():
        if name not in features and name not in optional:
            yield f"{lite.FILE_NAME} has the input {name!r}, which LLVM does not feed."
        elif name in optional and details["dtype"] != np.dtype(optional[name]):
            yield f"The input {name!r} must be {optional[name]}."
    try:
        entries = json.loads((directory / FILE_NAME).read_bytes())
    except (OSError, ValueError) as error:
        yield f"{FILE_NAME} is missing, cut off or damaged: {getattr(error, 'strerror', error)}."
        return
    _, outputs = lite.signature_tensors(opened, manifest.signature)
    yield from _output_violations(entries, outputs, manifest.outputs[0]["key"])


def _output_violations(
    entries: object, outputs: Mapping[str, lite.Details], advice: str
) -> Iterator[str]:
    if not isinstance(entries, list) or not entries or not all(map(_well_formed, entries)):
        yield (
            f"{FILE_NAME} must be a list of objects, each with a logging_name and a "
            "tensor_spec of name, port, type and shape."
        )
        return
    is_decision = advice in llvm_policy.FEATURES
    tensors = {details["name"]: _tensor_spec(details) for details in outputs.values()}
    names = [f"{entry['tensor_spec']['name']}:{entry['tensor_spec']['port']}" for entry in entries]
    for name, entry in zip(names, entries, strict=True):
        spec, actual = entry["tensor_spec"], tensors.get(name)
        size = math.prod(spec["shape"])
        if actual is None:
            yield (
                f"{FILE_NAME} names the output {name!r}, but {lite.FILE_NAME} has only "
                f"{', '.join(map(repr, tensors))}. LLVM would silently take output 0."
            )
        elif is_decision and spec["type"] not in _C_TYPES.values():
            yield f"{FILE_NAME} gives {name!r} the type {spec['type']}, which LLVM cannot log."
        elif spec["type"] != actual["type"] or size != math.prod(actual["shape"]):
            yield (
                f"{FILE_NAME} says that {name!r} is {spec['type']}{spec['shape']}, and it is "
                f"{actual['type']}{actual['shape']}."
            )
    if (first := entries[0]["logging_name"]) != advice:
        yield f"The first logging_name in {FILE_NAME} must be {advice!r}. Received {first!r}."
    if advice in outputs and names[0] in tensors:
        action = outputs[advice]
        if names[0] != action["name"]:
            yield f"{FILE_NAME} must list the action, {action['name']!r}, first."
        elif is_decision and (action["dtype"], action["shape"].prod()) != (np.int64, 1):
            yield f"LLVM reads {advice!r} as one int64. Received {_tensor_spec(action)}."


def _well_formed(entry: object) -> bool:
    match entry:
        case {
            "logging_name": str(),
            "tensor_spec": {"name": str(), "port": int(), "type": str(), "shape": list(shape)},
        }:
            return all(isinstance(length, int) for length in shape)
    return False
