"""Finds what calamine does not tell of a sheet: its percentages, and the merged cells of ODS.

No library reads the formats of XLSB, so its percentages stay fractions.
"""

import io
import itertools
import re
import zipfile
from xml.etree import ElementTree

import python_calamine as calamine

# A row and a column, from 0.
Place = tuple[int, int]
# A first and a last place.
Range = tuple[Place, Place]
# The cells that show a percentage, and the merged cells.
Formats = tuple[list[Place], list[Range]]

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"
# Formats 9 and 10 are built in.
_PERCENT_STYLE = re.compile(rb'numFmtId="(9|10)"|formatCode="[^"]*%')
# In a number format, a sign in quotes or after a backslash is shown without scaling the number.
_LITERAL = re.compile(r'"[^"]*"|\\.')


def read(stored: bytes, sheet: calamine.CalamineSheet) -> Formats:
    if is_ods(stored):
        return _of_ods(_member(stored, "content.xml").read_bytes(), sheet.name)
    if not stored.startswith(b"PK"):
        return _percentages_of_xls(stored, sheet.name), sheet.merged_cell_ranges
    styles = _member(stored, "xl/styles.xml")
    # openpyxl is slow, so it reads only a workbook with such a style.
    if styles.exists() and _PERCENT_STYLE.search(styles.read_bytes()):
        return _percentages_of_xlsx(stored, sheet.name), sheet.merged_cell_ranges
    return [], sheet.merged_cell_ranges


def is_ods(stored: bytes) -> bool:
    return stored.startswith(b"PK") and _member(stored, "content.xml").exists()


def _member(stored: bytes, name: str) -> zipfile.Path:
    return zipfile.Path(io.BytesIO(stored), name)


def _percentages_of_xlsx(stored: bytes, name: str) -> list[Place]:
    import openpyxl

    sheet = openpyxl.load_workbook(io.BytesIO(stored), read_only=True, data_only=True)[name]
    sheet.reset_dimensions()  # Some programs store a wrong size.
    return [
        (cell.row - 1, cell.column - 1)
        for row in sheet.iter_rows()
        for cell in row
        if cell.value is not None and _scales_by_100(cell.number_format)
    ]


def _percentages_of_xls(stored: bytes, name: str) -> list[Place]:
    import xlrd

    log = io.StringIO()
    book = xlrd.open_workbook(
        file_contents=stored, formatting_info=True, on_demand=True, logfile=log
    )
    formats = [book.format_map[style.format_key].format_str or "" for style in book.xf_list]
    is_percent = list(map(_scales_by_100, formats))
    sheet = book.sheet_by_name(name)
    places = itertools.product(range(sheet.nrows), range(sheet.ncols))
    return [p for p in places if sheet.cell_value(*p) != "" and is_percent[sheet.cell_xf_index(*p)]]


def _scales_by_100(number_format: str) -> bool:
    return "%" in _LITERAL.sub("", number_format)


def _of_ods(content: bytes, name: str) -> Formats:
    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_TABLE}number-{what}", 1))

    percentages, merged = [], []
    tables = ElementTree.fromstring(content).iter(f"{_TABLE}table")
    table = next(each for each in tables if each.get(f"{_TABLE}name") == name)
    top = 0
    for row in table.iter(f"{_TABLE}table-row"):
        rows = range(top, top + count(row, "rows-repeated"))
        left = 0
        for cell in row:
            columns = range(left, left + count(cell, "columns-repeated"))
            if cell.get(_VALUE_TYPE) == "percentage":
                percentages += [(down, across) for down in rows for across in columns]
            if (height := count(cell, "rows-spanned")) > 1:
                right = left + count(cell, "columns-spanned") - 1
                merged.append(((top, left), (top + height - 1, right)))
            left = columns.stop
        top = rows.stop
    return percentages, merged
