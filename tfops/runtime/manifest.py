"""export.json: what an export's folder holds, so that it can be checked with nothing else."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfops.formats import versions
from tfops.outputs import atomic
from tfops.runtime import storage
from tfops.runtime.observations import STEP_TYPE

if TYPE_CHECKING:
    from tfops.schema import Rule

FILE_NAME = "export.json"
VERSION = 3


@dataclasses.dataclass(frozen=True)
class Manifest:
    """The content of export.json.

    Attributes:
        kind: "policy" or "model".
        signature: The name of the signature in the SavedModel and the TFLite file.
        inputs: Each feature's `name`, and its `key` in the signature.
        outputs: Each output's `name` and `key`, in the order of the runtime's outputs. A
            classifier's also has its `classes`, and what its `scores` are.
        edges: The distinct edges that each feature meets, by name; a sample if they are many.
        pinned: The value of each feature that was folded in, by name.
        skipped: Why a runtime cannot run this model, by the runtime's name.
        sizes: The size of each file as it was written, by relative path.
        keys: A sample of the words or integers that each feature is looked up among, by name.
        state: The first value of each part of a policy's state, by name. Each part is also
            listed under `inputs` and `outputs`.
        schema: How training read each column, if the model has a `TableEncoder`.
        name: The prefix of the names in the C file.
    """

    kind: str
    signature: str
    inputs: list[dict[str, str]]
    outputs: list[dict[str, Any]]
    edges: dict[str, list[Any]]
    pinned: dict[str, Any]
    skipped: dict[str, str]
    sizes: dict[str, int]
    keys: dict[str, list[Any]] = dataclasses.field(default_factory=dict)
    state: dict[str, Any] = dataclasses.field(default_factory=dict)
    schema: dict[str, Any] | None = None
    name: str = "model"

    @property
    def input_keys(self) -> dict[str, str]:
        return {each["name"]: each["key"] for each in self.inputs}

    @property
    def output_keys(self) -> dict[str, str]:
        return {each["name"]: each["key"] for each in self.outputs}

    @property
    def carried(self) -> list[str]:
        """The inputs that a policy with state takes beside its observation."""
        return [STEP_TYPE, *self.state] if self.state else []

    def rules(self) -> Mapping[str, "Rule"]:
        """The schema's rule for each column."""
        from tfops.schema import Schema

        return Schema.from_json(self.schema) if self.schema else {}

    def write(self, directory: Path) -> None:
        content = {"version": VERSION, **vars(self)}
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
        (directory / FILE_NAME).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def locate(directory: Path, file_name: str = FILE_NAME) -> Path:
    """The export at `directory`, which may be a training run's folder that holds one."""
    inner = directory / "policy"
    in_run = not (directory / file_name).exists() and (inner / file_name).exists()
    return inner if in_run else directory


def not_found(path: Path) -> FileNotFoundError:
    return FileNotFoundError(
        f"{path} does not exist. Pass a folder written by PolicySaver or export.save."
    )


def read(directory: Path) -> Manifest:
    """Reads the manifest of an export."""
    path = directory / FILE_NAME
    if not path.is_file():
        raise not_found(path)
    try:
        content = json.loads(path.read_bytes())
        versions.check(content.pop("version"), VERSION, path)
        return Manifest(**content)
    except versions.NewerFormatError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is cut off or damaged: {error}") from error


def _written(folder: Path) -> list[str]:
    """An earlier export's files. `runtime.Policy.save` writes the runtime's file alone."""
    if (folder / FILE_NAME).exists():
        return [FILE_NAME, *read(folder).sizes]
    return [storage.FILE_NAME] if storage.is_ours(folder / storage.FILE_NAME) else []


OUTPUT = atomic.Output(
    "export",
    (
        *("saved_model.pb", "fingerprint.pb", "variables/variables.*", "model.tflite"),
        *("model.onnx", "c/model.c", "c/model.h", storage.FILE_NAME, FILE_NAME),
    ),
    _written,
)
POLICY_OUTPUT = dataclasses.replace(
    OUTPUT, names=(*OUTPUT.names, "output_spec.json", "policy_specs.pbtxt")
)
