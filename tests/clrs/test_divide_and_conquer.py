import itertools

from tests.clrs import solved


def test_kadane_finds_the_best_of_all_runs():
    for case in solved.cases("find_maximum_subarray_kadane"):
        runs = itertools.combinations_with_replacement(range(len(case["key"])), 2)
        totals = {(low, high): case["key"][low : high + 1].sum() for low, high in runs}
        best = max(totals, key=totals.get)
        assert (solved.marked(case["start"]), solved.marked(case["end"])) == best
