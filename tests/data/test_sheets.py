"""Workbooks, and the rows of totals that spreadsheets have in any format."""

import datetime
import zipfile

import openpyxl
import pytest
import xlwt

from tfops import data
from tfops.data import blocks, sources
from tfops.data.options import Options

ROWS = "who,n,x\na,1,0.5\nb,2,1.5\nc,9,2.25\n"
CLEAN = {"n": [1, 2, 9], "x": [0.5, 1.5, 2.25]}


@pytest.fixture
def read(tmp_path):
    """Reads text as a CSV file, or a dict of sheets as a workbook."""

    def read(content, **options):
        if isinstance(content, str):
            (path := tmp_path / "a.csv").write_text(content)
        else:
            book = openpyxl.Workbook(write_only=True)
            for name, rows in content.items():
                list(map(book.create_sheet(name).append, rows))
            book.save(path := tmp_path / "a.xlsx")
        notices = []
        (batch,) = data.read(path, 10**6, notice=notices.append, **options)
        return {name: column.tolist() for name, column in batch.items()}, " ".join(notices)

    return read


def test_a_sheet_is_read_as_the_table_that_it_shows(read):
    noon = datetime.datetime(2024, 3, 1, 12)
    rows = [["Homes"], [], ["zip", "n", "x", "sold", "ok"], ["01234", 1, 1.234, noon, True]]
    rows += [[90210, None, 1e-7, noon.date(), False], ["Total", 1, 1.2340001]]
    columns, notices = read({"Homes": rows}, kinds="all")
    assert columns == {
        "zip": ["01234", "90210"],
        "n": [1, None],
        "x": [1.234, 1e-7],
        "sold": [noon, noon.replace(hour=0)],
        "ok": [1, 0],
    }
    assert "Took line 3" in notices and "line 6" in notices


def test_a_decimal_mark_is_for_text_and_never_changes_a_stored_number(read):
    sheets = {"S": [["x", "y"], [1.234, 1], ["2,5", 1]]}
    assert read(sheets, decimal=",")[0]["x"] == read(sheets)[0]["x"] == [1.234, 2.5]


def test_other_sheets_are_named_and_can_be_chosen(read):
    sheets = {"Blank": [], "Notes": [["By us"]], "Old": [["x"], [1]], "New": [["x"], [2]]}
    columns, notices = read(sheets)
    assert columns == {"x": [1]} and "'New'" in notices and "--sheet" in notices
    assert read(sheets, sheet="New") == ({"x": [2]}, "")
    with pytest.raises(ValueError, match="no sheet 'Nwe'. The nearest name is 'New'"):
        read(sheets, sheet="Nwe")


def test_a_file_that_is_no_workbook_is_named(read):
    with pytest.raises(ValueError, match="a.csv is cut off, encrypted or not a workbook"):
        read(ROWS, format="xlsx")


@pytest.mark.parametrize(
    "end",
    [
        "Total,12,4.25\nAverage,4,1.42\n",
        "Average,4,1.4\nSum:,12,\n",
        "Mean,4,1.416667\n",
        "Total sales,12,4.25\n",
        "TOTAL,12,4.25\n\nMin,1,0.5\nMax,9,2.25\nCount,3,3\n",
        "Summe,12,4.25\nMittelwert,4,1.42\n",
        ",Total,4.25\n",
        "Min,1,0.5\nMax,9,2.25\nTotal,12,4.25\n",
        "Total,12,1.42\n",
    ],
)
def test_summaries_below_a_table_are_skipped_with_a_notice(read, end):
    columns, notices = read(ROWS + end)
    assert columns == CLEAN and "totals or averages" in notices and "line 5" in notices


def test_subtotals_are_skipped_and_later_lines_keep_their_numbers(read):
    table = ROWS.replace("c,", "Subtotal,3,2\nc,")
    columns, notices = read(table + "Subtotal,9,2.25\nGrand total,12,4.25\n")
    assert columns == CLEAN and "subtotals" in notices
    with pytest.raises(ValueError, match="line 6: .*'oops'"):
        read(table + "d,oops,1\n")


@pytest.mark.parametrize(
    ("end", "is_named"),
    [
        ("Max,7,1\n", False),
        ("Average,7,1\n", True),
        ("Total Recall,7,1\n", True),
        ("Total,4,1.42\n", True),
        ("Total,13,4.25\n", True),
        ("Subtotal,7,1\nd,1,1\n", True),
        ("North total,7,1\nd,1,1\n", True),
    ],
)
def test_a_row_whose_label_may_be_a_name_is_kept(read, end, is_named):
    columns, notices = read(ROWS + end)
    assert columns["n"][3] == int(end.split(",")[1]) and ("line 5 as data" in notices) == is_named


