"""Words and dates beside numbers, from every kind of source."""

import datetime
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tfops import data
from tfops.data import blocks, delimited

MARCH = datetime.datetime(2024, 3, 1)
NOON = datetime.datetime(2024, 3, 13, 12, 30)
COLUMNS = {"x": [1.5, 2.5, 3.0], "city": ["Oslo", None, "Köln"], "day": [MARCH, None, NOON]}
EXPECTED = {**COLUMNS, "city": ["Oslo", "", "Köln"]}


@pytest.fixture
def read(tmp_path):
    """Reads a source, or text as a CSV file, and gives its columns as lists."""

    def read(source, kinds="all", **options):
        if isinstance(source, str):
            (tmp_path / "a.csv").write_text(source)
            source = tmp_path / "a.csv"
        batches = data.read(source, 10**6, kinds=kinds, notice=read.notices.append, **options)
        (batch,) = batches
        read.found = batches.found
        return {name: column.tolist() for name, column in batch.items()}

    read.notices = []
    return read


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 64)
    monkeypatch.setattr(delimited, "_HEADER_BYTES", 64)


def column(*cells):
    return "x,c\n" + "".join(f'1,"{cell}"\n' for cell in cells)


def saved(path, write):
    write(path)
    return path


SOURCES = {
    "csv": lambda d: saved(d / "b.csv", lambda p: pd.DataFrame(COLUMNS).to_csv(p, index=False)),
    "parquet": lambda d: saved(d / "a.parquet", lambda p: pq.write_table(pa.table(COLUMNS), p)),
    "jsonl": lambda d: saved(d / "a.jsonl", pl.DataFrame(COLUMNS).write_ndjson),
    "pandas": lambda d: pd.DataFrame(COLUMNS),
    "pandas objects": lambda d: pd.DataFrame(COLUMNS, dtype=object),
    "pandas nullable": lambda d: pd.DataFrame(COLUMNS).convert_dtypes(),
    "pandas arrow": lambda d: pd.DataFrame(COLUMNS).convert_dtypes(dtype_backend="pyarrow"),
    "pandas categories": lambda d: pd.DataFrame(COLUMNS).astype({"city": "category"}),
    "pandas zones": lambda d: pd.DataFrame(COLUMNS).assign(
        day=lambda f: f.day.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    ),
    "polars": lambda d: pl.DataFrame(COLUMNS),
    "polars categories": lambda d: pl.DataFrame(COLUMNS).cast({"city": pl.Categorical}),
    "polars lazy": lambda d: pl.LazyFrame(COLUMNS),
    "arrow": lambda d: pa.table(COLUMNS),
    "arrow batch": lambda d: pa.record_batch(COLUMNS),
    "arrow stream": lambda d: pa.table(COLUMNS).to_reader(1),
    "lists": lambda d: COLUMNS,
    "arrays": lambda d: {
        "x": np.array(COLUMNS["x"]),
        "city": np.array(EXPECTED["city"]),
        "day": np.array(COLUMNS["day"], "datetime64[ns]"),
    },
    "series": lambda d: dict(pd.DataFrame(COLUMNS).items()),
    "polars series": lambda d: pl.DataFrame(COLUMNS).to_dict(),
    "batches": lambda d: ({k: v[i : i + 1] for k, v in COLUMNS.items()} for i in range(3)),
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_same_columns(read, tmp_path, source):
    assert read(SOURCES[source](tmp_path)) == EXPECTED
    assert [entry["kind"] for entry in read.found.values()] == ["number", "word", "date"]
    assert read.notices == []


@pytest.mark.parametrize("source", SOURCES)
def test_without_kinds_only_numbers_are_read(read, tmp_path, source):
    assert read(SOURCES[source](tmp_path), kinds=None) == {"x": COLUMNS["x"]}
    assert len(read.notices) == 2


def test_words_and_dates_have_one_type():
    batch = next(data.read(COLUMNS, kinds="all"))
    assert [each.dtype for each in batch.values()] == ["float64", object, "datetime64[s]"]


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-03-13", "2024/3/13", "2024.03.13", "13/03/2024", "3/13/2024", "13.03.24"),
        *("3/13/24", "13 Mar 2024", "13-MAR-24", "March 13, 2024", "13th March 2024"),
        *("Wed, 13 Mar 2024 00:00:00 GMT", "2024-03-13T00:00:00Z", "2024-03-13 00:00:00.250"),
        *("2024-03-13T02:00+02:00", "2024-03-12 19:00:00-0500", "3/13/2024 12:00 AM"),
        *(" 2024-03-13 ", "Wed Mar 13 00:00:00 2024", "2024年3月13日", "13MAR2024"),
        *(
            "2024-03-13 01:00 CET",
            "Mar 12, 2024 5:00 PM PDT",
            "Mar 13 2024 02:00:00 GMT+0200 (EET)",
        ),
    ],
)
def test_a_date_is_the_same_however_it_is_spelt(read, cell):
    day = datetime.datetime(2024, 3, 13)
    assert read(column(cell, "2024-03-01", "NA"))["c"] == [day, MARCH, None]


