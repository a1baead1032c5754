"""What the caller asked of a reader, and which columns follow from it."""

import collections
import dataclasses
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypedDict

from tfops import arguments
from tfops.schema import DATE, NUMBER, TAGS, TEXT, TIME, WORD, Rule, old_formats
from tfops.schema.old_formats import Description

MAX_COLUMNS = 65_536
# The kinds of array in a batch.
KINDS = NUMBER, WORD, DATE
# A fit gives integers that the caller calls IDs a rule for numbers that knows them.
ID = "id"
NAMED_KINDS = (*KINDS, TEXT, TAGS, TIME, ID)

Notice = Callable[[str], None]
# A kind's name, a rule, or what an earlier read found.
KindGiven = str | Rule | Description
# "all", or what some columns hold.
Kinds = str | Mapping[str, KindGiven] | None
# For all columns, or for some by name.
Order = bool | Mapping[str, bool | None] | None


class ReadOptions(TypedDict, total=False):
    """The keyword arguments that all readers take; `read` describes them."""

    columns: Sequence[str] | None
    exclude: Sequence[str]
    text: Sequence[str]
    notice: Callable[[str], None]
    format: str | None
    separator: str | None
    decimal: str | None
    header_line: int | None
    encoding: str
    sheet: str | None
    missing: Sequence[str]
    kinds: Kinds
    default_missing: bool
    day_first: Order
    year_first: Order
    last_year: int | None


def once(notice: Notice) -> Notice:
    """`notice`, but for what it has said already, since blocks, shards and passes repeat."""
    said: set[str] = set()

    def say(message: str) -> None:
        if message not in said:
            said.add(message)
            notice(message)

    return say


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)


@dataclasses.dataclass(frozen=True)
class Options:
    """`ReadOptions`, checked and with their defaults, and two that only `tfops predict` uses.

    Attributes:
        raw: Columns whose cells a chunk also holds as the source has them.
        every_row: Whether to keep totals and rows of bare separators.
    """

    columns: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    text: Sequence[str] = ()
    notice: Callable[[str], None] = _warn
    format: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header_line: int | None = None
    encoding: str = "utf-8"
    missing: Sequence[str] = ()
    kinds: Kinds = None
    default_missing: bool = True
    day_first: Order = None
    year_first: Order = None
    last_year: int | None = None
    sheet: str | None = None
    raw: Sequence[str] = ()
    every_row: bool = False

    def __post_init__(self) -> None:
        for field in ("columns", "exclude", "text", "missing", "raw"):
            if (names := getattr(self, field)) is not None:
                is_one = isinstance(names, str | int | float)
                object.__setattr__(self, field, (names,) if is_one else (*names,))
        if self.columns == ():
            raise ValueError("`columns` must name at least one column, or be None for all.")
        if self.separator in ("tab", r"\t"):
            object.__setattr__(self, "separator", "\t")
        separator = self.separator or ","
        if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
            raise ValueError(
                f"`separator` must be one ASCII character or 'tab'. Received {separator!r}."
            )
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"`decimal` must be '.' or ','. Received {self.decimal!r}.")
        if self.header_line is not None and self.header_line < 0:
            raise ValueError(f"`header_line` must be 0 or more. Received {self.header_line}.")
        try:
            "x".encode(self.encoding)
        except LookupError:
            raise ValueError(
                f"`encoding` must name a text encoding. Received {self.encoding!r}."
            ) from None
        if not (self.kinds in (None, "all") or isinstance(self.kinds, Mapping)):
            raise ValueError(f"`kinds` must be 'all' or a dict. Received {self.kinds!r}.")
        for field in "day_first", "year_first":
            given = getattr(self, field)
            orders = given.values() if isinstance(given, Mapping) else [given]
            if any(order not in (None, True, False) for order in orders):
                raise ValueError(f"`{field}` must be True or False. Received {given!r}.")
        # Making the rules checks what they are made of.
        self.rule("", DATE)
        self.given_rules()

    def given_rules(self) -> dict[str, Rule]:
        """The rule of each column that is read and that `kinds` names."""
        given = self.kinds if isinstance(self.kinds, Mapping) else {}
        wanted = set(given if self.columns is None else self.columns) - set(self.exclude)
        return {name: self.rule(name, kind) for name, kind in given.items() if name in wanted}

    def rule(self, name: str, given: KindGiven) -> Rule:
        """A column's rule from its entry in `kinds`, with what the other options say."""
        if not isinstance(given, Rule):
            found = given if isinstance(given, Mapping) else {"kind": given}
            if found.get("kind") not in NAMED_KINDS:
                raise ValueError(
                    f"`kinds` must give each column one of {', '.join(map(repr, NAMED_KINDS))}. "
                    f"Received {found.get('kind')!r} for {name!r}."
                )
            given = Rule(NUMBER) if found["kind"] == ID else old_formats.from_description(found)
        told: dict[str, Any] = {
            "missing": (*given.missing, *self.missing) if self.missing else None,
            "default_missing": None if self.default_missing else False,
        }
        if given.kind == NUMBER:
            told["decimal"] = self.decimal
        elif given.kind == DATE:
            for field in "day_first", "year_first", "last_year":
                value = getattr(self, field)
                told[field] = value.get(name) if isinstance(value, Mapping) else value
        told = {field: value for field, value in told.items() if value is not None}
        return dataclasses.replace(given, **told) if told else given


