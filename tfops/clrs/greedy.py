"""Greedy choice. After an empty first step, each step takes or refuses one node."""

import numpy as np

from tfops.clrs.recording import NEVER, since
from tfops.clrs.trace import Trace


def activity_selector(start: np.ndarray, finish: np.ndarray) -> Trace:
    """By finish time, takes each activity `m` that starts once the last one taken, `k`, ends."""
    order = np.argsort(finish, axis=1, kind="stable")
    starts, finishes = (np.take_along_axis(each, order, axis=1).T for each in (start, finish))
    taken = np.empty(starts.shape, bool)
    free_from = np.full(len(start), -np.inf)
    for turn in range(len(starts)):
        taken[turn] = starts[turn] >= free_from
        np.copyto(free_from, finishes[turn], where=taken[turn])
    last_taken = np.maximum.accumulate(np.arange(len(taken))[:, None] * taken)
    k = np.take_along_axis(order.T, last_taken, axis=0)
    return _selection(order, taken, {"s": start, "f": finish}, m=order.T, k=k)


def task_scheduling(deadline: np.ndarray, weight: np.ndarray) -> Trace:
    """By falling weight, gives each task `i` the next time slot if that meets its deadline.

    This is CLRS-30's rule. Unlike the textbook's, it never delays a task already taken, so its
    schedule is on time but not always the heaviest.
    """
    order = np.argsort(-weight, axis=1, kind="stable")
    deadlines = np.take_along_axis(deadline, order, axis=1).T
    taken = np.empty(deadlines.shape, bool)
    busy_until = np.zeros(len(weight), int)
    for turn in range(len(deadlines)):
        taken[turn] = busy_until < deadlines[turn]
        busy_until += taken[turn]
    return _selection(order, taken, {"d": deadline, "w": weight}, i=order.T, t=taken.cumsum(axis=0))


def _selection(
    order: np.ndarray, taken: np.ndarray, inputs: dict[str, np.ndarray], **hints: np.ndarray
) -> Trace:
    """`order` is `[B, n]`. `taken` and the hints are `[n, B]`, with a row for each turn."""
    batch, n = order.shape
    taken_at = np.empty_like(order)
    np.put_along_axis(taken_at, order, np.where(taken.T, np.arange(1, n + 1), NEVER), axis=1)
    selected = since(taken_at, n + 1)
    steps = {name: np.vstack([np.zeros(batch, int), hint]) for name, hint in hints.items()}
    probes = {**inputs, "selected": selected[-1], "selected_h": selected, **steps}
    return Trace(n, np.full(batch, n + 1), probes)
