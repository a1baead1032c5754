"""Notes in the name of an action's spec, by which an export gets the environment's own action.

TF-Agents' agents want choices that start at 0, and floats of 32 bits. `agents.AsPyEnvironment`
offers them those, and of a spec only the name reaches the agent's policy unchanged.
"""

import re
from typing import Any, NamedTuple

import tensorflow as tf

_NOTED = re.compile(r"(.*?)(?:\.from\.(-?\d+))?(?:\.as\.(bool|float16))?", re.DOTALL)


class Noted(NamedTuple):
    """An action's `name`, the number to add to it, and the type that `act` gives it."""

    name: str
    first: int = 0
    dtype: str | None = None

    @classmethod
    def read(cls, spec_name: str | None) -> "Noted":
        match = _NOTED.fullmatch(spec_name or "")
        assert match
        return cls(match[1], int(match[2] or 0), match[3])

    def __str__(self) -> str:
        first = f".from.{self.first}" if self.first else ""
        return self.name + first + (f".as.{self.dtype}" if self.dtype else "")


def shifted(action_spec: Any, action: Any) -> Any:
    """A policy's action, counted from the environment's first."""

    def shift(spec: tf.TensorSpec, part: tf.Tensor) -> tf.Tensor:
        first = Noted.read(spec.name).first
        return part + first if first else part

    return tf.nest.map_structure(shift, action_spec, action)


def types_of(action_spec: Any) -> list[str | None]:
    """For each output, the type that `act` gives it. The list is empty if none needs a cast."""
    types = [Noted.read(spec.name).dtype for spec in tf.nest.flatten(action_spec)]
    return types if any(types) else []
