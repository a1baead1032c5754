"""CSV and TSV files, as programs, spreadsheets and people write them."""

import csv
import gzip
import io

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

from tfops import data
from tfops.data import blocks, delimited, lines, paths

CLEAN = {"n": [1, -20, 3000], "x": [0.5, 1234.25, -3.0]}


@pytest.fixture
def read(tmp_path):
    """Reads text as a file, and gives its columns as lists. Missing integers are None."""

    def read(content, name="a.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        (batch,) = data.read(tmp_path / name, 10**6, notice=read.notices.append, **options)
        return {name: column.tolist() for name, column in batch.items()}

    read.notices = []
    return read


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 16)
    monkeypatch.setattr(delimited, "_HEADER_BYTES", 16)


SPELLINGS = {
    "clean": "n,x\n1,0.5\n-20,1234.25\n3000,-3\n",
    "windows": "\ufeffn,x\r\n1,0.5\r\n-20,1234.25\r\n3000,-3",
    "old mac": "n,x\r1,0.5\r-20,1234.25\r3000,-3\r",
    "tabs": "n\tx\n1\t0.5\n-20\t1234.25\n3000\t-3\n",
    "bars": "n|x\n1|0.5\n-20|1234.25\n3000|-3\n",
    "semicolons": "n;x\n1;0.5\n-20;1234.25\n3000;-3\n",
    "decimal commas": "n;x\n1;0,5\n-20;1234,25\n3000;-3\n",
    "thousands points": "n;x\n1;0,5\n-20;1.234,25\n3.000;-3\n",
    "thousands spaces": "n;x\n1;0,5\n-20;1\u00a0234,25\n3 000;-3\n",
    "thousands commas": 'n,x\n1,0.5\n-20,"1,234.25"\n"3,000",-3\n',
    "quoted": '"n","x"\n"1","0.5"\n"-20","1234.25"\n"3000","-3"\n',
    "spaces": 'n , x\n 1, 0.5\n-20 , "1,234.25"\n3000, -3 \n',
    "signs": "n,x\n+1,5e-1\n\u221220,1234.25\n3000,(3)\n",
    "units": "n,x\n1 kg,$0.5\n-20 kg,$1234.25\n3000 kg,-$3\n",
    "empty rows": "\nn,x\n\n1,0.5\n  \n-20,1234.25\n,\n3000,-3\n,\n\n",
    "bare separators": "n,x\n1,0.5\n-20,1234.25\n3000,-3\n,\n , \n",
    "trailing separator": "n,x,\n1,0.5,\n-20,1234.25,\n3000,-3\n",
    "title": "Sales, by week\n\nn,x\n1,0.5\n-20,1234.25\n3000,-3\n",
    "padded title": "Sales,\n,\nn,x\n1,0.5\n-20,1234.25\n3000,-3\n",
    "remarks": "# made by a, b\nn,x\n1,0.5\n-20,1234.25\n3000,-3\n",
    "excel's hint": "sep=;\nn;x\n1;0,5\n-20;1234,25\n3000;-3\n",
    "group names": "Values,\nn,x\n1,0.5\n-20,1234.25\n3000,-3\n",
    "pandas' index": ",n,x\n0,1,0.5\n1,-20,1234.25\n2,3000,-3\n",
    "totals": "who,n,x\na,1,0.5\nb,-20,1234.25\nc,3000,-3\nTotal,2981,1231.75\n",
    "notes": "n,x\n1,0.5\n-20,1234.25\n3000,-3\n\nSource: our books, 2024\n* rough\n",
    "padded notes": "n,x\n1,0.5\n-20,1234.25\n3000,-3\n,\nAll figures are rough,\n",
    "text": 'n,s,x\n1,"a\n""b"",c",0.5\n-20,5" disk,1234.25\n3000,01.02.2024,-3\n',
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_table_reads_the_same_however_it_is_saved(read, spelling):
    assert repr(read(SPELLINGS[spelling])) == repr(CLEAN)


def test_gzip_and_other_encodings(read):
    assert read(gzip.compress(SPELLINGS["tabs"].encode()), "A.TSV.GZ") == CLEAN
    assert read("größe\n1\n".encode("cp1252"), encoding="cp1252") == {"größe": [1]}


def test_a_single_column_may_have_decimal_commas_and_empty_cells(read):
    assert read("x\n1,5\n2,25\n") == {"x": [1.5, 2.25]}
    assert read('x\n1\n""\n\n3\n') == {"x": [1, None, 3]}


@pytest.mark.parametrize("word", ["", " ", "NA", "n/a", "NaN", "null", "#N/A", "None", "?", "\\N"])
def test_integers_stay_exact_beside_missing_cells(read, word):
    columns = read(f"n,x,k\n{2**63 - 1},1.5,0\n{word},{word},0\n{2**53 + 1},inf,0\n")
    assert columns["n"] == [2**63 - 1, None, 2**53 + 1]
    np.testing.assert_array_equal(columns["x"], [1.5, np.nan, np.inf])


def test_other_missing_words_can_be_declared(read):
    assert read("n\n1\n-999\n-\n", missing=["-999", "-"]) == {"n": [1, None, None]}


def test_booleans_are_integers(read):
    assert read("b,n\nTRUE,1\nfalse,1\n,1\n")["b"] == [1, 0, None]


def test_later_blocks_may_differ_from_the_first(read, small_blocks):
    rows = "1,1,,,1.5\n" * 20 + f"{2**60 + 1},0.5,7,word,2\n" * 20
    columns = read("big,float,late,text,whole\n" + rows)
    assert {name: repr((column[0], column[-1])) for name, column in columns.items()} == {
        "big": f"(1, {2**60 + 1})",
        "float": "(1.0, 0.5)",
        "late": "(None, 7)",
        "whole": "(1.5, 2.0)",
    }


def test_each_skipped_column_gets_one_notice(read, small_blocks):
    rows = "1,Oslo,,0x1F,2024-01-02\n" * 9 + "1,7,,0xFF,2024-01-03\n"
    assert list(read("n,city,blank,hex,day\n" + rows)) == ["n"]
    assert [notice.split("'")[1] for notice in read.notices] == ["city", "blank", "hex", "day"]
    assert read.notices[0].endswith("a.csv: it holds text.")


def test_integers_past_int64_are_rounded_with_a_notice(read):
    assert read(f"n\n{2**64}\n") == {"n": [2.0**64]}
    assert "too large for int64" in read.notices[0]


def test_columns_are_chosen_in_order_and_in_any_letter_case(read):
    table = "A,b,city,zip,bad\n1,2,Oslo,007,1\n3,4,Rome,010,oops\n"
    assert list(read(table, columns=["b", "a"]).items()) == [("b", [2, 4]), ("a", [1, 3])]
    assert read(table, columns=["city"], text=["zip"]) == {
        "city": ["Oslo", "Rome"],
        "zip": ["007", "010"],
    }
    assert read.notices == []
    assert list(read(table, exclude=["bad", "ZIP"])) == ["A", "b"]
    assert read("a,A\n1,2\n") == {"a": [1], "A": [2]}


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("x;y\n1.234;1\n", {"decimal": ","}, {"x": [1234], "y": [1]}),
        ("x;y\n1.234;1\n", {"decimal": "."}, {"x": [1.234], "y": [1]}),
        ("x,y\n1.234,1\n", {}, {"x": [1.234], "y": [1]}),
        ("1,2\n3,4\n", {"header_line": 0}, {"column_1": [1, 3], "column_2": [2, 4]}),
        ("t\n2020,2021\n3,4\n", {"header_line": 2}, {"2020": [3], "2021": [4]}),
        ("id,2021\n3,4\n", {}, {"id": [3], "2021": [4]}),
        ("x y\n1 2\n", {"separator": " "}, {"x": [1], "y": [2]}),
    ],
)
def test_options_settle_what_a_file_leaves_open(read, content, options, expected):
    assert read(content, **options) == expected


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('t\n\nn,s\n1,"a\nb"\n\n2,c\noops,d\n', {}, "line 8: column 'n' .*'oops'.*--missing"),
        ("n\n1\n#DIV/0!\n", {}, "line 3: .*'#DIV/0!'"),
        ("n,x\n1,1\n2,2\n3 kg,3\n", {}, "line 4: .*'3 kg'"),
        ("n,x\nkg,m\n1,2\n3,4\n", {}, "line 2: .*'kg'.*--header-line.*units"),
        ("x;y\n1.234;1\n", {}, "line 2: '1.234' in column 'x' .*--decimal"),
        ('x,y\n"1,234",1\n', {}, "line 2: '1,234' in column 'x' .*--decimal"),
        ("x;y\n1,5;1\n2,5;1\n3.5;1\n", {}, "line 4: .*'3.5'.*decimal mark is taken to be ','"),
        ("a,b\n1,2\n3", {}, "line 3: a row must have 2 cells"),
        ("a,b\n1,2\n3,4\n5,6,7\n", {}, "line 4: a row must have 2 cells"),
        ('a,b\n1,2\n3,"x', {}, "line 3: a quote is never closed"),
        ("1,2\n3,4\n", {}, "no row of column names.*--header-line"),
        ("a,b\n1,2,3\n4,5,6\n", {}, "no row of column names"),
        ("a,a\n1,2\n", {}, "2 columns named 'a'"),
        ("a,b\nx,y\n", {}, "no column of numbers"),
        ("size\n1\n", {"columns": ["sise"]}, "no column 'sise'. The nearest name is 'size'"),
        ("size,b\n1,2\n", {"exclude": ["sise"]}, "no column 'sise'"),
        ("a,b\n", {}, "no rows"),
        ("\n \n", {}, "no rows"),
        ("", {}, "is empty"),
        (b"gr\xf6\xdfe\n1\n", {}, "not utf-8 text.*--encoding"),
        ("a\n1\n".encode("utf-16-le"), {}, "not utf-8 text.*--encoding"),
        (gzip.compress(b"a\n1\n", mtime=0)[:-5], {}, "cut off"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(read, content, options, message):
    with pytest.raises(ValueError, match=f"a.csv.*{message}"):
        read(content, **options)


def test_a_stray_word_far_down_has_its_line(read, small_blocks):
    with pytest.raises(ValueError, match="line 102: column 'n' holds numbers, but has 'many'"):
        read("n,s\n" + '1,"a\nb"\n' * 50 + "many,c\n")


def test_limits_are_refused(read, small_blocks, monkeypatch):
    with pytest.raises(ValueError, match="65,537 columns; the limit is 65,536"):
        read("a," * 65_536 + "a\n")
    monkeypatch.setattr(lines, "MAX_LINE_CHARACTERS", 100)
    assert read("a,s\n1," + "x" * 98 + "\n") == {"a": [1]}
    with pytest.raises(ValueError, match="line 2: a line may have at most 100 characters"):
        read("a,s\n1," + "x" * 99 + "\n")
    with pytest.raises(ValueError, match="line 2: a quote is not closed within the limit"):
        read('a,s\n1,"' + "x\n" * 99)


@hypothesis.settings(suppress_health_check=list(hypothesis.HealthCheck), max_examples=100)
@hypothesis.given(
    st.lists(
        st.tuples(
            st.integers(-(2**63), 2**63 - 1),
            st.floats(allow_nan=False),
            st.text('ab,;"\n é').map("w{}".format),
        ),
        min_size=1,
    ),
    st.sampled_from(",;\t"),
)
def test_what_python_writes_is_read_back(read, small_blocks, rows, separator):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([("n", "x", "s"), *rows])
    columns = read(file.getvalue(), text=["s"], decimal=".")
    assert list(zip(*columns.values(), strict=True)) == rows


@hypothesis.settings(suppress_health_check=list(hypothesis.HealthCheck), max_examples=300)
@hypothesis.given(
    st.text('12,;."\n -ea\t\0(\x1c\ufeff', max_size=30), st.sampled_from(["", "a,b\n1,2\n"])
)
def test_any_text_is_read_or_refused_by_name(read, text, start):
    try:
        assert read(start + text)
    except ValueError as error:
        assert "a.csv" in str(error)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["10%", "20%", "0.125"], "line 4: column 'x' has '0.125' after '10%'"),
        (["0.5", "0.25", "10%"], "column 'x' has '10%' after '0.5'"),
        (["0.5"] * 30 + ["10%"], "line 32: column 'x' has '10%' after '0.5'"),
        (["$5"] * 30 + ["7"] * 30, "line 32: column 'x' has '7' after '.5'"),
        (["5 kg"] * 30 + ["7 g"], "column 'x' has '7 g' after '5 kg'"),
    ],
)
def test_cells_that_may_be_on_two_scales_are_refused(read, small_blocks, cells, message):
    with pytest.raises(ValueError, match=message):
        read("k,x\n" + "".join(f"1,{cell}\n" for cell in cells))


