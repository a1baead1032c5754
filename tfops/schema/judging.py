"""Tells from a column's cells whether it holds numbers, words or dates."""

import datetime
import decimal
import numbers as python_numbers
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfops.schema import cells, date_spellings, numbers
from tfops.schema.cells import Column, Marks
from tfops.schema.rule import DATE, NUMBER, TAGS, WORD

_SAMPLE_CELLS = 1000
# Postal codes and the like, which would lose their zero as numbers.
_PADDED = re.compile(r"0[0-9]+")
_DIGITS = re.compile(r"-?[0-9]+")
_FIVE_DIGITS = re.compile(r"[0-9]{5}([.,][0-9]*)?")
# These spare most numbers, and most words, the full parser.
_BARE = re.compile(r"-?[0-9]+([.,][0-9]+)?")
_MAY_BE_A_NUMBER = re.compile(r"[\W\d]|true|false|inf", re.IGNORECASE)
_FRACTION = re.compile(r"-?[0-9]*[.,][0-9]*[1-9]")
_LIKE_A_DATE = re.compile(r"(\d\d?\W+\w+\W+(19|20)\d\d|(19|20)\d\d\W\w+\W\d\d?)\b.{0,40}")


class Verdict(NamedTuple):
    """A column's kind.

    Attributes:
        holds: What the cells are, for a message, if they are not numbers.
        remark: What the user should know, if the column was nearly of another kind.
    """

    kind: str | None
    holds: str = ""
    remark: str = ""


def judge(column: Column, marks: Marks) -> Verdict | None:
    """A column's kind, from its first values. None if it has no values."""
    if column.stored == "dates":
        return Verdict(DATE)
    if column.stored != "objects" or are_plain_numbers(column, marks):
        verdict = Verdict(NUMBER)
    elif some := sample(column, marks):
        if column.lengths is not None and any(isinstance(cell, str) for cell in some):
            return Verdict(TAGS)
        verdict = by_most_cells(some)
    elif column.is_category and sample(column, marks - (cells.USUAL_MARKS - {""})):
        return Verdict(WORD)  # Its categories are words such as NA.
    else:
        return None
    if verdict.kind not in (NUMBER, DATE):
        return verdict
    if _are_labels(column) or (verdict.kind == NUMBER and first_code(column, marks) is not None):
        return Verdict(WORD)
    if (index := first_misfit(column, verdict.kind, marks)) is not None:
        remark = (
            f"It has {column.cell(index)!r:.60} among its {verdict.kind}s ({column.where(index)}). "
            "If that stands for a missing value, declare it with `missing` (--missing)."
        )
        return Verdict(WORD, remark=remark)
    if verdict.kind == NUMBER and column.place.origin == "text" and _are_days(column, marks):
        advice = "format them as dates and save the file again"
        return Verdict(NUMBER, remark=f"If they are a spreadsheet's days since 1900, {advice}.")
    return verdict


def may_be_belied(verdict: Verdict, column: Column, marks: Marks) -> bool:
    """Whether later cells are watched: after numbers, dates, and words with no number."""
    if verdict.kind == WORD:
        return not are_numbers(sample(column, marks)).any()
    return verdict.kind != TAGS


def _are_labels(column: Column) -> bool:
    """Whether the source marks the cells as categories, or chose to store digits as text."""
    is_by_choice = column.stored == "objects" and column.place.origin in ("typed", "pandas")
    return column.is_category or (is_by_choice and are_all_integers(column, str))


def sample(column: Column, marks: Marks) -> list[object]:
    """Cells from all parts of a column, trimmed, and none of them missing."""

    def draw() -> list[object]:
        size = len(column.flat)
        some = [_trimmed(cell, marks) for cell in column.take(_evenly(size))]
        if size > _SAMPLE_CELLS and 2 * some.count(None) > len(some):
            different, codes = column.coded
            is_present = np.array([_trimmed(cell, marks) is not None for cell in different], bool)
            present = np.flatnonzero(is_present[codes])
            some = [_trimmed(cell, marks) for cell in column.take(present[_evenly(len(present))])]
        return [cell for cell in some if cell is not None]

    return column.keep(("sample", marks), draw)


def _evenly(size: int) -> np.ndarray:
    return np.linspace(0, size - 1, min(size, _SAMPLE_CELLS), dtype=int)


def _trimmed(cell: object, marks: Marks) -> object:
    cell = cell if type(cell) is str else cells.builtin(cell)
    if not isinstance(cell, str):
        return cell
    return None if cell.strip().lower() in marks else cell.strip()


