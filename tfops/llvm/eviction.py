"""A teacher for register eviction, whose channel does not tell clang's own choice."""

import numpy as np

from tfops.formats import logformat
from tfops.llvm import observations
from tfops.llvm.advisor_types import Decide


def weight_advisor(header: logformat.Header) -> Decide:
    """Takes a free register, or else gives up the allowed live range that is used least densely.

    The last position stands for the range being allocated: choosing it evicts nothing. This is
    the main rule of LLVM's greedy allocator, without its exceptions for hints and splitting.
    """

    def decide(observation: bytes) -> int:
        seen = observations.one(observation, header)
        # A range that cannot be spilled has infinite weight, which normalizing turns into NaN.
        weight = np.nan_to_num(seen["use_def_density"], nan=np.inf)
        prefer_no_eviction = np.arange(len(weight)) != len(weight) - 1
        keys = (prefer_no_eviction, weight, seen["is_free"] == 0, seen["mask"] == 0)
        return int(np.lexsort(keys)[0])

    return decide
