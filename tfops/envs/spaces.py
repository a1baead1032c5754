"""What an environment shows and takes, as a policy's features and actions."""

import dataclasses
import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from tfops.envs import actions as kinds
from tfops.envs.actions import Space
from tfops.runtime.spaces import BARE, IS_PRESENT

MAX_CATEGORIES = 65_536
DEFAULT_MAX_LENGTH = 64
_MAX_ELEMENTS = 16_384


class Reading(NamedTuple):
    """One array of an observation. `categories` holds its values if they have no order."""

    shape: tuple[int, ...]
    dtype: np.dtype
    categories: range | None = None


def flags(count: int) -> Reading:
    """The reading of a mask."""
    return Reading((count,), np.dtype(np.int64), range(2))


@dataclasses.dataclass(frozen=True)
class Spaces:
    """An environment's description, which needs none of its code.

    Attributes:
        readings: Each feature by name. Empty if the environment declares no observation space.
        threshold: The return at which the task counts as solved, if it is registered with one.
        max_steps: Its own time limit, if it is registered with one.
        mask: The feature that is nonzero for the allowed actions.
        mask_place: Where `masks.read` gets that feature, unless the observation holds it as it is.
        name: That of its `Factory`.
        registered: The ID and arguments with which Gymnasium made it, if Gymnasium did.
    """

    readings: dict[str, Reading]
    actions: kinds.AnyActions
    threshold: float | None = None
    max_steps: int | None = None
    mask: str | None = None
    mask_place: tuple[str, str] | None = None
    name: str | None = None
    registered: str | None = None

    def with_readings_of(self, rows: Mapping[str, np.ndarray]) -> "Spaces":
        """Takes the shapes and types of these observations, if none were declared."""
        seen = {n: Reading(x.shape[1:], _read_as(x.dtype)) for n, x in sorted(rows.items())}
        return dataclasses.replace(self, readings=self.readings or seen)


def _read_as(dtype: np.dtype) -> np.dtype:
    return np.promote_types(dtype, np.float32) if dtype.kind == "f" else np.dtype(np.int64)


def element_names(name: str, size: int) -> list[str]:
    """The entries of a vocabulary that give each element of a feature its own edges."""
    return [name] if size == 1 else [f"{name}[{at}]" for at in range(size)]


def elements(
    features: Mapping[str, np.ndarray], pooled: Collection[str] = ()
) -> dict[str, np.ndarray]:
    """Splits [rows, ...] features into one for each element, apart from those in `pooled`."""
    split = {name: features[name] for name in pooled}
    for name, values in features.items():
        if name not in pooled:
            columns = values.reshape(len(values), -1).T
            split.update(zip(element_names(name, len(columns)), columns, strict=True))
    return split


def readings(
    space: Space, path: str = "", max_length: int = DEFAULT_MAX_LENGTH
) -> dict[str, Reading]:
    """The features of a Gymnasium observation space, named as `runtime.spaces` names them."""
    import gymnasium

    name, known = path or BARE, gymnasium.spaces
    if isinstance(space, known.Sequence):
        return _sequence(space, path, max_length)
    if isinstance(space, known.Dict | known.Tuple):
        parts = space.items() if isinstance(space, known.Dict) else enumerate(space)
        found = [readings(part, f"{path and path + '/'}{key}", max_length) for key, part in parts]
        flat = {name: reading for part in found for name, reading in part.items()}
        if len(flat) != sum(map(len, found)) or not (flat or path):
            raise ValueError(f"Each part of an observation needs its own name. Received {space}.")
        return dict(sorted(flat.items()))
    if (bounds := kinds.bounds_of(space)) is None:
        raise ValueError(
            f"The observation {name!r} must be a Box, Discrete, MultiDiscrete or MultiBinary, or "
            f"a Tuple, Dict or Sequence of these. Received {space!r:.200}."
        )
    shape, size = tuple(space.shape), math.prod(space.shape)
    if isinstance(space, known.Box) and _is_image(space):
        raise ValueError(
            f"The observation {name!r} looks like an image: {space.dtype} of shape {list(shape)}. "
            "Images are out of scope for tfops, whose policies have no convolutions. Use the "
            "environment's state, or flatten the observation if it is not an image."
        )
    if not 1 <= size <= _MAX_ELEMENTS:
        raise ValueError(
            f"The observation {name!r} must hold 1 to {_MAX_ELEMENTS:,} values. Received {size:,}."
        )
    if isinstance(space, known.Box):
        return {name: Reading(shape, _read_as(np.dtype(space.dtype)))}
    values = range(int(np.min(bounds[0])), int(np.max(bounds[1])) + 1)
    if len(values) * size > MAX_CATEGORIES:
        raise ValueError(
            f"The observation {name!r} may have {MAX_CATEGORIES:,} categories in all. Received "
            f"{len(values) * size:,}. If its values have an order, declare it as a Box."
        )
    return {name: Reading(shape, np.dtype(np.int64), values)}


def _sequence(space: Space, path: str, length: int) -> dict[str, Reading]:
    """Each element of an item becomes a feature, with a value for each of `length` items."""
    import gymnasium

    prefix = path and f"{path}/"
    item = readings(space.feature_space)
    stacked_tuples = space.stack and isinstance(space.feature_space, gymnasium.spaces.Tuple)
    if stacked_tuples or any(name.endswith(IS_PRESENT) for name in item):
        raise ValueError(
            f"The items of the sequence {path or BARE!r} cannot be sequences or stacked tuples, "
            f"or have a part named {IS_PRESENT!r}. Received {space!r:.200}."
        )
    found = {prefix + IS_PRESENT: flags(length)}
    for name, reading in item.items():
        size = math.prod(reading.shape)
        if kinds.bounds_of(space.feature_space) is not None:
            names = [str(at) for at in range(size)]
        else:
            names = [name] if size == 1 else [f"{name}/{at}" for at in range(size)]
        found |= {prefix + each: reading._replace(shape=(length,)) for each in names}
    if (values := length * (len(found) - 1)) > _MAX_ELEMENTS:
        raise ValueError(
            f"The sequence {path or BARE!r} may hold {_MAX_ELEMENTS:,} values. Received {values:,}."
        )
    return dict(sorted(found.items()))


def _is_image(box: Space) -> bool:
    rank, size = len(box.shape), math.prod(box.shape)
    pixels = box.dtype == np.uint8 and box.high.min(initial=255) == 255 and size >= 64
    return bool(rank >= 2 and (pixels or size >= (768 if rank > 2 else 2048)))