def are_numbers(some: Sequence[object]) -> np.ndarray:
    """Which trimmed cells could be numbers."""

    def is_number(cell: object) -> bool:
        if isinstance(cell, str):
            return bool(
                _BARE.fullmatch(cell) or (_MAY_BE_A_NUMBER.match(cell) and numbers.is_number(cell))
            )
        return isinstance(cell, python_numbers.Real | decimal.Decimal)

    return np.array(list(map(is_number, some)), bool)


def are_dates(some: Sequence[object]) -> np.ndarray:
    """Which trimmed cells could be dates."""
    is_typed = np.array([isinstance(cell, datetime.date) for cell in some], bool)
    return is_typed | date_spellings.are_dates([str(cell) for cell in some])


def by_most_cells(some: Sequence[object]) -> Verdict:
    """The kind that half of a sample's cells or more have, or else words."""
    if others := [cell for cell in some if isinstance(cell, dict | complex)]:
        return Verdict(None, f"{type(others[0]).__name__} values")
    values = [str(cell) for cell, fits in zip(some, are_numbers(some), strict=True) if fits]
    if 2 * len(values) >= len(some):
        unit_of = {cell: numbers.unit_of(cell) for cell in set(values) if not _BARE.fullmatch(cell)}
        units = [(unit_of[cell], cell) for cell in values if unit_of.get(cell)]
        spellings = list(dict(units).values())
        if 2 * len(units) <= len(values) or len(spellings) == 1:
            return Verdict(NUMBER)
        holds = f"text, or numbers in several units, such as {spellings[0]!r} and {spellings[1]!r}"
        return Verdict(WORD, holds, f"It holds {holds}.")
    is_typed = isinstance(some[0], datetime.date | datetime.time)
    holds = "dates or times" if is_typed else "text"
    if 2 * are_dates(some).sum() >= len(some):
        return Verdict(DATE, holds)
    if all(_LIKE_A_DATE.fullmatch(str(cell)) for cell in some):
        advice = "write them as 2024-03-01 or 2024-03-01T10:00+01:00"
        return Verdict(WORD, holds, f"If cells such as {some[0]!r} are dates, {advice}.")
    return Verdict(WORD, holds)


def are_plain_numbers(column: Column, marks: Marks) -> bool:
    """Whether text holds numbers as programs write them, and nothing else but marks for missing."""
    values = column.plain_numbers(marks)
    return values is not None and not cells.has_no_value(values)


def _are_days(column: Column, marks: Marks) -> bool:
    """Whether many different cells all lie where a spreadsheet counts the days of 1990 to 2039."""
    first = _trimmed(column.cell(0), marks)
    if first is not None and not _FIVE_DIGITS.fullmatch(str(first)):
        return False
    different = set(map(str, sample(column, marks)))
    if len(different) < 10 or not all(map(_FIVE_DIGITS.fullmatch, different)):
        return False
    return all(32_874 <= int(text[:5]) < 51_136 for text in different)


def are_all_integers(column: Column, stored_as: type = object) -> bool:
    """Whether every cell that is not null is an integer, in digits alone, and has this type."""
    spellings = (cells.builtin(column.cell(index)) for index in column.examples)
    return all(
        isinstance(cell, stored_as) and _DIGITS.fullmatch(str(cell).strip())
        for cell in spellings
        if cell is not None
    )


def _first_spelt(column: Column, pattern: re.Pattern[str]) -> int | None:
    spellings = ((index, str(column.cell(index)).strip()) for index in column.examples)
    return next((index for index, text in spellings if pattern.fullmatch(text)), None)


def first_code(column: Column, marks: Marks) -> int | None:
    """The first index of a cell such as 007, which shows a column of digits to hold codes."""
    index = _first_spelt(column, _PADDED) if column.may_hold_codes(marks) else None
    return None if index is None or _trimmed(column.cell(index), marks) is None else index


def first_misfit(column: Column, kind: str, marks: Marks) -> int | None:
    """The first index of a cell that is not of this kind, if such cells show the column's words.

    They do if they are too many to be slips or a placeholder: there are several, and they make a
    tenth of the different values. Fractions are never codes, whatever stands beside them.
    """
    read_quickly = column.plain_numbers if kind == NUMBER else column.iso_dates
    if column.stored != "objects" or read_quickly(marks) is not None:
        return None
    if kind == NUMBER and _first_spelt(column, _FRACTION) is not None:
        return None
    different, codes = column.coded
    trimmed = {code: _trimmed(cell, marks) for code, cell in enumerate(different)}
    present = {code: cell for code, cell in trimmed.items() if cell is not None}
    fit = are_numbers if kind == NUMBER else are_dates
    misfits = np.array(list(present), np.intp)[~fit(list(present.values()))]
    rows = np.flatnonzero(np.isin(codes, misfits))
    return int(rows[0]) if len(rows) > 1 and 10 * len(misfits) >= len(present) else None
