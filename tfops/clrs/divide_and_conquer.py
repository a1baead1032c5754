"""The maximum subarray, which CLRS-30 files here and solves by Kadane's scan."""

import numpy as np

from tfops.clrs.trace import Trace


def find_maximum_subarray_kadane(keys: np.ndarray) -> Trace:
    """One step a node: `i` to `j` is the best run that ends there, and `sum` its total."""
    batch, n = keys.shape
    nodes = np.arange(n)[:, None]
    sums = keys.T.copy()
    for end in range(1, n):
        sums[end] += np.maximum(sums[end - 1], 0)
    starts = np.maximum.accumulate(nodes * (np.roll(sums, 1, axis=0) < 0))
    best_sums = np.maximum.accumulate(sums)
    best_ends = np.maximum.accumulate(nodes * (best_sums > np.roll(best_sums, 1, axis=0)))
    best_starts = np.take_along_axis(starts, best_ends, axis=0)
    probes = {
        "key": keys,
        "start": best_starts[-1],
        "end": best_ends[-1],
        "best_low": best_starts,
        "best_high": best_ends,
        "best_sum": best_sums,
        "i": starts,
        "j": nodes,
        "sum": sums,
    }
    return Trace(n, np.full(batch, n), probes)
