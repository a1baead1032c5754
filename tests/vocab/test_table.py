"""`fit_table`: numbers, words and dates in one pass."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tfops import vocab

CSV = "area,city,sold,zip\n50,Oslo,2024-03-01,01234\n,Lima,,90210\n80,Oslo,2024-03-15,01234\n"
HOMES = {
    "area": [50, None, 80],
    "city": ["Oslo", "Lima", "Oslo"],
    "sold": ["2024-03-01", None, "2024-03-15"],
    "zip": ["01234", "90210", "01234"],
}
MARCH_FIRST = 1_709_251_200


@pytest.fixture
def homes(tmp_path):
    (tmp_path / "homes.csv").write_text(CSV)
    return tmp_path / "homes.csv"


def test_each_kind_is_found_and_only_numbers_are_in_the_mapping(homes):
    fitted = vocab.fit_table(homes, 2)
    assert (list(fitted), list(fitted.words), list(fitted.dates)) == (
        ["area"],
        ["city", "zip"],
        ["sold"],
    )
    area, codes, sold = fitted["area"], fitted.words["zip"], fitted.dates["sold"]
    assert (area.edges.tolist(), area.missing, area.integer) == ([65], 1, True)
    assert (codes.values, codes.counts.tolist()) == (("01234", "90210"), [2, 1])
    assert (sold.seconds.min, sold.seconds.missing) == (MARCH_FIRST, 1)
    assert sold.resolution == 14 * 86_400
    with pytest.raises(KeyError, match="'city' holds words, not numbers"):
        fitted["city"]


@pytest.mark.parametrize("holder", [dict, pd.DataFrame, pa.table, lambda rows: iter([rows])])
def test_data_in_memory_gives_what_its_file_gives(homes, holder):
    assert vocab.fit_table(holder(HOMES)) == vocab.fit_table(homes)


def test_shards_on_processes_give_the_one_pass_result(homes):
    (homes.parent / "more.csv").write_text("area,city,sold,zip\n70,Pune,2024-03-08,11111\n")
    spread = vocab.fit_table(homes.parent, workers=2)
    assert spread == vocab.fit_table(homes.parent)
    assert spread.dates["sold"].resolution == 7 * 86_400
    assert spread.words["zip"].values == ("01234", "11111", "90210")


def test_a_column_that_proves_to_be_words_late_is_read_again(tmp_path):
    (tmp_path / "a.csv").write_text("zip\n90210\n10001\n")
    (tmp_path / "b.csv").write_text("zip\n01234\n")
    with pytest.warns(UserWarning, match="again from the start: column 'zip'"):
        assert vocab.fit_table(tmp_path).words["zip"].values == ("01234", "10001", "90210")


@pytest.mark.parametrize("names", [["city"], ["sold"], list(HOMES)])
def test_any_mix_of_kinds_is_saved_loaded_and_pickled(homes, tmp_path, names):
    fitted = vocab.fit_table(homes, columns=names)
    assert list(fitted.kinds) == names
    fitted.save(tmp_path / "v")
    assert vocab.load(tmp_path / "v") == fitted == pickle.loads(pickle.dumps(fitted))
    # MLGO, and programs that list the folder, see the numbers alone.
    assert [path.stem for path in (tmp_path / "v").glob("*.buckets")] == list(fitted)


def test_vocabularies_are_split_and_joined_across_kinds(homes):
    fitted = vocab.fit_table(homes)
    assert fitted.select(["area", "zip"]) | fitted.select(["city", "sold"]) == fitted
    joined = fitted | vocab.Vocabulary({"zip": [50_000]})
    assert (list(joined), list(joined.words)) == (["area", "zip"], ["city"])
    with pytest.raises(KeyError, match="'ciyt'.*'city'"):
        fitted.select("ciyt")


@pytest.mark.parametrize(
    ("dates", "seconds"),
    [
        (["2024-03-01 10:00", "2024-03-01 16:00", "2024-03-02 01:00"], 3 * 3600),
        (["2024-01-01", "2024-02-01", "2024-04-01"], 2_629_746),
        (["2024-01-31", "2024-04-30", "2024-10-31"], 3 * 2_629_746),
        (["2021-07-01", "2022-07-01", "2024-07-01"], 12 * 2_629_746),
        (["1960-01-01", "1960-01-01"], 0),
    ],
)
def test_a_resolution_is_the_step_that_divides_every_gap(dates, seconds):
    assert vocab.fit_table({"d": dates}).dates["d"].resolution == seconds


def test_day_and_month_that_cannot_be_told_apart_need_an_option():
    dates = {"d": ["01/03/2024", "02/03/2024"]}
    with pytest.raises(ValueError, match="day_first"):
        vocab.fit_table(dates)
    fitted = vocab.fit_table(dates, day_first=True)
    assert (fitted.dates["d"].seconds.min, fitted.kinds["d"]["day_first"]) == (MARCH_FIRST, True)


def test_a_sketch_of_all_kinds_refuses_a_column_that_changes_kind():
    sketch = vocab.Sketch(kinds="all").update({"c": np.array(["a", "", "a"], object)})
    with pytest.raises(ValueError, match="'c' must go on with words. Received numbers"):
        sketch.update({"c": [1]})
    words = sketch.finish().words["c"]
    assert (words.values, words.count, words.missing) == (("a",), 2, 1)
