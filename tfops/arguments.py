"""Refuses a wrong argument by its name before any work, and suggests the name that was meant.

Settings often come from a gin file, so the type is checked as well as the range.
"""

import difflib
import math
import numbers
import warnings
from collections.abc import Collection, Iterable, Sequence
from types import UnionType
from typing import cast


class IgnoredArgumentWarning(UserWarning):
    """An argument was given that has no effect beside the others."""


def warn_ignored(reason: str, **given: object) -> None:
    """Warns of each argument whose flag in `given` is true. `reason` ends the sentence."""
    if names := [f"`{name}`" for name, flag in given.items() if flag]:
        listed = " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
        message = f"{listed} {'are' if names[1:] else 'is'} ignored: {reason}."
        warnings.warn(message, IgnoredArgumentWarning, stacklevel=2)


def _require(holds: bool, name: str, rule: str, value: object) -> None:
    if not holds:
        raise ValueError(f"`{name}` must be {rule}. Received {value!r}.")


def _real(value: object) -> float:
    """NaN, which fails every comparison, for what is not a number."""
    return float(value) if isinstance(value, numbers.Real) else math.nan


def require_count(name: str, value: object, least: int = 1) -> None:
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    _require(whole and _real(value) >= least, name, f"a whole number, {least} or more", value)


def require_counts(least: int, **settings: object) -> None:
    for name, value in settings.items():
        require_count(name, value, least)


def require_positive(name: str, value: object) -> None:
    _require(0 < _real(value) < math.inf, name, "a number above 0", value)


def require_fraction(name: str, value: object) -> None:
    _require(0 <= _real(value) < 1, name, "at least 0 and below 1", value)


def require_between(
    name: str, value: object, low: float = -math.inf, high: float = math.inf
) -> None:
    rule = "a number" if (low, high) == (-math.inf, math.inf) else f"from {low:g} to {high:g}"
    _require(low <= _real(value) <= high, name, rule, value)


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    rule = f"one of {', '.join(map(repr, choices))}"
    _require(isinstance(value, str) and value in choices, name, rule, value)


def require_instance(
    name: str, value: object, kind: type | UnionType | tuple[type, ...], example: str
) -> None:
    rule = f"an object such as es.{example}(), in gin @{example}()"
    _require(isinstance(value, kind), name, rule, value)


def require_known(setting: str, names: Iterable[str], features: Collection[str]) -> None:
    for name in names:
        if name not in features:
            hint = nearest(name, features)
            raise ValueError(f"{setting} names {name!r}, and there is no such feature.{hint}")


def widths(hidden: int | Sequence[int]) -> tuple[int, ...]:
    """Takes one number as one layer, since `(64)` is easily typed for `(64,)`."""
    sizes = tuple(hidden) if isinstance(hidden, list | tuple) else (cast(int, hidden),)
    for size in sizes:
        require_count("hidden", size)
    return tuple(map(int, sizes))


def nearest(name: object, known: Iterable[object], say: str = "The nearest is {}.") -> str:
    """The sentence `say` about the known name most like `name`, with a space before it.

    Case does not count. It is "" if no known name is much alike.
    """
    by_case = {str(each).casefold(): str(each) for each in known}
    found = difflib.get_close_matches(str(name).casefold(), by_case, n=1)
    return f" {say.format(repr(by_case[found[0]]))}" if found else ""
