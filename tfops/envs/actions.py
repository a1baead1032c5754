"""The kinds of action, and how a network's scores become one.

A *choice* is an action in the network's own units: a position from 0, or a number that is -1
and 1 at the bounds. Arrays have a row for each decision.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from tfops.runtime.spaces import Nest, as_action, features

MAX_ACTIONS = 65_536
# Added to the score of what cannot be chosen. Finite, so that the entropy's 0 * log(0) is 0.
FORBIDDEN = -1e30
# Environments spell "no bound" as infinity, or as the largest number of a type.
_NO_BOUND = 1e9

# A Gymnasium space or a TF-Agents spec. They are told by their attributes, so neither is imported.
Space = Any


class _Maskable:
    """A mask holds a flag for each value of each element, with the elements end to end."""

    @functools.cached_property
    def mask_positions(self) -> np.ndarray:
        """For each score, its place in a mask."""
        raise NotImplementedError

    @property
    def counts(self) -> np.ndarray:
        """Each element's number of values. It is empty if any element is continuous."""
        raise NotImplementedError

    @property
    def mask_size(self) -> int:
        return int(self.counts.sum())

    @functools.cached_property
    def mask_starts(self) -> np.ndarray:
        """The place in a mask of each element's first value."""
        return self.counts.cumsum() - self.counts

    def allowed(self, masks: np.ndarray) -> np.ndarray:
        """From rows of a mask, a flag for each score."""
        return masks.reshape(len(masks), -1).take(self.mask_positions, axis=1) != 0

    def permits(self, masks: np.ndarray, choices: np.ndarray) -> np.ndarray:
        """For each row, whether its mask allows its choice."""
        masks, choices = masks.reshape(len(masks), -1), choices.reshape(len(masks), -1).astype(int)
        exists = (choices >= 0) & (choices < self.counts)
        flags = np.take_along_axis(masks, self.mask_starts + choices * exists, axis=1)
        return (exists & (flags != 0)).all(axis=1)


class _Choices(_Maskable):
    """Each element takes the value with the highest score."""

    @functools.cached_property
    def padding(self) -> np.ndarray:
        """[elements, scores]: 0 for a value that the element has, and `FORBIDDEN` past those."""
        exists = np.arange(self.counts.max()) < self.counts[:, None]
        return np.where(exists, 0, FORBIDDEN).astype(np.float32)

    @property
    def outputs(self) -> int:
        return self.padding.size

    @functools.cached_property
    def mask_positions(self) -> np.ndarray:
        """Padding repeats the place before it."""
        return np.cumsum(self.padding.ravel() == 0) - 1

    def noise(self, random: np.random.Generator, steps: int) -> np.ndarray:
        # The largest of logit + Gumbel noise is a sample from the softmax.
        return random.gumbel(size=(steps, self.outputs))


@dataclasses.dataclass(frozen=True)
class Actions(_Choices):
    """One of the integers from `first` to `first + count - 1`."""

    count: int
    first: int = 0
    dtype: str = "int64"
    name: str | None = None
    shape = ()

    def __post_init__(self) -> None:
        if not 2 <= self.count <= MAX_ACTIONS:
            raise ValueError(
                f"A policy chooses among 2 to {MAX_ACTIONS:,} actions. Received {self.count:,}."
            )

    def __str__(self) -> str:
        return f"{self.count} actions from {self.first}"

    @functools.cached_property
    def counts(self) -> np.ndarray:
        return np.array([self.count])

    @property
    def bounds(self) -> tuple[int, int]:
        return self.first, self.first + self.count - 1

    def choose(self, scores: np.ndarray) -> np.ndarray:
        return scores.argmax(-1)

    def from_choices(self, choices: np.ndarray) -> list[int]:
        return (choices + self.first).tolist()

    def to_choices(self, actions: npt.ArrayLike) -> np.ndarray:
        return np.reshape(actions, -1).astype(np.int64) - self.first


@dataclasses.dataclass(frozen=True)
class _Elements:
    """An array whose elements each have bounds. `low` and `high` are flat.

    `declared` is the space's own type, if that is one that a network cannot give.
    """

    low: tuple[float, ...]
    high: tuple[float, ...]
    shape: tuple[int, ...]
    dtype: str
    name: str | None = None
    declared: str | None = None

    def __str__(self) -> str:
        low, high = (np.array2string(x, separator=", ", threshold=8) for x in self.bounds)
        return " ".join(f"{self.dtype} actions from {low} to {high}".split())

    @functools.cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = (np.array(x, self.dtype).reshape(self.shape) for x in (self.low, self.high))
        return low, high


