"""Turns columns of text cells into numbers, as people and spreadsheets write them."""

import re
from collections.abc import Callable, Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfops.data import blocks
from tfops.data.options import Selection

MISSING = ("", "na", "n/a", "#n/a", "#na", "<na>", "nan", "-nan", "null", "none", r"\n", "?")
_BOOLEANS = ("false", "true")
_GROUP_MARKS = " '\u00a0\u202f\u2019"
_CURRENCY = "[$€£¥₹₩]"
# A currency sign before the digits, or a sign or a spaced word after them.
_UNIT = re.compile(
    rf"[-+(]?(?P<before>{_CURRENCY})\s?-?[\d.,]+\)?"
    rf"|[-+]?[\d.,]+(?P<after>\s?(?:%|{_CURRENCY})|\s(?:[^\W\d]|°)[\w/°]{{0,11}})"
)
_SAMPLE_CELLS = 1000
_SHOWN_CHARACTERS = 60


def _grammar(decimal: str) -> str:
    thousands = f"[{'.' if decimal == ',' else ','}{_GROUP_MARKS}]"
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{3}})+"
    digits = rf"(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return rf"^[-+]?(?:(?:{digits})(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))$"


_NUMBER = {decimal: _grammar(decimal) for decimal in ".,"}
_ANY_NUMBER = re.compile("|".join(_NUMBER.values()))
# Accountants' negatives: (5) and 5-.
_NEGATIVE = r"^\(([0-9][^()]*)\)$|^([0-9][^-]*)-$"


def is_value(cell: str) -> bool:
    """Whether a trimmed cell could be a number, with either decimal mark or with a unit."""
    cell = re.sub(_NEGATIVE, r"-\1\2", cell.replace("\u2212", "-"))
    return bool(_ANY_NUMBER.match(cell) or _UNIT.fullmatch(cell)) or cell.lower() in _BOOLEANS


def to_numpy(numbers: pa.Array) -> np.ndarray:
    """An Arrow array of numbers, with nulls as NaN or as masked integers."""
    if numbers.null_count and pa.types.is_integer(numbers.type):
        mask = numbers.is_null().to_numpy(zero_copy_only=False)
        return np.ma.MaskedArray(numbers.fill_null(0).to_numpy().copy(), mask)
    return np.asarray(numbers.to_numpy(zero_copy_only=False, writable=True))


def to_text(cells: pa.Array) -> np.ndarray:
    """An Arrow array as Python strings, with nulls as empty ones."""
    return np.asarray(cells.cast(pa.large_string()).fill_null("").to_numpy(zero_copy_only=False))


def _cast(cells: pa.Array, to: pa.DataType) -> pa.Array | None:
    try:
        # A cast goes on past a bad cell, slowly, so the first few are tried alone.
        cells[:32].cast(to)
        return cells.cast(to)
    except pa.ArrowInvalid:
        return None


def _integers(cells: pa.Array) -> pa.Array | None:
    # Arrow would also read hexadecimal, and wrap it around.
    characters = np.frombuffer(cells.buffers()[2] or b"", np.uint8)
    return _cast(cells, pa.int64()) if characters.max(initial=0) <= ord("9") else None


def _matches(cells: pa.Array, pattern: str) -> np.ndarray:
    found = pc.match_substring_regex(cells, pattern).fill_null(False)
    return np.asarray(found.to_numpy(zero_copy_only=False))


