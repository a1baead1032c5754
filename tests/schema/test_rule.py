"""A rule gives a cell one value, whatever its type, its container and its neighbours."""

import copy
import dataclasses
import datetime
import json
import pickle
import subprocess
import sys
import zlib
from decimal import Decimal

import hypothesis
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import strategies as st

from tfops import schema
from tfops.schema import Percent, Rule, Schema, Seen

MARCH = 1_709_251_200  # 1 March 2024
DAY = 86_400
BIG = 2**60 + 1


def plain(values):
    """An applied column as a list, with None for what is missing and dates in seconds."""
    if values.dtype.kind == "M":
        values = np.ma.masked_where(np.isnat(values), values.view(np.int64))
    return [None if each != each or each == "" else each for each in values.tolist()]


def by_every_route(rule, cell):
    """What a cell gives alone, and in each container that can hold it."""
    value = rule.value(cell)
    found = [None if value != value or value in ("", schema.MISSING_DATE) else value]
    columns = [
        [cell],
        [cell, None],
        np.array([cell], object),
        pd.Series([cell, cell], dtype=object),
    ]
    if type(cell) in (str, float, bool, datetime.datetime) or (
        type(cell) is int and abs(cell) < 2**63
    ):
        columns += [pa.array([cell, None]), pl.Series([cell]), pd.Series([cell]), np.array([cell])]
    return found + [plain(rule.apply(column))[0] for column in columns]


NUMBER = Rule("number", missing=["-999", "gone"], unit="", settled=True)
GERMAN = Rule("number", decimal=",", unit="€", settled=True)
PERCENT = Rule("number", unit="%", settled=True)
KNOWN = ["Oslo", "New York", "007", "010", "true", "1", "1.50", "Köln", "NA", "us", "US"]
WORD = Rule("word", missing=["-999"], words=KNOWN, settled=True)
DATE = Rule("date", missing=["1900-01-01", "-999"], settled=True)
BIRTH = Rule("date", day_first=True, last_year=2020, settled=True)
TIME = Rule("time")
TOKYO = datetime.timezone(datetime.timedelta(hours=9))

VALUES = [
    *((NUMBER, cell, None) for cell in (-999, -999.0, "-999.0", " -999 ", "(999)", "GONE", "n/a")),
    *((NUMBER, cell, None) for cell in (None, pd.NA, np.nan, np.float32(-999), Decimal("NaN"))),
    *((NUMBER, cell, 2.4) for cell in (2.4, "2.400", "2,4", Decimal("2.4"), b"2.4")),
    *((NUMBER, cell, BIG) for cell in (BIG, str(BIG), np.int64(BIG), Decimal(BIG))),
    *((NUMBER, cell, 1) for cell in (True, "TRUE", np.True_, datetime.timedelta(seconds=1))),
    (NUMBER, 2**64, 2.0**64),
    (NUMBER, "1,23,456.5", 123_456.5),
    (Rule("number", missing=[-99.9]), np.float32(-99.9), None),
    *((GERMAN, cell, 2400) for cell in ("2.400", "2.400,00 €", "2\u00a0400 €", "€2400", 2400.0)),
    *((GERMAN, cell, 1.125) for cell in ("1,125", 1.125)),
    *((PERCENT, cell, 25) for cell in ("25%", "25 %", Percent(0.25), 25.0)),
    (PERCENT, Percent(0.07), 7),
    *((WORD, cell, "Oslo") for cell in ("Oslo", "Oslo ", "OSLO", "Ｏslo", b"oslo")),
    *((WORD, cell, "New York") for cell in ("New\u00a0York", "new  york")),
    *((WORD, cell, "007") for cell in (7, 7.0, "7", "07", "7.0", np.float32(7))),
    *((WORD, cell, "true") for cell in (True, "True")),
    *((WORD, cell, "1") for cell in (1, 1.0, "1.0")),
    *((WORD, cell, None) for cell in (-999, -999.0, "-999.0", "null", "None", "?", " ", np.nan)),
    (WORD, 1.5, "1.50"),
    (WORD, "KO\u0308LN", "Köln"),
    (WORD, "NA", "NA"),
    (WORD, "US", "US"),
    (WORD, "Us", "Us"),  # Two known words differ from it in case, so it is neither.
    (WORD, 70, "70"),
    (WORD, 2**64 + 1, "18446744073709551617"),
    (dataclasses.replace(WORD, default_missing=False), "null", "null"),
    *(
        (DATE, cell, MARCH)
        for cell in (
            *("2024-03-01", "2024-03-01T09:00+09:00", "1 Mar 2024", "20240301", 20240301),
            *(20240301.0, "20240301000000", MARCH, str(MARCH), MARCH * 10**3, MARCH * 10**9),
            *(datetime.date(2024, 3, 1), datetime.datetime(2024, 3, 1), pd.Period("2024-03")),
            *(np.datetime64("2024-03-01", "ns"), pd.Timestamp(2024, 3, 1, 9, tzinfo=TOKYO)),
        )
    ),
    *((DATE, cell, None) for cell in (-999, "-999.0", "1 Jan 1900", datetime.date(1900, 1, 1))),
    *((DATE, cell, None) for cell in (pd.NaT, "NaT", schema.MISSING_DATE, "")),
    *((DATE, cell, 253_402_214_400) for cell in (99991231, "9999-12-31", 253_402_214_400)),
    (DATE, "13/03/2024", MARCH + 12 * DAY),
    (DATE, 2 * DAY, 2 * DAY),
    (BIRTH, "16-07-55", -456_451_200),
    (Rule("date", year_first=True), "24-03-01", MARCH),
    (Rule("date", year_first=False), "01-Mar-24", MARCH),
    *((TIME, cell, 52_200) for cell in ("14:30", "2:30 PM", datetime.time(14, 30), 52_200.0)),
    (TIME, "12 a.m.", 0),
    (TIME, "NA", None),
]


