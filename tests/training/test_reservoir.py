import numpy as np
import pytest

from tfops.training import Reservoir


def shard(index, rows=3000):
    values = np.arange(rows) + index * rows
    return Reservoir(1000).update({"x": values, "pair": np.c_[values, -values]}, seed=index)


def test_merged_shards_are_one_even_sample_of_whole_rows_in_any_order():
    forward = shard(0).merge(shard(1)).merge(shard(2))
    backward = Reservoir(1000).merge(shard(2)).merge(shard(1)).merge(shard(0))
    assert np.array_equal(forward.rows["x"], backward.rows["x"])
    assert np.array_equal(forward.rows["pair"][:, 0], forward.rows["x"])
    assert (forward.count, len(forward.rows["x"])) == (9000, 1000)
    # Three standard errors of a rank are 1.5 / sqrt(1000), or 430 of 9,000.
    assert forward.vocabulary(4)["x"].edges == pytest.approx([2250, 4500, 6750], abs=430)


def test_faded_rows_count_for_less():
    seen = shard(0, 50_000)
    seen.fade(0.25)
    old = seen.merge(shard(1, 50_000)).rows["x"] < 50_000
    assert old.mean() == pytest.approx(0.2, abs=0.04)


def test_a_restored_reservoir_goes_on_as_the_first():
    first, second = shard(0), Reservoir(1000)
    second.restore({**first.arrays(), "weights": np.zeros(1)})
    for each in first, second:
        each.update(shard(1).rows)
    assert np.array_equal(first.rows["x"], second.rows["x"]) and second.count == 4000


def test_a_feature_that_comes_and_goes_is_named():
    with pytest.raises(ValueError, match="'pair' is in some observations"):
        shard(0).update({"x": np.zeros(1)})


def test_each_element_has_quantiles_of_its_finite_values():
    x = np.array([[1, 50, np.nan], [2, np.inf, np.nan], [3, 10, np.nan], [4, 20, np.nan]])
    seen = Reservoir().update({"x": np.vstack([x, [5, np.nan, np.nan]])})
    assert seen.quantiles(3)["x"].tolist() == [[1, 3, 5], [10, 20, 50], [0, 0, 0]]


def test_a_blank_sends_back_only_rows_that_could_enter_and_loses_none():
    seen, rows = shard(0, 20_000), {"x": np.arange(2000), "pair": np.zeros((2000, 2), int)}
    sent = seen.blank().merge(seen.blank().update(rows, seed=9))
    # One row in 20 is below the largest key that is kept.
    assert len(sent.rows["x"]) == pytest.approx(100, abs=30)
    direct = shard(0, 20_000).update(rows, seed=9)
    assert np.array_equal(seen.merge(sent).rows["x"], direct.rows["x"]) and seen.count == 22_000
