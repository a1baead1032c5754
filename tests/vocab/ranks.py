"""Measures edges against a full sort."""

import numpy as np


def rank_error(values, edges):
    """How far the edges' ranks are from k / n, at worst. A tie may stand anywhere in its run."""
    ordered, levels = np.sort(values), np.arange(1, edges.size + 1) / (edges.size + 1)
    below = np.searchsorted(ordered, edges, "left") / ordered.size
    through = np.searchsorted(ordered, edges, "right") / ordered.size
    return max(0, (below - levels).max(), (levels - through).max())
