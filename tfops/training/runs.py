"""A training run: its folder, clock, best policy so far, checkpoint and learning curve."""

import contextlib
import dataclasses
import functools
import json
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from tfops import arguments
from tfops.envs import statistics
from tfops.outputs import atomic, ownership
from tfops.training import checkpoints, upgrades
from tfops.training.checkpoints import CHECKPOINT as CHECKPOINT
from tfops.training.checkpoints import Checkpoint as Checkpoint
from tfops.training.checkpoints import Score, to_json

CURVE = "curve.jsonl"
PLOT = "curve.png"
_KIND = "run"
# Among the best policy's arrays: its return in each validation episode, and the first policy's.
RETURNS, FIRST_RETURNS = "validation_returns", "first_validation_returns"

Arrays = Mapping[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Budget:
    """A run ends at the first of these: a step, a time over all resumes, or a validation score."""

    steps: int | None = None
    minutes: float | None = None
    target: float | None = None

    def __post_init__(self) -> None:
        if self.steps is not None:
            arguments.require_count("steps", self.steps, least=0)
        if self.minutes is not None:
            arguments.require_between("minutes", self.minutes, 0)
        if self.target is not None:
            arguments.require_between("target", self.target)

    def seconds_left(self, run: "Run") -> float:
        """Infinite without `minutes`."""
        return math.inf if self.minutes is None else 60 * self.minutes - run.seconds

    def reached(self, run: "Run") -> bool:
        """Whether the best policy has met `target`."""
        return bool(run.best and self.target is not None and run.best.value >= self.target)

    def spent(self, run: "Run") -> bool:
        """Whether any limit has been met."""
        done = self.steps is not None and run.step >= self.steps
        return done or self.seconds_left(run) <= 0 or self.reached(run)


def read_checkpoint(directory: atomic.StrPath) -> Checkpoint | None:
    """The checkpoint in a run's folder, or None if there is none yet."""
    path = Path(directory) / CHECKPOINT
    return upgrades.checkpoint(*checkpoints.read(path)) if path.exists() else None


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


def _recognise(names: Sequence[str], folder: Path) -> Iterable[str]:
    """A run's files where the folder's record is older than they are, or absent."""
    if (saved := read_checkpoint(folder)) is None:
        return [] if (folder / CURVE).stat().st_size else [CURVE]
    if _KIND not in ownership.read(folder):
        return names
    return [CHECKPOINT, CURVE] if 0 < saved.curve_rows <= len(read_curve(folder)) else [CHECKPOINT]


class Run:
    """Holds a run's folder for one process. Use it in a `with` block.

    A run that is killed at any moment resumes from its last `save`, with the curve cut back to it.

    Args:
        directory: The folder, which is made if need be. Other files in it are left alone, and
            one that has the name of a run's file is refused.
        kind: The training method. A checkpoint of another kind is refused.
        settings: JSON values that decide the result. A checkpoint made under others is
            refused, so leave out what may change, such as the number of steps or workers.
        files: The names of other files that the method writes into the folder.
        upgrade: Gives a checkpoint's settings as the method would spell them today.
        former: For each setting that an older checkpoint may lack, the value that its run had.

    Attributes:
        checkpoint: What the folder held on entry, or None for a new run.
        step: The steps done, which the method counts up.
        first, best: The first and the best `Score`, or None. `best_arrays` has the best policy.
    """

    def __init__(
        self,
        directory: atomic.StrPath,
        kind: str,
        settings: Mapping[str, Any] | None = None,
        files: Sequence[str] = (),
        upgrade: Callable[[Checkpoint], Mapping[str, Any]] = lambda saved: saved.settings,
        former: Mapping[str, object] | None = None,
    ) -> None:
        self.directory = Path(directory)
        self.curve: list[dict[str, Any]] = []
        self._kind, self._upgrade = kind, upgrade
        self._settings = json.loads(to_json(dict(settings or {})))
        trusted = {n: self._settings[n] for n in upgrades.UNRECORDED if n in self._settings}
        self._former = trusted | json.loads(to_json(dict(former or {})))
        names = (CHECKPOINT, CURVE, PLOT, *files)
        self._output = atomic.Output(_KIND, names, functools.partial(_recognise, names))

    def __enter__(self) -> Self:
        # Before the claim, so that a refusal gives its true cause and changes nothing.
        self._resume()
        with contextlib.ExitStack() as stack:
            stack.enter_context(atomic.claim(self.directory, self._output))
            self._resume()
            if self.checkpoint:
                self.curve = read_curve(self.directory)[: self.checkpoint.curve_rows]
            rows = "".join(f"{to_json(row)}\n" for row in self.curve)
            atomic.write_text(self.directory / CURVE, rows)
            self._claim = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._claim.close()

    def _resume(self) -> None:
        self.checkpoint = read_checkpoint(self.directory)
        saved = self.checkpoint or Checkpoint(self._kind, self._settings, {}, {}, 0)
        require_same(self.directory, {"method": saved.kind}, {"method": self._kind})
        if self.checkpoint:
            require_same(self.directory, {**self._former, **self._upgrade(saved)}, self._settings)
        self.step = saved.step
        self._began = time.monotonic() - saved.seconds
        self.first = saved.first
        self.best = saved.best
        self.best_arrays = saved.best_arrays

    @property
    def seconds(self) -> float:
        """The time that the run has taken, over all resumes."""
        return time.monotonic() - self._began

    def offer(
        self, value: float, arrays: Arrays, *, error: float = 0.0, ties: bool = False
    ) -> None:
        """Keeps this step's policy if its score is the best yet, or with `ties` as good."""
        wins = not self.best or value > self.best.value or (ties and value == self.best.value)
        if wins and not math.isnan(value):
            self.keep(Score(float(value), self.step, float(error)), arrays)

    def keep(self, score: Score, arrays: Arrays) -> None:
        """Makes a copy of this policy the best."""
        if self.first is None or (self.first == self.best and self.first.step == score.step):
            self.first = score
        self.best = score
        self.best_arrays = {name: np.array(array) for name, array in arrays.items()}

    def gain(self) -> tuple[float, float]:
        """How much the best policy has gained on the first, and the standard error of that."""
        assert self.first and self.best
        if FIRST_RETURNS not in self.best_arrays:
            return self.best.value - self.first.value, math.hypot(self.first.error, self.best.error)
        # On the same seeds, most of the luck cancels.
        best, first = self.best_arrays[RETURNS], self.best_arrays[FIRST_RETURNS]
        return statistics.difference(best[: len(first)], first[: len(best)])[:2]

    def stall(self) -> str | None:
        """A sentence if no policy has beaten the first by more than chance, and otherwise None."""
        first, best = self.first, self.best
        if not first or not best or self.step <= first.step or best.rank > first.rank:
            return None
        gain, error = self.gain()
        if gain > 2 * error:
            return None
        steps = self.curve[-1].get("environment_steps") if self.curve else None
        spent = f"{steps:,} environment steps" if steps else f"iteration {self.step:,}"
        return (
            f"This run is not learning: after {spent}, its best "
            f"validation score, {best.value:.6g}, is no clear gain on the first, {first.value:.6g}."
        )

    def log(self, **values: Any) -> None:
        """Adds a row to the learning curve. Rows may differ in their columns."""
        self.curve.append(row := checkpoints.as_strict_json(values))
        with atomic.naming(self.directory / CURVE), (self.directory / CURVE).open("a") as file:
            print(to_json(row), file=file)

    def save(self, state: Mapping[str, object] | None = None, arrays: Arrays | None = None) -> None:
        """Replaces the checkpoint in one step, with the method's own JSON values and arrays."""
        own = self._kind, self._settings, dict(state or {}), dict(arrays or {}), len(self.curve)
        shared = self.step, self.seconds, self.first, self.best, self.best_arrays
        checkpoints.write(self.directory, Checkpoint(*own, *shared))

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
