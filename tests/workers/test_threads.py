import itertools
import os
import threading

import pytest

from tfops.workers import cores, threads


def test_results_keep_their_order_when_a_later_call_ends_first():
    second_is_done = threading.Event()

    def work(number):
        assert second_is_done.wait(30) if number == 0 else not second_is_done.set()
        return number

    assert list(threads.in_order(work, range(4), 2)) == [0, 1, 2, 3]
    assert list(threads.commands_in_order(abs, [-1, -2])) == [1, 2]


def test_only_a_few_items_are_taken_ahead():
    items = itertools.count()
    assert next(threads.in_order(abs, items, 2)) == 0
    assert next(items) == 3


def test_an_error_comes_in_its_turn():
    results = threads.in_order(int, ["1", "word"], 2)
    assert next(results) == 1
    with pytest.raises(ValueError, match="word"):
        next(results)


def test_threads_share_the_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(8))
    monkeypatch.setattr(cores, "_quota", lambda group: 6)
    assert cores.usable_cores() == 6
    assert list(threads.in_order(lambda _: cores.usable_cores(), "ab", 2)) == [3, 3]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, float("inf")),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({}, float("inf")),
    ],
)
def test_a_containers_quota_is_read(tmp_path, files, expected):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert cores._quota(tmp_path) == expected
