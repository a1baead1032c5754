"""What the caller asked of a reader, and which columns follow from it."""

import collections
import dataclasses
import difflib
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypedDict

MAX_COLUMNS = 65_536
NUMBER, WORD, DATE = KINDS = "number", "word", "date"

# "all", or for some columns a kind or what an earlier read found.
Kinds = str | Mapping[str, str | Mapping[str, Any]] | None


class LateKindError(ValueError):
    """A column began as numbers or dates, and proved to hold words after rows had been read.

    >>> LateKindError("Column 'zip' holds words.", {"zip": "word"}).kinds
    {'zip': 'word'}

    Args:
        message: What was found, and where.
        kinds: What to add to `read`'s `kinds` in order to read the source from its start.
    """

    def __init__(self, message: str, kinds: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.kinds = dict(kinds or {})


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
    day_first: bool | Mapping[str, bool | None] | None


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)


@dataclasses.dataclass(frozen=True)
class Options:
    """`ReadOptions`, checked and with their defaults."""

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
    day_first: bool | Mapping[str, bool | None] | None = None
    sheet: str | None = None
    # Keeps totals, and blank rows between others, for a caller who answers each row.
    every_row: bool = False

    def __post_init__(self) -> None:
        for field in ("columns", "exclude", "text", "missing"):
            names = getattr(self, field)
            if names is not None:
                object.__setattr__(self, field, (names,) if isinstance(names, str) else (*names,))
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
        for name, entry in self.forced().items():
            if entry.get("kind") not in KINDS:
                raise ValueError(
                    f"`kinds` must give each column one of {', '.join(map(repr, KINDS))}. "
                    f"Received {entry.get('kind')!r} for {name!r}."
                )
        orders = (
            self.day_first.values() if isinstance(self.day_first, Mapping) else [self.day_first]
        )
        if any(order not in (None, True, False) for order in orders):
            raise ValueError(f"`day_first` must be True or False. Received {self.day_first!r}.")

    def forced(self) -> dict[str, dict[str, Any]]:
        """A new entry for each column that is read and whose kind the caller gave."""
        given = self.kinds if isinstance(self.kinds, Mapping) else {}
        wanted = set(given if self.columns is None else self.columns) - set(self.exclude)
        return {
            name: dict(kind) if isinstance(kind, Mapping) else {"kind": kind}
            for name, kind in given.items()
            if name in wanted
        }


def nearest(name: str, known: Collection[str]) -> str:
    """A sentence that suggests the known name most like `name`."""
    close = difflib.get_close_matches(name, known, n=1, cutoff=0)
    return f"The nearest name is {close[0]!r}." if close else ""


class Selection:
    """Tells readers which columns to parse, and under what name, during one pass."""

    def __init__(self, options: Options) -> None:
        self.options = options
        # Columns that turned out to hold no numbers. Nothing in them can be an error.
        self.skipped: set[str] = set()
        self.text = set(options.text)
        # If set, no other column is parsed.
        self.only: set[str] | None = None
        self.missing = [str(word).strip().lower() for word in options.missing]
        self.all_kinds = options.kinds is not None
        # Each column's kind, and what else it takes to read more rows in the same way.
        self.found = options.forced()
        self.forced = set(self.found)
        for name, entry in self.found.items():
            if entry["kind"] == DATE:
                given = self.day_first(name)
                entry["day_first"] = entry.get("day_first") if given is None else given
        # Each column's unit, or "", and the first cell that had it.
        self.units: dict[str, tuple[str, str]] = {}
        # Columns of words that began with no number among them.
        self.only_words: set[str] = set()
        # Whether this pass only looks ahead for another, and how to start one for a column's text.
        self.is_ahead = False
        self.text_ahead: Callable[[str], Iterable[Any]] = lambda name: ()
        self.on_empty: Callable[[str], None] = lambda source: None
        # The columns of this source whose next cells may be parsed as "int64" or "float64" with
        # no look at their text, and the marks for missing that such a parser may take.
        self.plain: dict[str, str] = {}
        self.plain_gaps: list[str] = [""]
        # Whether a leading zero could still turn a column of integers into one of words.
        self.seeks_codes = False
        self._named = dict.fromkeys([*(options.columns or ()), *options.text, *self.found])
        self._excluded = set(options.exclude)
        self._spellings = dict.fromkeys([*self._named, *options.exclude])
        self._seen: set[str] = set()

    def choose(self, names: Sequence[str], source: str) -> dict[int, str]:
        """The positions to read among a source's column names, with the name for each."""
        if len(names) > MAX_COLUMNS:
            raise ValueError(f"{source} has {len(names):,} columns; the limit is {MAX_COLUMNS:,}.")
        chosen = {}
        for position, name in enumerate(self._respell(names)):
            self._seen.add(name)
            unwanted = self.options.columns is not None and name not in self._named
            unwanted |= self.only is not None and name not in self.only
            if name and not (unwanted or name in self._excluded or name in self.skipped):
                chosen[position] = name
        for name, count in collections.Counter(chosen.values()).items():
            if count > 1:
                raise ValueError(
                    f"{source} has {count} columns named {name!r}. "
                    "Rename them, or leave them out with `exclude` (--exclude)."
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

    def day_first(self, name: str) -> bool | None:
        """What the caller said of the order of day and month in this column."""
        given = self.options.day_first
        return given.get(name) if isinstance(given, Mapping) else given

    def remedies(self, name: str) -> str:
        """What to do about a cell that is not of its column's kind."""
        as_words = f"read the column as words with `kinds={{{name!r}: 'word'}}` (--kind), "
        return (
            "Correct it, declare it a missing value with `missing` (--missing), "
            f"{as_words if self.all_kinds and name not in self.forced else ''}"
            "or leave the column out with `exclude` (--exclude)."
        )

    def check_names(self, source: str) -> None:
        """Refuses a name from the caller that no column has had so far."""
        orders = self.options.day_first if isinstance(self.options.day_first, Mapping) else {}
        for name in [*self._spellings, *(n for n in orders if self.options.columns is None)]:
            if name not in self._seen:
                raise ValueError(f"{source} has no column {name!r}. {nearest(name, self._seen)}")
