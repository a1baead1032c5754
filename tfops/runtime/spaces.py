"""From an environment's observation to a policy's inputs, and from its output to an action.

An export holds both mappings. The name of each input is its path in the observation, and the
output is computed in the environment's own units, within its bounds.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

# The name of an observation that is one array.
BARE = "observation"


def features(observation: Any, names: Collection[str] = (), path: str = "") -> dict[str, Any]:
    """Flattens dicts and tuples to names such as `outer/inner` and `0`.

    A tuple or list is one array, unless `names` has a name for its first part.
    """
    prefix = path and f"{path}/"
    parts: Any
    if isinstance(observation, np.ndarray):
        return {path or BARE: observation}
    if isinstance(observation, Mapping):
        parts = observation.items()
    elif isinstance(observation, tuple | list) and any(
        f"{name}/".startswith(f"{prefix}0/") for name in names
    ):
        parts = enumerate(observation)
    else:
        return {path or BARE: observation}
    flat = {}
    for key, value in parts:
        if isinstance(value, np.ndarray | np.generic):
            flat[f"{prefix}{key}"] = value
        else:
            flat.update(features(value, names, f"{prefix}{key}"))
    return flat


def as_inputs(observation: Any, names: Collection[str]) -> Any:
    """What a policy with these inputs is called on. One array may have any name there."""
    flat = features(observation, names)
    return observation if flat.get(BARE) is observation else flat


def as_action(output: Any) -> Any:
    """A Python int for one choice, as Gymnasium's own examples pass, and otherwise an array."""
    if isinstance(output, np.generic):
        return output.item() if output.dtype.kind in "iu" else np.asarray(output)
    return output
