"""What a column's cells have shown so far of how they are written, for each kind of column.

A block is first observed, then the rule is settled as far as the block needs, and then the block
is read. Evidence only fills in what a rule leaves open. Where it would change a value that was
already given, reading stops.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfops.schema import cells, date_spellings, dates, judging, numbers, texts, words
from tfops.schema.cells import Column
from tfops.schema.date_spellings import DAY, MISSING_DATE
from tfops.schema.errors import CellError, LateKindError, Notice, Question
from tfops.schema.rule import TIME, WORD, Rule

MAX_SPELLINGS = 65_536
_MANY_CELLS = 10
# How many cells at the end of a block show whether a column of words goes on as it began.
_LAST_CELLS = 64


@dataclasses.dataclass
class Evidence:
    """One column's rule, and what it still has to learn.

    Attributes:
        on_trial: Whether the kind was judged from the first values, and later ones may belie it.
    """

    name: str
    rule: Rule
    notice: Notice
    on_trial: bool = False

    def observe(self, column: Column) -> None:
        """Looks at a block's cells."""

    def settle(self, other_marks: set[str]) -> Rule:
        """The rule for the last block, or a `Question`. The source's columns show `other_marks`."""
        return self.rule

    def read(self, column: Column, rule: Rule) -> np.ndarray:
        """A block's values, by the rule that `settle` gave."""
        try:
            return rule.apply(column, self.name, column.place.where)
        except CellError:
            if self.on_trial and rule.kind != WORD:
                self._refuse_word(column, judging.first_misfit(column, rule.kind, rule.marks))
            raise

    def learnt(self) -> Rule:
        """The rule with all that has been seen."""
        return self.rule

    def _refuse_word(self, column: Column, index: int | None) -> None:
        if index is not None:
            raise LateKindError(
                f"{column.where(index)}: column {self.name!r} began with {self.rule.kind}s, but "
                f"{column.cell(index)!r:.60} shows that it holds words. "
                f"Read it with `kinds={{{self.name!r}: 'word'}}`.",
                {self.name: WORD},
            )

    def _learn(self, field: str, value: Any) -> None:
        if getattr(self.rule, field) != value:
            variants = self.rule.variants
            if (field, value) not in variants:
                variants[field, value] = dataclasses.replace(self.rule, **{field: value})
            self.rule = variants[field, value]

    def _quote(self, column: Column, index: int) -> str:
        cell = cells.builtin(column.cell(index))
        return f"{column.where(index)}: {cell!r:.60} in column {self.name!r}"


@dataclasses.dataclass
class WordEvidence(Evidence):
    """Collects the spellings of words.

    Free text, tags and times of day are read as words until their rule is settled, since only
    the counts of the whole column can tell them.
    """

    def __post_init__(self) -> None:
        rule = self.rule
        if rule.kind != WORD:
            rule = Rule(WORD, rule.missing, rule.default_missing)
        self._spellings: dict[str, str] = {}
        self._rule_for_text = self._rule_for_typed = rule
        if rule.words is None:
            # A typed source has nulls of its own, so in training its text is what it says.
            self._rule_for_typed = dataclasses.replace(rule, default_missing=False)

    def read(self, column: Column, rule: Rule) -> np.ndarray:
        if rule.kind != WORD and rule.settled:
            return super().read(column, rule)
        if rule.kind != WORD and column.lengths is not None:
            column = _lists_as_words(column, column.lengths)
        as_words = self._rule_for_text if column.place.origin == "text" else self._rule_for_typed
        values = super().read(column, as_words)
        if rule.kind == TIME:
            super().read(column, rule)  # Refuses a cell that is no time.
        if rule.kind == WORD and column.lengths is None:
            self._keep_spellings(column, as_words)
        if self.on_trial:
            self._tell_of_other_values(column, values)
        return values

    def learnt(self) -> Rule:
        if not self._spellings:
            return self.rule
        return dataclasses.replace(self.rule, spellings={**self._spellings, **self.rule.spellings})

    def _keep_spellings(self, column: Column, read_by: Rule) -> None:
        """Keeps each cell that was not spelled as the word that it became."""
        assert isinstance(read_by.reader, words.WordReader)
        different = column.coded[0]
        found = read_by.reader.different(column)
        if len(self._spellings) >= MAX_SPELLINGS or found == different:
            return
        for cell, word in zip(different, found, strict=True):
            if cell is not word and cells.builtin(cell) is not None:
                text = words.spell(cell) if isinstance(cell, bytes) else str(cell)
                if text != word:
                    self._spellings[text] = word

    def _tell_of_other_values(self, column: Column, values: np.ndarray) -> None:
        last = sorted(set(values.ravel()[-_LAST_CELLS:]) - {""})
        if len(last) > 8 and (judging.are_numbers(last).all() or judging.are_dates(last).all()):
            self.on_trial = False
            self.notice(
                f"Read column {self.name!r} as words, as it began, but it goes on with values "
                f"such as {last[0]!r} (near {column.place.where(len(values) - 1)}). If its words "
                "stand for missing values, declare them with `missing` (--missing)."
            )