@pytest.mark.parametrize(("rule", "cell", "expected"), VALUES, ids=[repr(v[1]) for v in VALUES])
def test_a_cell_has_one_value_by_every_route(rule, cell, expected):
    assert set(by_every_route(rule, cell)) == {expected}


REFUSED = [
    (NUMBER, "many", "--missing"),
    (NUMBER, "0x1F", "--missing"),
    (NUMBER, "1,234", "--decimal"),
    (NUMBER, "25%", "had no unit"),
    (NUMBER, Percent(0.25), "had no unit"),
    (NUMBER, datetime.datetime(2024, 3, 1), "holds numbers"),
    (PERCENT, "5 kg", "had the unit '%'"),
    (Rule("number", default_missing=False), "NA", "--missing"),
    (Rule("number", seen=Seen(9, 0, 0, 5, 70)), "true", "holds numbers"),
    (WORD, 2.0**60, "lost digits"),
    (DATE, "01/03/2024", "--day-first"),
    (DATE, "24-03-13", "--year-first"),
    (DATE, "24-Mar-13", "--year-first"),
    (DATE, "16-07-55", "--last-year"),
    *((DATE, cell, "--missing") for cell in ("2024-02-30", "01032024")),
    (BIRTH, "03/14/2024", "day is taken to come first"),
    *((DATE, cell, "spreadsheet") for cell in (1032024, 202403, 45352, 45352.5, 2024, 1e30)),
    (DATE, 200_000_000_000, "fraction of a second"),
    (TIME, "25:00", "times of day"),
    (TIME, 0.5, "times of day"),
]


@pytest.mark.parametrize(("rule", "cell", "cause"), REFUSED, ids=[repr(r[1]) for r in REFUSED])
def test_a_cell_that_the_rule_cannot_read_is_refused_by_name(rule, cell, cause):
    with pytest.raises(schema.CellError, match=f"Column 'c' .*{cause}"):
        rule.value(cell, "c")
    columns = (
        [[None, cell]] if isinstance(cell, Percent) else [[None, cell], pa.array([None, cell])]
    )
    for column in columns:
        with pytest.raises(schema.CellError, match=f"Row 1: column 'c' .*{cause}") as refusal:
            rule.apply(column, "c")
        assert (refusal.value.column, refusal.value.row) == ("c", 1)


