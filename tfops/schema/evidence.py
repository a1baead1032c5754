"""What a column's cells have shown so far of how they are written, for each kind of column.

A block is first observed, then the rule is settled as far as the block needs, and then applied.
Evidence only fills in what a rule leaves open. Where it would change a value that was already
given, reading stops.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np

from tfops.schema import cells, date_spellings, dates, numbers, words
from tfops.schema.cells import Column
from tfops.schema.date_spellings import DAY, MISSING_DATE
from tfops.schema.errors import CellError, ColumnError, Question, Where
from tfops.schema.rule import WORD, Rule

# How a source stores its cells. "text" is a text table or a sheet, where nobody chose to store a
# cell as text. pandas leaves a column as text if one stray word is in it.
Origin = Literal["text", "json", "pandas", "typed"]

MAX_SPELLINGS = 65_536
_MANY_CELLS = 10
_ASK_DECIMAL = "Give the decimal mark with `decimal` (--decimal . or --decimal ,)."


@dataclasses.dataclass(frozen=True)
class Place:
    """Where a block's cells come from. `separator` stands between those of a text table."""

    source: str
    where: Where
    origin: Origin = "typed"
    separator: str = ""


class Evidence:
    """One column's rule, and what it still has to learn."""

    def __init__(self, name: str, rule: Rule, notice: Callable[[str], None]) -> None:
        self.name, self.rule, self._notice = name, rule, notice

    def observe(self, column: Column, place: Place) -> None:
        """Looks at a block's cells."""

    def settle(self, other_marks: set[str]) -> Rule:
        """The rule for the last block, or a `Question`. The source's columns show `other_marks`."""
        return self.rule

    def _learn(self, **fields: object) -> None:
        if any(getattr(self.rule, name) != value for name, value in fields.items()):
            self.rule = dataclasses.replace(self.rule, **fields)  # type: ignore[arg-type]

    def _quote(self, column: Column, index: int, place: Place) -> str:
        cell = cells.builtin(column.cell(index))
        return f"{place.where(column.row_of(index))}: {cell!r:.60} in column {self.name!r}"


class WordEvidence(Evidence):
    """Collects the spellings of words."""

    def __init__(self, name: str, rule: Rule, notice: Callable[[str], None]) -> None:
        super().__init__(name, rule, notice)
        self.spellings: dict[str, str] = {}
        # Text, tags and times are read as words while they are counted.
        self.rule_for_text = self.rule_for_typed = (
            rule if rule.kind == WORD else Rule(WORD, rule.missing, rule.default_missing)
        )
        if self.rule_for_text.words is None:
            # A typed source has nulls of its own, so in training its text is what it says.
            self.rule_for_typed = dataclasses.replace(self.rule_for_text, default_missing=False)

    def note(self, column: Column, read_by: Rule) -> None:
        """Keeps each cell that was not spelled as the word that it became."""
        assert isinstance(read_by.reader, words.WordReader)
        different, found = column.coded[0], read_by.reader.different(column)
        if len(self.spellings) >= MAX_SPELLINGS or found == different:
            return
        for cell, word in zip(different, found, strict=True):
            if cell is not word and cells.builtin(cell) is not None:
                text = words.spell(cell) if isinstance(cell, bytes) else str(cell)
                if text != word:
                    self.spellings[text] = word