def _lists_as_words(column: Column, lengths: np.ndarray) -> Column:
    """Each row's list as one word, so that rows can be counted as words are."""
    spelt = np.array(column.each(words.spell), object)[column.coded[1]]
    rows = np.split(spelt, np.cumsum(lengths)[:-1])
    return cells.as_column([texts.as_text(row) for row in rows]).at(column.place)


@dataclasses.dataclass
class NumberEvidence(Evidence):
    """Finds a column's unit and decimal mark, unless the caller gave it as `told_decimal`.

    Each source has a decimal mark of its own, which any of its columns may show.
    """

    told_decimal: str | None = None
    # The unit, or "", of the first cell that was not zero, and that cell.
    _first_unit: tuple[str, str] | None = None
    _has_text: bool = False

    def __post_init__(self) -> None:
        self.start_source()

    def start_source(self) -> None:
        # The decimal marks that cells with one reading have shown.
        self.marks: list[str] = []
        # The first cell with two readings, and the mark by which such cells have been read.
        self._doubt, self._doubt_read_by = "", ""
        self._needs_evidence = False

    def observe(self, column: Column) -> None:
        if self.on_trial:
            self._refuse_word(column, judging.first_code(column, self.rule.marks))
        self._has_text |= column.is_arrow
        if (values := column.plain_numbers(self.rule.marks)) is not None:
            self._observe_plain(column, values)
        elif column.stored == "objects":
            self._observe_spellings(column)

    def _observe_plain(self, column: Column, values: np.ndarray) -> None:
        if values.dtype == bool and not self.rule.settled:
            self._learn("boolean", True)
        if self._first_unit is None or self._first_unit[0]:
            is_scaled = np.ma.filled((values != 0) & (values == values), False)
            for mark in self.rule.missing_numbers:
                is_scaled &= np.ma.getdata(values) != mark
            if is_scaled.any():
                index = int(is_scaled.argmax())
                if self.rule.unit == "%" and self._look_like_fractions(values[is_scaled]):
                    raise self._stray(column, index, numbers.LIKE_FRACTIONS)
                self._observe_unit("", column, index)
        if column.is_arrow and values.dtype.kind == "f":
            # One cell such as 0.5 shows the point, and the first usually is one.
            if "." not in self.marks:
                self._observe_marks(column, [0])
            if "." not in self.marks:
                self._observe_marks(column, column.examples)

    def _observe_marks(self, column: Column, indices: list[int]) -> None:
        for index, written in self._written(column, indices):
            self._observe_mark(column, index, written)

    def _look_like_fractions(self, values: np.ndarray) -> bool:
        """Whether a column has 0.25 for 25%, even if the rule would take any one of its cells."""
        seen = self.rule.seen
        if not seen or (seen.high or 0) <= 2 or len(values) < _MANY_CELLS:
            return False
        return bool(np.abs(values).max() <= 1 and numbers.are_fractions(values).any())

    def _written(self, column: Column, indices: list[int]) -> Iterator[tuple[int, numbers.Written]]:
        """Those of these cells that are numbers."""
        for index in indices:
            text = str(cells.builtin(column.cell(index))).strip()
            if text.lower() not in self.rule.marks and (written := numbers.parse(text)):
                yield index, written

    def _observe_spellings(self, column: Column) -> None:
        booleans, others = [], False
        for index, written in self._written(column, column.examples):
            if str(column.cell(index)).strip().lower() in numbers.BOOLEANS:
                booleans.append(index)
            elif written.value and written.value not in self.rule.missing_numbers:
                others |= written.value != 1
                self._observe_unit(written.unit, column, index)
            self._observe_mark(column, index, written)
        if booleans and not self.rule.settled:
            if others:
                raise self._stray(column, booleans[0], "Correct it, or write it as 1 or 0.")
            self._learn("boolean", True)

    def _observe_mark(self, column: Column, index: int, written: numbers.Written) -> None:
        cell = column.cell(index)
        if not isinstance(cell, str):
            return
        self._has_text = True
        if written.has_two_readings:
            self._doubt = self._doubt or self._quote(column, index)
            # Where semicolons part the cells, 1.234 is as likely to mean a thousand.
            self._needs_evidence |= column.place.separator == ";" or "," in cell
        elif len(written.values) == 1 and (mark := next(iter(written.values))) not in self.marks:
            shown = None if self.rule.settled else next(iter(self.marks), None)
            known = self.told_decimal or shown
            if known not in (None, mark):
                fault = f"The decimal mark is taken to be {known!r}"
                raise self._stray(column, index, f"{fault}; set it with `decimal` (--decimal).")
            self.marks.append(mark)

    def _stray(self, column: Column, index: int, remedy: str) -> CellError:
        cell = column.cell(index)
        row = column.row_of(index)
        return self.rule.refusal(cell, remedy, self.name, row, column.place.where)

    def _observe_unit(self, unit: str, column: Column, index: int) -> None:
        cell, rule = str(column.cell(index)).strip(), self.rule
        subject = f"column {self.name!r} of {column.place.source}"
        if self._first_unit is None:
            self._first_unit = unit, cell
            if rule.unit and not unit:
                self.notice(
                    f"Took {cell} in {subject} to mean {cell} {rule.unit}, "
                    "which is the unit that the column had before."
                )
            elif unit and not rule.unit and not rule.settled:
                self.notice(f"Read {subject} without its unit, {unit!r}.")
                self._learn("unit", unit if rule.unit is None else rule.unit)
        known, first = self._first_unit
        if unit != known:
            message = (
                f"{column.where(index)}: column {self.name!r} has {cell!r:.60} after "
                f"{first!r:.60}, and the two may not be on one scale. Write all of its cells with "
                "the same unit, or with none."
            )
            raise CellError(message, self.name, column.row_of(index), cell)

    def telling_marks(self) -> set[str]:
        """The marks that this column shows of its source: for a settled rule, only new ones."""
        return set(self.marks) - ({self.rule.decimal or "."} if self.rule.settled else set())

    def settle(self, other_marks: set[str]) -> Rule:
        rule = self.rule
        # Stored numbers will be written with a point, whatever text stands by.
        if self.told_decimal or not self._has_text:
            return rule
        if rule.settled:
            # The rule decides each value. But a source that is written otherwise is refused.
            is_foreign = bool(other_marks - {rule.decimal or "."})
            is_open = self._needs_evidence and rule.decimal is None and "." not in self.marks
            self._ask_if(is_foreign or is_open)
            return rule
        shown = set(self.marks) or other_marks
        mark = next(iter(shown)) if len(shown) == 1 else rule.decimal
        if self._doubt:
            is_open = mark is None and (self._needs_evidence or len(shown) > 1)
            self._ask_if(is_open or self._doubt_read_by not in ("", mark or "."))
            self._doubt_read_by = mark or "."
        self._learn("decimal", rule.decimal or mark)
        return self.rule if mark == self.rule.decimal else dataclasses.replace(rule, decimal=mark)

    def _ask_if(self, is_open: bool) -> None:
        if self._doubt and is_open:
            doubt = f"{self._doubt} may have a decimal mark or a thousands mark."
            raise Question(f"{doubt} {numbers.ASK_DECIMAL}", self.name)

    def read(self, column: Column, rule: Rule) -> np.ndarray:
        values = super().read(column, rule)
        if rule.unit == "%" and not rule.settled and numbers.are_fractions(values).any():
            self._learn("under_one_percent", True)
        may_be_rounded = column.stored == "objects" and values.dtype == np.float64
        if may_be_rounded and (np.abs(values) >= 2**63).any() and judging.are_all_integers(column):
            self.notice(
                f"Column {self.name!r} of {column.place.source} has integers too large for int64, "
                "so it is rounded to float64."
            )
        return values


