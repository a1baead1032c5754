"""Searching: the least key, the place of a key, and the median."""

import numpy as np

from tfops.clrs.recording import Tape, last
from tfops.clrs.sorting import node_at, partition, predecessors, rearrange
from tfops.clrs.trace import Trace


def minimum(keys: np.ndarray) -> Trace:
    """One step a node. Of equal keys, the first wins."""
    batch, n = keys.shape
    nodes = np.arange(n)[:, None]
    least = np.minimum.accumulate(keys.T)
    is_record = np.diff(least, axis=0, prepend=np.inf) < 0
    best = np.maximum.accumulate(nodes * is_record)
    return Trace(n, np.full(batch, n), {"key": keys, "min": best[-1], "min_h": best, "i": nodes})


def binary_search(keys: np.ndarray, target: np.ndarray) -> Trace:
    """Finds the first key that is at least `target`, or else the last key."""
    batch, n = keys.shape
    samples = np.arange(batch)
    lows = [np.zeros(batch, int)]
    highs = [np.full(batch, n - 1)]
    while (lows[-1] < highs[-1]).any():
        middle = (lows[-1] + highs[-1]) // 2
        go_right = (keys[samples, middle] < target) & (middle < highs[-1])
        lows.append(np.where(go_right, middle + 1, lows[-1]))
        highs.append(np.where(go_right, highs[-1], middle))
    low, high = np.array(lows), np.array(highs)
    probes = {"key": keys, "target": target, "return": high[-1]}
    hints = {"low": low, "high": high, "mid": (low + high) // 2}
    return Trace(n, 1 + (low < high).sum(axis=0), probes | hints)


def quickselect(keys: np.ndarray) -> Trace:
    """Finds the key of rank n // 2, with quicksort's steps on the side that holds it."""
    n = keys.shape[1]
    rank = n // 2

    def select(key: list[float], tape: Tape) -> None:
        low, high = 0, n - 1
        while (pivot := partition(key, tape, low, high)) != rank:
            low, high = (low, pivot - 1) if rank < pivot else (pivot + 1, high)

    orders, places, lengths = rearrange(keys, select)
    low, high, boundary, place = places
    p, r, i, j = (node_at(orders, each) for each in places)
    placed = place == high
    probes = {
        "key": keys,
        "median": last(i, lengths),
        "pred_h": predecessors(orders),
        "p": p,
        "r": r,
        "i": i,
        "j": j,
        # CLRS-30 counts from the range's start only once the pivot is in place.
        "i_rank": (boundary - low * placed) / n,
        "target": (rank - low) / n,
        "pivot": np.where(placed, i, r),
    }
    return Trace(n, lengths, probes)