@pytest.mark.parametrize("rows", ["1 200 300\n", "1 2.5 3\n", "  1  200  300\n 40  500  600\n"])
def test_a_table_between_spaces_needs_its_separator(read, rows):
    with pytest.raises(ValueError, match="'a b c' may name one column, or 3 .*--separator ' '"):
        read("a b c\n" + rows)
    assert [column[0] for column in read("a b c\n" + rows, separator=" ").values()][0] == 1


def test_one_column_may_have_spaces_in_its_name_and_cells(read):
    assert read("a b c\n1 200 300\n", separator=";") == {"a b c": [1_200_300]}
    assert read("net weight\n5 kg\n7 kg\n") == {"net weight": [5, 7]}
    assert read("net sales\n1 200\n950\n30\n") == {"net sales": [1200, 950, 30]}


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("NA,NA", [None, "nan"]),
        (" 7 , 1e3", [7, "1000.0"]),
        ("+7,2", [7, "2.0"]),
        (",", [1, "0.5"]),
    ],
)
def test_rows_after_many_plain_ones_are_read_as_the_first_would_be(
    read, small_blocks, row, expected
):
    columns = read("n,x\n" + "1,0.5\n" * 40 + row + "\n")
    assert [columns["n"][-1], str(columns["x"][-1])] == expected