class NumberEvidence(Evidence):
    """Finds a column's unit and decimal mark.

    Each source has a decimal mark of its own, which any of its columns may show.
    """

    def __init__(self, name: str, rule: Rule, notice: Callable[[str], None]) -> None:
        super().__init__(name, rule, notice)
        self.told_decimal: str | None = None
        # The unit, or "", of the first cell that was not zero, and that cell.
        self._first_unit: tuple[str, str] | None = None
        self._has_text = False
        self.start_source()

    def start_source(self) -> None:
        # The decimal marks that cells with one reading have shown.
        self.marks: list[str] = []
        # The first cell with two readings, and the mark by which such cells have been read.
        self._doubt, self._doubt_read_by = "", ""
        self._needs_evidence = False

    def observe(self, column: Column, place: Place) -> None:
        is_typed = column.stored != "objects"
        self._has_text |= column.is_arrow
        values = column.flat if is_typed else numbers.plain(column, self.rule.marks)
        if values is None:
            self._observe_spellings(column, place)
            return
        if values.dtype == bool and not self.rule.settled:
            self._learn(boolean=True)
        if self._first_unit is None or self._first_unit[0]:
            self._observe_bare(values, column, place)
        if not is_typed and values.dtype.kind == "f" and "." not in self.marks:
            # One cell such as 0.5 shows the point, and the first usually is one.
            self._observe_marks(column, [0], place)
            if "." not in self.marks:
                self._observe_marks(column, column.examples, place)

    def _written(self, column: Column, indices: list[int]) -> Iterator[tuple[int, numbers.Written]]:
        """Those of these cells that are numbers."""
        for index in indices:
            text = str(cells.builtin(column.cell(index))).strip()
            if text.lower() not in self.rule.marks and (written := numbers.parse(text)):
                yield index, written

    def _observe_bare(self, values: np.ndarray, column: Column, place: Place) -> None:
        if values.dtype.kind in "biuf":
            is_scaled = np.ma.filled((values != 0) & (values == values), False)
            is_scaled &= ~np.isin(np.ma.getdata(values), self.rule.missing_numbers)
            if is_scaled.any():
                self._refuse_fractions(values[is_scaled], column, int(is_scaled.argmax()), place)
                self._observe_unit("", column, int(is_scaled.argmax()), place)

    def _refuse_fractions(
        self, values: np.ndarray, column: Column, index: int, place: Place
    ) -> None:
        """Refuses a column of 0.25 for 25%, even if the rule would take any one of its cells."""
        seen = self.rule.seen
        if self.rule.unit != "%" or not seen or np.abs(values).max() > 1 or (seen.high or 0) <= 2:
            return
        if len(values) >= _MANY_CELLS and numbers.are_fractions(values).any():
            raise self._stray(column, index, place, numbers.LIKE_FRACTIONS)

    def note(self, values: np.ndarray) -> None:
        """Looks at the values that a block's cells became."""
        if self.rule.unit == "%" and not self.rule.settled and numbers.are_fractions(values).any():
            self._learn(under_one_percent=True)

    def _observe_spellings(self, column: Column, place: Place) -> None:
        booleans, others = [], False
        for index, written in self._written(column, column.examples):
            size = next(iter(written.values.values()))
            if str(column.cell(index)).strip().lower() in numbers.BOOLEANS:
                booleans.append(index)
            elif size and size not in self.rule.missing_numbers:
                others |= size != 1
                self._observe_unit(written.unit, column, index, place)
            self._observe_mark(written, column, index, place)
        if booleans and not self.rule.settled:
            if others:
                raise self._stray(column, booleans[0], place, "Correct it, or write it as 1 or 0.")
            self._learn(boolean=True)

    def _observe_marks(self, column: Column, indices: list[int], place: Place) -> None:
        for index, written in self._written(column, indices):
            self._observe_mark(written, column, index, place)

    def _observe_mark(
        self, written: numbers.Written, column: Column, index: int, place: Place
    ) -> None:
        if not isinstance(column.cell(index), str):
            return
        self._has_text = True
        if written.has_two_readings:
            self._doubt = self._doubt or self._quote(column, index, place)
            # Where semicolons part the cells, 1.234 is as likely to mean a thousand.
            self._needs_evidence |= place.separator == ";" or "," in str(column.cell(index))
        elif len(written.values) == 1 and (mark := next(iter(written.values))) not in self.marks:
            known = self.told_decimal or (
                None if self.rule.settled else next(iter(self.marks), None)
            )
            if known not in (None, mark):
                fix = (
                    f"The decimal mark is taken to be {known!r}; set it with `decimal` (--decimal)."
                )
                raise self._stray(column, index, place, fix)
            self.marks.append(mark)

    def _stray(self, column: Column, index: int, place: Place, fix: str) -> CellError:
        row, cell = column.row_of(index), cells.builtin(column.cell(index))
        message = f"column {self.name!r} holds numbers, but has {cell!r:.60}. {fix}"
        return CellError(f"{place.where(row)}: {message}", self.name, row, cell)

    def _observe_unit(self, unit: str, column: Column, index: int, place: Place) -> None:
        cell, rule = str(column.cell(index)).strip(), self.rule
        if self._first_unit is None:
            self._first_unit = unit, cell
            if rule.unit and not unit:
                self._notice(
                    f"Took {cell} in column {self.name!r} of {place.source} to mean {cell} "
                    f"{rule.unit}, which is the unit that the column had before."
                )
            elif unit and not rule.unit and not rule.settled:
                self._notice(
                    f"Read column {self.name!r} of {place.source} without its unit, {unit!r}."
                )
                self._learn(unit=unit if rule.unit is None else rule.unit)
        known, first = self._first_unit
        if unit != known:
            row = column.row_of(index)
            raise CellError(
                f"{place.where(row)}: column {self.name!r} has {cell!r:.60} after {first!r:.60}, "
                "and the two may not be on one scale. Write all of its cells with the same unit, "
                "or with none.",
                self.name,
                row,
                cell,
            )

    def telling_marks(self) -> set[str]:
        """The marks that this column shows of its source: for a settled rule, only new ones."""
        return set(self.marks) - ({self.rule.decimal or "."} if self.rule.settled else set())

    def settle(self, other_marks: set[str]) -> Rule:
        rule = self.rule
        if self.told_decimal:
            return rule
        if rule.settled:
            # The rule decides each value. But a source that is written otherwise is refused.
            is_foreign = bool(other_marks - {rule.decimal or "."})
            is_open = self._needs_evidence and rule.decimal is None and "." not in self.marks
            if self._doubt and (is_foreign or is_open):
                raise self._question()
            return rule
        if not self._has_text:
            return rule  # Stored numbers will be written with a point, whatever text stands by.
        shown = set(self.marks) or other_marks
        mark = next(iter(shown)) if len(shown) == 1 else rule.decimal
        if self._doubt:
            is_open = mark is None and (self._needs_evidence or len(shown) > 1)
            if is_open or self._doubt_read_by not in ("", mark or "."):
                raise self._question()
            self._doubt_read_by = mark or "."
        self._learn(decimal=rule.decimal or mark)
        return (
            self.rule if mark == self.rule.decimal else dataclasses.replace(self.rule, decimal=mark)
        )

    def _question(self) -> ColumnError:
        message = f"{self._doubt} may have a decimal mark or a thousands mark. {_ASK_DECIMAL}"
        return Question(message, self.name)


