import numpy as np
import pytest

from tfops.data.padding import pad_time


def test_sequences_are_padded_at_the_end():
    padded, mask = pad_time([np.int32([[1, 2]]), np.int32([[3, 4], [5, 6]])], 3, value=-1)
    assert padded.tolist() == [[[1, 2], [-1, -1], [-1, -1]], [[3, 4], [5, 6], [-1, -1]]]
    assert padded.dtype == np.int32
    assert mask.tolist() == [[True, False, False], [True, True, False]]


def test_time_can_come_first():
    padded, mask = pad_time([[1, 2, 3], [4]], axis=1)
    assert padded.tolist() == [[1, 4], [2, 0], [3, 0]]
    assert mask.tolist() == [[True, True], [True, False], [True, False]]


@pytest.mark.parametrize(
    ("sequences", "length", "message"),
    [
        ([[1, 2]], 1, "longest sequence, of 2"),
        ([], None, "at least one"),
        ([[1], [[1]]], 2, "shape"),
    ],
)
def test_nothing_is_cut_or_broadcast(sequences, length, message):
    with pytest.raises(ValueError, match=message):
        pad_time(sequences, length)
