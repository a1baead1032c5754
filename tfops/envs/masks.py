"""Finds the mask of allowed actions, wherever an environment keeps it.

There are three conventions: the key `action_mask` in the observation, that key in `info`, and a
method `action_masks()`. From here on, the mask is a feature like any other.
"""

import dataclasses
from collections.abc import Callable, Mapping

import numpy as np

from tfops import arguments
from tfops.envs import actions, spaces
from tfops.envs.environments import Environment, UnusableError
from tfops.runtime.spaces import IS_PRESENT, MASK, Nest, features, joined_mask

_METHOD = "action_masks"
# None finds the mask by the conventions, False uses none, and a string is its name.
Wanted = str | bool | None


def find(
    environment: Environment, observation: Nest, wanted: Wanted, max_length: int | None
) -> spaces.Spaces:
    """The environment's spaces with its mask, from an episode's first observation."""
    declared = environment.spaces
    name = wanted if isinstance(wanted, str) else MASK
    given = features(observation) | (dict(observation) if isinstance(observation, Mapping) else {})
    observed, place = given.keys() | declared.readings, None
    if wanted or (wanted is None and not isinstance(declared.actions, actions.BoxActions)):
        place = _place(environment, observed, name)
    if wanted and place is None:
        raise UnusableError(
            f"There is no mask {name!r}. It must be a key of the observation or of `info`, or a "
            f"method of the environment.{arguments.nearest(name, [*observed, *_info(environment)])}"
        )
    readings = declared.readings
    if any(each.endswith(IS_PRESENT) for each in readings):
        # Where a mask chooses among a sequence's items, there is room for one item an action.
        usual = (place and declared.actions.mask_size) or spaces.DEFAULT_MAX_LENGTH
        readings = spaces.readings(environment.raw.observation_space, "", max_length or usual)
    else:
        arguments.warn_ignored("the observation has no Sequence", max_length=max_length)
    if place is None:
        return dataclasses.replace(declared, readings=readings)
    way_out = "" if wanted else " To train without it, give `--mask none` or `mask=False`."
    is_in_parts = name not in readings and isinstance(given.get(name), tuple | Mapping)
    if place[0] == "observation" and not is_in_parts:
        size = np.size(features(observation, readings).get(name, ()))
        place = None
    else:
        if isinstance(mask := read(environment, observation, place), Mapping):
            raise UnusableError(
                f"The mask {name!r} must be one array, or a tuple with an array for each part of "
                f"the action. Received a dict with the keys {list(mask)}.{way_out}"
            )
        size = np.size(mask)
        name = MASK if place[0] == "method" else name
        if readings:
            kept = {n: each for n, each in readings.items() if not n.startswith(f"{name}/")}
            readings = dict(sorted((kept | {name: spaces.flags(size)}).items()))
    try:
        actions.check_mask(declared.actions, name, size)
    except ValueError as error:
        raise UnusableError(f"{error}{way_out}") from error
    return dataclasses.replace(declared, readings=readings, mask=name, mask_place=place)


def _place(environment: Environment, observed: set[str], name: str) -> tuple[str, str] | None:
    if name in observed:
        return "observation", name
    if name in _info(environment):
        return "info", name
    method = _METHOD if name == MASK else name
    return ("method", method) if _method(environment, method) else None


def _info(environment: Environment) -> Mapping[str, Nest]:
    return environment.info if isinstance(environment.info, Mapping) else {}


def _method(environment: Environment, name: str) -> Callable[[], Nest] | None:
    """Gymnasium's wrappers do not pass a method on, so this looks inside them."""
    owner = environment.raw
    while owner is not None and not hasattr(owner, name):
        owner = getattr(owner, "env", None)
    method = getattr(owner, name, None)
    return method if callable(method) else None


def read(environment: Environment, observation: Nest, place: tuple[str, str]) -> Nest:
    """The mask that goes with the latest observation."""
    where, name = place
    if where == "method" and (method := _method(environment, name)):
        return joined_mask(method())
    holder = _info(environment) if where == "info" else observation
    if name not in holder:
        raise UnusableError(
            f"The mask {name!r} must be in the {where} of `reset` and of every `step`. "
            f"Received the keys {sorted(holder)}."
        )
    return joined_mask(holder[name])
