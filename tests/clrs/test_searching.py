import bisect
import statistics

from tests.clrs import solved


def test_minimum_marks_the_least_key():
    for case in solved.cases("minimum"):
        assert case["key"][solved.marked(case["min"])] == min(case["key"])


def test_binary_search_agrees_with_bisect_and_stays_in_the_array():
    for case in solved.cases("binary_search"):
        keys = case["key"].tolist()
        assert keys == sorted(keys)
        expected = min(bisect.bisect_left(keys, case["target"]), len(keys) - 1)
        assert solved.marked(case["return"]) == expected


def test_quickselect_marks_the_upper_median():
    for case in solved.cases("quickselect"):
        assert case["key"][solved.marked(case["median"])] == statistics.median_high(case["key"])
