"""Finds whether a column holds numbers, words or dates, and converts its cells to that kind."""

import contextlib
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfops.data import blocks, cells, dates, typed, words
from tfops.data.cells import Where
from tfops.data.options import DATE, NUMBER, WORD, LateKindError, Selection

_SAMPLE_CELLS = 1000
# Postal codes and the like, which would lose their zero as numbers.
_PADDED = r"^\s*0[0-9]+\s*$"
_LIKE_A_DATE = re.compile(r"(\d\d?\W+\w+\W+(19|20)\d\d|(19|20)\d\d\W\w+\W\d\d?)\b.{0,40}")


class Converter:
    """Converts one source's columns, block by block. A column's first values decide its kind.

    `loose` says that text may hold numbers. `is_text_file` says that nobody chose to store a
    cell as text, so that digits alone are no sign of a code.
    """

    def __init__(
        self,
        selection: Selection,
        source: str,
        *,
        separator: str = "",
        loose: bool = False,
        is_text_file: bool = False,
    ) -> None:
        self._selection, self._source, self._is_text_file = selection, source, is_text_file
        self._loose = loose or is_text_file or selection.all_kinds
        self.numbers = cells.NumberParser(selection, source, separator)
        # Without `kinds`, each source is judged alone, and the stream compares them.
        self._found = selection.found if selection.all_kinds else {}
        # The columns whose last cells were all numbers as programs write them.
        self._plain: set[str] = set()
        # Whether a leading zero could still turn a column of integers into one of words.
        self.seeks_codes = False

    def plain_types(self, names: Mapping[int, str]) -> dict[int, pa.DataType]:
        """The types that these columns' next cells may be parsed as, with no look at their text."""
        numbers, selection = self.numbers, self._selection
        plain = set() if numbers.missing_may_be_a_number else self._plain
        integers = plain - numbers.floats
        self.seeks_codes |= selection.all_kinds and not integers <= selection.forced
        return {
            position: pa.int64() if name in integers else pa.float64()
            for position, name in names.items()
            if name in integers or (name in plain and numbers.decimal == ".")
        }

    def convert(self, columns: Mapping[str, Any], where: Where) -> dict[str, blocks.Column]:
        """Each column, given as an Arrow or NumPy array or as a series."""
        done = {name: self._column(name, column, where) for name, column in columns.items()}
        # One column may show the decimal mark of another, so such numbers are parsed together.
        waiting = {name: column for name, column in done.items() if isinstance(column, pa.Array)}
        for name, numbers in self.numbers.written_out(waiting, where).items():
            done[name] = typed.to_numpy(numbers)
        self.numbers.first_row_hint = ""
        return done

    def _kind(self, name: str, otherwise: str | None = None) -> str | None:
        if otherwise and name not in self._found:
            self._found[name] = {"kind": otherwise}
            if otherwise == DATE:
                self._found[name]["day_first"] = self._selection.day_first(name)
        return self._found[name]["kind"] if name in self._found else None

    def _column(self, name: str, column: Any, where: Where) -> Any:
        selection = self._selection
        if isinstance(column, np.ndarray):
            is_number = column.dtype.kind in "biuf" and name not in selection.text
            if is_number and self._kind(name) in (None, NUMBER):
                if selection.all_kinds and name not in self._found and blocks.is_empty(column):
                    return None
                self._kind(name, NUMBER)
                self._check_no_unit(name, column, where)
                return column.astype(np.int64) if column.dtype == bool else column
            if column.ndim > 1:
                return self._grid(name, column, where)
        array = typed.from_objects(column)
        if name in self._plain and array.type in (pa.int64(), pa.float64()):
            if array.null_count == len(array):
                return None
            self._check_no_unit(name, numbers := typed.to_numpy(array), where)
            return numbers
        is_category = pa.types.is_dictionary(array.type)
        array = typed.plain(array)
        if selection.all_kinds and "binary" in str(array.type):
            with contextlib.suppress(pa.ArrowException):
                array = array.cast(pa.large_string())
        kind = array.type
        if name in selection.text and not pa.types.is_nested(kind):
            self._kind(name, WORD)
            return typed.to_text(array)
        if typed.is_list(kind):
            return self._vectors(name, array, where)
        is_empty = array.null_count == len(array)
        if pa.types.is_null(kind) or (is_empty and (selection.all_kinds or self._is_text_file)):
            return None
        if selection.all_kinds and (is_category or pa.types.is_time(kind)):
            self._kind(name, DATE if typed.is_date(kind) else WORD)
        if typed.is_text(kind):
            return self._text(name, array, where)
        return self._typed(name, array, where)

    def _typed(self, name: str, array: pa.Array, where: Where) -> blocks.Column:
        kind, all_kinds = array.type, self._selection.all_kinds
        if all_kinds and pa.types.is_duration(kind):
            array = pa.array(typed.to_numpy(array) / np.timedelta64(1, "s"))
        elif all_kinds and typed.is_date(kind):
            if self._kind(name, DATE) != WORD:
                return dates.from_typed(array)
        elif pa.types.is_temporal(kind) and self._kind(name) != WORD:
            return blocks.Unusable("dates or times")
        elif not (pa.types.is_primitive(kind) or pa.types.is_decimal(kind)):
            return blocks.Unusable(f"{kind} values")
        if self._kind(name, NUMBER) == WORD:
            return words.parse(array, self._selection.missing)
        numbers = typed.to_numpy(array)
        if self._kind(name) == DATE:
            return self._numbers_as_dates(name, numbers, where)
        self._check_no_unit(name, numbers, where)
        return numbers

    def _text(self, name: str, text: pa.Array, where: Where) -> Any:
        selection, numbers, kind = self._selection, self.numbers, self._kind(name)
        self._plain.discard(name)
        if kind == WORD:
            return self._words(name, text, where)
        if not self._loose:
            return self._not_numbers(name, text, "text")
        values = None if numbers.missing_may_be_a_number else numbers.plain(name, text)
        cleaned = text
        if values is None:
            cleaned = numbers.without_missing(text)
            if cleaned.null_count == len(cleaned):
                return None
            values = numbers.plain(name, cleaned)
        if selection.all_kinds and name not in selection.forced:
            if kind is None:
                self._judge(name, text, cleaned, values, where)
            elif kind == NUMBER and name not in numbers.floats:
                self._check_still(name, cleaned, self._sign_of_words(cleaned, values), where)
            kind = self._kind(name)
        elif values is None and kind is None and (holds := _why_not_numbers(_sample(cleaned))):
            return self._not_numbers(name, text, holds)
        if kind == WORD:
            return words.parse(text, selection.missing)
        if kind == DATE:
            if values is not None:
                return self._numbers_as_dates(name, typed.to_numpy(values), where)
            return self._dates(name, cleaned, where)
        self._kind(name, NUMBER)
        if values is None:
            return cleaned
        self._plain.add(name)
        self._check_no_unit(name, found := typed.to_numpy(values), where)
        if name in numbers.floats:
            self._found[name].setdefault("decimal", ".")
        return found

    def _not_numbers(self, name: str, text: pa.Array, holds: str) -> blocks.Column:
        return typed.to_text(text) if self._selection.is_named(name) else blocks.Unusable(holds)

    def _check_no_unit(self, name: str, numbers: np.ndarray, where: Where) -> None:
        if self._selection.units.get(name, ("?",))[0]:
            nonzero = np.ma.filled(abs(numbers) > 0, False)
            if nonzero.any():
                at = np.unravel_index(nonzero.argmax(), numbers.shape)
                self.numbers.check_unit(name, "", str(numbers[at]), lambda: where(int(at[0])))

    def _judge(
        self, name: str, text: pa.Array, cleaned: pa.Array, values: pa.Array | None, where: Where
    ) -> None:
        """Records the kind of a column of text, from its first values."""
        holds = _why_not_numbers(sample := _sample(cleaned)) if values is None else None
        if holds is None:
            kind, sign = NUMBER, self._sign_of_words(cleaned, values)
            is_digits = values is not None and pa.types.is_integer(values.type)
            if is_digits and not self._is_text_file and cleaned.null_count == text.null_count:
                kind, sign = WORD, None
        elif 2 * _are_dates(pa.array(sample)).sum() >= len(sample):
            kind, sign = DATE, _first_of_many(cleaned, _are_dates)
        else:
            kind, sign = WORD, None
            if holds != "text":
                self._notice(f"Read column {name!r} of {self._source} as words: it holds {holds}.")
            elif all(map(_LIKE_A_DATE.fullmatch, sample)):
                self._notice(
                    f"Read column {name!r} of {self._source} as words. If cells such as "
                    f"{sample[0]!r} are dates, write them as 2024-03-01 or 2024-03-01T10:00+01:00."
                )
            elif not any(map(cells.is_value, set(sample))):
                self._selection.only_words.add(name)
        self._kind(name, kind if sign is None else WORD)
        if sign is not None and not typed.matches(cleaned[sign : sign + 1], _PADDED)[0]:
            self._notice(
                f"Read column {name!r} as words, since it has {cleaned[sign].as_py()!r:.60} among "
                f"its {kind}s ({where(sign)}). If that stands for a missing value, declare it "
                "with `missing` (--missing)."
            )

    def _sign_of_words(self, cleaned: pa.Array, values: pa.Array | None) -> int | None:
        """The first row that shows a column of digits to hold codes, not amounts."""
        if values is not None and not pa.types.is_integer(values.type):
            return None
        # Most columns have no such cell, and a regular expression is slow to show that.
        may_be = pc.and_(pc.starts_with(cleaned, "0"), pc.not_equal(cleaned, "0"))
        if pc.any(may_be).as_py() and (padded := typed.matches(cleaned, _PADDED)).any():
            return int(padded.argmax())
        if values is not None or typed.matches(cleaned, r"^-?[0-9]*[.,][0-9]*[1-9]$").any():
            return None
        return _first_of_many(cleaned, _are_numbers)

    def _check_still(self, name: str, cleaned: pa.Array, sign: int | None, where: Where) -> None:
        if sign is not None:
            raise LateKindError(
                f"{where(sign)}: column {name!r} began with {self._kind(name)}s, but "
                f"{cleaned[sign].as_py()!r:.60} shows that it holds words. Read it with "
                f"`kinds={{{name!r}: 'word'}}`.",
                {name: WORD},
            )

    def _words(self, name: str, text: pa.Array, where: Where) -> np.ndarray:
        found = words.parse(text, self._selection.missing)
        if name in self._selection.only_words:
            some = [word for word in set(found[-64:]) if word]
            if len(some) > 8 and (
                all(map(cells.is_value, some)) or _are_dates(pa.array(some)).all()
            ):
                self._selection.only_words.remove(name)
                self._notice(
                    f"Read column {name!r} as words, as it began, but it goes on with values such "
                    f"as {min(some)!r} (near {where(len(text) - 1)}). If its words stand for "
                    "missing values, declare them with `missing` (--missing)."
                )
        return found

    def _dates(self, name: str, text: pa.Array, where: Where) -> np.ndarray:
        found, both = self._found[name], dates.readings(text)
        doubtful = both[0].view(np.int64) != both[1].view(np.int64)
        if found["day_first"] is None and doubtful.any():
            found["day_first"] = self._find_order(name, both)
            if found["day_first"] is None:
                row = int(doubtful.argmax())
                raise ValueError(
                    f"{where(row)}: {text[row].as_py()!r} in column {name!r} may have the day or "
                    "the month first, and no other cell tells which. Say so with `day_first=True` "
                    "or `day_first=False` (--day-first or --month-first)."
                )
        moments, others = both if found["day_first"] else both[::-1]
        stray = np.isnat(moments) & text.is_valid().to_numpy(zero_copy_only=False)
        for row in np.flatnonzero(stray & ~typed.matches(text, "^NaT$") if stray.any() else [])[:1]:
            fix = self._selection.remedies(name)
            if not np.isnat(others[row]):
                first = "day" if found["day_first"] else "month"
                fix = f"The {first} is taken to come first; set that with `day_first`."
            elif name not in self._selection.forced:
                self._check_still(name, text, _first_of_many(text, _are_dates), where)
            raise ValueError(
                f"{where(int(row))}: column {name!r} holds dates, but has "
                f"{text[row].as_py()!r:.60}. {fix}"
            )
        return moments

    def _find_order(self, name: str, both: tuple[np.ndarray, np.ndarray]) -> bool | None:
        """Whether the day comes first, by these cells or else by the whole of the data."""
        if (order := dates.order(*both)) is None:
            for text in self._selection.text_ahead(name):
                trimmed = pc.utf8_trim_whitespace(pa.array(text, pa.string()))
                if (order := dates.order(*dates.readings(trimmed))) is not None:
                    break
        return order

    def _numbers_as_dates(self, name: str, numbers: np.ndarray, where: Where) -> np.ndarray:
        moments, bad = dates.from_numbers(numbers)
        for row in np.flatnonzero(bad)[:1].tolist():
            raise ValueError(
                f"{where(row)}: column {name!r} holds dates, but has {numbers[row]}. A date that "
                "is a number must be seconds since 1970, or digits such as 20240301."
            )
        return moments

    def _grid(self, name: str, column: np.ndarray, where: Where) -> blocks.Column:
        """An array with several cells in each row, of anything but numbers."""
        if column[0].size > 1 and not (self._selection.is_named(name) or name in self._found):
            return blocks.Unusable("lists of text")
        flat = self.convert({name: column.ravel()}, lambda i: where(i // column[0].size))[name]
        return flat.reshape(column.shape) if isinstance(flat, np.ndarray) else flat

    def _vectors(self, name: str, array: pa.Array, where: Where) -> blocks.Column:
        lengths = pc.list_value_length(array).fill_null(0).to_numpy()
        present = lengths > 0
        if not present.any():
            return None
        width, ends, flat = lengths[present][0], np.cumsum(lengths), typed.plain(array.flatten())
        if typed.is_text(flat.type) and not self._selection.is_named(name):
            return blocks.Unusable("text")
        values = self.convert({name: flat}, lambda i: where(int(ends.searchsorted(i, "right"))))
        if not isinstance(column := values[name], np.ndarray):
            return column
        for row in np.flatnonzero(present & (lengths != width))[:1]:
            raise ValueError(
                f"{where(int(row))}: column {name!r} has {lengths[row]} values, after rows of "
                f"{width}. A vector must keep its length; leave this one out with `exclude` "
                "(--exclude)."
            )
        column = column.reshape(present.sum(), -1)
        return blocks.scatter(column[:, 0] if column.shape[1] == 1 else column, present)

    def _notice(self, message: str) -> None:
        self._selection.options.notice(message)


def _sample(cleaned: pa.Array) -> list[str]:
    present = cleaned.drop_null()
    evenly = np.linspace(0, len(present) - 1, min(len(present), _SAMPLE_CELLS), dtype=int)
    return list(present.take(evenly).to_pylist())


def _why_not_numbers(sample: list[str]) -> str | None:
    """What cells hold, unless half of them or more are numbers with one unit at most."""
    different = set(filter(cells.is_value, set(sample)))
    values = [cell for cell in sample if cell in different]
    if 2 * len(values) < len(sample):
        return "text"
    units = [(unit, cell) for cell in values if (unit := cells.unit_of(cell))]
    if 2 * len(units) > len(values) and len(spellings := list(dict(units).values())) > 1:
        return f"text, or numbers in several units, such as {spellings[0]!r} and {spellings[1]!r}"
    return None


def _are_numbers(text: pa.Array) -> np.ndarray:
    found = typed.matches(text, "^[0-9]+$").copy()
    found[~found] = list(map(cells.is_value, text.filter(pa.array(~found)).to_pylist()))
    return found


def _are_dates(text: pa.Array) -> np.ndarray:
    day_first, month_first = dates.readings(text)
    return ~(np.isnat(day_first) & np.isnat(month_first))


def _first_of_many(cleaned: pa.Array, fit: Any) -> int | None:
    """The first row that does not `fit`, if such rows are too many to be slips or a placeholder.

    They are if there are several, and they make a tenth of the distinct values.
    """
    distinct = cleaned.drop_null().unique()
    misfits = distinct.filter(pa.array(~fit(distinct)))
    rows = np.flatnonzero(pc.is_in(cleaned, misfits).to_numpy(zero_copy_only=False))
    return int(rows[0]) if len(rows) > 1 and 10 * len(misfits) >= len(distinct) else None
