import numpy as np

from tfops.tabular import folds, rows

RANDOM = np.random.default_rng(0)


def test_each_random_fold_has_its_share_of_a_rare_class():
    labels = np.r_[np.zeros(95), np.ones(5)]
    assert sorted(folds.at_random(labels, 5, RANDOM)[95:]) == [0, 1, 2, 3, 4]


def test_a_group_stays_in_one_fold():
    groups = np.arange(100) % 10
    found = folds.by_group(groups, 5, RANDOM, "")
    assert (found == np.tile(found[:10], 10)).all() and np.bincount(found).tolist() == [20] * 5


def test_the_latest_fifth_is_held_out_with_its_ties():
    times = np.array([9, 1, 2, 3, 4, 5, 6, 8, 8, 8])
    assert times[folds.by_time(times, "") == folds.EVERY_MEMBER].tolist() == [9, 8, 8, 8]


def test_a_pass_gives_each_used_row_once_even_in_parts(monkeypatch):
    monkeypatch.setattr("tfops.tabular.rows._BYTES_MIXED", 1000)
    table = np.arange(2000, dtype=np.float32)[:, None]
    batches = rows.batches(table, np.arange(0, 2000, 2), 100, RANDOM)
    numbers, positions = map(np.concatenate, zip(*(next(batches) for _ in range(10)), strict=True))
    assert sorted(numbers) == list(range(0, 2000, 2)) and (positions[:, 0] == numbers).all()
