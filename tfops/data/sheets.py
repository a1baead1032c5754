"""Reads a sheet of a workbook as the text table that it shows, so that the same rules hold."""

import contextlib
import csv
import dataclasses
import datetime
import io
from collections.abc import Iterator
from typing import Any

import python_calamine as calamine

from tfops.data import blocks, delimited, paths
from tfops.data.options import Options, Selection, nearest


@dataclasses.dataclass(frozen=True)
class _Text(paths.File):
    content: bytes = b""

    @contextlib.contextmanager
    def open(self, judge: Any = None) -> Iterator[Any]:
        yield io.BytesIO(self.content)


def read(path: paths.File, selection: Selection) -> Iterator[blocks.Block]:
    """One row for each row of the chosen sheet, or else of the largest."""
    options, text = selection.options, io.StringIO()
    with path.open() as stream:
        stored = io.BytesIO(stream.read())
    try:
        with calamine.CalamineWorkbook.from_filelike(stored) as book:
            rows = _rows(book, path, options)
    except calamine.CalamineError as error:
        raise ValueError(f"{path} is cut off, encrypted or not a workbook: {error}.") from error
    decimal = options.decimal or "."
    csv.writer(text, lineterminator="\n").writerows([_show(c, decimal) for c in r] for r in rows)
    table = _Text(path.path, path.member, content=text.getvalue().encode())
    return delimited.read(
        table, selection, dataclasses.replace(options, separator=",", encoding="utf-8")
    )


def _rows(book: calamine.CalamineWorkbook, path: paths.File, options: Options) -> list[Any]:
    if (name := options.sheet) is None:
        visible = calamine.SheetVisibleEnum.Visible
        shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
        if len(shown) > 1:
            shown.sort(key=lambda n: -(sheet := book.get_sheet_by_name(n)).height * sheet.width)
        name = (shown or book.sheet_names)[0]
        if others := [repr(other) for other in book.sheet_names if other != name]:
            options.notice(
                f"Read sheet {name!r} of {path}, the largest, and not {', '.join(others)}. "
                "Choose another with `sheet` (--sheet)."
            )
    elif name not in book.sheet_names:
        raise ValueError(f"{path} has no sheet {name!r}. {nearest(name, book.sheet_names)}")
    return book.get_sheet_by_name(name).to_python(skip_empty_area=False)


def _show(cell: object, decimal: str) -> object:
    if isinstance(cell, datetime.timedelta):
        cell = cell.total_seconds()
    if not isinstance(cell, float):
        return cell
    if cell.is_integer() and abs(cell) < 2**63:
        return int(cell)
    # With three decimals, the mark could pass for one between thousands.
    whole, mark, fraction = repr(cell).partition(".")
    return whole + decimal * len(mark) + fraction + "0" * (len(fraction) == 3)
