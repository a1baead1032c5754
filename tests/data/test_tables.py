"""Parquet, JSON Lines and frames."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tfops import data
from tfops.data import blocks, sources
from tfops.data.options import Options

BIG = 2**60 + 1


def read(source, **options):
    notices = []
    (batch,) = data.read(source, 10**6, notice=notices.append, **options)
    return {name: column.tolist() for name, column in batch.items()}, notices


def jsonl(tmp_path, text):
    (tmp_path / "a.jsonl").write_text(text)
    return tmp_path / "a.jsonl"


@pytest.mark.parametrize("stored", [True, False], ids=["parquet", "in memory"])
def test_typed_columns_keep_their_values(tmp_path, stored):
    table = pa.table(
        {
            "n": [BIG, None],
            "flag": [True, False],
            "price": [decimal.Decimal("0.1"), decimal.Decimal("2.5")],
            "v": [[1, BIG], None],
            "grid": [[[1.0], [2.0]], [[3.0], [4.0]]],
            "code": pa.array([7, 7]).dictionary_encode(),
            "city": ["007", "010"],
            "day": [datetime.date(2024, 1, 2)] * 2,
        }
    )
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=1)
    source = tmp_path / "a.parquet" if stored else table
    columns, notices = read(source)
    assert columns == {
        "n": [BIG, None],
        "flag": [1, 0],
        "price": [0.1, 2.5],
        "v": [[1, BIG], [None, None]],
        "grid": [[1, 2], [3, 4]],
        "code": [7, 7],
    }
    assert [notice.split(": ")[-1] for notice in notices] == [
        "it holds text.",
        "it holds dates or times.",
    ]
    assert read(source, columns=["city"]) == ({"city": ["007", "010"]}, [])


def test_a_frames_row_labels_are_no_feature(tmp_path):
    frame = pd.DataFrame({"n": pd.array([BIG, None, 3], "Int64"), 0: [1.5, 2, 3]}, index=[9, 4, 7])
    frame.rename(columns=str).to_parquet(tmp_path / "a.parquet")
    expected = {"n": [BIG, None, 3], "0": [1.5, 2, 3]}, []
    assert read(frame) == read(tmp_path / "a.parquet") == expected


def test_a_frames_objects_are_parsed_like_cells():
    frame = pd.DataFrame({"n": [BIG, "2", None], "s": ["a", "b", None], "bad": [1, 2, "oops"]})
    assert read(frame, exclude=["bad"])[0] == {"n": [BIG, 2, None]}
    with pytest.raises(ValueError, match="the frame, row 2: column 'bad' .*'oops'"):
        read(frame)


def test_batches_do_not_share_a_frames_memory():
    frame = pd.DataFrame({"x": [1.0, 2.0]})
    next(data.read(frame))["x"][:] = 0
    assert frame["x"].tolist() == [1, 2]


@pytest.mark.parametrize("keep", [0, 3, 40, -1])
def test_a_cut_off_parquet_file_is_named(tmp_path, keep):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"x": [1, 2]}), path)
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(ValueError, match="a.parquet is (empty|cut off)"):
        read(path)


@pytest.mark.parametrize("block_bytes", [1, blocks.BLOCK_BYTES])
@pytest.mark.parametrize("two", ["2", '"2"'], ids=["typed", "mixed"])
def test_json_lines_may_differ_from_one_another(tmp_path, monkeypatch, block_bytes, two):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    path = jsonl(
        tmp_path,
        f'{{"n": {BIG}, "x": 1, "late": null, "at": {{"row": 1}}, "day": "2024-01-02"}}\n\n'
        f'{{"x": 0.5, "n": {two}, "late": 7, "v": [1, 2], "day": "2024-01-03"}}\n'
        '{"x": NaN, "n": null}',
    )
    columns, _ = read(path, text=["day"])
    np.testing.assert_array_equal(columns.pop("x"), [1, 0.5, np.nan])
    assert columns == {
        "n": [BIG, 2, None],
        "late": [None, 7, None],
        "at.row": [1, None, None],
        "day": ["2024-01-02", "2024-01-03", ""],
        "v": [[None, None], [1, 2], [None, None]],
    }


@pytest.mark.parametrize("block_bytes", [1, blocks.BLOCK_BYTES])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1}\n\n{"a": "oops"}\n', "line 3: column 'a' holds numbers, but has 'oops'"),
        ('{"a": 1}\n{"a": 2', "line 2: each line must be one whole JSON object"),
        ('{"a": 1}\n7\n', "line 2: .* no object"),
        ('[{"a": 1}]', "line 1: .*one to a line"),
        ('{"a": [1, 2]}\n{"a": [1, 2, 3]}', "(line 2: column 'a' has 3|vectors of 2 numbers)"),
        ('{"a": ' + "[" * 10**5 + "]" * 10**5 + "}", "line 1: .*at most 32 deep"),
        (" \n", "no rows"),
    ],
    ids=range(7),
)
def test_a_bad_json_line_is_named(tmp_path, monkeypatch, block_bytes, text, message):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    with pytest.raises(ValueError, match=f"a.jsonl.*{message}"):
        read(jsonl(tmp_path, text))


def test_sparks_times_may_lie_in_any_year(tmp_path):
    moments = [datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 2)]
    path = tmp_path / "a.parquet"
    table = pa.table({"t": moments})
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(path, kinds="all")[0] == {"t": moments}


def test_json_integers_past_int64_stay_apart_as_words(tmp_path):
    ids = [str(2**63 + 1), str(2**63 + 2), str(10**30)]
    path = jsonl(tmp_path, "".join(f'{{"id": {each}}}\n' for each in ids))
    assert read(path, kinds={"id": "word"})[0] == {"id": ids}


def test_a_named_index_is_a_column_only_if_it_is_asked_for(tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 3]}, index=pd.Index([9, 4, 7], name="id"))
    frame.to_parquet(tmp_path / "a.parquet")
    for source in (frame, tmp_path / "a.parquet", pa.Table.from_pandas(frame)):
        columns, (notice,) = read(source, kinds="all")
        assert columns == {"x": [1, 2, 3]} and "'id', the index" in notice
        assert read(source, columns=["id"]) == ({"id": [9, 4, 7]}, [])


def test_sparse_columns_are_numbers_and_objects_are_not_cut_to_the_first_type():
    frame = pd.DataFrame(
        {
            "sparse": pd.arrays.SparseArray([0, 5], fill_value=0),
            "x": pd.Series([np.float32(1), 0.1], dtype=object),
            "n": pd.Series([np.int8(1), 1000], dtype=object),
            "t": pd.Series([datetime.date(2024, 3, 1), datetime.datetime(2024, 3, 1, 12)]),
        }
    )
    assert read(frame, kinds="all")[0] == {
        "sparse": [0, 5],
        "x": [1, 0.1],
        "n": [1, 1000],
        "t": [datetime.datetime(2024, 3, 1), datetime.datetime(2024, 3, 1, 12)],
    }


@pytest.mark.parametrize("kind", ["parquet", "arrow", "polars", "pandas", "objects"])
def test_blocks_of_long_text_have_fewer_rows(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 100_000)
    table = pa.table({"s": ["short"] * 100 + ["long " * 400] * 900})
    pq.write_table(table, tmp_path / "a.parquet")
    source = {
        "parquet": tmp_path / "a.parquet",
        "arrow": table,
        "polars": pl.from_arrow(table),
        "pandas": table.to_pandas(),
        "objects": {"s": np.array(table["s"].to_pylist(), object)},
    }[kind]
    options = Options(kinds="all")
    chunks = sources.chunks(sources.resolve(source, options), options)
    sizes = [sum(map(len, chunk.batch["s"])) for chunk in chunks]
    assert max(sizes) < 300_000 < sum(sizes)


def test_a_binary_id_is_no_sign_of_a_corrupt_file(tmp_path):
    table = pa.table({"id": pa.array([b"\xff\x00", b"\xfe\x01"], pa.binary(2)), "x": [1, 2]})
    pq.write_table(table, tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet", kinds="all")[0]["x"] == [1, 2]
    assert len(set(read(tmp_path / "a.parquet", text=["id"])[0]["id"])) == 2


def test_a_column_of_empty_lists_does_not_stop_the_others():
    assert read({"v": [[], []], "x": [1, 2]})[0]["x"] == [1, 2]
