"""Splits the lines of a text table into cells, with pyarrow.

pyarrow lets any quote at the start of a cell open it, and so one stray quote would swallow the
rows below. `requote` first rewrites such cells as a program would have written them.
"""

import codecs
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv


class Row(NamedTuple):
    """A row's cells, and the first and last line that it stands on."""

    cells: list[str]
    line: int
    last_line: int


def columns(
    content: bytes, separator: str, width: int, types: Mapping[int, str], gaps: Sequence[str]
) -> list[pa.Array] | None:
    """The cells by column, or None unless every row has `width` cells that fit their `types`.

    A column with no type is text. An empty cell is null, and so is one of `gaps` among numbers.
    An empty line is a row of nulls.
    """
    names = [str(position) for position in range(width)]
    if content.startswith(codecs.BOM_UTF8):
        content = codecs.BOM_UTF8 + content  # pyarrow drops one, but this one is a cell's.
    # pyarrow goes over a piece once for each column, so the piece should fit the cache.
    piece = max(1 << 19, width << 12)
    layout = csv.ParseOptions(delimiter=separator, ignore_empty_lines=False)
    layout.newlines_in_values = b'"' in content
    try:
        table = csv.read_csv(
            pa.BufferReader(content),
            csv.ReadOptions(use_threads=False, block_size=piece, column_names=names),
            layout,
            csv.ConvertOptions(
                column_types={name: types.get(i, "string") for i, name in enumerate(names)},
                null_values=["", *gaps] if types else [""],
                strings_can_be_null=not types,
            ),
        )
    except pa.ArrowInvalid:
        return None
    found = [column.combine_chunks() for column in table.columns]
    if not types:
        return found
    return [c if i in types else pc.if_else(pc.equal(c, ""), None, c) for i, c in enumerate(found)]


def rows(content: bytes, separator: str, line: int = 1) -> list[Row]:
    """The cells of well-quoted rows, which may have any lengths, as pyarrow's may not.

    Python's `csv` would refuse a long cell, unless its limit were raised for the whole process.
    """
    ends = re.escape(separator) + r"\n"
    cell_and_end = re.compile(rf'(?:"((?:[^"]++|"")*+)"|([^{ends}]*+))([{ends}])')
    found = []
    cells = []
    for quoted, unquoted, end in cell_and_end.findall(content.decode()):
        cells.append(unquoted or quoted.replace('""', '"'))
        if end == "\n":
            found.append(Row(cells, line, line + "".join(cells).count("\n")))
            cells = []
            line = found[-1].last_line + 1
    return found


def is_well_quoted(content: bytes, separator: str) -> bool:
    """Whether `requote` would surely leave these lines as they are. This takes a quick pass."""
    if separator == " ":
        return False
    if b'"' not in content:
        return True
    ends = rf"\x{ord(separator):02x}\n"
    quoted = r'"(?:[^"\t]|"")*"' if separator == "\t" else r'"(?:[^"]|"")*"'
    unquoted = rf' *(?:[^" {ends}][^{ends}]*)?'
    pattern = rf"\A(?:(?:{quoted}|{unquoted})[{ends}])*\z"
    return bool(pc.match_substring_regex(pa.array([content], pa.binary()), pattern)[0].as_py())


def requote(content: bytes, separator: str, width: int, close: bool = False) -> tuple[bytes, bytes]:
    """The rows with their quotes in order, and the rest: a last row whose quote is still open.

    A quote opens a cell only if another closes that cell at its end. Any other quote is text.
    Spaces around a quoted cell are dropped, and so are repeats of a space that parts cells.
    With `close`, a quote that is still open at the end is text as well.
    """
    ends = rb"\x%02x\n" % ord(separator)
    padding = b"" if separator == " " else b" *+"
    opening = rb'(?<![^%b])(?: ++| *+(?="))' if separator == " " else rb'(?<![^%b]) *+(?=")'
    next_opening = re.compile(opening % ends).search
    quoted_cell = re.compile(rb'("(?:[^"]++|"")*+(?:"|\Z))%b(?![^%b])' % (padding, ends)).match
    plain_cell = re.compile(rb"[^%b]*" % ends).match
    done = bytearray()
    position = row_start = done_rows = 0
    while found := next_opening(content, position):
        done += content[position : found.start()]
        if (line_end := content.rfind(b"\n", position, found.start())) >= 0:
            row_start = line_end + 1
            done_rows = len(done) - (found.start() - line_end - 1)
        cell = quoted_cell(content, found.end())
        if cell and close and cell.end() == len(content):
            cell = None
        if cell and not (separator == "\t" and _joins_whole_lines(content, cell, width)):
            if cell.end() == len(content):
                return bytes(done[:done_rows]), content[row_start:]
            done += cell[1]
        else:
            cell = plain_cell(content, found.end())
            assert cell
            done += b'"' + cell[0].replace(b'"', b'""') + b'"'
        position = cell.end()
    return bytes(done + content[position:]), b""


def _joins_whole_lines(content: bytes, cell: re.Match[bytes], width: int) -> bool:
    """Whether a quoted cell has tabs, though each line that it touches is a row without it."""
    if b"\t" not in cell[0]:
        return False
    start = content.rfind(b"\n", 0, cell.start()) + 1
    end = content.find(b"\n", cell.end() - 1)
    return all(line.count(b"\t") == width - 1 for line in content[start:end].split(b"\n") if line)
