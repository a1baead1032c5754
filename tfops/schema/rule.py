"""One column's rule: all that it takes to turn its cells into values."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tfops.schema import cells, dates, numbers, texts, times, words
from tfops.schema.cells import Cells, Column
from tfops.schema.errors import CellError, Unreadable, Where

NUMBER = "number"
WORD = "word"
DATE = "date"
TEXT = "text"
TAGS = "tags"
TIME = "time"
# What one cell becomes. A vector, a text and a list of tags become lists.
Value = float | str | list[Any]
# A rule as JSON holds it.
RuleJson = dict[str, Any]
_Reader = (
    numbers.NumberReader | words.WordReader | dates.DateReader | texts.RowReader | times.TimeReader
)
# Each kind's reader, and what an error says that such a column holds.
_KINDS: dict[str, tuple[Callable[["Rule"], _Reader], str]] = {
    NUMBER: (numbers.NumberReader, "numbers"),
    WORD: (words.WordReader, "words"),
    DATE: (dates.DateReader, "dates"),
    TEXT: (texts.TextReader, "free text"),
    TAGS: (texts.TagReader, "tags"),
    TIME: (times.TimeReader, "times of day"),
}
_REMEDY = "Correct it, or declare it a missing value with `missing` (--missing)."
_MAX_LENGTH, _MAX_BUCKETS = 4096, 2**24


class Seen(NamedTuple):
    """What training saw, to compare new rows with.

    Attributes:
        count: The cells with a value, and `missing` those with none.
        rare: The cells whose word occurred only once. New rows should have as many unseen ones.
        low: The least number, or date in seconds, and `high` the greatest.
    """

    count: int  # type: ignore[assignment]
    missing: int
    rare: int = 0
    low: float | None = None
    high: float | None = None


@dataclasses.dataclass(frozen=True)
class Rule:
    """How one column's cells are read. A fit makes it; a field that is None was never shown.

    >>> from tfops import schema
    >>> rule = schema.Rule("number", missing=["-999"], decimal=",")
    >>> rule.value("2.400"), rule.value(-999.0)
    (2400, nan)
    >>> schema.Rule("word", words=["007", "Oslo"]).apply([7, "OSLO", "n/a", "Pune"]).tolist()
    ['007', 'Oslo', '', 'Pune']

    Args:
        kind: "number", "word", "date", "text" (free text), "tags" or "time" (of day).
        missing: Marks for a missing value. A number or a date counts in any spelling and type.
        default_missing: Whether the usual marks, such as NA, count as well.
        decimal: The mark that settles a cell with two readings, such as 2.400.
        unit: What stands beside the numbers, such as "%", or "" for nothing.
        under_one_percent: Whether training saw a percentage such as 0.5%. If it saw none, a bare
            0.25 is refused, since it probably stands for 25%.
        boolean: Whether training saw true and false, which are read as 1 and 0.
        ids: The integers that training saw repeatedly, if the numbers are really IDs.
        day_first: Whether 01/02/2024 is in February.
        year_first: Whether 24-03-13 is in 2024.
        last_year: Two-digit years lie in the hundred years up to this one.
        near_1970: Whether a number below 10**8 may be seconds since 1970 at any time of day.
        words: The known words or tags, the commonest first.
        spellings: Each other spelling that training saw, with its word, or "" if it was missing.
        separator: What stands between tags in text.
        length: The IDs in a row of text or tags.
        buckets: The IDs of text lie below this.
        piece: The characters in a piece of a word, or 0 for whole words alone.
        seen: Counts and ranges from training.
        settled: Whether a fit saw all the training data. If not, `data.read` fills in from the
            rows what the rule leaves open.
    """

    kind: str
    missing: tuple[str, ...] = ()
    default_missing: bool = True
    decimal: str | None = None
    unit: str | None = None
    under_one_percent: bool = False
    boolean: bool = False
    ids: tuple[int, ...] = dataclasses.field(default=(), repr=False)
    day_first: bool | None = None
    year_first: bool | None = None
    last_year: int | None = None
    near_1970: bool = False
    words: tuple[str, ...] | None = dataclasses.field(default=None, repr=False)
    spellings: Mapping[str, str] = dataclasses.field(default_factory=dict, repr=False)
    separator: str = ","
    length: int = 64
    buckets: int = 2**16
    piece: int = 4
    seen: Seen | None = dataclasses.field(default=None, repr=False)
    settled: bool = False

    def __post_init__(self) -> None:
        marks = [self.missing] if isinstance(self.missing, str) else self.missing
        frozen = {
            "missing": tuple(dict.fromkeys(str(mark).strip() for mark in marks)),
            "ids": tuple(map(int, self.ids)),
            "words": None if self.words is None else tuple(self.words),
            "spellings": dict(self.spellings),
            "seen": None if self.seen is None else Seen(*self.seen),
        }
        for name, value in frozen.items():
            object.__setattr__(self, name, value)
        types_held = set(
            map(type, [*(self.words or ()), *self.spellings, *self.spellings.values()])
        )
        self._require("kind", self.kind in _KINDS, f"one of {', '.join(map(repr, _KINDS))}")
        self._require("decimal", self.decimal in (None, ".", ","), "'.' or ','")
        self._require("unit", isinstance(self.unit, str | None), "text")
        self._require("words", all(issubclass(each, str) for each in types_held), "text")
        self._require("separator", isinstance(self.separator, str) and self.separator != "", "text")
        counts, ends = (self.seen[:3], self.seen[3:]) if self.seen else ((), ())
        are_counts = all(isinstance(count, int) and count >= 0 for count in counts)
        are_ends = all(isinstance(end, int | float | None) for end in ends)
        self._require("seen", are_counts and are_ends, "three counts and two numbers")
        for name in "day_first", "year_first":
            self._require(name, getattr(self, name) in (None, True, False), "True or False")
        ranges = {"length": (1, _MAX_LENGTH), "buckets": (2, _MAX_BUCKETS), "piece": (0, 16)}
        if self.last_year is not None:
            ranges["last_year"] = (100, 9999)
        for name, (least, most) in ranges.items():
            fits = isinstance(number := getattr(self, name), int) and least <= number <= most
            self._require(name, fits, f"a whole number from {least} to {most}")

    def _require(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise ValueError(f"`{name}` must be {expected}. Received {getattr(self, name)!r:.60}.")

    def __reduce__(self) -> tuple[Any, tuple[RuleJson]]:
        return Rule.from_json, (self.to_json(),)  # A copy builds its own reader.

    @functools.cached_property
    def reader(self) -> _Reader:
        return _KINDS[self.kind][0](self)

    @functools.cached_property
    def marks(self) -> frozenset[str]:
        """Every mark for missing, in lower case."""
        usual = cells.USUAL_MARKS if self.default_missing else {""}
        return frozenset([*usual, *(mark.lower() for mark in self.missing)])

    @functools.cached_property
    def variants(self) -> dict[tuple[str, object], "Rule"]:
        """Copies with one field changed, which a wide table's columns share to save time."""
        return {}

    @property
    def missing_numbers(self) -> tuple[float, ...]:
        """The numbers that a graph must take for missing. For dates, they are seconds."""
        return self.reader.missing_numbers

    def value(self, cell: object, name: str = "") -> Value:
        """One cell's value: a number or NaN, a word or "", or a date's seconds since 1970.

        A list of such cells gives a list. `name` is the column's, for errors.
        """
        is_vector = isinstance(cell, cells.SEQUENCES) and getattr(cell, "ndim", 1) > 0
        if is_vector and self.kind not in (TEXT, TAGS):
            return [self.value(each, name) for each in cell]  # type: ignore[attr-defined]
        try:
            return self.reader.value(cell)
        except Unreadable as error:
            raise self.refusal(cell, error.remedy, name) from None

    def apply(
        self, given: Cells | Column, name: str = "", where: Where | None = None
    ) -> np.ndarray:
        """A column's values, in the types that `data.read` gives.

        Args:
            given: A list, a NumPy or Arrow array, or a pandas or Polars series.
            name: The column's, for errors.
            where: Names a row for errors.
        """
        column = cells.as_column(given)
        where = where or "Row {}".format
        if column.lengths is not None and self.kind not in (TEXT, TAGS):
            _check_lengths(column.lengths, name, where)
        try:
            values = self.reader.column(column)
        except Unreadable as error:
            cell = column.cell(error.index)
            row = column.row_of(error.index)
            raise self.refusal(cell, error.remedy, name, row, where) from None
        return values if self.kind in (TEXT, TAGS) else column.in_rows(values)

    def refusal(
        self, cell: object, remedy: str, name: str, row: int = 0, where: Where | None = None
    ) -> CellError:
        """The error for a cell that does not belong in this rule's column."""
        cell = cell.strip() if isinstance(cell, str) else cells.builtin(cell)
        subject = f"{where(row)}: column" if where else "Column"
        if name:
            subject += f" {name!r}"
        message = f"{subject} holds {_KINDS[self.kind][1]}, but has {cell!r:.60}."
        return CellError(f"{message} {remedy or _REMEDY}", name, row, cell)

    def lookup(self) -> dict[str, str]:
        """For a graph's table: the word, or "", for each word, spelling and mark of this rule."""
        marks = ["", *self.missing]
        if self.default_missing:
            marks += sorted({*words.SURE_MARKS, *cells.USUAL_MARKS, "None", "NONE"})
        reader = words.WordReader(self)
        return {text: reader.value(text) for text in [*(self.words or ()), *self.spellings, *marks]}

    def with_words(self, known: Iterable[str]) -> "Rule":
        """The same rule, knowing exactly these words."""
        kept = dict.fromkeys(known)
        spellings = {raw: word for raw, word in self.spellings.items() if not word or word in kept}
        return dataclasses.replace(self, words=tuple(kept), spellings=spellings)

    def to_json(self) -> RuleJson:
        """The fields that differ from their defaults, which are thus a part of the format."""
        found = {
            name: getattr(self, name) for name in _USUAL if getattr(self, name) != _USUAL[name]
        }
        if self.seen:
            # JSON has no infinity, and nothing lies beyond it.
            found["seen"] = [None if each in (np.inf, -np.inf) else each for each in self.seen]
        if self.spellings:
            found["spellings"] = [list(pair) for pair in self.spellings.items()]
        lists = {name: list(value) for name, value in found.items() if isinstance(value, tuple)}
        return {"kind": self.kind, **found, **lists}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Rule":
        """The rule that `to_json` described."""
        try:
            return cls(**stored)
        except (TypeError, OverflowError) as error:
            raise ValueError(f"A rule cannot be {stored!r:.100}: {error}.") from None


_USUAL = vars(Rule(NUMBER))


def _check_lengths(lengths: np.ndarray, name: str, where: Where) -> None:
    rows = np.flatnonzero(lengths)
    odd = rows[lengths[rows] != lengths[rows[:1]]]
    if len(odd):
        row = int(odd[0])
        width = lengths[rows[0]]
        fault = f"{where(row)}: column {name!r} has {lengths[row]} values, after rows of {width}."
        raise CellError(f"{fault} A vector must keep its length.", name, row)
