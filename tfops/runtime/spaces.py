"""From an environment's observation to a policy's inputs, and from its output to an action.

An export holds both mappings. The name of each input is its path in the observation, the name of
each output is its path in the action, and outputs are in the environment's own units.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from tfops.runtime.observations import Input

# The name of an observation that is one array.
BARE = "observation"
# The name of a mask that an environment gives beside its observation.
MASK = "action_mask"
# In a padded sequence, the feature that is 1 for an item and 0 for padding.
IS_PRESENT = "is_present"

# An array or a number, or dicts and tuples of these.
Nest = Any


class TooLongError(ValueError):
    """A sequence has more items than the policy has room for."""


def features(observation: Nest, names: Collection[str] = (), path: str = "") -> dict[str, Any]:
    """Flattens dicts and tuples to names such as `outer/inner` and `0`.

    A tuple or list is one array, unless `names` has a name for its first part. If `names` maps
    each name to its `Input`, sequences are padded to the length of theirs.
    """
    prefix = path and f"{path}/"
    is_mapping = isinstance(observation, Mapping)
    is_sequence = isinstance(names, Mapping) and prefix + IS_PRESENT in names
    if is_sequence and not (is_mapping and IS_PRESENT in observation):
        assert isinstance(names, Mapping)
        return _padded(observation, names, prefix)
    if is_mapping:
        parts = observation.items()
    elif isinstance(observation, tuple | list) and any(
        f"{name}/".startswith(f"{prefix}0/") for name in names
    ):
        parts = enumerate(observation)
    else:
        return {path or BARE: observation}
    flat = {}
    for key, value in parts:
        name = f"{prefix}{key}"
        if name in names and not isinstance(value, Mapping):
            flat[name] = value
        else:
            flat.update(features(value, names, name))
    return flat


def _padded(items: Nest, inputs: Mapping[str, Input], prefix: str) -> dict[str, np.ndarray]:
    """A feature for each element of an item, with zeros after the last item."""
    stacked = items
    while isinstance(stacked, Mapping):
        stacked = next(iter(stacked.values()))
    count = len(stacked)
    (limit,) = inputs[prefix + IS_PRESENT].shape
    if count > limit:
        raise TooLongError(
            f"The sequence {prefix[:-1] or BARE!r} may have {limit} items. Received {count}. "
            "Train with a larger `--max-length`."
        )
    padded = {}
    for name, spec in inputs.items():
        if name.startswith(prefix) and name != MASK:
            padded[name] = np.zeros(limit, spec.dtype)
            if name == prefix + IS_PRESENT:
                padded[name][:count] = 1
            elif count:
                padded[name][:count] = _column(items, name.removeprefix(prefix).split("/"), count)
    return padded


def _column(items: Nest, keys: list[str], count: int) -> np.ndarray:
    """The element at the path `keys` in each item. Items come one by one, or stacked."""
    if keys and isinstance(items, Mapping):
        return _column(items[keys[0]], keys[1:], count)
    if keys and isinstance(items[0], Mapping):
        return _column([item[keys[0]] for item in items], keys[1:], count)
    if keys and isinstance(items[0], tuple):
        return _column([item[int(keys[0])] for item in items], keys[1:], count)
    return np.reshape(items, (count, -1))[:, int(keys[0]) if keys else 0]


def joined_mask(mask: Nest) -> Nest:
    """Gymnasium gives a MultiDiscrete space a tuple of masks. A policy takes them end to end."""
    if isinstance(mask, tuple | list) and mask and np.ndim(mask[0]):
        return np.concatenate(mask)
    return mask


def as_inputs(observation: Nest, inputs: Mapping[str, Input], mask: Nest = None) -> Nest:
    """What a policy with these inputs is called on. One array may have any name there.

    `mask` is the mask itself, or the `info` that holds it.
    """
    flat = features(observation, inputs)
    if isinstance(mask, Mapping):
        flat = {name: mask[name] for name in inputs if name in mask} | flat
    elif mask is not None:
        if MASK not in inputs:
            raise ValueError(f"The policy takes no `mask`: it has no input named {MASK!r}.")
        flat[MASK] = mask
    if MASK in flat:
        flat[MASK] = joined_mask(flat[MASK])
    elif MASK in inputs:
        raise ValueError(
            f"The policy needs the mask {MASK!r}, which is not in the observation. Pass it as "
            "`act(observation, mask)` or `act(observation, info)`."
        )
    return observation if len(flat) == 1 and flat.get(BARE) is observation else flat


def as_action(output: Nest) -> Nest:
    """A Python int for one choice, as Gymnasium's own examples pass, and otherwise an array.

    Outputs that are named by their paths become dicts and tuples again.
    """
    if isinstance(output, Mapping):
        return nested({path: as_action(part) for path, part in output.items()})
    if isinstance(output, np.generic):
        return output.item() if output.dtype.kind in "iu" else np.asarray(output)
    return output


def nested(flat: Mapping[str, Any]) -> Nest:
    """Reverses `features`. Parts that are numbered from 0 make a tuple."""
    groups: dict[str, dict[str, Any]] = {}
    for path, value in flat.items():
        key, _, rest = path.partition("/")
        groups.setdefault(key, {})[rest] = value
    parts = {key: group[""] if "" in group else nested(group) for key, group in groups.items()}
    numbers = [str(at) for at in range(len(parts))]
    return tuple(parts[key] for key in numbers) if parts.keys() == set(numbers) else parts
