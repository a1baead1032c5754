"""The folder of a training run: its checkpoint and its learning curve.

    with Run(out, "es", settings={"seed": 0}) as run:
        first = run.checkpoint.state["step"] if run.checkpoint else 0
        for step in range(first, steps):
            ...
            run.log(step=step + 1, reward=reward)
            run.save({"step": step + 1}, {"weights": weights})
        run.plot("step", ["reward"])

A run that is killed at any moment resumes from its last `save`, with the curve cut back to it.
"""

import contextlib
import dataclasses
import fcntl
import json
import math
import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from tfops.formats import atomic, versions

__all__ = ["Checkpoint", "Run", "read_checkpoint", "read_curve"]

VERSION = 1
CHECKPOINT = "checkpoint.npz"
CURVE = "curve.jsonl"
PLOT = "curve.png"
_HEADER = "header.json"
_ARRAY = "array."


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """What `Run.save` was last given, and the run that it belongs to."""

    kind: str
    settings: dict[str, Any]
    state: dict[str, Any]
    arrays: dict[str, np.ndarray]
    curve_rows: int


def read_checkpoint(directory: atomic.StrPath) -> Checkpoint | None:
    """The checkpoint in a run's folder, or None if there is none yet. Runs no code."""
    path = Path(directory) / CHECKPOINT
    if not path.exists():
        return None
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
            header = json.loads(stored[_HEADER].tobytes())
            versions.check(header["version"], VERSION, path)
            names = [name for name in stored.files if name.startswith(_ARRAY)]
            return Checkpoint(
                header["kind"],
                header["settings"],
                header["state"],
                {name.removeprefix(_ARRAY): stored[name] for name in names},
                header["curve_rows"],
            )
    except versions.NewerFormatError:
        raise
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"{path} is damaged, or is not a tfops checkpoint ({error}). Delete it to start again."
        ) from error


def read_curve(directory: atomic.StrPath) -> list[dict[str, Any]]:
    """The rows of a run's learning curve, oldest first."""
    path = Path(directory) / CURVE
    # What follows the last newline is a row that a kill cut short.
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    try:
        return [json.loads(line) for line in lines]
    except ValueError as error:
        raise ValueError(f"{path} is damaged ({error}). Delete it to go on.") from error


def require_same(directory: Path, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Refuses to continue the run in `directory` under other settings, and names them."""
    changes = [
        f"`{name}` was {before.get(name, 'not set')} and is now {now.get(name, 'not set')}"
        for name in sorted({*before, *now})
        if before.get(name) != now.get(name)
    ]
    if changes:
        raise ValueError(
            f"{directory} holds a run with other settings: {'; '.join(changes)}. "
            "Restore them to resume it, or choose another folder."
        )


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"A run's settings and state must be JSON values. Received {value!r}.")


def _json(value: Any) -> str:
    return json.dumps(value, default=_plain)


class Run:
    """Holds a run's folder for one process. Use it in a `with` block.

    Args:
        directory: The folder, which is made if need be. Other files in it are left alone.
        kind: The training method. A checkpoint of another kind is refused.
        settings: JSON values that decide the result. A checkpoint made under others is
            refused, so leave out what may change, such as the number of steps or workers.

    Attributes:
        checkpoint: What the folder held on entry, or None for a new run.
        curve: The rows logged so far, with those from before a resume.
    """

    def __init__(
        self, directory: atomic.StrPath, kind: str, settings: Mapping[str, Any] | None = None
    ) -> None:
        self.directory = Path(directory)
        self.checkpoint: Checkpoint | None = None
        self.curve: list[dict[str, Any]] = []
        self._kind = kind
        self._settings = json.loads(_json(dict(settings or {})))

    def __enter__(self) -> Self:
        if self.directory.exists() and not self.directory.is_dir():
            raise NotADirectoryError(
                f"The output must be a folder. Received the file {self.directory}."
            )
        self.directory.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as files:
            self._lock(files.enter_context((self.directory / ".lock").open("w")))
            self._resume()
            self._curve_file = files.enter_context((self.directory / CURVE).open("a"))
            self._files = files.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._files.close()

    def _lock(self, file: Any) -> None:
        # Unlike flock, this lock is not inherited by workers, so it ends with its process.
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError) as error:
            raise RuntimeError(f"Another run is using {self.directory}.") from error

    def _resume(self) -> None:
        self.checkpoint = saved = read_checkpoint(self.directory)
        if saved:
            require_same(self.directory, {"method": saved.kind}, {"method": self._kind})
            require_same(self.directory, saved.settings, self._settings)
            self.curve = read_curve(self.directory)[: saved.curve_rows]
        atomic.write_text(self.directory / CURVE, "".join(f"{_json(r)}\n" for r in self.curve))
        for half_written in self.directory.glob(".tfops-*.npz"):
            half_written.unlink()

    def log(self, **values: Any) -> None:
        """Adds a row to the learning curve. Rows may differ in their columns."""
        row = {
            # JSON has no spelling for NaN or infinity.
            name: None if isinstance(value, float) and not math.isfinite(value) else value
            for name, value in json.loads(_json(values)).items()
        }
        self.curve.append(row)
        print(_json(row), file=self._curve_file, flush=True)

    def save(
        self, state: Mapping[str, Any], arrays: Mapping[str, np.ndarray] | None = None
    ) -> None:
        """Replaces the checkpoint in one step. `state` holds JSON values."""
        header = {
            "version": VERSION,
            "kind": self._kind,
            "settings": self._settings,
            "state": dict(state),
            "curve_rows": len(self.curve),
        }
        entries = {_ARRAY + name: array for name, array in (arrays or {}).items()}
        entries[_HEADER] = np.frombuffer(_json(header).encode(), np.uint8)
        with atomic.new_file(self.directory / CHECKPOINT) as staged:
            np.savez(staged, allow_pickle=False, **entries)

    def plot(self, x: str, columns: Sequence[str]) -> Path:
        """Draws `columns` of the curve against `x`, and returns the picture's path."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=(7, 4), layout="constrained")
        axes = figure.subplots()
        for name in columns:
            points = [(row[x], row[name]) for row in self.curve if row.get(name) is not None]
            if points:
                axes.plot(*zip(*points, strict=True), marker=".", label=name.replace("_", " "))
        axes.set_xlabel(x.replace("_", " "))
        axes.grid(alpha=0.3)
        if axes.lines:
            axes.legend()
        with atomic.new_file(self.directory / PLOT) as staged:
            figure.savefig(staged)
        return self.directory / PLOT
