"""Finds what a label holds, and makes its head."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from tfops import schema, vocab
from tfops.arguments import require_choice
from tfops.layers import number_head
from tfops.layers.backend import precision
from tfops.layers.class_head import ClassHead
from tfops.layers.heads.base import Head
from tfops.layers.heads.losses import positions_of

NUMBER, CLASSES = "number", "classes"
# A label of numbers keeps a list of its different values if it has no more than this.
MOST_VALUES = 1000
# Whole numbers are taken for classes if they are this few and this small, and they recur.
_MOST_CLASSES, _LARGEST_CLASS = 10, 999


@dataclasses.dataclass(frozen=True)
class Label:
    """What the training rows hold in one label.

    Attributes:
        words: Its words in the order in which they are numbered, or None if it holds numbers.
        values: Its different numbers or booleans in order, or None if they are many.
        mean, scale: The numbers' mean and standard deviation, if they are known.
        kind: What a head predicts unless it is told: NUMBER or CLASSES.
    """

    name: str
    rule: schema.Rule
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
        return "float32" if precision.is_narrow() else number_head.type_for(self.mean, self.scale)

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "rule": self.rule.to_json()}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        return cls(**{**saved, "rule": schema.Rule.from_json(saved["rule"])})

    def targets(self, values: np.ndarray, source: str) -> np.ndarray:
        """What the rule has read, as a dataset gives it."""
        subject = f"The label {self.name!r} of {source}"
        if self.words is not None:
            return positions_of(values, self.words, {"": -1}, subject)
        with np.errstate(over="ignore"):
            numbers = np.ma.filled(values.astype(self.dtype), np.nan)
        if (infinite := np.isinf(numbers)).any():
            raise ValueError(
                f"{subject} must be finite in {self.dtype}. Received {values[infinite][0]}."
            )
        return numbers

    def continued(self, later: "Label") -> "Label":
        """This label with the classes of later rows too. A model's classes keep their numbers."""
        if self.words is None or later.words is None:
            values = sorted({*self.values, *later.values}) if self.values and later.values else None
            known = later if self.mean is None else self
            return dataclasses.replace(known, rule=later.rule, values=values)
        words = list(dict.fromkeys([*self.words, *later.words]))
        return dataclasses.replace(self, rule=later.rule, words=words)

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
                    f"The label {self.name!r} has more than {MOST_VALUES:,} different numbers. "
                    f"{_as_classes(self.name)}"
                )
            return ClassHead(different, label=self.name, **settings)
        if self.words:
            raise ValueError(
                f"The label {self.name!r} must hold numbers. Received words, such as "
                f"{self.words[0]!r}."
            )
        if self.mean is None or self.scale is None:
            raise ValueError(
                f"The mean of the label {self.name!r} is not known. Call `adapt` on a table that "
                "has this column, or make a `NumberHead` yourself."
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
    rule = fitted.schema.get(name)
    if rule is None or rule.kind not in (schema.NUMBER, schema.WORD):
        found = f"the kind {rule.kind!r}" if rule else "no value at all"
        raise ValueError(
            f"The label {name!r} must hold numbers or words. Received {found}. {_as_classes(name)}"
        )
    if rule.kind == schema.WORD:
        words = fitted.words[name]
        if not words.exact:
            raise ValueError(
                f"The label {name!r} must have at most {len(words.values):,} classes. "
                f"Received about {words.distinct:,}."
            )
        return Label(name, rule, words=sorted(words.values), kind=CLASSES)
    entry = fitted[name]
    values = _different(blocks) if (entry.distinct or np.inf) <= MOST_VALUES else None
    if values and entry.integer:
        are_booleans = rule.boolean and set(values) <= {0, 1}
        values = [bool(value) if are_booleans else int(value) for value in values]
    kind = CLASSES if values and not is_declared and _look_like_classes(values, entry) else NUMBER
    # A label is never an input, so it needs no list of IDs.
    rule = dataclasses.replace(rule, ids=())
    return Label(name, rule, None, values, entry.mean, entry.std, kind)


def is_known(values: np.ndarray) -> np.ndarray:
    """For each row of a column that a rule has read, whether it has no missing value."""
    known = np.ma.filled(values != "" if values.dtype == object else values == values, False)
    return np.asarray(known.all(axis=tuple(range(1, known.ndim))))


def as_weights(values: np.ndarray, subject: str) -> np.ndarray:
    """Sample weights as float64. Anything but a number that is zero or more is refused."""
    wrong = values
    if values.dtype.kind in "biuf":
        values = np.ma.filled(values.astype(np.float64), np.nan)
        wrong = values[~((values >= 0) & (values <= np.finfo(np.float32).max))]
    if wrong.size:
        raise ValueError(f"{subject} must be a number, zero or more. Received {wrong.flat[0]}.")
    return values


def _as_classes(name: str) -> str:
    return f'For classes, read it with `kinds={{{name!r}: "word"}}` (--kind {name}=word).'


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