@pytest.mark.parametrize("cell", ["0x1F", " 0X1f", '"0x1F"'])
def test_hexadecimal_after_many_plain_rows_is_no_number(read, small_blocks, cell):
    with pytest.raises(ValueError, match="line 42: column 'n' holds numbers, but has '0[xX]1"):
        read("n,x\n" + "1,0.5\n" * 40 + f"{cell},0.5\n")


def test_bytes_that_are_not_text_are_refused_far_down_too(read, small_blocks):
    with pytest.raises(ValueError, match="a.csv is not utf-8 text"):
        read(b"n,s\n" + b"1,a\n" * 40 + b"1,\xf6\n")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-8-sig", "utf-8"])
def test_a_byte_order_mark_and_line_ends_may_fall_on_any_boundary(read, small_blocks, encoding):
    text = "\ufeff" * (encoding in ("utf-16-le", "utf-8")) + '"é",s\r\n' + '1,"ü\r\nb"\r\n' * 20
    columns = read(text.encode(encoding), encoding=encoding, text=["s"])
    assert columns == {"é": [1] * 20, "s": ["ü\nb"] * 20}


def test_blocks_grow_with_a_tables_width(tmp_path, small_blocks):
    (tmp_path / "a.csv").write_text("1,2,3,4\n" * 100)
    narrow, wide = (
        next(lines.chunks(paths.File(tmp_path / "a.csv"), "utf-8", lambda n=n: n))
        for n in (1000, 10_000)
    )
    assert len(wide.content) >= 10 * len(narrow.content)


