"""The three kinds of action, and how a network's scores become one.

A *choice* is an action in the network's own units: a position from 0, or a number that is -1
and 1 at the bounds. Arrays have a row for each decision.
"""

import dataclasses
import functools
import math
from typing import Any

import numpy as np

MAX_ACTIONS = 65_536
# Added to the score of what cannot be chosen. Finite, so that the entropy's 0 * log(0) is 0.
FORBIDDEN = -1e30
# Environments spell "no bound" as infinity, or as the largest number of a type.
_NO_BOUND = 1e9


@dataclasses.dataclass(frozen=True)
class Actions:
    """One of the integers from `first` to `first + count - 1`."""

    count: int
    first: int = 0
    dtype: str = "int64"
    name: str | None = None

    def __post_init__(self) -> None:
        if not 2 <= self.count <= MAX_ACTIONS:
            raise ValueError(
                f"A policy chooses among 2 to {MAX_ACTIONS:,} actions. Received {self.count:,}."
            )

    def __str__(self) -> str:
        return f"{self.count} actions from {self.first}"

    @staticmethod
    def from_spec(spec: Any) -> Any:
        """Reads a TF-Agents array spec or tensor spec."""
        return of(spec)

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    @property
    def outputs(self) -> int:
        return self.count

    @property
    def bounds(self) -> tuple[Any, Any]:
        return self.first, self.first + self.count - 1

    def noise(self, random: np.random.Generator, steps: int) -> np.ndarray:
        # The largest of logit + Gumbel noise is a sample from the softmax.
        return random.gumbel(size=(steps, self.count))

    def choose(self, scores: np.ndarray) -> np.ndarray:
        return scores.argmax(-1)

    def from_choices(self, choices: np.ndarray) -> Any:
        return (choices + self.first).tolist()

    def to_choices(self, actions: np.ndarray) -> np.ndarray:
        return actions.reshape(-1).astype(np.int64) - self.first


@dataclasses.dataclass(frozen=True)
class _Elements:
    """An array whose elements each have bounds. `low` and `high` are flat."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    shape: tuple[int, ...]
    dtype: str
    name: str | None = None

    def __str__(self) -> str:
        low, high = (np.array2string(x, separator=", ", threshold=8) for x in self.bounds)
        return " ".join(f"{self.dtype} actions from {low} to {high}".split())

    @functools.cached_property
    def bounds(self) -> tuple[Any, Any]:
        low, high = (np.array(x, self.dtype).reshape(self.shape) for x in (self.low, self.high))
        return low, high


class MultiActions(_Elements):
    """An integer for each element. Each has as many scores as the one with most values."""

    @functools.cached_property
    def padding(self) -> np.ndarray:
        """[elements, scores]: 0 for a value that the element has, and `FORBIDDEN` past those."""
        counts = np.subtract(self.high, self.low) + 1
        return np.where(np.arange(counts.max()) < counts[:, None], 0, FORBIDDEN).astype(np.float32)

    @property
    def outputs(self) -> int:
        return self.padding.size

    def noise(self, random: np.random.Generator, steps: int) -> np.ndarray:
        return random.gumbel(size=(steps, self.outputs))

    def choose(self, scores: np.ndarray) -> np.ndarray:
        return (scores.reshape(-1, *self.padding.shape) + self.padding).argmax(-1)

    def from_choices(self, choices: np.ndarray) -> Any:
        return (choices.reshape(-1, *self.shape) + self.bounds[0]).astype(self.dtype)

    def to_choices(self, actions: np.ndarray) -> np.ndarray:
        return actions.reshape(len(actions), -1).astype(np.int64) - self.low


class BoxActions(_Elements):
    """A float32 for each element: `choice * scale + centre`, clipped to the bounds."""

    @property
    def outputs(self) -> int:
        return len(self.low)

    @functools.cached_property
    def line(self) -> tuple[np.ndarray, np.ndarray]:
        """Each element's scale and centre. Without two bounds, a choice keeps its units."""
        low, high = np.clip([self.low, self.high], -_NO_BOUND, _NO_BOUND)
        bounded = (low > -_NO_BOUND) & (high < _NO_BOUND)
        scale = np.where(bounded, (high - low) / 2, 1)
        centre = np.where(bounded, (high + low) / 2, np.clip(0, low + 1, high - 1))
        return scale.astype(np.float32), centre.astype(np.float32)

    def noise(self, random: np.random.Generator, steps: int) -> np.ndarray:
        return random.standard_normal((steps, self.outputs))

    def choose(self, scores: np.ndarray) -> np.ndarray:
        return scores.astype(np.float32)

    def from_choices(self, choices: np.ndarray) -> Any:
        (scale, centre), (low, high) = self.line, self.bounds
        return np.minimum(
            np.maximum((choices * scale + centre).reshape(-1, *self.shape), low), high
        )

    def to_choices(self, actions: np.ndarray) -> np.ndarray:
        scale, centre = self.line
        rows = actions.reshape(len(actions), -1)
        return ((rows - centre) / np.where(scale, scale, 1)).astype(np.float32)


