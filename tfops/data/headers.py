"""Finds a text table's separator and its row of column names, below any titles."""

import collections
import csv
import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfops.data import cells
from tfops.data.options import MAX_COLUMNS, Options

# On a tie the earlier wins: commas also stand inside numbers and titles.
_SEPARATORS = "\t;,|"
_SAMPLE_ROWS = 100


class Row(NamedTuple):
    """A row's cells, and the first and last line that it stands on."""

    cells: list[str]
    line: int
    last_line: int


@dataclasses.dataclass(frozen=True)
class Header:
    """How a table is laid out. Its data starts after `last_line`."""

    separator: str
    names: list[str]
    line: int
    last_line: int
    has_title: bool = False


def rows(text: str, separator: str, first_line: int = 1) -> Iterator[Row]:
    """The rows that are not blank."""
    # The limit is global, and too small for a long text cell.
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
    lines = (line[0] for line in re.finditer(".*\n", text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = first_line
    for row in reader:
        if any(map(str.strip, row)):
            yield Row(row, line, first_line + reader.line_num - 1)
        line = first_line + reader.line_num


def find(text: str, source: str, options: Options) -> Header:
    """The layout of the table that starts with `text`."""
    start = options.header_line or 1
    text = "".join(text.split("\n", start - 1)[start - 1 :])
    samples = {
        separator: list(itertools.islice(rows(text, separator, start), _SAMPLE_ROWS))
        for separator in options.separator or _SEPARATORS
    }
    shapes = {separator: _usual_width(sample) for separator, sample in samples.items()}
    likeliest = sorted(samples, key=lambda separator: -shapes[separator][1])
    if not samples[likeliest[0]]:
        raise ValueError(f"{source} has no rows of data.")
    if (width := shapes[likeliest[0]][0]) > MAX_COLUMNS:
        raise ValueError(f"{source} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")

    candidates = [each for each in likeliest if 2 * shapes[each][1] >= shapes[likeliest[0]][1] > 0]
    # A single column has no separator, but may have decimal commas.
    candidates += [each for each in samples if all(len(r.cells) == 1 for r in samples[each])][:1]
    for separator in candidates:
        sample, width = samples[separator], shapes[separator][0]
        if options.header_line == 0:
            return Header(separator, [f"column_{i + 1}" for i in range(width)], 0, 0)
        row = sample[0] if options.header_line else _names_row(sample, width, options)
        if row is None or (len(row.cells) == 1 and _has_separator(row, width, options)):
            continue
        names = [name.strip() for name in row.cells]
        if any("\0" in name for name in names):
            raise UnicodeError("No column's name has a NUL.")
        if len(names) == 1 and not options.separator:
            _check_one_column(row, sample, source)
        return Header(separator, names, row.line, row.last_line, row is not sample[0])
    raise ValueError(
        f"{source} has no row of column names that fits the rows below it. Give its line with "
        "`header_line` (--header-line), or 0 if there is none, and check `separator` (--separator)."
    )


def _check_one_column(header: Row, sample: Sequence[Row], source: str) -> None:
    """Refuses what may be several columns between spaces, since "1 200 300" is a number too."""
    parts = len(header.cells[0].split())
    below = [row.cells[0].strip() for row in sample if row.line > header.line]
    alike = [
        cell
        for cell in below
        if len(cell.split()) == parts and any(map(cells.is_value, cell.split()))
    ]
    has_a_unit = len(units := set(map(cells.unit_of, alike))) == 1 and "" not in units
    if parts > 1 and 2 * len(alike) >= len(below) > 0 and not has_a_unit:
        raise ValueError(
            f"{source}, line {header.line}: {header.cells[0]!r:.60} may name one column, or "
            f"{parts} with spaces between them. Give the `separator`: --separator ' ' for "
            f"{parts} columns, or --separator ';' for one."
        )


def _has_separator(row: Row, width: int, options: Options) -> bool:
    """Whether a lone name shows that the table was split at the wrong character."""
    return width > 1 or (not options.separator and any(s in row.cells[0] for s in _SEPARATORS))


def _usual_width(sample: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of cells above 1, and how many rows have it."""
    widths = collections.Counter(len(row.cells) for row in sample if len(row.cells) > 1)
    return (widths.most_common(1) or [(1, 0)])[0]


def _names_row(sample: Sequence[Row], width: int, options: Options) -> Row | None:
    """The row with the most words among those above the first row of numbers."""
    missing = {*cells.MISSING, *(word.lower() for word in options.missing)}
    kinds = [
        ["" if cell.lower() in missing else "value" if cells.is_value(cell) else "word"
         for cell in map(str.strip, row.cells[:width])]
        for row in sample
    ]  # fmt: skip
    by_column = itertools.zip_longest(*kinds[len(kinds) // 2 :], fillvalue="")
    numeric = [i for i, c in enumerate(by_column) if c.count("value") >= max(c.count("word"), 1)]

    best, best_score, gaps = None, None, 0
    for index, (row, kind) in enumerate(zip(sample, kinds, strict=True)):
        gaps += index > 0 and row.line > sample[index - 1].last_line + 1
        covers = len(row.cells) > max(numeric, default=0)
        found = {kind[i] for i in numeric} if covers else set()
        if "value" in found and "word" not in found:
            break
        is_remark = row.cells[0].startswith("#")
        # A title or a remark may have as many words, but stands apart. With no numbers in
        # sight, a row of text is no likelier for that.
        score = (kind.count("word"), any(kind[1:]), not is_remark, gaps if numeric else 0)
        if not numeric:
            score = (sum(bool(cell.strip()) for cell in row.cells[:width]), *score[1:])
        if covers and (best_score is None or score > best_score):
            best, best_score = row, score
    return best