NUMERALS = st.text("0012.,,- e%€(", min_size=1, max_size=7) | st.sampled_from(["NA", "-999", "nan"])
DAYS = st.builds(
    "{}{}".format,
    st.from_regex(r"(20)?[0-3][0-9][-/.][01][0-9][-/.][0-3][0-9]|[1-9][0-9]{7,12}", fullmatch=True),
    st.sampled_from(["", "", "T10", " 10:30", "T24:00:00", " 1:05 pm", "T10:30+02:00", "Z"]),
)


@pytest.mark.parametrize(
    ("rule", "texts"),
    [(NUMBER, NUMERALS), (GERMAN, NUMERALS), (PERCENT, NUMERALS), (DATE, DAYS), (BIRTH, DAYS)],
    ids=["plain", "german", "percent", "dates", "births"],
)
@hypothesis.settings(max_examples=60)
@hypothesis.given(st.data())
def test_a_column_gives_what_its_cells_give_alone(rule, texts, drawn):
    alone = {}
    for text in drawn.draw(st.lists(texts, min_size=1, max_size=8)):
        try:
            alone[text] = by_every_route(rule, text)
        except schema.CellError:
            with pytest.raises(schema.CellError):
                rule.apply(pa.array([*alone, text]))
    assert all(len(set(values)) == 1 for values in alone.values())
    expected = [values[0] for values in alone.values()]
    assert plain(rule.apply(pa.array(list(alone), pa.string()))) == expected
    assert plain(rule.apply(list(alone))) == expected


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.Series([BIG, None], dtype="Int64"), [BIG, None]),
        (pd.Series([np.int8(1), 300, 2.5], dtype=object), [1, 300, 2.5]),
        (pd.Series([np.float32(1), 0.1], dtype=object), [1, 0.1]),
        (pd.Series([True, 7], dtype=object), [1, 7]),
        (pd.Series(pd.arrays.SparseArray([0.0, np.nan, 2.5])), [0, None, 2.5]),
        (pd.Series(pd.Categorical([3, "4", None])), [3, 4, None]),
        (pa.array(["1 200", "-999", "2.5", "NA"])[1:], [None, 2.5, None]),
        (pa.array(["1,200.5", "12,5"]), [1200.5, 12.5]),
        (np.ma.masked_array([1, -999, 3], [1, 0, 0]), [None, None, 3]),
    ],
)
def test_a_columns_numbers_stay_whole(column, expected):
    assert plain(NUMBER.apply(column)) == expected


def test_vectors_keep_their_shape_and_must_keep_their_length():
    for column in [[1, -999], None, ["3", 4]], pa.array([[1, -999], None, [3, 4]]):
        assert NUMBER.apply(column).tolist() == [[1, None], [None, None], [3, 4]]
    assert NUMBER.apply(np.ones((2, 3, 4))).shape == (2, 3, 4)
    assert Schema({"v": NUMBER, "w": WORD}).record({"v": [1, "2"], "w": [7]}) == {
        "v": [1, 2],
        "w": ["007"],
    }
    with pytest.raises(schema.CellError, match="Row 1: column 'v' has 1 values, after rows of 2"):
        NUMBER.apply([[1, 2], [3]], "v")


def test_a_graph_is_told_every_spelling_and_mark():
    rule = Rule("word", ["gone"], words=["Oslo", "NA"], spellings={"Oslo ": "Oslo", " -": ""})
    table = rule.lookup()
    assert [table[text] for text in ("Oslo ", "NA", "gone", " -", "null")] == ["Oslo", "NA"] + [
        ""
    ] * 3
    assert "Oslo " not in rule.with_words(["NA"]).lookup()
    assert (NUMBER.missing_numbers, DATE.missing_numbers) == ((-999,), (-999, -2_208_988_800))


