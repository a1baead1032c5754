"""What the caller asked of a reader, and which columns follow from it."""

import collections
import dataclasses
import difflib
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import TypedDict

MAX_COLUMNS = 65_536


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
    missing: Sequence[str]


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
        self._named = {*(options.columns or ()), *options.text}
        self._excluded = set(options.exclude)
        self._spellings = dict.fromkeys([*(options.columns or ()), *options.text, *options.exclude])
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

    def keeps_text(self, name: str) -> bool:
        """Whether the caller named this column, and so wants it even if it is text."""
        return name in self._named

    def check_names(self, source: str) -> None:
        """Refuses a name from the caller that no column has had so far."""
        for name in self._spellings:
            if name not in self._seen:
                raise ValueError(f"{source} has no column {name!r}. {nearest(name, self._seen)}")
