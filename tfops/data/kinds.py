"""Turns the raw cells of blocks into arrays, and settles each column's rule on the way.

A column's first values decide its kind. If later ones show that it holds words after all,
`LateKindError` says how to start again. If a cell has two readings, the rest of the table is
searched for one that tells, before the user is asked.
"""

import contextlib
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from tfops.data.blocks import Block, Unusable
from tfops.data.options import Selection
from tfops.schema import DATE, NUMBER, TAGS, WORD, CellError, Question, Rule, cells, judging, words
from tfops.schema.cells import Column
from tfops.schema.evidence import DateEvidence, Evidence, NumberEvidence, WordEvidence

# None is a column with no value in this block.
Converted = np.ndarray | Unusable | None

_FIRST_ROW_HINT = (
    " If that line holds the column names, say so with `header_line` (--header-line); "
    "if it holds units, delete it."
)


class Converter:
    """Converts the blocks of one pass. `read` starts another pass, to look ahead in."""

    def __init__(self, selection: Selection, read: Callable[[Selection], Iterable[Block]]) -> None:
        self._selection = selection
        self._options = selection.options
        self._read = read
        self._notice = selection.notice
        self._source = ""
        # A wide table's columns share their first rules, which saves much time.
        self._blanks = {kind: self._options.rule("", kind) for kind in (NUMBER, WORD)}
        self.evidence: dict[str, Evidence] = {}
        self._numbers: dict[str, NumberEvidence] = {}
        for name, rule in selection.given.items():
            self._start(name, rule)

    def _start(self, name: str, rule: Rule, on_trial: bool = False) -> None:
        if rule.kind == NUMBER:
            started = NumberEvidence(name, rule, self._notice, on_trial, self._options.decimal)
            self.evidence[name] = self._numbers[name] = started
        else:
            evidence = DateEvidence if rule.kind == DATE else WordEvidence
            self.evidence[name] = evidence(name, rule, self._notice, on_trial)

    def _adopt(self, name: str, kind: str, on_trial: bool = False) -> None:
        self._start(name, self._blanks.get(kind) or self._options.rule(name, kind), on_trial)

    def first_values(self, names: list[str]) -> dict[str, Converted]:
        """Reads ahead to the first values of columns that start with none, for their kind."""
        found: dict[str, Converted] = {}
        if not names:
            return found
        ahead = Selection(self._options, only=names)
        scout = Converter(ahead, self._read)
        for block in self._read(ahead):
            found = {name: c for name, c in scout.convert(block).items() if c is not None} | found
            ahead.only = set(names) - found.keys()
            if not ahead.only:
                break
        else:
            ahead.check_names(block.source)
        for name in names:
            if given := self.evidence.get(name):
                found.setdefault(name, given.read(cells.as_column([np.nan]), given.rule))
            elif judged := scout.evidence.get(name):
                self._adopt(name, judged.rule.kind, judged.on_trial)
        return found

    def convert(self, block: Block) -> dict[str, Converted]:
        is_first, self._source = block.source != self._source, block.source
        if is_first:
            for evidence in self._numbers.values():
                evidence.start_source()
        names = [name for name in block.columns if name not in self._selection.only_raw]
        prepared = {name: self._prepare(name, block) for name in names}
        waiting = {name: each for name, each in prepared.items() if isinstance(each, Column)}
        try:
            for name, column in waiting.items():
                self.evidence[name].observe(column)
            marks = {mark for each in self._numbers.values() for mark in each.telling_marks()}
            converted = {
                name: self._values(name, each, marks) if isinstance(each, Column) else each
                for name, each in prepared.items()
            }
        except CellError as error:
            is_first_line = is_first and not error.row and block.origin == "text"
            error.args = (f"{error}{self._remedies(error.column, is_first_line)}",)
            raise
        if block.origin == "text":
            self._offer_plain_parsing(waiting)
        return converted

    def _prepare(self, name: str, block: Block) -> Column | Converted:
        """The cells for the schema to read, once their column has a kind; or else the result."""
        raw = block.columns[name]
        if isinstance(raw, Unusable | None):
            return raw
        column = cells.as_column(raw).at(block)
        all_kinds = self._options.kinds is not None
        if name in self._selection.text:
            return _as_written(column)
        if (all_kinds or column.stored == "objects") and column.is_all_null():
            return None
        if name in self.evidence:
            return column
        return self._judge(name, column) if all_kinds else self._if_numbers(name, column)

    def _judge(self, name: str, column: Column) -> Column | Converted:
        marks = self._blanks[NUMBER].marks
        verdict = judging.judge(column, marks)
        if verdict is None:
            return None
        kind = verdict.kind
        if kind is None:
            return Unusable(verdict.holds)
        if verdict.remark:
            source = column.place.source
            self._notice(f"Read column {name!r} of {source} as {kind}s. {verdict.remark}")
        if kind == TAGS and name in self._selection.named and _has_one_length(column):
            kind = WORD  # The caller asked for a vector of words.
        self._adopt(name, kind, judging.may_be_belied(verdict, column, marks))
        return column

    def _if_numbers(self, name: str, column: Column) -> Column | Converted:
        """Without `kinds`, only numbers are read, and text that the caller named."""
        holds = "" if column.stored == "numbers" else "dates or times"
        marks = self._blanks[NUMBER].marks
        is_typed = column.place.origin == "typed"
        if column.is_arrow and not is_typed and judging.are_plain_numbers(column, marks):
            holds = ""
        elif column.stored == "objects":
            if not (some := judging.sample(column, marks)):
                return None
            is_stored_text = is_typed and any(isinstance(cell, str) for cell in some)
            holds = judging.by_most_cells(some).holds or ("text" if is_stored_text else "")
        if holds.startswith("text") and name in self._selection.named:
            return _as_written(column)
        if holds:
            return Unusable(holds)
        self._adopt(name, NUMBER)
        return column

    def _values(self, name: str, column: Column, marks: set[str]) -> np.ndarray:
        """A column's values. The source's columns show these decimal `marks`."""
        evidence = self.evidence[name]
        try:
            rule = evidence.settle(marks)
        except Question:
            if evidence.rule.settled:
                raise
            rule = self._settle_ahead(evidence, marks)
        return evidence.read(column, rule)

    def _settle_ahead(self, evidence: Evidence, marks: set[str]) -> Rule:
        for block in self._read(Selection(self._options, only=[evidence.name])):
            raw = block.columns.get(evidence.name)
            if not isinstance(raw, Unusable | None):
                evidence.observe(cells.as_column(raw).at(block))
                with contextlib.suppress(Question):
                    return evidence.settle(marks)
        return evidence.settle(marks)

    def _remedies(self, name: str, is_first_line: bool) -> str:
        """What else the caller can do about a cell, if they did not ask for its column."""
        remedies = ""
        evidence = self.evidence[name]
        if evidence.on_trial and evidence.rule.kind != WORD:
            remedies += f" To read the column as words, pass `kinds={{{name!r}: 'word'}}` (--kind)."
        if self._options.columns is None:
            remedies += " To leave the column out, use `exclude` (--exclude)."
        return remedies + _FIRST_ROW_HINT if is_first_line else remedies

    def _offer_plain_parsing(self, columns: Mapping[str, Column]) -> None:
        """Tells a text table's reader which columns pyarrow may parse as numbers, which is fast."""
        has_points = {mark for each in self._numbers.values() for mark in each.marks} == {"."}
        selection = self._selection
        types = {}
        for name in columns.keys() & self._numbers.keys() - set(self._options.raw):
            evidence = self._numbers[name]
            if (values := columns[name].plain_numbers(evidence.rule.marks)) is None:
                continue
            if values.dtype.kind == "i" and not evidence.marks:
                types[name] = "int64"
                selection.seeks_codes |= evidence.on_trial
            elif has_points and evidence.rule.decimal != ",":
                types[name] = "float64"
        selection.plain = types
        if types:
            marks = frozenset.intersection(*{self._numbers[name].rule.marks for name in types})
            cases = str.lower, str.upper, str.title
            selection.plain_gaps = sorted({case(mark) for mark in marks for case in cases})


def _has_one_length(column: Column) -> bool:
    return column.lengths is not None and len(set(column.lengths.tolist()) - {0}) == 1


def _as_written(column: Column) -> np.ndarray | Unusable:
    """Cells as strings, with nothing trimmed or taken for missing. A null is ""."""
    if column.lengths is not None and not _has_one_length(column):
        return Unusable("lists of several lengths")
    if column.is_arrow:
        return column.in_rows(column.flat.fill_null("").to_numpy(zero_copy_only=False))
    different, codes = column.coded
    spelt = [str(cell) if isinstance(cell, dict) else words.spell(cell) for cell in different]
    return column.in_rows(np.array(spelt, object)[codes])
