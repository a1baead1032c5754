"""Reads words: gives each one spelling, and finds the known word that a cell stands for."""

import decimal
import functools
import re
import unicodedata
from typing import TYPE_CHECKING

import numpy as np

from tfops.schema import cells
from tfops.schema.cells import Column, Percent
from tfops.schema.errors import Unreadable

if TYPE_CHECKING:
    from tfops.schema.rule import Rule

# The marks for missing while a column's words are not yet known. Letter case counts, and "None"
# is not among them: it is a usual category, as "Na" is an element.
SURE_MARKS = frozenset(
    ["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", r"\N"]
)
# A gap turns a column of whole numbers into floats, in pandas and in the files that it writes.
_WHOLE_FLOAT = re.compile(r"(-?[0-9]+)[.,]00?")
_NUMERAL = re.compile(r"(-?)(?=\.?[0-9])([0-9]*)(?:\.([0-9]*)|,0+)?")
_ODD_SPACE = re.compile("[\u00a0\u2007\u202f]")
_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\u2060\ufeff"))


def tidy(text: str) -> str:
    """Trimmed text, with composed accents and no no-break spaces. 3.0 becomes 3, and TRUE true."""
    text = text.rstrip("\0").strip()
    if not text.isascii():
        return _ODD_SPACE.sub(" ", unicodedata.normalize("NFC", text))
    if text.endswith("0") and (match := _WHOLE_FLOAT.fullmatch(text)):
        return match[1]
    if len(text) <= len("false") and text.lower() in ("true", "false"):
        return text.lower()
    return text


def fold(word: str) -> str:
    """A word without its spacing, letter case, Unicode form and a number's zeros."""
    plain = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", word).casefold())
    plain = "".join(plain.translate(_INVISIBLE).split())
    if not (match := _NUMERAL.fullmatch(plain)):
        return plain
    sign, whole, fraction = match.groups("")
    digits = f"{whole.lstrip('0')}.{fraction.rstrip('0')}"
    return digits if digits == "." else sign + digits


def spell(cell: object) -> str:
    """A cell of any simple type as text, or "" if it is missing."""
    if isinstance(cell, float | np.floating) and not isinstance(cell, Percent):
        # Adding zero turns -0.0 into 0.0. A float32 keeps its own few digits.
        return "" if cell != cell else np.format_float_positional(cell + 0, trim="-")
    cell = cells.builtin(cell)
    if isinstance(cell, decimal.Decimal):
        return f"{cell:f}"
    if isinstance(cell, (dict, *cells.SEQUENCES)):
        raise Unreadable
    return "" if cell is None else str(cell)


class WordReader:
    missing_numbers: tuple[float, ...] = ()

    def __init__(self, rule: "Rule") -> None:
        self._rule = rule
        self._told_marks = {tidy(mark).lower() for mark in rule.missing}
        self._sure_marks = SURE_MARKS if rule.default_missing else frozenset()
        known = {**rule.spellings, **{word: word for word in rule.words or ()}}
        self._known = {
            text: "" if self._told_marks and word.lower() in self._told_marks else word
            for text, word in known.items()
        }

    @functools.cached_property
    def _folded(self) -> dict[str, str | None]:
        """The known word for each folded form, or None where several words have that form."""
        found: dict[str, str | None] = {}
        for word in self._rule.words or ():
            form = fold(word)
            found[form] = None if form in found else self._known[word]
        return found

    @functools.cached_property
    def _folded_marks(self) -> set[str]:
        return set(map(fold, self._rule.marks))

    def value(self, cell: object) -> str:
        """The known word that a cell is, "" if it is missing, or else its tidied text."""
        text = cell if type(cell) is str else self._spell(cell)
        if text in self._known:
            return self._known[text]
        word = tidy(text)
        if self._told_marks and word.lower() in self._told_marks:
            return ""
        if self._rule.words is None:
            return "" if word in self._sure_marks else word
        if word in self._known:
            return self._known[word]
        form = fold(word)
        if (known := self._folded.get(form)) is not None:
            return known
        return "" if form in self._folded_marks else word

    def _spell(self, cell: object) -> str:
        if self._rule.words and isinstance(cell, float) and 2**53 <= abs(cell) < np.inf:
            if (text := spell(cell)) not in self._known:
                raise Unreadable("A float of this size has lost digits. Read the column as text.")
            return text
        return spell(cell)

    def different(self, column: Column) -> list[str]:
        """The value of each of a column's different cells."""
        return column.keep(self, lambda: column.each(self.value))

    def column(self, column: Column) -> np.ndarray:
        """A flat array of `str` objects."""
        return np.array(self.different(column), object).take(column.coded[1])
