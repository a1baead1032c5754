"""Reads a sheet of a workbook. Its header, notes and totals are found as in a text table."""

import dataclasses
import datetime
import io
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import python_calamine as calamine

from tfops import schema
from tfops.data import blocks, grids, headers, paths, sheet_formats
from tfops.data.options import Options, Selection, nearest
from tfops.data.splitting import Row

# What calamine gives for each cell, with None for an empty one.
_Cells = list[list[object]]


def read(path: paths.File, selection: Selection) -> Iterator[blocks.Block]:
    """One row for each row of data in the chosen sheet, or else in the largest."""
    options, source = selection.options, str(path)
    cells, merged = _cells(path, options)
    texts = [[_show(cell) for cell in row] for row in cells]
    if not any(cell.strip() for row in texts for cell in row):
        return
    first = options.header_line or 1
    sample = texts[first - 1 :][: headers.SAMPLE_LINES]
    rows = [Row(row, line, line) for line, row in enumerate(sample, first)]
    header = headers.find({",": rows}, source, dataclasses.replace(options, separator=","))
    # Titles and notes span columns too, so they are judged before a cell is copied across.
    for (top, left), (bottom, right) in merged:
        for row in cells[top : bottom + 1]:
            row[left : right + 1] = row[left : left + 1] * len(row[left : right + 1])
    cells, texts = cells[header.last_line :], texts[header.last_line :]
    if not cells:
        return
    shown = [pa.array([c or None for c in each], pa.string()) for each in zip(*texts, strict=True)]
    blank = grids.blank_rows(shown).tolist()
    first = header.last_line + 1
    grid = grids.Grid(shown, lambda row: f"{source}, line {first + row}", True, blank, blank, {})
    trimmer = grids.Trimmer(source, header, options, again=())
    kept = trimmer.data_rows(grid)
    columns = {
        name: _column([cells[row][position] for row in kept])
        for position, name in selection.choose(header.names, source).items()
    }
    yield trimmer.block(grid, kept, columns)


def _cells(path: paths.File, options: Options) -> tuple[_Cells, list[sheet_formats.Range]]:
    """A sheet from A1 on, with a merged cell's value in each of its rows, and the merged cells."""
    with path.open() as stream:
        stored = stream.read()
    try:
        with calamine.CalamineWorkbook.from_filelike(io.BytesIO(stored)) as book:
            name = _choose(book, path, options)
            is_ods = sheet_formats.is_ods(stored)
            sheet = book.get_sheet_by_name(name, load_merged_cells=not is_ods)
    except calamine.CalamineError as error:
        raise ValueError(f"{path} is cut off, encrypted or not a workbook: {error}.") from error
    cells: _Cells = sheet.to_python(False, preserve_errors=True, empty_as_none=True)  # type: ignore[assignment]
    _clear_errors(cells, path, options)
    percentages, merged = sheet_formats.read(stored, sheet)
    for row, column in percentages:
        if isinstance(share := cells[row][column], int | float):
            cells[row][column] = schema.Percent(share)
    for (top, left), (bottom, _) in merged:
        for each in cells[top + 1 : bottom + 1]:
            each[left : left + 1] = cells[top][left : left + 1]
    return cells, merged


def _choose(book: calamine.CalamineWorkbook, path: paths.File, options: Options) -> str:
    def size(name: str) -> int:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        return sheet.height * sheet.width

    if (name := options.sheet) is not None:
        if name not in book.sheet_names:
            raise ValueError(f"{path} has no sheet {name!r}. {nearest(name, book.sheet_names)}")
        return name
    visible = calamine.SheetVisibleEnum.Visible
    shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
    name = max(shown, key=size) if len(shown) > 1 else (shown or book.sheet_names)[0]
    if others := [repr(other) for other in book.sheet_names if other != name]:
        options.notice(
            f"Read sheet {name!r} of {path}, the largest, and not {', '.join(others)}. "
            "Choose another with `sheet` (--sheet)."
        )
    return name


def _clear_errors(cells: _Cells, path: paths.File, options: Options) -> None:
    errors = []
    for line, row in enumerate(cells, 1):
        if calamine.CellError in map(type, row):
            for column, cell in enumerate(row):
                if isinstance(cell, calamine.CellError):
                    errors.append(f"{cell.value} in line {line}, column {column + 1}")
                    row[column] = None
    if errors:
        options.notice(
            f"Read the cells of {path} that show an error as missing: {len(errors):,}. "
            f"The first is {errors[0]}."
        )


def _show(cell: object) -> str:
    if type(cell) is float and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell)


def _column(cells: Sequence[object]) -> pa.Array | np.ndarray:
    """Cells of one type as an Arrow array, and any others as Python objects."""
    values = list(map(_value, cells))
    types = set(map(type, values)) - {type(None)}
    if types <= {str} or types == {int}:
        return pa.array(values)
    if types <= {int, float}:
        return pa.array([value and float(value) for value in values], pa.float64())  # type: ignore[arg-type]
    return np.array(values, object)


def _value(cell: object) -> object:
    if isinstance(cell, datetime.timedelta):
        cell = cell.total_seconds()
    # A workbook stores every number as a float, and midnight as a date.
    if type(cell) is float and cell.is_integer() and abs(cell) < 2**63:
        return int(cell)
    if type(cell) is datetime.date:
        return datetime.datetime.combine(cell, datetime.time())
    return None if cell == "" else cell