class CellParser:
    """Parses one source's columns, block by block.

    A column's first values decide whether it is text. The first cells that can be read in only
    one way decide the source's decimal mark.
    """

    def __init__(self, selection: Selection, source: str, separator: str = "") -> None:
        options = selection.options
        self._selection, self._source = selection, source
        self._decimal = options.decimal
        # Where semicolons part the cells, 1.234 is as likely to mean a thousand.
        self._points_are_doubtful = separator == ";"
        words = [*MISSING, *(word.strip().lower() for word in options.missing)]
        self._missing = pa.array(words)
        self._missing_may_be_a_number = any(map(is_value, words))
        self._numeric: set[str] = set()
        self._floats: set[str] = set()
        self._booleans: set[str] = set()
        self._units: dict[str, str] = {}
        # What to add to an error about a source's first row.
        self.first_row_hint = ""

    def parse(
        self, columns: Mapping[str, pa.Array], where: Callable[[int], str]
    ) -> dict[str, blocks.Column]:
        """Each column's values. `where` names a row, as in "line 7"."""
        parsed: dict[str, blocks.Column] = dict.fromkeys(columns)
        written_out = {}
        for name, cells in columns.items():
            if name in self._selection.text:
                parsed[name] = to_text(cells)
                continue
            if cells.null_count == len(cells):
                continue
            numbers = None if self._missing_may_be_a_number else self._plain(name, cells)
            if numbers is None:
                cleaned = self._without_missing(cells)
                if cleaned.null_count == len(cleaned):
                    continue
                numbers = self._plain(name, cleaned, any_float=True)
            if numbers is not None:
                self._numeric.add(name)
                parsed[name] = to_numpy(numbers)
            elif name in self._numeric or self._holds_numbers(name, cleaned):
                written_out[name] = self._bare(name, cleaned)
            else:
                keep = self._selection.keeps_text(name)
                parsed[name] = to_text(cells) if keep else blocks.Unusable("text")
        self._decimal = self._decimal or self._find_decimal(written_out, where)
        for name, cells in written_out.items():
            parsed[name] = to_numpy(self._numbers(name, cells, columns[name], where))
        self.first_row_hint = ""
        return parsed

    def note_numbers(self, names: Iterable[str]) -> None:
        """Records columns that came as numbers, so that a later word in them is an error."""
        self._numeric.update(names)

    def _plain(self, name: str, cells: pa.Array, any_float: bool = False) -> pa.Array | None:
        """The fast path, for numbers as programs write them."""
        if name not in self._floats:
            if (integers := _integers(cells)) is not None:
                return integers
            if not any_float:
                return None
        if self._decimal == "," or (self._decimal is None and self._points_are_doubtful):
            return None
        floats = _cast(cells, pa.float64())
        if floats is not None and name not in self._floats:
            # Without a point these may be integers such as +5, or too large for int64.
            if not pc.any(pc.match_substring(cells, ".")).as_py():
                return None
            self._floats.add(name)
            self._decimal = "."
        return floats

    def _without_missing(self, cells: pa.Array) -> pa.Array:
        trimmed = pc.utf8_trim_whitespace(cells)
        return pc.if_else(pc.is_in(pc.utf8_lower(trimmed), self._missing), None, trimmed)

    def _holds_numbers(self, name: str, cells: pa.Array) -> bool:
        """Whether half of a column's first values or more are numbers of one kind."""
        present = cells.drop_null()
        evenly = np.linspace(0, len(present) - 1, min(len(present), _SAMPLE_CELLS), dtype=int)
        sample = present.take(evenly).to_pylist()
        values = [cell for cell in sample if is_value(cell)]
        units = [m["before"] or m["after"] for m in map(_UNIT.fullmatch, values) if m]
        if 2 * len(values) < len(sample):
            return False
        if 2 * len(units) > len(values):
            if len(set(units)) > 1:
                return False
            self._units[name] = units[0]
            self._selection.options.notice(
                f"Read column {name!r} of {self._source} without its unit, {units[0].strip()!r}."
            )
        if 2 * sum(cell.lower() in _BOOLEANS for cell in values) > len(values):
            self._booleans.add(name)
        self._numeric.add(name)
        return True

    def _bare(self, name: str, cells: pa.Array) -> pa.Array:
        """Cells with no unit, and with an ordinary minus sign in front."""
        if name in self._booleans:
            digits = pc.index_in(pc.utf8_lower(cells), pa.array(_BOOLEANS)).cast(cells.type)
            return pc.coalesce(digits, cells)
        if unit := self._units.get(name):
            cells = pc.utf8_trim_whitespace(
                pc.replace_substring(cells, unit, "", max_replacements=1)
            )
        cells = pc.replace_substring(cells, "\u2212", "-")
        return pc.replace_substring_regex(cells, _NEGATIVE, r"-\1\2")

    def _find_decimal(
        self, columns: Mapping[str, pa.Array], where: Callable[[int], str]
    ) -> str | None:
        points = commas = 0
        doubt = None
        for name, cells in columns.items():
            point, comma = (_matches(cells, _NUMBER[decimal]) for decimal in ".,")
            points, commas = points + np.sum(point & ~comma), commas + np.sum(comma & ~point)
            either = point & comma & _matches(cells, "[.,]" if self._points_are_doubtful else ",")
            if doubt is None and either.any():
                doubt = name, int(either.argmax())
        if points or commas:
            return "." if points >= commas else ","
        if doubt:
            name, row = doubt
            raise ValueError(
                f"{self._source}, {where(row)}: {columns[name][row].as_py()!r} in column {name!r} "
                "may have a decimal mark or a thousands mark. Give the decimal mark with "
                "`decimal` (--decimal . or --decimal ,)."
            )
        return None

    def _numbers(
        self, name: str, cells: pa.Array, original: pa.Array, where: Callable[[int], str]
    ) -> pa.Array:
        decimal = self._decimal or "."
        stray = ~_matches(cells, _NUMBER[decimal]) & cells.is_valid().to_numpy(False)
        if stray.any():
            row = int(stray.argmax())
            fix = (
                f"The decimal mark is taken to be {decimal!r}; set it with `decimal` (--decimal)."
                if _ANY_NUMBER.match(cells[row].as_py())
                else "Correct it, declare it a missing value with `missing` (--missing), or "
                "leave the column out with `exclude` (--exclude)."
            )
            shown = original[row].as_py().strip()[:_SHOWN_CHARACTERS]
            raise ValueError(
                f"{self._source}, {where(row)}: column {name!r} holds numbers, but has "
                f"{shown!r}. {fix}{'' if row else self.first_row_hint}"
            )
        marks = f"^[+]|[{'.' if decimal == ',' else ','}{_GROUP_MARKS}]"
        cells = pc.replace_substring(pc.replace_substring_regex(cells, marks, ""), ",", ".")
        if name not in self._floats:
            if (integers := _integers(cells)) is not None:
                return integers
            self._floats.add(name)
            if not _matches(cells, "[^-0-9]").any():
                self._selection.options.notice(
                    f"Column {name!r} of {self._source} has integers too large for int64, "
                    "so it is rounded to float64."
                )
        return cells.cast(pa.float64())
