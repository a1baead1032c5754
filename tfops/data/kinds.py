"""Turns the raw cells of a reader's blocks into arrays, by the schema."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from tfops.data import blocks
from tfops.data.options import Selection, once
from tfops.schema import NUMBER, TAGS, WORD, CellError, Rule, cells, judging, words
from tfops.schema.evidence import Place
from tfops.schema.inference import Inference

_FIRST_ROW_HINT = (
    " If that line holds the column names, say so with `header_line` (--header-line); "
    "if it holds units, delete it."
)


class Converter:
    """Converts the blocks of one pass. `ahead` gives all the blocks again, with one column."""

    def __init__(
        self, selection: Selection, ahead: Callable[[str], Iterable[blocks.Block]]
    ) -> None:
        self._selection, self._ahead = selection, ahead
        options = selection.options
        self._notice = once(options.notice)
        self._blanks = {kind: options.rule("", kind) for kind in (NUMBER, WORD)}
        self.inference = Inference(
            options.given_rules(), self._blank, options.decimal, self._notice, self._cells_ahead
        )
        self._source = ""

    def _blank(self, name: str, kind: str) -> Rule:
        """A column's first rule. A wide table's columns share theirs, which saves much time."""
        return self._blanks.get(kind) or self._selection.options.rule(name, kind)

    def _cells_ahead(self, name: str) -> Iterator[tuple[cells.Column, Place]]:
        for block in self._ahead(name):
            if not isinstance(raw := block.columns.get(name), blocks.Unusable | None):
                yield cells.as_column(raw), _place(block)

    def convert(self, block: blocks.Block) -> blocks.Block:
        """The block with an array, `Unusable` or None for each column."""
        is_first, self._source = block.source != self._source, block.source
        if is_first:
            self.inference.start_source()
        place = _place(block)
        done: dict[str, blocks.Column] = {}
        waiting: dict[str, cells.Column] = {}
        for name, raw in block.columns.items():
            if not self._selection.is_only_raw(name):
                prepared = self._prepare(name, raw, place)
                if isinstance(prepared, cells.Column):
                    waiting[name], prepared = prepared, None
                done[name] = prepared
        try:
            values = self.inference.read(waiting, place)
        except CellError as error:
            is_first_line = is_first and not error.row and block.origin == "text"
            error.args = (f"{error}{self._remedies(error.column, is_first_line)}",)
            raise
        for name, column in waiting.items():
            self._tell_of_rounding(name, column, values[name], place)
        if block.origin == "text":
            self._offer_plain_parsing(waiting)
        return dataclasses.replace(block, columns=done | values)

    def _prepare(self, name: str, raw: blocks.Column, place: Place) -> blocks.Column | cells.Column:
        """The cells for the schema to read, once their column has a kind; or else the result."""
        selection, inference = self._selection, self.inference
        if isinstance(raw, blocks.Unusable | None):
            return raw
        column = cells.as_column(raw)
        if name in selection.text:
            return _as_written(column)
        if column.is_all_null and (column.stored == "objects" or selection.all_kinds):
            return None
        if inference.kind(name):
            return column
        if not selection.all_kinds:
            return self._if_numbers(name, column, place)
        verdict = inference.judge(name, column, place)
        if verdict is None or verdict.kind is None:
            return verdict and blocks.Unusable(verdict.holds)
        if verdict.kind == TAGS and selection.is_named(name) and _has_one_length(column):
            inference.adopt(name, WORD)  # The caller asked for a vector of words.
        return column

    def _if_numbers(
        self, name: str, column: cells.Column, place: Place
    ) -> blocks.Column | cells.Column:
        """Without `kinds`, only numbers are read, and text that the caller named."""
        holds = "" if column.stored == "numbers" else "dates or times"
        marks = self._blanks[NUMBER].marks
        if place.origin != "typed" and judging.are_plain_numbers(column, marks):
            holds = ""
        elif column.stored == "objects":
            if not (some := judging.sample(column, marks)):
                return None
            verdict = judging.by_most_cells(some)
            is_stored_text = place.origin == "typed" and any(isinstance(c, str) for c in some)
            holds = verdict.holds or ("text" if is_stored_text else "")
        if holds.startswith("text") and self._selection.is_named(name):
            return _as_written(column)
        if holds:
            return blocks.Unusable(holds)
        self.inference.adopt(name, NUMBER)
        return column

    def _remedies(self, name: str, is_first_line: bool) -> str:
        """What else the caller can do about a cell, if they did not ask for its column."""
        remedies = ""
        if name in self.inference.on_trial:
            remedies += f" To read the column as words, pass `kinds={{{name!r}: 'word'}}` (--kind)."
        if self._selection.options.columns is None:
            remedies += " To leave the column out, use `exclude` (--exclude)."
        return remedies + _FIRST_ROW_HINT if is_first_line else remedies

    def _tell_of_rounding(
        self, name: str, column: cells.Column, values: np.ndarray, place: Place
    ) -> None:
        if values.dtype != np.float64 or column.stored != "objects":
            return
        if (np.abs(values) >= 2**63).any() and judging.are_all_integers(column):
            self._notice(
                f"Column {name!r} of {place.source} has integers too large for int64, "
                "so it is rounded to float64."
            )

    def _offer_plain_parsing(self, columns: Mapping[str, cells.Column]) -> None:
        """Tells a text table's reader which columns pyarrow may parse as numbers, which is fast."""
        selection, types = self._selection, self.inference.plain_types(columns)
        selection.plain = {n: kind for n, kind in types.items() if n not in selection.options.raw}
        on_trial = [types[name] for name in self.inference.on_trial if name in types]
        selection.seeks_codes = selection.seeks_codes or "int64" in on_trial
        if types:
            marks = frozenset.intersection(*{self.inference.rule(name).marks for name in types})
            cases = (str.lower, str.upper, str.title)
            selection.plain_gaps = sorted({case(mark) for mark in marks for case in cases})


def _place(block: blocks.Block) -> Place:
    where = block.where or (lambda row: block.source)
    return Place(block.source, where, block.origin, block.separator)


def _has_one_length(column: cells.Column) -> bool:
    return column.lengths is not None and len(set(column.lengths.tolist()) - {0}) == 1


def _as_written(column: cells.Column) -> np.ndarray | blocks.Unusable:
    """Cells as strings, with nothing trimmed or taken for missing. A null is ""."""
    if column.lengths is not None and not _has_one_length(column):
        return blocks.Unusable("lists of several lengths")
    if column.is_arrow:
        return column.in_rows(column.flat.fill_null("").to_numpy(zero_copy_only=False))
    different, codes = column.coded
    spelt = [str(cell) if isinstance(cell, dict) else words.spell(cell) for cell in different]
    return column.in_rows(np.array(spelt, object)[codes])