AnyActions = Actions | MultiActions | BoxActions


def of(space: Any) -> AnyActions:
    """The actions of a Gymnasium space, a TF-Agents spec, or a number of actions."""
    if isinstance(space, AnyActions):
        return space
    if isinstance(space, int | np.integer):
        return Actions(int(space))
    if hasattr(space, "minimum"):
        dtype = np.dtype(getattr(space.dtype, "name", space.dtype))
        shape = tuple(space.shape)
        if dtype.kind in "iu" and math.prod(shape) == 1:
            shape = ()
        return between(space.minimum, space.maximum, shape, dtype, space.name)
    if hasattr(space, "is_compatible_with") or hasattr(space, "check_array"):
        dtype = np.dtype(getattr(space.dtype, "name", space.dtype))
        if dtype.kind == "f":
            return between(-np.inf, np.inf, tuple(space.shape), dtype, space.name)
    elif (bounds := bounds_of(space)) is not None:
        return between(*bounds, space.shape or (), getattr(space, "dtype", np.int64))
    raise ValueError(
        "An action must be a Discrete, MultiDiscrete, MultiBinary or Box space, or one spec of "
        f"floats or bounded integers. Received {space!r:.200}."
    )


def bounds_of(space: Any) -> tuple[Any, Any] | None:
    """The least and greatest values of a space of one array, told from its attributes."""
    start = getattr(space, "start", 0)
    if hasattr(space, "low"):
        return space.low, space.high
    if hasattr(space, "nvec"):
        return start, start + (space.nvec - 1)
    if hasattr(space, "n"):
        return (0, 1) if getattr(space, "shape", ()) else (start, start + (space.n - 1))
    return None


def between(
    low: Any, high: Any, shape: tuple[int, ...], dtype: Any, name: str | None = None
) -> AnyActions:
    """The actions of a shape and type that lie from `low` to `high`."""
    dtype, size = np.dtype(dtype), math.prod(shape)
    low, high = (np.broadcast_to(x, shape or np.shape(x)).ravel() for x in (low, high))
    if dtype.kind == "f":
        outputs, kind = size, BoxActions
        low, high, dtype = -_not_above(-low), _not_above(high), np.dtype(np.float32)
    elif not shape:
        return Actions(high.item() - low.item() + 1, low.item(), dtype.name, name)
    else:
        outputs = size * int(np.max(high.astype(float) - low, initial=0) + 1)
        kind = MultiActions  # type: ignore[assignment]
    if not 1 <= outputs <= MAX_ACTIONS:
        raise ValueError(
            f"A policy has 1 to {MAX_ACTIONS:,} outputs. Received {dtype} actions of shape "
            f"{list(shape)}, which need {outputs:,}."
        )
    return kind(tuple(low.tolist()), tuple(high.tolist()), tuple(shape), dtype.name, name)


def _not_above(values: np.ndarray) -> np.ndarray:
    """The nearest float32 that is not larger, so that a float64 bound is never passed."""
    with np.errstate(over="ignore"):
        near = values.astype(np.float32)
    return np.where(near > values, np.nextafter(near, np.float32(-np.inf)), near)
