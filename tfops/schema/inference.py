"""Settles each column's rule in one pass over a table, and reads the table on the way."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from tfops.schema import cells, judging, numbers, texts, words
from tfops.schema.cells import Column
from tfops.schema.errors import CellError, LateKindError, Question
from tfops.schema.evidence import DateEvidence, Evidence, NumberEvidence, Place, WordEvidence
from tfops.schema.judging import Verdict
from tfops.schema.rule import DATE, NUMBER, TAGS, TIME, WORD, Rule

# How many cells at the end of a block show whether a column of words goes on as it began.
_LAST_CELLS = 64


class Inference:
    """The rules of one table, as its blocks show them.

    A column's first values decide its kind. If later ones show that it holds words after all,
    `LateKindError` says how to start again. If a cell has two readings, the rest of the table is
    searched for one that tells, before the user is asked.

    Free text, tags and times of day are read as words until their rule is settled, since only
    the counts of the whole column can tell them.

    Args:
        given: The rules that the caller gave, settled or not.
        blank: Makes the rule of a kind for a column, with what the caller said of all columns.
        decimal: The decimal mark, if the caller gave it.
        notice: Called with a sentence about each choice that the user should know of.
        ahead: Gives all of a column's cells, block by block.
    """

    def __init__(
        self,
        given: Mapping[str, Rule],
        blank: Callable[[str, str], Rule],
        decimal: str | None,
        notice: Callable[[str], None],
        ahead: Callable[[str], Iterable[tuple[Column, Place]]],
    ) -> None:
        self._blank, self._decimal, self._notice, self._ahead = blank, decimal, notice, ahead
        self._evidence: dict[str, Evidence] = {}
        for name, rule in given.items():
            self._start(name, rule)
        # Columns that were judged to hold numbers or dates, and may yet prove to hold words.
        self.on_trial: set[str] = set()
        # Columns of words that began with no number among them.
        self._only_words: set[str] = set()

    def _start(self, name: str, rule: Rule) -> None:
        evidence = {NUMBER: NumberEvidence, DATE: DateEvidence}.get(rule.kind, WordEvidence)
        self._evidence[name] = started = evidence(name, rule, self._notice)
        if isinstance(started, NumberEvidence):
            started.told_decimal = self._decimal

    def kind(self, name: str) -> str | None:
        """A column's kind, if it has one yet."""
        return self._evidence[name].rule.kind if name in self._evidence else None

    def rule(self, name: str) -> Rule:
        """A column's rule so far, without the spellings of its words."""
        return self._evidence[name].rule

    def rules(self) -> dict[str, Rule]:
        """Each column's rule so far."""
        rules = {}
        for name, evidence in self._evidence.items():
            rules[name] = rule = evidence.rule
            if isinstance(evidence, WordEvidence) and evidence.spellings:
                rules[name] = dataclasses.replace(
                    rule, spellings={**evidence.spellings, **rule.spellings}
                )
        return rules

    def start_source(self) -> None:
        """Forgets the last source's decimal mark."""
        for evidence in self._numbers().values():
            evidence.start_source()

    def _numbers(self) -> dict[str, NumberEvidence]:
        return {n: each for n, each in self._evidence.items() if isinstance(each, NumberEvidence)}

    def adopt(self, name: str, kind: str, *, on_trial: bool = False) -> None:
        """Gives a column that has no rule yet this kind."""
        self._start(name, self._blank(name, kind))
        if on_trial and kind in (NUMBER, DATE):
            self.on_trial.add(name)

    def judge(self, name: str, column: Column, place: Place) -> Verdict | None:
        """Finds a column's kind from its first values, and adopts it. None if it has no values."""
        marks = self._blank(name, NUMBER).marks
        if column.stored != "objects":
            kind = DATE if column.stored == "dates" else WORD if column.is_category else NUMBER
            verdict = Verdict(kind)
        elif judging.are_plain_numbers(column, marks):
            verdict = self._unless_words(Verdict(NUMBER), column, marks, place)
        elif some := judging.sample(column, marks):
            verdict = judging.by_most_cells(some)
            if column.lengths is not None and any(isinstance(cell, str) for cell in some):
                verdict = Verdict(TAGS)
            elif verdict.kind in (NUMBER, DATE):
                verdict = self._unless_words(verdict, column, marks, place)
            if verdict.kind == WORD and not judging.are_numbers(some).any():
                self._only_words.add(name)
        elif column.is_category and judging.sample(column, marks - (cells.USUAL_MARKS - {""})):
            verdict = Verdict(WORD)  # Its categories are words such as NA.
        else:
            return None
        may_be_days = verdict.kind == NUMBER and place.origin == "text"
        if may_be_days and judging.are_spreadsheet_days(column, marks):
            self._notice(
                f"Read column {name!r} of {place.source} as numbers. If they are a spreadsheet's "
                "days since 1900, format them as dates and save the file again."
            )
        if verdict.remark:
            self._notice(f"Read column {name!r} of {place.source} as words. {verdict.remark}")
        if verdict.kind:
            self.adopt(name, verdict.kind, on_trial=True)
        return verdict

    def _unless_words(
        self, verdict: Verdict, column: Column, marks: frozenset[str], place: Place
    ) -> Verdict:
        """A verdict of numbers or dates, unless something shows that the cells are labels."""
        assert verdict.kind is not None
        is_stored_as_text = place.origin in ("typed", "pandas") and judging.are_all_integers(
            column, str
        )
        if column.is_category or is_stored_as_text:
            return Verdict(WORD)
        if verdict.kind == NUMBER and judging.first_code(column, marks) is not None:
            return Verdict(WORD)
        if (index := judging.first_misfit(column, verdict.kind, marks)) is None:
            return verdict
        remark = (
            f"It has {column.cell(index)!r:.60} among its {verdict.kind}s "
            f"({place.where(column.row_of(index))}). If that stands for a missing value, declare "
            "it with `missing` (--missing)."
        )
        return Verdict(WORD, remark=remark)

    def read(self, columns: Mapping[str, Column], place: Place) -> dict[str, np.ndarray]:
        """The values of one block's columns, which must all have a kind."""
        for name, column in columns.items():
            if name in self.on_trial and self.kind(name) == NUMBER:
                marks = self._evidence[name].rule.marks
                self._check_still(name, column, judging.first_code(column, marks), place)
            self._evidence[name].observe(column, place)
        marks_shown = {mark for each in self._numbers().values() for mark in each.telling_marks()}
        return {
            name: self._apply(name, self._settle(name, marks_shown), column, place)
            for name, column in columns.items()
        }

    def _settle(self, name: str, marks_shown: set[str]) -> Rule:
        evidence = self._evidence[name]
        ahead = () if evidence.rule.settled else self._ahead(name)
        for block in itertools.chain([None], ahead):
            if block:
                evidence.observe(*block)
            try:
                return evidence.settle(marks_shown)
            except Question as asked:
                question = asked
        raise question

    def _apply(self, name: str, rule: Rule, column: Column, place: Place) -> np.ndarray:
        evidence = self._evidence[name]
        if isinstance(evidence, WordEvidence) and (rule.kind == WORD or not rule.settled):
            return self._words(evidence, column, place)
        try:
            values = rule.apply(column, name, place.where)
        except CellError:
            if name in self.on_trial:
                misfit = judging.first_misfit(column, rule.kind, rule.marks)
                self._check_still(name, column, misfit, place)
            raise
        if isinstance(evidence, NumberEvidence):
            evidence.note(values)
        return values

    def _words(self, evidence: WordEvidence, column: Column, place: Place) -> np.ndarray:
        name = evidence.name
        if evidence.rule.kind != WORD and column.lengths is not None:
            column = _lists_as_words(column)
        rule = evidence.rule_for_text if place.origin == "text" else evidence.rule_for_typed
        values = rule.apply(column, name, place.where)
        if evidence.rule.kind == TIME:
            evidence.rule.apply(column, name, place.where)  # Refuses a cell that is no time.
        if evidence.rule.kind == WORD and column.lengths is None:
            evidence.note(column, rule)
        last = sorted(set(values.ravel()[-_LAST_CELLS:]) - {""}) if name in self._only_words else []
        if len(last) > 8 and (judging.are_numbers(last).all() or judging.are_dates(last).all()):
            self._only_words.remove(name)
            self._notice(
                f"Read column {name!r} as words, as it began, but it goes on with values such as "
                f"{last[0]!r} (near {place.where(len(values) - 1)}). If its words stand for "
                "missing values, declare them with `missing` (--missing)."
            )
        return values

    def _check_still(self, name: str, column: Column, index: int | None, place: Place) -> None:
        if index is not None:
            raise LateKindError(
                f"{place.where(column.row_of(index))}: column {name!r} began with "
                f"{self.kind(name)}s, but {column.cell(index)!r:.60} shows that it holds words. "
                f"Read it with `kinds={{{name!r}: 'word'}}`.",
                {name: WORD},
            )

    def plain_types(self, columns: Mapping[str, Column]) -> dict[str, str]:
        """The type that each column's next text may be parsed as, with no look at its spelling."""
        types = {}
        marks_shown = {mark for each in self._numbers().values() for mark in each.marks}
        for name, evidence in self._numbers().items():
            if name not in columns:
                continue
            column, rule = columns[name], evidence.rule
            values = (
                column.flat if column.stored == "numbers" else numbers.plain(column, rule.marks)
            )
            if values is None:
                continue
            if values.dtype.kind == "i" and not evidence.marks:
                types[name] = "int64"
            elif marks_shown == {"."} and rule.decimal != ",":
                types[name] = "float64"
        return types


def _lists_as_words(column: Column) -> Column:
    """Each row's list as one word, so that rows can be counted as words are."""
    assert column.lengths is not None
    spelt = np.array(column.each(words.spell), object)[column.coded[1]]
    rows = np.split(spelt, np.cumsum(column.lengths)[:-1])
    return cells.as_column([texts.as_text(row) for row in rows])
