"""Finds a table's separator and its row of column names, below any titles."""

import bisect
import collections
import functools
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tfops import schema
from tfops.data import splitting
from tfops.data.options import Options, check_width
from tfops.data.splitting import Row

# On a tie the earlier wins: commas also stand inside numbers and titles.
_SEPARATORS = "\t;,|"
SAMPLE_LINES = 200
_SAMPLE_ROWS = 100
_TITLE_BYTES = 1 << 15
_SAMPLE_CELLS = 10_000
_YEAR = re.compile(r"(1[89]|2[01])\d\d")
_GIVE_THE_LINE = "Give its line with `header_line` (--header-line), or 0 if there is none"


class Header(NamedTuple):
    """How a table is laid out. Its data starts after `last_line`."""

    separator: str
    names: list[str]
    last_line: int


def of_text(content: bytes, source: str, options: Options) -> Header:
    """The layout of the text table that starts with `content`."""
    first = options.header_line or 1
    lines = content.split(b"\n", first + SAMPLE_LINES)[first - 1 : -1]
    # A wide table's rows are slow to split, so it gives only enough to outnumber its titles.
    short = bisect.bisect(list(itertools.accumulate(map(len, lines))), _TITLE_BYTES)
    lines = lines[: 2 * short + 12]
    sample = b"".join(line + b"\n" for line in lines)
    samples = {}
    for separator in options.separator or _SEPARATORS:
        counts = collections.Counter(line.count(separator.encode()) for line in lines if line)
        width = 1 + max(counts, key=counts.__getitem__, default=0)
        check_width(width, source)
        whole_rows = sample
        if not splitting.is_well_quoted(sample, separator):
            whole_rows, cut_off = splitting.requote(sample, separator, width)
            if cut_off:  # The sample ends inside a quoted cell.
                whole_rows += splitting.requote(cut_off + b'"\n', separator, width)[0]
        samples[separator] = splitting.rows(whole_rows, separator, first)
    return find(samples, source, options)


def find(by_separator: Mapping[str, Sequence[Row]], source: str, options: Options) -> Header:
    """A table's layout, from its first rows as each separator would split them."""
    samples = {
        separator: [row for row in rows if any(map(str.strip, row.cells))][:_SAMPLE_ROWS]
        for separator, rows in by_separator.items()
    }
    if not any(samples.values()):
        raise ValueError(f"{source} has no rows of data.")
    for separator, width in _likely_separators(samples):
        sample = samples[separator]
        check_width(width, source)
        if options.header_line == 0:
            return Header(separator, [f"column_{i + 1}" for i in range(width)], 0)
        row = sample[0] if options.header_line else _names_row(sample, width, source, options)
        if row is None or (len(row.cells) == 1 and _has_separator(row, width, options)):
            continue
        names = [name.strip() for name in row.cells]
        if any("\0" in name for name in names):
            raise UnicodeError("No column's name has a NUL.")
        if len(names) == 1 and not options.separator:
            _check_one_column(row, sample, source)
        if row is not sample[0]:
            options.notice(f"Took line {row.line} of {source} for the column names.")
        return Header(separator, names, row.last_line)
    raise ValueError(
        f"{source} has no row of column names that fits the rows below it. {_GIVE_THE_LINE}, "
        "and check `separator` (--separator)."
    )


def _likely_separators(samples: Mapping[str, Sequence[Row]]) -> list[tuple[str, int]]:
    """Each with its usual number of cells, in order of how many rows have that number."""
    splits, unsplit = [], []
    for separator, sample in samples.items():
        widths = collections.Counter(len(row.cells) for row in sample if len(row.cells) > 1)
        splits += [(separator, width, rows) for width, rows in widths.most_common(1)]
        if sample and not widths:
            unsplit.append((separator, 1))
    splits.sort(key=lambda split: -split[2])
    likely = [(separator, width) for separator, width, rows in splits if 2 * rows >= splits[0][2]]
    # A single column has no separator, but may have decimal commas.
    return likely + unsplit[:1]


