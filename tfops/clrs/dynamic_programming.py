"""Dynamic programming. A table is an edge probe, and a step updates many cells at once."""

import numpy as np

from tfops.clrs.recording import NEVER, finite, settle, since
from tfops.clrs.strings import pair_probes
from tfops.clrs.trace import Coded, Trace

_DIAGONAL, _UP, _LEFT, _BLANK = range(4)
_ARROW_ROWS = np.diag([1.0, 1.0, 1.0, -1.0])


def matrix_chain_order(sizes: np.ndarray) -> Trace:
    """Matrix i is `sizes[i - 1]` by `sizes[i]`. A step tries every split of every chain."""
    batch, n = sizes.shape
    areas = sizes[:, :, None] * sizes[:, None, :]

    def try_splits(cost: np.ndarray, split: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        best, split = cost.copy(), split.copy()
        for k in range(1, n - 1):
            chains = np.s_[:, 1 : k + 1, k + 1 :]
            total = cost[:, 1 : k + 1, k, None] + cost[:, None, k + 1, k + 1 :]
            total += areas[:, :k, k, None] * sizes[:, None, k + 1 :]
            cheaper = total < best[chains]
            np.copyto(best[chains], total, where=cheaper)
            np.copyto(split[chains], k, where=cheaper)
        return best, split

    single = np.full((batch, n, n), np.inf)
    single[:, range(1, n), range(1, n)] = 0
    costs, splits, final, lengths = settle(try_splits, single, np.zeros(single.shape, np.int32))
    m, known = finite(costs)
    return Trace(n, lengths, {"p": sizes, "s": final, "m": m, "s_h": splits, "msk": known})


def lcs_length(letters: np.ndarray, split: np.ndarray) -> Trace:
    """Cell (i, j) is for the prefixes that end at node i of one string and node j of the other.

    The first row and column are given. A step recomputes the rest from the step before.
    """
    n, first = letters.shape[1], int(split[0])
    same = letters[:, :first, None] == letters[:, None, first:]

    def extend(common: np.ndarray, arrow: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        up, left, inner = common[:, :-1, 1:], common[:, 1:, :-1], np.s_[:, 1:, 1:]
        longer, arrow = common.copy(), arrow.copy()
        longer[inner] = np.where(same[inner], common[:, :-1, :-1] + 1, np.maximum(up, left))
        arrow[inner] = np.where(same[inner], _DIAGONAL, _UP + (left > up))
        return longer, arrow

    def as_edges(table: np.ndarray, blank: int) -> np.ndarray:
        edges = np.full((*table.shape[:-2], n, n), blank, table.dtype)
        edges[..., :first, first:] = table
        return edges

    common = np.zeros(same.shape, np.int16)
    arrow = np.zeros(same.shape, np.int8)
    common[:, :, 0] = np.maximum.accumulate(same[:, :, 0], axis=1)
    common[:, 0] = np.maximum.accumulate(same[:, 0], axis=1)
    arrow[:, :, 0] = np.where(same[:, :, 0], _DIAGONAL, _UP)
    arrow[:, 0] = np.where(same[:, 0], _DIAGONAL, _UP + common[:, 0])
    commons, arrows, final, lengths = settle(extend, common, arrow)
    probes = {
        "b": Coded(as_edges(final, _BLANK), _ARROW_ROWS),
        "b_h": Coded(as_edges(arrows, _BLANK), _ARROW_ROWS),
        "c": as_edges(commons, 0),
    }
    return Trace(n, lengths, pair_probes(letters, split) | probes)


def optimal_bst(hit: np.ndarray, miss: np.ndarray) -> Trace:
    """Cell (i, j) is the tree of keys i to j - 1. Step t fills in the trees of t keys."""
    batch, n = miss.shape
    nodes = np.arange(n)
    cost = miss[:, :, None] * np.eye(n)
    weight, root = cost.copy(), np.zeros(cost.shape, np.int32)
    for keys in range(1, n):
        i, j = nodes[:-keys], nodes[keys:]
        roots = i[:, None] + nodes[:keys]
        total = weight[:, i, j - 1] + hit[:, j - 1] + miss[:, j]
        costs = cost[:, i[:, None], roots] + cost[:, roots + 1, j[:, None]] + total[..., None]
        weight[:, i, j] = total
        cost[:, i, j] = costs.min(axis=2)
        root[:, i, j] = i + costs.argmin(axis=2)
    size = nodes - nodes[:, None]
    filled = since(np.where(size < 0, NEVER, size), n)[:, None]
    probes = {
        "p": np.hstack([hit, np.zeros((batch, 1))]),
        "q": miss,
        "root": root,
        "root_h": root * filled,
        "e": cost * filled,
        "w": weight * filled,
        "msk": filled,
    }
    return Trace(n, np.full(batch, n), probes)