def test_text_is_the_crc_of_its_words_and_then_of_their_pieces():
    rule = Rule("text", length=5, buckets=2**24, piece=0)
    # 0xCBF43926 is the published check value of CRC-32, and 0xE8B7BE43 is that of "a".
    check, a = (1 + crc % (2**24 - 1) for crc in (0xCBF43926, 0xE8B7BE43))
    pairs = [1 + zlib.crc32(pair) % (2**24 - 1) for pair in (b"a a", b"a 123456789")]
    assert rule.value("A, a 123456789!") == [a, check, *pairs, 0]
    rows = Rule("text", length=5).apply(pa.array(["tea", "teas", None, "N/A"]))
    assert np.count_nonzero(rows, axis=1).tolist() == [3, 4, 0, 0]  # tea, <tea, tea>
    assert rows[0, 1] == rows[1, 1] and rows[0, 0] != rows[1, 0]
    np.testing.assert_array_equal(Rule("text", length=5).apply(rows), rows)


@pytest.mark.parametrize(
    "cell",
    ["pool; Gym;spa", ["gym", "pool", "spa", "gym"], "['spa', 'gym', 'pool']", "{gym,x,pool}"],
)
def test_tags_are_positions_however_the_list_is_held(cell):
    rule = Rule("tags", words=["gym", "pool"], separator=";", length=4)
    assert rule.value(cell) == [1, 2, 3, 0]
    for column in [cell, None], pa.array([cell, None]):
        assert rule.apply(column).tolist() == [[1, 2, 3, 0], [0, 0, 0, 0]]


def test_a_record_is_matched_by_name():
    table = Schema({"size": NUMBER, "city": WORD})
    assert table.record({"CITY": "oslo", "size": "3", "other": 1}) == {"size": 3, "city": "Oslo"}
    with pytest.raises(ValueError, match="no column 'size'. The nearest is 'sise'"):
        table.record({"sise": 3, "city": None})
    with pytest.raises(schema.CellError, match="Column 'size' holds numbers, but has 'big'"):
        table.record({"size": "big", "city": None})


def test_a_schema_survives_json_and_copies():
    ranged = dataclasses.replace(GERMAN, seen=Seen(5, 1, 0, -1.5, BIG), ids=[3, 4])
    table = Schema({"n": ranged, "w": dataclasses.replace(WORD, spellings={"a": ""}), "d": BIRTH})
    table.record({"n": 1, "w": "x", "d": "1 Mar 2024"})
    assert Schema.from_json(json.loads(json.dumps(table.to_json()))) == table
    assert pickle.loads(pickle.dumps(table)) == copy.deepcopy(table) == table
    with pytest.raises(ValueError, match="format version 2"):
        Schema.from_json({"version": 2, "columns": []})
    with pytest.raises(ValueError, match="`length` must be a whole number"):
        Schema.from_json({"version": 1, "columns": [{"column": "a", "kind": "text", "length": 0}]})


def test_a_released_description_becomes_a_rule():
    found = {"n": {"kind": "number", "decimal": ","}, "d": {"kind": "date", "day_first": True}}
    table = schema.upgrade(found | {"w": {"kind": "word", "values": ["007"]}}, ["-999"])
    assert table.record({"n": "2.400", "d": "01/03/24", "w": 7}) == {
        "n": 2400,
        "d": MARCH,
        "w": "007",
    }
    assert table["n"].value(Percent(0.25)) == 0.25  # As that release read it in training.


def test_new_rows_are_compared_with_training():
    table = Schema(
        {
            "n": Rule("number", seen=Seen(90, 10, 0, 0, 5)),
            "w": Rule("word", words=["a"], seen=Seen(100, 0, 2)),
        }
    )
    counts = schema.Counts(table)
    counts.add(table.apply({"n": [None] + [1] * 6 + [9] * 3, "w": ["a"] * 5 + ["b"] * 5}))
    assert counts.unusual() == [("w", "unseen", 5, 0.5, 0.02), ("n", "beyond", 3, 0.3, 0)]
    assert (
        str(counts.unusual()[0])
        == "w: 50.0% of the values (5) were unseen, against 2.0% in training."
    )


def test_python_values_and_arrays_need_numpy_alone():
    code = (
        "import sys; from tfops.schema import Rule\n"
        "for kind in 'number', 'word', 'date', 'text', 'tags': Rule(kind).apply(['20240301'])\n"
        "assert not {'pyarrow', 'tensorflow', 'pandas'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
