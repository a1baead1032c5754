"""Refuses wrong settings by name, before any work is done."""

import difflib
import math
import numbers
from collections.abc import Collection, Iterable
from typing import Any


def at_least(minimum: int, **settings: Any) -> None:
    for name, value in settings.items():
        if not isinstance(value, numbers.Integral) or isinstance(value, bool) or value < minimum:
            raise ValueError(
                f"`{name}` must be a whole number, {minimum} or more. Received {value!r}."
            )


def between(low: float, high: float, **settings: Any) -> None:
    for name, value in settings.items():
        if not (isinstance(value, numbers.Real) and low <= float(value) <= high):
            raise ValueError(f"`{name}` must be from {low:g} to {high:g}. Received {value!r}.")


def positive(**settings: Any) -> None:
    for name, value in settings.items():
        if not (isinstance(value, numbers.Real) and 0 < float(value) < math.inf):
            raise ValueError(f"`{name}` must be a positive number. Received {value!r}.")


def widths(hidden: Any) -> tuple[int, ...]:
    """Takes one number as one layer, since `(64)` is easily typed for `(64,)`."""
    sizes = tuple(hidden) if isinstance(hidden, list | tuple) else (hidden,)
    for size in sizes:
        at_least(1, hidden=size)
    return tuple(map(int, sizes))


def nearest(name: str, features: Collection[str]) -> str:
    """A sentence that suggests a name, with a space before it."""
    found = difflib.get_close_matches(str(name), list(features), 1, cutoff=0)
    return f" The nearest is {found[0]!r}." if found else ""


def known(names: Iterable[str], features: Collection[str], setting: str) -> None:
    for name in names:
        if name not in features:
            hint = nearest(name, features)
            raise ValueError(f"{setting} names {name!r}, and there is no such feature.{hint}")
