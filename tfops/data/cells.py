"""Turns columns of text cells into numbers, as people and spreadsheets write them."""

import re
from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfops.data.options import Selection
from tfops.data.typed import matches

MISSING = ("", "na", "n/a", "#n/a", "#na", "<na>", "nan", "-nan", "null", "none", r"\n", "?")
_BOOLEANS = ("false", "true")
_GROUP_MARKS = " '\u00a0\u202f\u2019"
_CURRENCY = "[$€£¥₹₩]"
# A currency sign before the digits, or a sign or a spaced word after them.
_UNIT = re.compile(
    rf"[-+(]?(?P<before>{_CURRENCY})\s?-?[\d.,]+\)?"
    rf"|[-+]?[\d.,]+(?P<after>\s?(?:%|{_CURRENCY})|\s(?:[^\W\d]|°)[\w/°]{{0,11}})"
)
# Accountants' negatives: (5) and 5-.
_NEGATIVE = r"^\(([0-9][^()]*)\)$|^([0-9][^-]*)-$"

# Names a row with its source, as in "a.csv, line 7".
Where = Callable[[int], str]


def _grammar(decimal: str) -> str:
    thousands = f"[{'.' if decimal == ',' else ','}{_GROUP_MARKS}]"
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{3}})+"
    digits = rf"(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return rf"^[-+]?(?:(?:{digits})(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))$"


_NUMBER = {decimal: _grammar(decimal) for decimal in ".,"}
_ANY_NUMBER = re.compile("|".join(_NUMBER.values()))


def is_value(cell: str) -> bool:
    """Whether a trimmed cell could be a number, with either decimal mark or with a unit."""
    if _ANY_NUMBER.match(cell):
        return True
    cell = re.sub(_NEGATIVE, r"-\1\2", cell.replace("\u2212", "-"))
    return bool(_ANY_NUMBER.match(cell) or _UNIT.fullmatch(cell)) or cell.lower() in _BOOLEANS


def unit_of(cell: str) -> str:
    """The unit of a trimmed cell such as "$5" or "5 kg", or else ""."""
    match = _UNIT.fullmatch(cell.replace("\u2212", "-"))
    return (match["before"] or match["after"]).strip() if match else ""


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