class MultiActions(_Elements, _Choices):
    """An integer for each element. Each has as many scores as the one with most values."""

    @functools.cached_property
    def counts(self) -> np.ndarray:
        return np.subtract(self.high, self.low) + 1

    def choose(self, scores: np.ndarray) -> np.ndarray:
        return (scores.reshape(-1, *self.padding.shape) + self.padding).argmax(-1)

    def from_choices(self, choices: np.ndarray) -> np.ndarray:
        return (choices.reshape(-1, *self.shape) + self.bounds[0]).astype(self.dtype)

    def to_choices(self, actions: npt.ArrayLike) -> np.ndarray:
        return np.reshape(actions, (-1, len(self.low))).astype(np.int64) - self.low


class BoxActions(_Elements, _Maskable):
    """A float for each element: `choice * scale + centre`, clipped to the bounds."""

    counts = mask_positions = np.zeros(0, int)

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

    def from_choices(self, choices: np.ndarray) -> np.ndarray:
        (scale, centre), (low, high) = self.line, self.bounds
        values = (choices * scale + centre).reshape(-1, *self.shape)
        return np.minimum(np.maximum(values, low), high)

    def to_choices(self, actions: npt.ArrayLike) -> np.ndarray:
        scale, centre = self.line
        rows = np.reshape(actions, (-1, self.outputs))
        return ((rows - centre) / np.where(scale, scale, 1)).astype(np.float32)


Part = Actions | MultiActions | BoxActions


@dataclasses.dataclass(frozen=True)
class NestedActions(_Maskable):
    """A Tuple or Dict of actions, by path. Their scores, choices and masks lie end to end.

    The paths are sorted, as TensorFlow sorts a dict. The space may have declared another order.
    """

    parts: dict[str, Part]
    name: str | None = None
    is_reordered: bool = dataclasses.field(default=False, compare=False)

    def __str__(self) -> str:
        return "; ".join(f"{path}: {part}" for path, part in self.parts.items())

    @property
    def outputs(self) -> int:
        return sum(part.outputs for part in self.parts.values())

    @functools.cached_property
    def counts(self) -> np.ndarray:
        each = [part.counts for part in self.parts.values()]
        return np.concatenate(each) if all(map(len, each)) else BoxActions.counts

    @functools.cached_property
    def mask_positions(self) -> np.ndarray:
        paddings = [x.padding.ravel() for x in self.parts.values() if isinstance(x, _Choices)]
        return np.cumsum(np.concatenate([[], *paddings]) == 0) - 1

    def _split(self, values: np.ndarray, widths: Iterable[int]) -> dict[str, np.ndarray]:
        spans = itertools.pairwise(itertools.accumulate(widths, initial=0))
        return {path: values[..., a:b] for path, (a, b) in zip(self.parts, spans, strict=True)}

    def split_scores(self, scores: np.ndarray) -> dict[str, np.ndarray]:
        """Each part's scores. This works on tensors too."""
        return self._split(scores, (part.outputs for part in self.parts.values()))

    def split_masks(self, masks: np.ndarray) -> dict[str, np.ndarray]:
        return self._split(masks, (part.mask_size for part in self.parts.values()))

    def split_choices(self, choices: np.ndarray) -> dict[str, np.ndarray]:
        """Each part's choices, in the shape and type that its own `choose` gives."""
        split = self._split(choices, (math.prod(part.shape) for part in self.parts.values()))
        for path, part in self.parts.items():
            if not isinstance(part, BoxActions):
                split[path] = split[path].astype(np.int64)
            if isinstance(part, Actions):
                split[path] = split[path][..., 0]
        return split

    def noise(self, random: np.random.Generator, steps: int) -> np.ndarray:
        return np.hstack([part.noise(random, steps) for part in self.parts.values()])

    def choose(self, scores: np.ndarray) -> np.ndarray:
        choices = [self.parts[path].choose(x) for path, x in self.split_scores(scores).items()]
        return np.column_stack(choices).astype(np.float32)

    def flat_from_choices(self, choices: np.ndarray) -> dict[str, np.ndarray]:
        """Each part's actions, with a row for each decision."""
        split = self.split_choices(choices).items()
        return {path: np.asarray(self.parts[path].from_choices(x)) for path, x in split}

    def from_choices(self, choices: np.ndarray) -> list[Nest]:
        flat = self.flat_from_choices(choices)
        return [as_action({path: x[at] for path, x in flat.items()}) for at in range(len(choices))]

    def to_choices(self, actions: Sequence[Nest] | Mapping[str, np.ndarray]) -> np.ndarray:
        """Takes one action for each decision, or what `flat_from_choices` gives."""
        if not isinstance(actions, Mapping):
            rows = [features(action, self.parts) for action in actions]
            actions = {path: np.array([row[path] for row in rows]) for path in self.parts}
        choices = [part.to_choices(actions[path]) for path, part in self.parts.items()]
        return np.column_stack(choices).astype(np.float32)


AnyActions = Part | NestedActions


