"""What the caller asked of a reader, and which columns follow from it."""

import collections
import dataclasses
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TypedDict

from tfops import arguments
from tfops.schema import DATE, NUMBER, TAGS, TEXT, TIME, WORD, Rule, old_formats
from tfops.schema.errors import Notice

MAX_COLUMNS = 65_536
# A fit gives integers that the caller calls IDs a rule for numbers that knows them.
ID = "id"
NAMED_KINDS = NUMBER, WORD, DATE, TEXT, TAGS, TIME, ID

# A kind's name, a rule, or what an earlier read found.
KindGiven = str | Rule | old_formats.Description
# "all", or what some columns hold.
Kinds = str | Mapping[str, KindGiven] | None
# For all columns, or for some by name.
Order = bool | Mapping[str, bool | None] | None


class ReadOptions(TypedDict, total=False):
    """The keyword arguments that all readers take; `read` describes them."""

    columns: Sequence[str] | None
    exclude: Sequence[str]
    text: Sequence[str]
    notice: Notice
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
    notice: Notice = _warn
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
        if self.header_line is not None and self.header_line < 0:
            raise ValueError(f"`header_line` must be 0 or more. Received {self.header_line}.")
        try:
            "x".encode(self.encoding)
        except LookupError:
            message = f"`encoding` must name a text encoding. Received {self.encoding!r}."
            raise ValueError(message) from None
        if not (self.kinds in (None, "all") or isinstance(self.kinds, Mapping)):
            raise ValueError(f"`kinds` must be 'all' or a dict. Received {self.kinds!r}.")
        # Making the rules checks what they are made of.
        self.rule("", NUMBER)
        for name in "", *self.dated_columns():
            self.rule(name, DATE)
        self.given_rules()

    def silenced(self) -> "Options":
        """The same with no notices, for a second pass over a source."""
        return dataclasses.replace(self, notice=lambda message: None)

    def dated_columns(self) -> list[str]:
        """The columns that have a `day_first` or a `year_first` of their own."""
        orders = self.day_first, self.year_first
        return [name for order in orders if isinstance(order, Mapping) for name in order]

    def given_kinds(self) -> Mapping[str, KindGiven]:
        return self.kinds if isinstance(self.kinds, Mapping) else {}

    def given_rules(self) -> dict[str, Rule]:
        """The rule of each column that is read and that `kinds` names."""
        given = self.given_kinds()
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
    """Tells readers which columns to parse, and under what name, during one pass.

    Attributes:
        only: In a pass that looks ahead for another, the columns that it looks for.
        skipped: Columns that turned out to be unusable. Nothing in them can be an error.
        seen: The names of all the columns so far, chosen or not.
        plain: The columns of this source whose next cells may be parsed as "int64" or "float64"
            with no look at their text. Such a parser may take `plain_gaps` for missing.
        seeks_codes: Whether a leading zero could still turn a column of integers into words.
    """

    def __init__(self, options: Options, only: Iterable[str] | None = None) -> None:
        self.options = options if only is None else options.silenced()
        self.notice = once(self.options.notice)
        self.only = None if only is None else set(only)
        self.given = options.given_rules()
        self.text = set(options.text)
        self.skipped: set[str] = set()
        self.seen: set[str] = set()
        self.plain: dict[str, str] = {}
        self.plain_gaps = [""]
        self.seeks_codes = False
        converted = [*(options.columns or ()), *options.text, *self.given]
        # The caller wants these columns even if they are text; of `only_raw`, just the cells.
        self.named = {*converted, *options.raw}
        self.only_raw = set(options.raw) - set(converted)
        self._excluded = set(options.exclude)
        self._spellings = dict.fromkeys([*converted, *options.raw, *options.exclude])

    def choose(self, names: Sequence[str], source: str) -> dict[int, str]:
        """The positions to read among a source's column names, with the name for each."""
        check_width(len(names), source)
        names = self._respell(names)
        self.seen.update(names)
        wanted = set(names) if self.options.columns is None else self.named
        wanted = wanted - self._excluded - self.skipped - {""}
        if self.only is not None:
            wanted &= self.only
        chosen = {position: name for position, name in enumerate(names) if name in wanted}
        for name, count in collections.Counter(chosen.values()).most_common(1):
            if count > 1:
                fix = "" if name in self.named else ", or leave them out with `exclude` (--exclude)"
                raise ValueError(f"{source} has {count} columns named {name!r}. Rename them{fix}.")
        return chosen

    def _respell(self, names: Sequence[str]) -> list[str]:
        """Gives a known name to the one column that differs from it in letter case only."""
        present = set(names)
        absent = {name.casefold(): name for name in self._spellings if name not in present}
        new = [name for name in names if name not in self._spellings]
        alike = collections.Counter(name.casefold() for name in new)
        known = {n: absent.get(n.casefold(), n) for n in new if alike[n.casefold()] == 1}
        respelt = [known.get(name, name) for name in names]
        self._spellings.update(dict.fromkeys(respelt))
        return respelt

    def check_names(self, source: str) -> None:
        """Refuses a name from the caller that no column has had so far."""
        dated = self.options.dated_columns() if self.options.columns is None else []
        for name in *self._spellings, *dated:
            if name not in self.seen:
                hint = nearest(name, self.seen - self.named)
                raise ValueError(f"{source} has no column {name!r}. {hint}".strip())


def check_width(columns: int, source: str) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(f"{source} has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")
