"""One input of a TableEncoder: how its cells are read, and the form in which a graph takes them."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from tfops import schema
from tfops.layers.backend import precision, tensors
from tfops.layers.backend.framework import Array, Layer, keras, tf
from tfops.layers.category import Category
from tfops.layers.inputs.host import Values
from tfops.vocab.limits import EXACT_LIMIT

# No rule gives a word with spaces around it, so no layer has learnt this one.
_UNKNOWN = " unknown "


@dataclasses.dataclass(frozen=True)
class Column:
    """An input.

    Attributes:
        dtype, shape: Those of one row of the model's input.
        why: What it holds, in words.
        extras: The features that the encoder makes from it, besides the one of its own name.
    """

    rule: schema.Rule
    dtype: str
    shape: tuple[int, ...]
    why: str
    extras: tuple[str, ...] = ()

    @property
    def takes_positions(self) -> bool:
        """Whether the input holds each word's position, for a back end that has no strings."""
        return self.rule.kind == schema.WORD and self.dtype != "string"

    def to_json(self) -> dict[str, Any]:
        """All but the rule, which is stored in the schema."""
        shape, extras = list(self.shape), list(self.extras)
        return {"dtype": self.dtype, "shape": shape, "why": self.why, "extras": extras}

    @classmethod
    def from_json(cls, rule: schema.Rule, saved: Mapping[str, Any]) -> Self:
        shape = tuple(saved["shape"])
        extras = tuple(saved["extras"])
        return cls(rule, saved["dtype"], shape, saved["why"], extras)

    def read(self, cells: Values, name: str, layer: Layer) -> np.ndarray:
        """The input for a column of raw values, or for one that is an input already."""
        is_int32 = isinstance(cells, np.ndarray) and cells.dtype == self.dtype == "int32"
        if is_int32 and self.rule.kind in (schema.WORD, schema.DATE):
            return cells  # The rule would take positions, and a missing date, for raw values.
        if isinstance(cells, str) or not np.iterable(cells):
            cells = [cells]  # The dict is one record.
        return self.as_input(self.rule.apply(cells, name), layer, f"Column {name!r}")

    def as_input(self, values: np.ndarray, layer: Layer, subject: str) -> np.ndarray:
        """What the rule has read, in the input's shape and type. `subject` names it in errors."""
        if values.shape[1:] != self.shape:
            if values[:1].size != np.prod(self.shape) and len(values):
                raise ValueError(
                    f"{subject} must have shape {list(self.shape)} in each row. "
                    f"Received {list(values.shape[1:])}."
                )
            values = values.reshape(-1, *self.shape)
        if self.rule.kind == schema.WORD:
            is_indexed = self.takes_positions and isinstance(layer, Category)
            return layer.positions(values) if is_indexed else values
        if self.dtype.startswith("float"):
            with np.errstate(over="ignore"):
                return np.ma.filled(values.astype(self.dtype, copy=False), np.nan)
        return self._as_integers(values, subject)

    def without_marks(self, x: Array) -> Array:
        """The input, with each number that the rule takes for missing made a missing value."""
        marks = list(self.rule.missing_numbers)
        ops = tensors.ops_of(x)
        if not marks:
            return x
        dtype = ops.dtype(x)
        gap: float
        if self.rule.kind == schema.DATE and dtype.kind == "i":
            limits = np.iinfo(dtype)
            gap = limits.min
            marks = [mark for mark in marks if limits.min < mark <= limits.max]
        elif self.dtype.startswith("float"):
            dtype, gap = np.result_type(dtype, np.float32), np.nan
            x = ops.cast(x, dtype)
        else:
            return x
        for mark in marks:
            x = ops.xp.where(x == ops.constant(mark, dtype), ops.constant(gap, dtype), x)
        return x

    def _as_integers(self, given: np.ndarray, subject: str) -> np.ndarray:
        values = given
        if self.rule.kind == schema.DATE:
            values = np.where(np.isnat(given), np.iinfo(self.dtype).min, given.view(np.int64))
        with np.errstate(invalid="ignore"):
            whole = np.ma.getdata(values).astype(self.dtype, copy=False)
        changed = given[np.ma.filled(whole != values, True)]
        if changed.size:
            shown = "a missing value" if changed[0] is np.ma.masked else changed[0]
            remedy = f" {precision.X64_REMEDY}" if self.dtype == "int32" else ""
            raise ValueError(f"{subject} must fit {self.dtype}. Received {shown}.{remedy}")
        return whole


class Respelling:
    """Gives one of Keras' own layers each word in the one spelling that it has learnt."""

    def __init__(self, words: Mapping[str, str], keeps_unknown: bool) -> None:
        self._keeps_unknown = keeps_unknown
        self.lookup = tensors.lookup_table(list(words), list(words.values()), _UNKNOWN)

    @classmethod
    def of(cls, rule: schema.Rule, layer: Layer) -> Self | None:
        """None if it would change nothing that `layer` can tell."""
        words = rule.lookup()
        changes = {text: word for text, word in words.items() if text != word}
        # TFLite cannot choose between two strings. It need not, if all unknown words are alike.
        one_unknown = isinstance(layer, keras.layers.StringLookup) and layer.num_oov_indices == 1
        if not one_unknown or len(rule.words or ()) >= EXACT_LIMIT:
            return cls(changes, keeps_unknown=True) if changes else None
        # A layer that was adapted has only the rule's words, and gets them late when it is loaded.
        given = set(map(str, layer.get_vocabulary()))
        if not any(word or {text, word} & given for text, word in changes.items()):
            return None
        return cls({word: word for word in given} | words, keeps_unknown=False)

    def __call__(self, texts: Array) -> Array:
        words = tf.ensure_shape(self.lookup.lookup(texts), texts.shape)
        return tf.where(words == _UNKNOWN, texts, words) if self._keeps_unknown else words