class NumberParser:
    """Parses one source's numbers, block by block.

    The first cells that can be read in only one way decide the source's decimal mark.
    """

    def __init__(self, selection: Selection, source: str, separator: str = "") -> None:
        self._selection, self._source = selection, source
        self.decimal = selection.options.decimal
        # Where semicolons part the cells, 1.234 is as likely to mean a thousand.
        self._points_are_doubtful = separator == ";"
        self._missing = pa.array([*MISSING, *selection.missing])
        # The same words in the letter cases that programs write, for parsers that need them so.
        cases = (str.lower, str.upper, str.title)
        self.usual_gaps = ["NaN", *{case(w) for w in self._missing.to_pylist() for case in cases}]
        self.missing_may_be_a_number = any(map(is_value, selection.missing))
        self.floats: set[str] = set()
        # What to add to an error about a source's first row.
        self.first_row_hint = ""

    def plain(self, name: str, cells: pa.Array) -> pa.Array | None:
        """The fast path, for numbers as programs write them."""
        if name not in self.floats and (integers := _integers(cells)) is not None:
            return integers
        if self.decimal == "," or (self.decimal is None and self._points_are_doubtful):
            return None
        floats = _cast(cells, pa.float64())
        if floats is not None and name not in self.floats:
            # Without a point these may be integers such as +5, or too large for int64.
            if not any(matches(some, "[.]").any() for some in (cells[:32], cells)):
                return None
            self.floats.add(name)
            self.decimal = "."
        return floats

    def without_missing(self, cells: pa.Array) -> pa.Array:
        """Trimmed cells, in which each word for a missing value is a null."""
        trimmed = pc.utf8_trim_whitespace(cells)
        return pc.if_else(pc.is_in(pc.utf8_lower(trimmed), self._missing), None, trimmed)

    def written_out(self, columns: Mapping[str, pa.Array], where: Where) -> dict[str, pa.Array]:
        """The numbers in trimmed cells that may have units, signs and marks of any kind."""
        bare = {name: self._bare(name, cells, where) for name, cells in columns.items()}
        self.decimal = self.decimal or self._find_decimal(bare, columns, where)
        return {name: self._numbers(name, bare[name], columns[name], where) for name in bare}

    def check_unit(self, name: str, unit: str, cell: str, where: Callable[[], str]) -> None:
        """Refuses a cell whose unit, or lack of one, is not that of the column's first cell."""
        units, found = self._selection.units, self._selection.found.get(name, {})
        if name not in units and unit:
            if found.setdefault("unit", unit) != unit:
                units[name] = found["unit"], found["unit"]
            else:
                self._selection.options.notice(
                    f"Read column {name!r} of {self._source} without its unit, {unit!r}."
                )
        elif name not in units and "unit" in found:
            self._selection.options.notice(
                f"Took {cell} in column {name!r} of {self._source} to mean {cell} "
                f"{found['unit']}, which is the unit that the column had before."
            )
        known, first = units.setdefault(name, (unit, cell))
        if known != unit:
            raise ValueError(
                f"{where()}: column {name!r} has {cell!r:.60} after {first!r:.60}, and the two "
                "may not be on one scale. Write all of its cells with the same unit or with none, "
                f"or leave it out with `exclude` (--exclude).{self.first_row_hint}"
            )

    def _bare(self, name: str, cells: pa.Array, where: Where) -> pa.Array:
        """Cells with no unit, and with an ordinary minus sign in front."""
        truth = pc.index_in(pc.utf8_lower(cells), pa.array(_BOOLEANS)).cast(cells.type)
        # Zero is zero in any unit, and "true" beside 7 is a stray word.
        scaled = cells.filter(truth.is_null()).drop_null()
        if not truth.null_count or matches(scaled, "^[01]$").all():
            cells = pc.coalesce(truth, cells)
        scaled = scaled.filter(pa.array(~matches(scaled, "^[-+]?[0.,]+$")))
        # Cells that differ only in their digits have the same unit.
        shapes = pc.replace_substring_regex(scaled, "[0-9]+", "1").dictionary_encode()
        unit = ""
        for index in np.sort(np.unique(shapes.indices.to_numpy(), return_index=True)[1])[:1000]:
            if is_value(cell := scaled[index].as_py()):
                unit = unit_of(cell)
                self.check_unit(name, unit, cell, lambda: where(cells.index(cell).as_py()))  # noqa: B023
        if unit:
            cells = pc.replace_substring_regex(cells, rf"\pZ?\Q{unit}\E\pZ?", "")
        cells = pc.replace_substring(cells, "\u2212", "-")
        return pc.replace_substring_regex(cells, _NEGATIVE, r"-\1\2")

    def _find_decimal(
        self, columns: Mapping[str, pa.Array], originals: Mapping[str, pa.Array], where: Where
    ) -> str | None:
        points = commas = 0
        doubt = None
        for name, cells in columns.items():
            point, comma = (matches(cells, _NUMBER[decimal]) for decimal in ".,")
            points, commas = points + np.sum(point & ~comma), commas + np.sum(comma & ~point)
            either = point & comma & matches(cells, "[.,]" if self._points_are_doubtful else ",")
            if doubt is None and either.any():
                doubt = name, int(either.argmax())
        if points or commas:
            return "." if points >= commas else ","
        if doubt is None:
            return None
        name, row = doubt
        if remembered := self._selection.found.get(name, {}).get("decimal"):
            return str(remembered)
        raise ValueError(
            f"{where(row)}: {originals[name][row].as_py()!r} in column {name!r} may have a decimal "
            "mark or a thousands mark. Give the decimal mark with `decimal` (--decimal . or "
            "--decimal ,)."
        )

    def _numbers(self, name: str, cells: pa.Array, original: pa.Array, where: Where) -> pa.Array:
        decimal = self.decimal or "."
        stray = ~matches(cells, _NUMBER[decimal]) & cells.is_valid().to_numpy(False)
        if stray.any():
            row = int(stray.argmax())
            fix = (
                f"The decimal mark is taken to be {decimal!r}; set it with `decimal` (--decimal)."
                if _ANY_NUMBER.match(cells[row].as_py())
                else self._selection.remedies(name)
            )
            raise ValueError(
                f"{where(row)}: column {name!r} holds numbers, but has "
                f"{original[row].as_py()[:60]!r}. {fix}{'' if row else self.first_row_hint}"
            )
        if self.decimal and name in self._selection.found and matches(cells, "[.,]").any():
            self._selection.found[name].setdefault("decimal", decimal)
        marks = f"^[+]|[{'.' if decimal == ',' else ','}{_GROUP_MARKS}]"
        cells = pc.replace_substring(pc.replace_substring_regex(cells, marks, ""), ",", ".")
        if name not in self.floats:
            if (integers := _integers(cells)) is not None:
                return integers
            self.floats.add(name)
            if not matches(cells, "[^-0-9]").any():
                self._selection.options.notice(
                    f"Column {name!r} of {self._source} has integers too large for int64, "
                    "so it is rounded to float64."
                )
        return cells.cast(pa.float64())