def test_cells_longer_than_pyarrows_pieces_are_read(read):
    cells = ["a\n" * 10**5, "b" * (3 << 19), "c\n" * (3 << 18), 'd"']
    file = io.StringIO()
    csv.writer(file).writerows([("n", "s"), *enumerate(cells)])
    assert read(file.getvalue(), text=["s"]) == {"n": [0, 1, 2, 3], "s": cells}


@pytest.mark.parametrize("block_bytes", [16, blocks.BLOCK_BYTES])
@pytest.mark.parametrize(
    "cells",
    [
        ['"', "b", '"', "d"],
        ['"5 inch', "b", '"7 inch', "d"],
        ['"a', "b", 'c"', "d"],
        ["a", "b", "c", '"never closed'],
        ['"Weird Al" Yankovic', '5" disk', "c", "d"],
    ],
)
def test_a_lone_quote_between_tabs_is_text(read, small_blocks, monkeypatch, cells, block_bytes):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    rows = "".join(f"{n}\t{cell}\t1\n" for n, cell in enumerate(cells))
    columns = read("n\ts\tk\n" + rows, "a.tsv", text=["s"])
    assert (columns["n"], columns["s"]) == ([0, 1, 2, 3], cells)


def test_quotes_that_close_no_cell_are_text_between_commas_too(read):
    assert read('s,n\n"5 inch,1\n"7" disk,2\n', text=["s"])["s"] == ['"5 inch', '"7" disk']


