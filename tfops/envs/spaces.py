"""What an environment shows and takes, as a policy's features and actions."""

import dataclasses
import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from tfops.envs import actions as kinds
from tfops.runtime.spaces import BARE

MAX_CATEGORIES = 65_536
_MAX_ELEMENTS = 16_384


class Reading(NamedTuple):
    """One array of an observation. `categories` holds its values if they have no order."""

    shape: tuple[int, ...]
    dtype: np.dtype
    categories: range | None = None


@dataclasses.dataclass(frozen=True)
class Spaces:
    """An environment's description, which needs none of its code.

    Attributes:
        readings: Each feature by name. Empty if the environment declares no observation space.
        threshold: The return at which the task counts as solved, if it is registered with one.
        max_steps: Its own time limit, if it is registered with one.
    """

    readings: dict[str, Reading]
    actions: kinds.AnyActions
    threshold: float | None = None
    max_steps: int | None = None

    def numbers(self, features: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The values to fit edges to: those of each element that is not a category."""
        return elements({n: features[n] for n, r in self.readings.items() if not r.categories})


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


def readings(space: Any, path: str = "") -> dict[str, Reading]:
    """The features of a Gymnasium observation space, named as `runtime.spaces` names them."""
    import gymnasium

    name, known = path or BARE, gymnasium.spaces
    if isinstance(space, known.Dict | known.Tuple):
        parts = space.items() if isinstance(space, known.Dict) else enumerate(space)
        found = [readings(part, f"{path and path + '/'}{key}") for key, part in parts]
        flat = {name: reading for part in found for name, reading in part.items()}
        if len(flat) != sum(map(len, found)) or not (flat or path):
            raise ValueError(f"Each part of an observation needs its own name. Received {space}.")
        return dict(sorted(flat.items()))
    if (bounds := kinds.bounds_of(space)) is None:
        raise ValueError(
            f"The observation {name!r} must be a Box, Discrete, MultiDiscrete or MultiBinary, or "
            f"a Tuple or Dict of these. Received {space!r:.200}."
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
    if space.dtype.kind == "f":
        return {name: Reading(shape, np.promote_types(space.dtype, np.float32))}
    if isinstance(space, known.Box):
        return {name: Reading(shape, np.dtype(np.int64))}
    values = range(int(np.min(bounds[0])), int(np.max(bounds[1])) + 1)
    if len(values) * size > MAX_CATEGORIES:
        raise ValueError(
            f"The observation {name!r} may have {MAX_CATEGORIES:,} categories in all. Received "
            f"{len(values) * size:,}. If its values have an order, declare it as a Box."
        )
    return {name: Reading(shape, np.dtype(np.int64), values)}


def _is_image(box: Any) -> bool:
    rank, size = len(box.shape), math.prod(box.shape)
    pixels = box.dtype == np.uint8 and box.high.min(initial=255) == 255 and size >= 64
    return bool(rank >= 2 and (pixels or size >= (768 if rank > 2 else 2048)))