def _check_one_column(header: Row, sample: Sequence[Row], source: str) -> None:
    """Refuses what may be several columns between spaces, since "1 200 300" is a number too."""
    parts = len(header.cells[0].split())
    below = [row.cells[0].strip() for row in sample if row.line > header.line]
    as_long = [cell for cell in below if len(cell.split()) == parts]
    alike = [cell for cell in as_long if any(map(schema.is_number, cell.split()))]
    units = set(map(schema.unit_of, alike))
    has_a_unit = len(units) == 1 and "" not in units
    if parts > 1 and 2 * len(alike) >= len(below) > 0 and not has_a_unit:
        raise ValueError(
            f"{source}, line {header.line}: {header.cells[0]!r:.60} may name one column, or "
            f"{parts} with spaces between them. Give the `separator`: --separator ' ' for "
            f"{parts} columns, or --separator ';' for one."
        )


def _has_separator(row: Row, width: int, options: Options) -> bool:
    """Whether a lone name shows that the table was split at the wrong character."""
    return width > 1 or (not options.separator and any(s in row.cells[0] for s in _SEPARATORS))


def _names_row(sample: Sequence[Row], width: int, source: str, options: Options) -> Row | None:
    """The row with the most words among those above the first row of numbers."""
    missing = {*schema.USUAL_MARKS, *(str(word).lower() for word in options.missing)}

    @functools.cache
    def kind_of(cell: str) -> str:
        if cell.lower() in missing:
            return ""
        is_number = cell.replace(".", "", 1).isdecimal() or schema.is_number(cell)
        return "number" if is_number else "word"

    def kinds_of(row: Row) -> list[str]:
        return [kind_of(cell.strip()) for cell in row.cells[:width]]

    # The second half of the sample is surely data. Of a wide table, fewer rows must do.
    data = sample[len(sample) // 2 :][: 10 + _SAMPLE_CELLS // width]
    by_column = itertools.zip_longest(*map(kinds_of, data), fillvalue="")
    numeric = [i for i, c in enumerate(by_column) if c.count("number") >= max(c.count("word"), 1)]

    scores, gaps = {}, 0
    for index, row in enumerate(sample):
        kind = kinds_of(row)
        if index and row.line > sample[index - 1].last_line + 1:
            gaps += 1
        if len(row.cells) <= max(numeric, default=0):
            continue
        above_numbers = {kind[i] for i in numeric}
        if "number" in above_numbers and "word" not in above_numbers:
            if _names_years(row, sample[index + 1 :], numeric):
                return row
            break
        is_remark = row.cells[0].startswith("#")
        # A title or a remark may have as many words, but stands apart. With no numbers in
        # sight, a row of text is no likelier for that.
        if numeric:
            scores[index] = (kind.count("word"), any(kind[1:]), not is_remark, gaps)
        else:
            filled = sum(bool(cell.strip()) for cell in row.cells[:width])
            scores[index] = (filled, any(kind[1:]), not is_remark, 0)
    if not scores:
        return None
    best = max(scores, key=scores.__getitem__)
    names = kinds_of(sample[best])
    if not any(names[i] == "word" for i in numeric):
        _check_names_do_not_recur(sample[best], sample[best + 1 :], source)
    return sample[best]


def _names_years(row: Row, below: Sequence[Row], numeric: Sequence[int]) -> bool:
    """Whether a row such as `Country,1990,1991` has years in order, and the rows below do not."""

    def numbers(row: Row) -> list[str]:
        return [cell.strip() for i in numeric for cell in row.cells[i : i + 1] if cell.strip()]

    years = numbers(row)
    if not all(map(_YEAR.fullmatch, years)) or sorted(set(years)) not in (years, years[::-1]):
        return False
    data = [number for each in below for number in numbers(each)]
    if len(years) == 1:
        # One number may look like a year by chance, so none below it may be of a like size.
        return bool(data) and not any(re.fullmatch(r"\d{3,4}", number) for number in data)
    return 2 * sum(bool(_YEAR.fullmatch(number)) for number in data) < len(data)


def _check_names_do_not_recur(header: Row, below: Sequence[Row], source: str) -> None:
    """Refuses a first row of words that looks like the rows below it."""

    def shape(cell: str) -> str:
        return re.sub(r"\d", "0", cell.strip())  # One date or code is like another.

    repeats = {
        name: sum(shape(cell) == shape(name) for row in below for cell in row.cells[i : i + 1])
        for i, name in enumerate(header.cells)
        if name.strip()
    }
    recurring = [name for name, count in repeats.items() if count]
    if recurring and (2 * len(recurring) >= len(repeats) or max(repeats.values()) > 1):
        raise ValueError(
            f"{source} seems to have no row of column names: {recurring[0]!r:.60} in line "
            f"{header.line} recurs in the cells below it. {_GIVE_THE_LINE}."
        )