def test_a_quoted_cell_between_tabs_may_hold_tabs_and_lines(read):
    assert read('n\ts\n1\t"a\tb"\n2\t"c\nd"\n', text=["s"])["s"] == ["a\tb", "c\nd"]


@pytest.mark.parametrize(
    "content",
    [
        "red,small,yes\nblue,big,no\nred,small,yes\nred,small,yes\ngreen,big,no\n",
        "a fine film,good\ndull,bad\nmoving,good\n",
        "2024-01-05,Oslo\n2024-02-11,Rome\n",
        "red,,yes\nblue,5,no\nred,6,yes\n",
    ],
)
def test_a_first_row_of_words_that_recur_is_no_header(read, content):
    with pytest.raises(ValueError, match="a.csv seems to have no row of column names.*or 0"):
        read(content, kinds="all")
    assert len(read(content, kinds="all", header_line=0)["column_1"]) == content.count("\n")


def test_years_may_name_columns(read):
    expected = {"1990": [4, 7], "1991": [5, 8]}
    assert read("Country,1990,1991\nNorway,4,5\nPeru,7,8\n") == expected
    assert read("People\n\nCountry;1991;1990\nNorway;5;4\nPeru;8;7\n") == expected
    assert read("Country,1990,1991\na,1985,2010\nb,7,8\nc,7,8\n")["1990"] == [1985, 7, 7]
    assert read("Country,1990\nNorway,4\nPeru,7\n") == {"1990": [4, 7]}
    for no_header in ("Ann,1950,1991\nBo,1948,2003\n", "Oslo,1950\nRome,300\n"):
        with pytest.raises(ValueError, match="no row of column names"):
            read(no_header)


@pytest.mark.parametrize(
    ("end", "is_note"),
    [
        ("Source: UN\n", True),
        ("Notes:,,\nAges are in years,,\n", True),
        ("\nLegend\n1. Ages are rough\n", True),
        ("(2 rows)\n", True),
        ("Note: rough, and old, too,\n", True),
        ("\nLast updated in May\nby us\n", True),
        ("These figures are all rough guesses.,,\n", True),
        ("New York,,\n", False),
    ],
)
def test_notes_under_a_table_are_skipped_with_a_notice(read, end, is_note):
    columns = read("city,n,x\nOslo,1,2\nSan Juan,3,4\n" + end, columns=["n"])
    assert columns == {"n": [1, 3] if is_note else [1, 3, None]}
    assert any("notes under the table" in notice for notice in read.notices) == is_note


def test_a_bad_row_far_from_the_header_does_not_blame_it(read):
    for bad in ("Lima,1\n", "Lima,1,2 kg\n"):
        with pytest.raises(ValueError, match="line 620") as error:
            read("city,n,x\n" + "Oslo,1,2\n" * 618 + bad)
        assert "header_line" not in str(error.value)


def test_the_csv_modules_limit_is_left_alone(read):
    limit = csv.field_size_limit()
    assert read("n,s\n1," + "x" * 200_000 + ",\n2,y\n3,z\n") == {"n": [1, 2, 3]}
    assert csv.field_size_limit() == limit