@pytest.mark.parametrize("rows", range(1018, 1024))
def test_totals_are_found_wherever_a_block_ends(read, monkeypatch, rows):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 4096)
    monkeypatch.setattr("tfops.data.delimited._HEADER_BYTES", 16)
    columns, _ = read("s,n\n" + "a,1\n" * rows + f"Total,{rows}\nAverage,1\n")
    assert columns == {"n": [1] * rows}


@pytest.mark.parametrize("total", [3000, 2999])
def test_a_total_is_checked_against_every_block(read, monkeypatch, total):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 4096)
    monkeypatch.setattr("tfops.data.delimited._HEADER_BYTES", 16)
    group = "a,1\n" * 1500 + "Subtotal,1500\n"
    columns, _ = read("s,n\n" + group * 2 + f"Total,{total}\n" + ",\n" * 5000)
    assert columns["n"] == [1] * 3000 + ([] if total == 3000 else [total])


def test_a_company_called_total_is_data(read):
    assert read("firm,n\nShell,5\nBP,9\nTotal,4\n")[0] == {"n": [5, 9, 4]}
    assert read("firm,n\nShell,5\nTotal,4\nBP,9\nTotal,18\n")[0] == {"n": [5, 4, 9]}


def test_totals_may_have_units_and_decimal_commas(read):
    assert read("s;x\na;1.200,50 €\nb;2,25 €\nSumme;1.202,75 €\n")[0] == {"x": [1200.5, 2.25]}


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_every_row_keeps_totals_and_blank_rows_between_others(read, tmp_path, suffix):
    rows = [["s", "n"], ["a", 5], ["", ""], ["b", 9], ["Total", 14], [" ", ""]]
    content = "s,n\na,5\n,\n\nb,9\nTotal,14\n,\n" if suffix == "csv" else {"S": rows}
    columns, notices = read(content)
    assert columns == {"n": [5, 9]} and f"no cell filled in {tmp_path}/a.{suffix}: 2." in notices
    options = Options(every_row=True, notice=lambda message: None)
    (chunk,) = sources.chunks(sources.resolve(tmp_path / f"a.{suffix}", options), options)
    assert chunk.batch["n"].tolist() == [5, None, 9, 14]


def test_merged_cells_percentages_and_errors_in_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    for row in [["Title"], ["year", "rate", "x"], [2024, 0.25, 1], [None, 0.07, "#DIV/0!"]]:
        sheet.append(row)
    sheet.append([None, 0.12345, 1.125])
    sheet.merge_cells("A1:C1")
    sheet.merge_cells("A3:A5")
    for row in (3, 4, 5):
        sheet[f"B{row}"].number_format, sheet[f"C{row}"].number_format = "0%", '0"%"'
    book.save(tmp_path / "a.xlsx")
    notices = []
    (batch,) = data.read(tmp_path / "a.xlsx", notice=notices.append)
    assert batch["year"].tolist() == [2024] * 3
    assert batch["rate"].tolist() == [25, 7, 12.345]
    assert str(batch["x"].tolist()) == "[1.0, nan, 1.125]"
    assert any("#DIV/0! in line 4, column 3" in notice for notice in notices)
    (batch,) = data.read(tmp_path / "a.xlsx", text=["x"], notice=notices.append)
    assert batch["x"].tolist() == ["1", "", "1.125"]


def test_merged_cells_and_percentages_in_ods(tmp_path):
    def cell(kind, value, more=""):
        attributes = f'office:value-type="{kind}" office:value="{value}" {more}'
        return f"<table:table-cell {attributes}><text:p>{value}</text:p></table:table-cell>"

    rows = [
        cell("string", "year") + cell("string", "rate"),
        cell("float", 2024, 'table:number-rows-spanned="2"') + cell("percentage", 0.25),
        "<table:covered-table-cell/>" + cell("percentage", 0.05),
    ]
    rows[0] = rows[0].replace('office:value="year"', "").replace('office:value="rate"', "")
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="S">{table}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    (batch,) = data.read(tmp_path / "a.ods", notice=lambda message: None)
    assert (batch["year"].tolist(), batch["rate"].tolist()) == ([2024, 2024], [25, 5])


def test_merged_cells_and_percentages_in_xls(tmp_path):
    book, percent = xlwt.Workbook(), xlwt.easyxf(num_format_str="0.0%")
    sheet = book.add_sheet("S")
    sheet.write_merge(0, 0, 0, 2, "A title")
    for column, name in enumerate(["low", "high", "rate"]):
        sheet.write(1, column, name)
    sheet.write_merge(2, 3, 0, 1, 7)
    sheet.write(2, 2, 0.25, percent)
    sheet.write(3, 2, 0.05, percent)
    sheet.write_merge(4, 4, 0, 2, "Source: our books")
    book.save(tmp_path / "a.xls")
    (batch,) = data.read(tmp_path / "a.xls", notice=lambda message: None)
    columns = {name: column.tolist() for name, column in batch.items()}
    assert columns == {"low": [7, 7], "high": [7, 7], "rate": [25, 5]}
