"""The checkpoint's file: an .npz of arrays and a JSON header, with no pickle.

Since version 2 the archive's comment, which ends the file, holds a digest of all before it.
"""

import dataclasses
import hashlib
import io
import json
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tfops.formats import versions
from tfops.outputs import atomic

VERSION = 2
CHECKPOINT = "checkpoint.npz"
_HEADER, _ARRAY, _BEST = "header.json", "array.", "best."
_DIGEST_BYTES = 64


@dataclasses.dataclass(frozen=True)
class Score:
    """A validation score, of which higher is better, with its standard error if that is known.

    An older run of PPO has the number of episodes that finished as its `rank`.
    """

    value: float
    step: int
    error: float = 0.0
    rank: float = 0


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """What a run last saved. `state` and `arrays` are the method's own, and `Run` has the rest."""

    kind: str
    settings: dict[str, Any]
    state: dict[str, Any]
    arrays: dict[str, np.ndarray]
    curve_rows: int
    step: int = 0
    seconds: float = 0.0
    first: Score | None = None
    best: Score | None = None
    best_arrays: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)


def under(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The arrays whose names have this prefix, without it."""
    return {n.removeprefix(prefix): array for n, array in arrays.items() if n.startswith(prefix)}


def to_json(value: object) -> str:
    def plain(value: object) -> object:
        if isinstance(value, np.generic | np.ndarray):
            return value.tolist()
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, Score):
            return vars(value)
        raise TypeError(f"A run's settings and state must be JSON values. Received {value!r}.")

    return json.dumps(value, default=plain)


def as_strict_json(values: Mapping[str, object]) -> dict[str, Any]:
    """JSON has no spelling for NaN or infinity, so those become None."""
    return json.loads(to_json(values), parse_constant=lambda spelling: None)


def write(directory: Path, checkpoint: Checkpoint) -> None:
    header = {"version": VERSION, **vars(checkpoint)}
    entries = {_ARRAY + name: array for name, array in header.pop("arrays").items()}
    entries |= {_BEST + name: array for name, array in header.pop("best_arrays").items()}
    entries[_HEADER] = np.frombuffer(to_json(header).encode(), np.uint8)
    np.savez(file := io.BytesIO(), allow_pickle=False, **entries)
    with zipfile.ZipFile(file, "a") as archive:
        archive.comment = bytes(_DIGEST_BYTES)
    content = file.getbuffer()
    content[-_DIGEST_BYTES:] = _digest(content)
    with atomic.new_file(directory / CHECKPOINT) as staged:
        staged.write_bytes(content)


def _digest(content: bytes | memoryview) -> bytes:
    return hashlib.sha256(content[:-_DIGEST_BYTES]).hexdigest().encode()


def read(path: Path) -> tuple[Checkpoint, int]:
    """The checkpoint as it was written, and its version. Reading runs no code."""
    content = path.read_bytes()
    try:
        return _parse(content, path)
    except versions.NewerFormatError:
        raise
    except Exception as error:  # A damaged archive makes zipfile raise errors of a dozen kinds.
        raise ValueError(
            f"{path} is damaged, or is not a tfops checkpoint ({error}). Delete it to start again."
        ) from error


def _parse(content: bytes, path: Path) -> tuple[Checkpoint, int]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        # Reading each member whole checks its CRC, and its name against its second copy.
        stored = {
            member.filename.removesuffix(".npy"): np.load(io.BytesIO(archive.read(member)))
            for member in archive.infolist()
        }
    header = json.loads(stored.pop(_HEADER).tobytes())
    versions.check(version := header.pop("version"), VERSION, path)
    if version > 1 and content[-_DIGEST_BYTES:] != _digest(content):
        raise ValueError("its digest does not match")
    if strays := [name for name in stored if not name.startswith((_ARRAY, _BEST))]:
        raise ValueError(f"it holds {min(strays)!r}")
    header |= {"arrays": under(_ARRAY, stored), "best_arrays": under(_BEST, stored)}
    scores = {name: Score(**header[name]) for name in ("first", "best") if header.get(name)}
    return Checkpoint(**header | scores), version
