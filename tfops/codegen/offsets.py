"""Finds an integer's segment in one read, from a table with an entry for each integer in range.

That is faster than a search, and larger.
"""

import numpy as np

from tfops.codegen import values
from tfops.codegen.values import Operand, Step

_MOST_ENTRIES = 2**16


def in_place_of_search(step: Step) -> Operand | None:
    """The value of a `search` step with its narrowest ranges tabulated, or None if it has none."""
    if step.op != "search" or step.operands[0].dtype.kind != "i":
        return None
    x = step.operands[0].reshape(-1)
    cuts = step.settings["cuts"]
    starts = step.settings["starts"]
    counts = np.sum(step.settings["strides"], axis=0)
    # Each range starts just below the first cut. Elements with one start share a table.
    ranges = {
        start: (int(cuts[start + 1]) - 1, int(cuts[start + count]), count)
        for start, count in zip(starts.tolist(), counts.tolist(), strict=True)
        if count and cuts[start + 1] > np.iinfo(cuts.dtype).min
    }
    tables, places, total = [], {}, 0
    for start, (low, high, count) in sorted(ranges.items(), key=lambda r: r[1][1] - r[1][0]):
        if total + high - low >= _MOST_ENTRIES:
            break
        integers = low + np.arange(high - low + 1)
        tables.append(start + cuts[start + 1 :][:count].searchsorted(integers, "right"))
        places[start] = low, high, total
        total += len(integers)
    if not tables:
        return None
    is_tabulated = np.isin(starts, list(places))
    low, high, first = np.array([places[start] for start in starts[is_tabulated]], x.dtype).T
    found = values.lookup(
        np.concatenate(tables, dtype=np.int32), np.clip(x[is_tabulated], low, high) - (low - first)
    )
    if is_tabulated.all():
        return found
    others = ~is_tabulated
    searched = values.search(x[others], cuts, starts[others], counts[others].astype(np.int32))
    order = np.r_[np.flatnonzero(is_tabulated), np.flatnonzero(others)]
    return values.take([found, searched], order.argsort())