@pytest.mark.parametrize("cell", ["1 März 2024", "2024-03-01 10:00 IST", "2024-W09-5"])
def test_dates_in_a_spelling_that_is_not_known_get_a_notice(read, cell):
    assert read(column(cell))["c"] == [cell]
    assert f"If cells such as {cell!r} are dates" in read.notices[0]


def test_a_word_has_one_spelling(read):
    assert read(column("Köln", "Ko\u0308ln", " Köln\0"))["c"] == ["Köln"] * 3


def test_pandas_periods_are_dates_its_intervals_are_words_and_its_index_is_named(read):
    frame = pd.DataFrame(
        {"month": pd.PeriodIndex(["2024-03", None], freq="M"), "bin": pd.cut([1, 9], [0, 5])},
        index=pd.Index([7, 8], name="id"),
    )
    assert read(frame) == {"month": [MARCH, None], "bin": ["(0, 5]", ""]}
    assert "'id', the index" in read.notices[0]


def test_any_table_with_arrows_stream_protocol_is_read(read):
    class Frame:
        def __arrow_c_stream__(self, requested_schema=None):
            return pa.table(COLUMNS).__arrow_c_stream__(requested_schema)

    assert read(Frame()) == EXPECTED


def test_a_unit_holds_across_sources_and_into_new_rows(read, tmp_path):
    assert read(column("10%"))["c"] == [10]
    found = read.found
    with pytest.raises(ValueError, match="column 'c' has '0.125' after '10%'"):
        read([tmp_path / "a.csv", pa.table({"x": [1], "c": [0.125]})])
    assert read({"x": [1], "c": [0.5]}, found)["c"] == [0.5]
    assert "to mean 0.5 %" in read.notices[-1]
    with pytest.raises(ValueError, match="has '5 kg'. The column had the unit '%' before"):
        read(column("5 kg"), found)


def test_day_and_month_that_cannot_be_told_apart_need_an_option(read):
    table = column("01/03/2024", "02/03/2024")
    with pytest.raises(ValueError, match="line 2: '01/03/2024' in column 'c' .*--day-first"):
        read(table)
    assert read(table, day_first=True)["c"][0] == MARCH
    assert read(table, day_first={"c": False})["c"][0] == datetime.datetime(2024, 1, 3)


def test_a_date_far_down_tells_the_order_of_the_first(read, small_blocks):
    assert read(column(*["01/03/2024"] * 50, "13/03/2024"))["c"][0] == MARCH


@pytest.mark.parametrize(
    ("cell", "message"),
    [("03/14/2024", "day is taken to come first"), ("31/02/2024", "--missing")],
)
def test_a_cell_that_is_no_date_is_named(read, cell, message):
    with pytest.raises(ValueError, match=f"line 4: column 'c' holds dates, .*{cell}.*{message}"):
        read(column("13/03/2024", "14/03/2024", cell))