def nearest(name: str, known: Collection[str]) -> str:
    """A sentence that suggests a known name that is much like `name`, or "" if there is none."""
    return arguments.nearest(name, known, "The nearest name is {}.").strip()


class Selection:
    """Tells readers which columns to parse, and under what name, during one pass."""

    def __init__(self, options: Options) -> None:
        self.options = options
        # Columns that turned out to hold no numbers. Nothing in them can be an error.
        self.skipped: set[str] = set()
        self.text = set(options.text)
        # If set, no other column is parsed.
        self.only: set[str] | None = None
        self.all_kinds = options.kinds is not None
        # The kind of each column that `kinds` names.
        self.given = {name: rule.kind for name, rule in options.given_rules().items()}
        # Whether this pass only looks ahead for another.
        self.is_ahead = False
        # The columns of this source whose next cells may be parsed as "int64" or "float64" with
        # no look at their text, and the marks for missing that such a parser may take.
        self.plain: dict[str, str] = {}
        self.plain_gaps: list[str] = [""]
        # Whether a leading zero could still turn a column of integers into one of words.
        self.seeks_codes = False
        self._converted = dict.fromkeys([*(options.columns or ()), *options.text, *self.given])
        self._named = self._converted | dict.fromkeys(options.raw)
        self._excluded = set(options.exclude)
        self._spellings = dict.fromkeys([*self._named, *options.exclude])
        # The names of all the columns so far, chosen or not.
        self.seen: set[str] = set()

    def choose(self, names: Sequence[str], source: str) -> dict[int, str]:
        """The positions to read among a source's column names, with the name for each."""
        if len(names) > MAX_COLUMNS:
            raise ValueError(f"{source} has {len(names):,} columns; the limit is {MAX_COLUMNS:,}.")
        chosen = {}
        for position, name in enumerate(self._respell(names)):
            self.seen.add(name)
            unwanted = self.options.columns is not None and name not in self._named
            unwanted |= self.only is not None and name not in self.only
            if name and not (unwanted or name in self._excluded or name in self.skipped):
                chosen[position] = name
        for name, count in collections.Counter(chosen.values()).items():
            if count > 1:
                remedy = (
                    "" if self.is_named(name) else ", or leave them out with `exclude` (--exclude)"
                )
                raise ValueError(
                    f"{source} has {count} columns named {name!r}. Rename them{remedy}."
                )
        return chosen

    def _respell(self, names: Sequence[str]) -> list[str]:
        """Gives a known name to the one column that differs from it in letter case only."""
        present = set(names)
        absent = {name.casefold(): name for name in self._spellings if name not in present}
        new = collections.Counter(n.casefold() for n in names if n not in self._spellings)
        respelt = [
            absent.get(name.casefold(), name)
            if name not in self._spellings and new[name.casefold()] == 1
            else name
            for name in names
        ]
        self._spellings.update(dict.fromkeys(respelt))
        return respelt

    def is_named(self, name: str) -> bool:
        """Whether the caller named this column, and so wants it even if it is text."""
        return name in self._named

    def is_only_raw(self, name: str) -> bool:
        """Whether the caller wants this column's cells, and not their values."""
        return name in self.options.raw and name not in self._converted

    def check_names(self, source: str) -> None:
        """Refuses a name from the caller that no column has had so far."""
        names = list(self._spellings)
        for order in self.options.day_first, self.options.year_first:
            if isinstance(order, Mapping) and self.options.columns is None:
                names += order
        for name in names:
            if name not in self.seen:
                hint = nearest(name, self.seen - set(self._named))
                raise ValueError(f"{source} has no column {name!r}. {hint}".strip())
