import math
import shutil
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfops import vocab
from tfops.vocab import buckets


@pytest.fixture
def saved(tmp_path):
    vocab.fit({"a": range(1, 9), "b": [0, 4]}, 4).save(tmp_path)
    return tmp_path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_plain_folder_has_edges_alone_and_is_not_searched_recursively(testdata):
    loaded = vocab.load(testdata)
    assert list(loaded) == ["edge_count"]
    assert loaded["edge_count"].edges.tolist() == [2, 2, 2, 3, 4, 5, 8, 16, 51]
    assert loaded["edge_count"].count is None


def test_saved_files_are_one_float_a_line_under_the_features_name(saved):
    found = {path.stem: path.read_text() for path in saved.glob("*.buckets")}
    assert found == {"a": "2.75\n4.5\n6.25\n", "b": "1\n2\n3\n"}


def test_version_1_still_loads(testdata):
    loaded = vocab.load(testdata / "vocab" / "version1")
    assert loaded["edge_count"].edges.tolist() == [2.75, 4.5, 6.25]
    assert (loaded["id"].edges - 2**62).tolist() == [3, 5, 7]
    slash = loaded["a/b"]
    assert (slash.count, slash.missing, slash.min, slash.max) == (4, 1, 0.5, math.inf)
    assert vocab.measure_drift(loaded, {"edge_count": range(1, 9)})[-1].drift == 0


def test_version_3_still_loads(testdata):
    rules = vocab.load(testdata / "vocab" / "version3").schema
    record = {"price": "2.400 €", "city": "ZÜRICH", "sold": "02/01/70", "shop": -999}
    record |= {"opens": "9:30", "extras": "pool|bar", "review": "123456789"}
    values = rules.record(record)
    assert math.isnan(values.pop("shop")) and rules["shop"].ids == (7,)
    assert values.pop("review")[0] == 1 + 0xCBF43926 % 65_535  # CRC-32's published check value
    assert values == {
        **{"price": 2400, "city": "Zürich", "sold": 3_155_846_400},  # 2 January 2070
        **{"opens": 34_200, "extras": [1, 3, 0, 0]},
    }
    assert rules["city"].lookup()["Oslo "] == "Oslo"


def test_version_2_still_loads(testdata):
    loaded = vocab.load(testdata / "vocab" / "version2")
    area, city, sold = loaded["area"], loaded.words["city"], loaded.dates["sold"]
    assert (area.edges.tolist(), area.integer, area.distinct) == ([65, 80, 100], True, 3)
    assert (city.values, city.counts.tolist(), city.missing) == (("Oslo", "Zürich"), [2, 1], 1)
    assert (sold.seconds.min, sold.resolution, sold.day_first) == (1_707_782_400, 604_800, True)
    values = loaded.schema.record({"area": "5 kg", "city": "OSLO", "sold": "02/01/1970"})
    assert values == {"area": 5, "city": "Oslo", "sold": 86_400}


@pytest.mark.parametrize("name", ["c++", "run(1)", "a[0]*", "größe", "deep/er"])
def test_any_folder_name_works(tmp_path, name):
    fitted = vocab.fit({"x": [1.5, np.nan, -np.inf], "n": [2**62, 2**62 + 1]})
    fitted.save(str(tmp_path / name))
    assert vocab.load(str(tmp_path / name)) == fitted


def check_round_trip(parent, names):
    made = vocab.Vocabulary({name: [index] for index, name in enumerate(names)})
    made.save(parent / "v")
    assert vocab.load(parent / "v") == made
    assert [path.name for path in parent.iterdir()] == ["v"]
    files = {unicodedata.normalize("NFD", name).casefold() for name in contents(parent / "v")}
    assert len(files) == len(names) + 2


def test_awkward_names_round_trip_inside_the_folder(tmp_path):
    names = [
        "a/b",
        "a%2Fb",
        "../x",
        "/abs",
        "..",
        "",
        "_",
        ".hidden",
        "a\\b",
        "a\nb",
        "\0",
        "\ud800",
    ]
    names += ["größe", "gro\u0308ße", "GRÖSSE", "Age", "age", "age~2", "é" * 300, "é" * 301]
    check_round_trip(tmp_path, names)


@given(st.lists(st.text(max_size=4) | st.text("aA/.%~2", max_size=4), min_size=1, unique=True))
def test_any_names_round_trip(tmp_path_factory, names):
    check_round_trip(tmp_path_factory.mktemp("names"), names)


def test_accents_respelt_by_a_file_system_keep_their_feature(tmp_path):
    fitted = vocab.fit({"größe": [1, 2]})
    fitted.save(tmp_path)
    (tmp_path / "größe.buckets").rename(tmp_path / "gro\u0308ße.buckets")
    assert vocab.load(tmp_path) == fitted


def test_saving_drops_stale_features_and_keeps_other_files(saved):
    (saved / "notes.txt").write_text("mine")
    shutil.copytree(saved, saved / "backup.buckets")
    vocab.fit({"c": [1]}).save(saved)
    assert list(vocab.load(saved)) == ["c"]
    assert (saved / "notes.txt").read_text() == "mine"
    assert list(vocab.load(saved / "backup.buckets")) == ["a", "b"]


def test_a_failed_save_leaves_the_older_vocabulary_whole(saved, monkeypatch):
    def full_disk(edges):
        raise OSError("No space left on device")

    before = contents(saved)
    monkeypatch.setattr(buckets, "to_text", full_disk)
    with pytest.raises(OSError, match="No space"):
        vocab.fit({"c": [1]}).save(saved)
    assert contents(saved) == before


def test_an_edited_file_wins_and_loses_its_statistics(saved):
    (saved / "a.buckets").write_text("10\n20\n")
    with pytest.warns(UserWarning, match="a.buckets has changed.*2 edges, and was saved with 3"):
        loaded = vocab.load(saved)
    assert loaded["a"] == vocab.Feature([10, 20])
    assert loaded["b"].count == 2


@pytest.mark.filterwarnings("error")
def test_an_added_file_is_a_feature_and_new_line_ends_are_no_edit(saved):
    (saved / "c.buckets").write_text("7\n")
    (saved / "._c.buckets").write_bytes(b"\0\5\26\7")
    (saved / "b.buckets").write_bytes(b"1.0\r\n2.0\r\n3.0")
    assert {name: x.count for name, x in vocab.load(saved).items()} == {"a": 8, "b": 2, "c": None}


def test_a_deleted_file_takes_its_feature_with_a_warning(saved):
    (saved / "a.buckets").unlink()
    with pytest.warns(UserWarning, match="'a' is left out"):
        assert list(vocab.load(saved)) == ["b"]


def test_a_file_cut_off_in_a_line_is_an_error(saved):
    (saved / "a.buckets").write_text("2.75\n4.")
    with pytest.raises(ValueError, match="a.buckets looks cut off"):
        vocab.load(saved)


def test_what_is_not_a_vocabulary_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        vocab.load(tmp_path / "absent")
    with pytest.raises(ValueError, match=f"Received none in {tmp_path}"):
        vocab.load(tmp_path)
    (tmp_path / "x.buckets").symlink_to("nowhere")
    with pytest.raises(OSError, match="x.buckets must be a file"):
        vocab.load(tmp_path)