class DateEvidence(Evidence):
    """Finds the order of day, month and year, from the cells that allow only one."""

    def __init__(self, name: str, rule: Rule, notice: Callable[[str], None]) -> None:
        super().__init__(name, rule, notice)
        # The first cells whose year, and whose day, could be in two places.
        self._year_doubt = self._day_doubt = ""
        # The numbers at the start and at the end of dates whose year could be either.
        self._starts: set[int] = set()
        self._ends: set[int] = set()

    def observe(self, column: Column, place: Place) -> None:
        rule = self.rule
        if rule.settled or column.stored in ("dates", "durations"):
            return
        if (counts := column.flat if column.stored == "numbers" else None) is None:
            if dates.iso(column, rule.marks) is not None:
                return
            counts = numbers.plain(column, rule.marks)
        if counts is not None:
            self._observe_counts(np.ma.masked_invalid(counts).compressed())
        elif rule.day_first is None:
            self._observe_text(column, place)

    def _observe_counts(self, counts: np.ndarray) -> None:
        """Small numbers are seconds if many lie among larger ones, or all are whole minutes."""
        small = np.unique(counts[np.abs(counts) < dates.NEAR_1970])
        are_minutes = len(small) > 2 and not (small % 60).any() and np.abs(small).max() >= DAY
        if are_minutes or (len(small) > 10 and np.abs(counts).max() >= dates.NEAR_1970):
            self._learn(near_1970=True)

    def _observe_text(self, column: Column, place: Place) -> None:
        fields = dates.texts_and_fields(column, self.rule.marks)[1]
        found = date_spellings.readings(fields, self.rule.last_year)
        by_day, by_month, by_year = (each != MISSING_DATE for each in found[:3])
        year_last = np.maximum(found.day_first, found.month_first)

        def quote_first(flags: np.ndarray) -> str:
            rows = flags[column.coded[1]]
            return self._quote(column, int(rows.argmax()), place) if rows.any() else ""

        if self.rule.year_first is None:
            is_doubtful = by_year & (by_day | by_month) & (found.year_first != year_last)
            self._year_doubt = self._year_doubt or quote_first(is_doubtful)
            self._starts.update(fields["leading"][is_doubtful].tolist())
            self._ends.update(fields["short_year"][is_doubtful].tolist())
            telling = np.flatnonzero(found.has_short_year & (by_year != (by_day | by_month)))
            if len(telling):
                self._learn(year_first=bool(by_year[telling[0]]))
            elif is_doubtful.any():
                self._learn(year_first=self._year_order(found, is_doubtful))
        counts = ~found.has_short_year | (self.rule.year_first is False)
        is_doubtful = by_day & by_month & (found.day_first != found.month_first)
        if self.rule.year_first:
            is_doubtful &= ~found.has_short_year
        self._day_doubt = self._day_doubt or quote_first(is_doubtful)
        if len(telling := np.flatnonzero(counts & (by_day != by_month))):
            self._learn(day_first=bool(by_day[telling[0]]))

    def _year_order(self, found: date_spellings.Readings, is_doubtful: np.ndarray) -> bool | None:
        """Whether the year comes first, where every cell allows both but the column does not."""

        def are_days(some: set[int]) -> bool:
            return len(some) >= 20 and min(some) <= 3 and max(some) >= 30

        def are_years(some: set[int]) -> bool:
            return max(some) - min(some) < 20

        if are_days(self._starts) and are_years(self._ends):
            return False
        if are_days(self._ends) and are_years(self._starts):
            return True
        # Other cells may give their years in full.
        year_last = np.maximum(found.day_first, found.month_first)
        full = dates.year_of(year_last[~found.has_short_year & (year_last != MISSING_DATE)])
        first_fits, last_fits = (
            np.isin(dates.year_of(each[is_doubtful]), full).all()
            for each in (found.year_first, year_last)
        )
        return None if first_fits == last_fits else bool(first_fits)

    def settle(self, other_marks: set[str]) -> Rule:
        rule = self.rule
        if rule.day_first is None and rule.year_first is None and self._year_doubt:
            raise Question(f"{self._year_doubt} {dates.ASK_YEAR}", self.name)
        if rule.day_first is None and self._day_doubt:
            raise Question(f"{self._day_doubt} {dates.ASK_DAY}", self.name)
        return rule