def of(space: Space) -> AnyActions:
    """The actions of a Gymnasium space, a TF-Agents spec, or a number of actions."""
    if isinstance(space, AnyActions):
        return space
    if isinstance(space, int | np.integer):
        return Actions(int(space))
    if isinstance(space, Mapping | Sequence) and not isinstance(space, str) and len(space):
        parts = _parts(space)
        return NestedActions(dict(sorted(parts.items())), is_reordered=[*parts] != sorted(parts))
    if hasattr(space, "is_compatible_with") or hasattr(space, "check_array"):
        dtype = np.dtype(getattr(space.dtype, "name", space.dtype))
        shape = tuple(space.shape)
        if dtype.kind in "iu" and math.prod(shape) == 1:
            shape = ()
        if hasattr(space, "minimum"):
            return between(space.minimum, space.maximum, shape, dtype, space.name)
        if dtype.kind == "f":
            return between(-np.inf, np.inf, shape, dtype, space.name)
    elif (bounds := bounds_of(space)) is not None:
        return between(*bounds, space.shape or (), getattr(space, "dtype", np.int64))
    raise ValueError(
        "An action must be a Discrete, MultiDiscrete, MultiBinary or Box space, a spec of floats "
        f"or bounded integers, or a Tuple or Dict of these. Received {space!r:.200}."
    )


def _parts(space: Space, prefix: str = "") -> dict[str, Part]:
    """The parts of a Tuple or Dict by path, in the order in which they are declared."""
    parts: dict[str, Part] = {}
    for key, inner in space.items() if isinstance(space, Mapping) else enumerate(space):
        actions = of(inner)
        if isinstance(actions, NestedActions):
            parts |= _parts(inner, f"{prefix}{key}/")
        else:
            parts[f"{prefix}{key}"] = dataclasses.replace(actions, name=None)
    return parts


def bounds_of(space: Space) -> tuple[npt.ArrayLike, npt.ArrayLike] | None:
    """The least and greatest values of a space of one array."""
    start = getattr(space, "start", 0)
    if hasattr(space, "low"):
        return space.low, space.high
    if hasattr(space, "nvec"):
        return start, start + (space.nvec - 1)
    if hasattr(space, "n"):
        return (0, 1) if getattr(space, "shape", ()) else (start, start + (space.n - 1))
    return None


def between(
    low: npt.ArrayLike,
    high: npt.ArrayLike,
    shape: tuple[int, ...],
    dtype: npt.DTypeLike,
    name: str | None = None,
) -> Part:
    """The actions of a shape and type that lie from `low` to `high`.

    Floats of any width become float32, and bools become int8.
    """
    dtype, size = np.dtype(dtype), math.prod(shape)
    low, high = (np.broadcast_to(x, shape or np.shape(x)).ravel() for x in (low, high))
    declared = dtype.name if dtype in (np.bool_, np.float16) else None
    if dtype.kind == "b":
        low = low.astype(np.int8)
        high = high.astype(np.int8)
        dtype = np.dtype(np.int8)
    kind: type[BoxActions | MultiActions]
    if dtype.kind == "f":
        outputs, kind = size, BoxActions
        low = -_not_above(-low)
        high = _not_above(high)
        dtype = np.dtype(np.float32)
    elif not shape:
        return Actions(high.item() - low.item() + 1, low.item(), dtype.name, name)
    else:
        outputs = size * int(np.max(high.astype(float) - low, initial=0) + 1)
        kind = MultiActions
    if not 1 <= outputs <= MAX_ACTIONS:
        raise ValueError(
            f"A policy has 1 to {MAX_ACTIONS:,} outputs. Received {dtype} actions of shape "
            f"{list(shape)}, which need {outputs:,}."
        )
    return kind(tuple(low.tolist()), tuple(high.tolist()), tuple(shape), dtype.name, name, declared)


def _not_above(values: np.ndarray) -> np.ndarray:
    """The nearest float32 that is not larger, so that a float64 bound is never passed."""
    with np.errstate(over="ignore"):
        near = values.astype(np.float32)
    return np.where(near > values, np.nextafter(near, np.float32(-np.inf)), near)


def check_mask(actions: AnyActions, name: str, size: int) -> None:
    """Refuses a mask of `size` values that does not fit the actions."""
    if not actions.mask_size:
        raise ValueError(
            f"The mask {name!r} needs a Discrete, MultiDiscrete or MultiBinary action, or a Tuple "
            f"or Dict of only these. Received {actions}."
        )
    if isinstance(actions, NestedActions) and actions.is_reordered:
        raise ValueError(
            f"The mask {name!r} holds the parts' masks end to end, in the order "
            f"{', '.join(actions.parts)}. The action space must declare its parts in that order."
        )
    if size != actions.mask_size:
        order = "" if isinstance(actions, Actions) else ", with the elements' masks end to end"
        raise ValueError(
            f"The mask {name!r} must have a value for each of {actions.mask_size} actions{order}. "
            f"Received {size}."
        )
