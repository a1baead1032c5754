import math
import struct

import pytest

from tfops.formats import logformat
from tfops.llvm import eviction

HEADER = logformat.Header(
    [
        logformat.TensorSpec("mask", "int64_t", (1, 3)),
        logformat.TensorSpec("is_free", "int64_t", (1, 3)),
        logformat.TensorSpec("use_def_density", "float", (1, 3)),
    ]
)


@pytest.mark.parametrize(
    ("mask", "free", "density", "expected"),
    [
        ([1, 1, 1], [0, 0, 0], [0.5, 0.2, 1], 1),
        ([1, 0, 1], [0, 0, 0], [0.5, 0, 1], 0),
        ([1, 1, 1], [1, 0, 0], [0.5, 0.2, 1], 0),
        ([1, 1, 1], [0, 0, 0], [1, 1, 1], 2),
        ([0, 1, 0], [0, 0, 0], [0, math.nan, 0], 1),
        ([1, 1, 0], [0, 0, 0], [math.nan, 1, 0], 1),
    ],
    ids=["lightest", "masked", "free", "tie", "only NaN allowed", "NaN last"],
)
def test_the_teacher_gives_up_the_lightest_allowed_range(mask, free, density, expected):
    observation = struct.pack("=6q3f", *mask, *free, *density)
    assert eviction.weight_advisor(HEADER)(observation) == expected