def test_numbers_forced_to_be_dates(read):
    assert read(column(20240301), {"c": "date"})["c"] == [MARCH]
    assert read({"c": [1709251200]}, {"c": "date"})["c"] == [MARCH]
    with pytest.raises(
        ValueError, match="line 2: column 'c' holds dates, but has .2024.*spreadsheet"
    ):
        read(column(2024), {"c": "date"})


def test_what_was_found_reads_new_rows_in_the_same_way(read):
    read("n;zip;day\n1,5;01234;13/03/2024\n")
    found = json.loads(json.dumps(read.found))
    new = read("n;zip;day\n1.234;90210;01/03/2024\n", found)
    assert new == {"n": [1234], "zip": ["90210"], "day": [MARCH]}
    assert read("n;zip;day\n1;;\n", found) == {"n": [1], "zip": [""], "day": [None]}


def test_codes_keep_their_zeros(read):
    assert read(column("90210", "01234"))["c"] == ["90210", "01234"]
    assert read(column("007", "1e3", "1.50"), {"c": "word"})["c"] == ["007", "1e3", "1.50"]
    assert read({"c": ["12", "34"]})["c"] == ["12", "34"]


@pytest.mark.parametrize(
    "source", [column("3.0", "", "12"), {"c": [3.0, np.nan, 12]}, {"c": [3, None, 12]}]
)
def test_a_whole_number_is_one_word_whatever_its_type(read, source):
    assert read(source, {"c": "word"})["c"] == ["3", "", "12"]


def test_booleans_are_numbers_unless_they_are_forced(read):
    for source in column("TRUE", "", "false"), pd.DataFrame({"c": pd.array([True, None, False])}):
        assert read(source)["c"] == [1, None, 0]
        assert read(source, {"c": "word"})["c"] == ["true", "", "false"]


def test_categories_of_integers_are_words(read):
    assert read(pd.DataFrame({"c": pd.Categorical([3, None, 1])}))["c"] == ["3", "", "1"]


def test_a_column_of_words_stays_one_through_digits_and_other_files(read, small_blocks, tmp_path):
    (tmp_path / "1.csv").write_text(column(*["A1"] * 20, *["7"] * 20))
    pq.write_table(pa.table({"x": [1], "c": [8]}), tmp_path / "2.parquet")
    assert read(tmp_path)["c"] == ["A1"] * 20 + ["7"] * 20 + ["8"]


def test_a_column_that_starts_empty_gets_the_kind_of_its_first_values(read, small_blocks):
    assert read(column(*[""] * 40, "Oslo"))["c"] == [""] * 40 + ["Oslo"]
    assert read(column(*[""] * 40, "2024-03-01"))["c"] == [None] * 40 + [MARCH]


def test_digits_that_prove_to_be_codes_say_how_to_start_again(read, small_blocks):
    table = column(*["90210"] * 40, "01234")
    with pytest.raises(data.LateKindError, match="line 42: column 'c' began with numbers") as late:
        read(table)
    assert read(table, late.value.kinds)["c"][-2:] == ["90210", "01234"]


def test_an_empty_column_is_left_out_with_a_notice(read):
    assert read(column("", "NA")) == {"x": [1, 1]}
    assert "'c'" in read.notices[0] and "no values" in read.notices[0]


def test_a_column_forced_to_be_numbers_refuses_words(read):
    with pytest.raises(ValueError, match="line 2: column 'c' holds numbers, but has 'Oslo'"):
        read(column("Oslo"), {"c": "number"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kinds": "words"}, "`kinds` must be 'all' or a dict"),
        ({"kinds": {"c": "string"}}, "Received 'string' for 'c'"),
        ({"kinds": {"cc": "word"}}, "no column 'cc'. The nearest name is 'c'"),
        ({"day_first": "yes"}, "`day_first` must be True or False"),
    ],
)
def test_a_bad_option_is_named(read, options, message):
    with pytest.raises(ValueError, match=message):
        read(column("a"), **options)
