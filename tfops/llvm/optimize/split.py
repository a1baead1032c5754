"""Which modules train a policy, and which judge it."""

import dataclasses
import fnmatch
from collections.abc import Sequence

from tfops.llvm import linking

_ONE_PROJECT_IN = 6


@dataclasses.dataclass(frozen=True)
class Split:
    """Positions in the corpus. Unless some are `held_out`, both lists are all of it."""

    training: list[int]
    validation: list[int]
    held_out: bool


def split(names: Sequence[str], projects: bool, patterns: Sequence[str] = ()) -> Split:
    """Holds out the folders or modules that `patterns` name, or else every sixth project.

    Modules of one project share headers and style, so holding some out says little about other
    code. A corpus of one project is therefore judged by what its owner wants: its own size.
    """
    held: set[int] = set()
    for pattern in patterns:
        matches = {at for at, name in enumerate(names) if _matches(name, pattern)}
        if not matches:
            raise ValueError(
                f"No module matches the validation pattern {pattern!r}. "
                f"Names look like {names[0]!r}."
            )
        held |= matches
    owners = [linking.project_of(name, projects) for name in names]
    if not patterns and len(set(owners)) > 1:
        chosen = sorted(set(owners))[1::_ONE_PROJECT_IN]
        held = {at for at, owner in enumerate(owners) if owner in chosen}
    if len(held) == len(names):
        raise ValueError(f"The validation patterns {list(patterns)} leave nothing to train on.")
    training = [at for at in range(len(names)) if at not in held]
    return Split(training, sorted(held) or training, bool(held))


def _matches(name: str, pattern: str) -> bool:
    return f"{name}/".startswith(f"{pattern.rstrip('/')}/") or fnmatch.fnmatchcase(name, pattern)
