"""Finds what a label holds, and makes its head."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tfops import vocab
from tfops.formats.arguments import require_choice
from tfops.layers import number_head
from tfops.layers.class_head import ClassHead
from tfops.layers.heads.base import Head

NUMBER, CLASSES = "number", "classes"
# A label of numbers keeps a list of its different values if it has no more than this.
MOST_VALUES = 1000
# Whole numbers are taken for classes if they are this few and this small, and they recur.
_MOST_CLASSES, _LARGEST_CLASS = 10, 999


@dataclasses.dataclass(frozen=True)
class Label:
    """What the training rows hold in one label.

    Attributes:
        words: Its words in alphabetical order, or None if it holds numbers.
        values: Its different numbers or booleans in order, or None if they are many.
        mean, scale: The numbers' mean and standard deviation, if they are known.
        kind: What a head predicts unless it is told: NUMBER or CLASSES.
    """

    name: str
    words: list[str] | None = None
    values: list[float] | None = None
    mean: float | None = None
    scale: float | None = None
    kind: str = NUMBER

    @property
    def dtype(self) -> str:
        """The type in which a dataset gives it."""
        if self.words is not None:
            return "int32"
        if self.mean is None or self.scale is None:
            return "float32"
        return number_head.type_for(self.mean, self.scale)

    def head(self, kind: str | None, settings: Mapping[str, Any]) -> Head:
        """The layer that ends a model for this label."""
        kind = self.kind if kind is None else kind
        require_choice("kind", kind, (NUMBER, CLASSES))
        different = self.words or self.values
        if (different and len(different) == 1) or self.scale == 0:
            raise ValueError(
                f"The label {self.name!r} is {different[0] if different else self.mean!r} in "
                "every row, so there is nothing to learn."
            )
        if kind == CLASSES:
            if different is None:
                raise ValueError(
                    f"The label {self.name!r} has more than {MOST_VALUES:,} different numbers. To "
                    f'take them as classes, pass `kinds={{{self.name!r}: "word"}}` to `adapt`.'
                )
            return ClassHead(different, label=self.name, **settings)
        if self.mean is None or self.scale is None:
            raise ValueError(
                f"The label {self.name!r} must hold numbers. Received words, such as "
                f"{self.words and self.words[0]!r}."
            )
        return number_head.NumberHead(self.mean, self.scale, label=self.name, **settings)


def describe(
    name: str, fitted: vocab.Vocabulary, blocks: Iterable[np.ndarray], is_declared: bool
) -> Label:
    """The label `name` of a vocabulary.

    Args:
        blocks: Its values, which are read only if they are a few different numbers.
        is_declared: Whether the user gave its kind, so that numbers are not taken for classes.
    """
    if name in fitted.words:
        words = fitted.words[name]
        if not words.exact:
            raise ValueError(
                f"The label {name!r} must have at most {len(words.values):,} classes. "
                f"Received about {words.distinct:,}."
            )
        return Label(name, words=sorted(words.values), kind=CLASSES)
    if name not in fitted:
        found = "dates" if name in fitted.dates else "no value at all"
        raise ValueError(f"The label {name!r} must hold numbers or words. Received {found}.")
    entry = fitted[name]
    values = _different(blocks) if (entry.distinct or np.inf) <= MOST_VALUES else None
    if values and entry.integer and not isinstance(values[0], bool):
        values = [int(value) for value in values]
    are_classes = bool(values) and not is_declared and _look_like_classes(values or [], entry)
    return Label(name, None, values, entry.mean, entry.std, CLASSES if are_classes else NUMBER)


def _different(blocks: Iterable[np.ndarray]) -> list[float] | None:
    found = [np.unique(np.ma.compressed(block)) for block in blocks]
    if not found:
        return None
    values = np.unique(np.concatenate(found))
    return values[np.isfinite(values)].tolist()


def _look_like_classes(values: list[float], entry: vocab.Feature) -> bool:
    if set(values) <= {0, 1}:
        return True
    are_few = len(values) <= min(_MOST_CLASSES, (entry.count or 0) / 2)
    return bool(entry.integer) and are_few and max(map(abs, values)) <= _LARGEST_CLASS
