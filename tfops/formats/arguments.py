"""Checks on settings, which often come from a gin file with the wrong type or range."""

import math
import numbers
from collections.abc import Collection
from typing import Any


def require_count(name: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < least:
        raise ValueError(f"`{name}` must be a whole number, {least} or more. Received {value!r}.")


def require_positive(name: str, value: Any) -> None:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"`{name}` must be a number above 0. Received {value!r}.")


def require_fraction(name: str, value: Any) -> None:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < 1:
        raise ValueError(f"`{name}` must be at least 0 and below 1. Received {value!r}.")


def require_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(
            f"`{name}` must be one of {', '.join(map(repr, choices))}. Received {value!r}."
        )


def require_instance(name: str, value: Any, kind: type, example: str) -> None:
    if not isinstance(value, kind):
        raise ValueError(
            f"`{name}` must be an object such as es.{example}(), in gin @{example}(). "
            f"Received {value!r}."
        )
