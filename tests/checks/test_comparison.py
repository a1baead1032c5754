import numpy as np
import pytest

from tfops.checks.answers import Answers
from tfops.checks.comparison import Judge


def compare(logits, action, other_action, magnitude=1.0):
    logits = np.array([logits], np.float32)
    expected = Answers({"action": np.array([[action]])}, logits, magnitude=np.array([magnitude]))
    found = Judge([], [], expected, 1e-5, 1e-5)(
        expected, Answers({"action": np.array([[other_action]])})
    )
    return found.near_ties, bool(found.wrong_rows.any())


@pytest.mark.parametrize("first", [0, 5])
def test_a_near_tie_is_told_from_a_real_difference(first):
    assert compare([1.000001, 1.0, 0.0], first, first + 1) == (1, False)
    assert compare([1.000001, 1.0, 0.0], first, first + 2) == (0, True)
    assert compare([1.001, 1.0, 0.0], first, first + 1) == (0, True)


def test_a_tie_is_judged_by_the_size_of_the_terms_behind_it():
    assert compare([1.001, 1.0], 0, 1, magnitude=1e4) == (1, False)


def test_an_action_out_of_range_is_never_a_tie():
    assert compare([1.0, 1.0], 0, 2) == (0, True)
