import numpy as np
import pytest

from tests.clrs import solved
from tfops.clrs import sorting


@pytest.mark.parametrize("name", ["insertion_sort", "bubble_sort", "heapsort", "quicksort"])
def test_pred_follows_numpys_order(name):
    for case in solved.cases(name):
        order = np.argsort(case["key"])
        assert case["pred"][order].tolist() == [order[0], *order[:-1]]


def test_insertion_steps_match_a_hand_trace():
    probes = sorting.insertion_sort(np.array([[0.5, 0.1, 0.3]])).probes
    # The orders are 0 1 2, then 1 0 2, then 1 2 0.
    assert probes["pred_h"][:, 0].tolist() == [[0, 0, 1], [1, 1, 0], [2, 1, 1]]
    assert probes["i"][:, 0].tolist() == [0, 0, 0]
    assert probes["j"][:, 0].tolist() == [0, 1, 2]