class DateEvidence(Evidence):
    """Finds the order of day, month and year, from the cells that allow only one."""

    # The first cells whose year, and whose day, could be in two places.
    _year_doubt = _day_doubt = ""
    # The numbers at the start and at the end of dates whose year could be either.
    _starts = _ends = frozenset[int]()

    def observe(self, column: Column) -> None:
        rule = self.rule
        is_typed = column.stored in ("dates", "durations")
        if rule.settled or is_typed or column.iso_dates(rule.marks) is not None:
            return
        if (counts := column.plain_numbers(rule.marks)) is not None:
            self._observe_counts(np.ma.masked_invalid(counts).compressed())
        elif rule.day_first is None:
            self._observe_text(column)

    def _observe_counts(self, counts: np.ndarray) -> None:
        """Small numbers are seconds if many lie among larger ones, or all are whole minutes."""
        small = np.unique(counts[np.abs(counts) < dates.NEAR_1970])
        are_minutes = len(small) > 2 and not (small % 60).any() and np.abs(small).max() >= DAY
        if are_minutes or (len(small) > 10 and np.abs(counts).max() >= dates.NEAR_1970):
            self._learn("near_1970", True)

    def _observe_text(self, column: Column) -> None:
        fields = dates.texts_and_fields(column, self.rule.marks)[1]
        found = date_spellings.readings(fields, self.rule.last_year)
        by_day, by_month, by_year = (each != MISSING_DATE for each in found[:3])
        year_last = np.maximum(found.day_first, found.month_first)

        def quote_first(flags: np.ndarray) -> str:
            rows = flags[column.coded[1]]
            return self._quote(column, int(rows.argmax())) if rows.any() else ""

        if self.rule.year_first is None:
            is_doubtful = by_year & (by_day | by_month) & (found.year_first != year_last)
            self._year_doubt = self._year_doubt or quote_first(is_doubtful)
            self._starts |= set(fields["leading"][is_doubtful].tolist())
            self._ends |= set(fields["short_year"][is_doubtful].tolist())
            telling = np.flatnonzero(found.has_short_year & (by_year != (by_day | by_month)))
            if len(telling):
                self._learn("year_first", bool(by_year[telling[0]]))
            elif is_doubtful.any():
                self._learn("year_first", self._year_order(found, is_doubtful))
        counts = ~found.has_short_year | (self.rule.year_first is False)
        is_doubtful = by_day & by_month & (found.day_first != found.month_first)
        if self.rule.year_first:
            is_doubtful &= ~found.has_short_year
        self._day_doubt = self._day_doubt or quote_first(is_doubtful)
        if len(telling := np.flatnonzero(counts & (by_day != by_month))):
            self._learn("day_first", bool(by_day[telling[0]]))

    def _year_order(self, found: date_spellings.Readings, is_doubtful: np.ndarray) -> bool | None:
        """Whether the year comes first, where every cell allows both but the column does not."""

        def fit(days: frozenset[int], years: frozenset[int]) -> bool:
            span_a_month = len(days) >= 20 and min(days) <= 3 and max(days) >= 30
            return span_a_month and max(years) - min(years) < 20

        if fit(days=self._starts, years=self._ends):
            return False
        if fit(days=self._ends, years=self._starts):
            return True
        # Other cells may give their years in full.
        year_last = np.maximum(found.day_first, found.month_first)
        full = dates.year_of(year_last[~found.has_short_year & (year_last != MISSING_DATE)])
        first_fits = np.isin(dates.year_of(found.year_first[is_doubtful]), full).all()
        last_fits = np.isin(dates.year_of(year_last[is_doubtful]), full).all()
        return None if first_fits == last_fits else bool(first_fits)

    def settle(self, other_marks: set[str]) -> Rule:
        rule = self.rule
        if rule.day_first is None and rule.year_first is None and self._year_doubt:
            raise Question(f"{self._year_doubt} {dates.ASK_YEAR}", self.name)
        if rule.day_first is None and self._day_doubt:
            raise Question(f"{self._day_doubt} {dates.ASK_DAY}", self.name)
        return rule
