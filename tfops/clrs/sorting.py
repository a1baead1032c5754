"""Sorting. Nodes keep their keys, and an order of nodes shows as predecessor pointers."""

import bisect
from array import array
from collections.abc import Callable

import numpy as np

from tfops.clrs.recording import Tape, last
from tfops.clrs.trace import Trace, in_order, one_of

_BUILD, _EXTRACT, _SIFT = range(3)


def insertion_sort(keys: np.ndarray) -> Trace:
    """One step an insertion: `j` is the node put in, and `i` the one that had its place."""

    def sort(key: list[float], tape: Tape) -> None:
        order = tape.state
        tape.step(0, 0)
        for node in range(1, len(key)):
            place = bisect.bisect_right(order, key[node], hi=node, key=key.__getitem__)
            displaced = order[place]
            order.insert(place, order.pop(node))
            tape.step(displaced, node)

    orders, (i, j), lengths = rearrange(keys, sort)
    return _sorted(keys, orders, lengths, i=i, j=j)


def bubble_sort(keys: np.ndarray) -> Trace:
    """One step a comparison. Each pass carries the least key left down to place `i`."""

    def sort(key: list[float], tape: Tape) -> None:
        order = tape.state
        tape.step(0, 0)
        for front in range(len(key) - 1):
            for place in range(len(key) - 1, front, -1):
                left, right = order[place - 1], order[place]
                if key[right] < key[left]:
                    order[place - 1], order[place] = right, left
                tape.step(order[front], order[place])

    orders, (i, j), lengths = rearrange(keys, sort)
    return _sorted(keys, orders, lengths, i=i, j=j)


def heapsort(keys: np.ndarray) -> Trace:
    """One step for each level of a sift, and one for each maximum taken off the heap."""
    n = keys.shape[1]

    def sort(key: list[float], tape: Tape) -> None:
        order = tape.state

        def sift(place: int, size: int, turn: int, phase: int) -> None:
            while True:
                top = place
                for child in range(2 * place + 1, min(2 * place + 3, size)):
                    if key[order[child]] > key[order[top]]:
                        top = child
                order[place], order[top] = order[top], order[place]
                tape.step(order[turn], order[place], order[top], size, phase)
                if top == place:
                    return
                place = top

        tape.step(n - 1, n - 1, n - 1, n, _BUILD)
        for place in range(n - 1, -1, -1):
            sift(place, n, place, _BUILD)
        for size in range(n - 1, 0, -1):
            order[0], order[size] = order[size], order[0]
            tape.step(order[0], order[size], 0, size, _EXTRACT)
            sift(0, size, size, _SIFT)

    orders, (i, j, largest, size, phase), lengths = rearrange(keys, sort)
    in_heap = np.arange(n) < size[..., None]
    parents = np.where(in_heap, orders[..., in_order(n) // 2], orders)
    return _sorted(
        keys,
        orders,
        lengths,
        parent=_by_node(orders, parents),
        i=i,
        j=j,
        largest=largest,
        heap_size=node_at(orders, size - 1),
        phase=one_of(3, phase),
    )


def quicksort(keys: np.ndarray) -> Trace:
    """One step a comparison with the pivot, and one to put the pivot in place."""

    def sort(key: list[float], tape: Tape) -> None:
        ranges = [(0, len(key) - 1)]
        while ranges:
            low, high = ranges.pop()
            if low < high:
                pivot = partition(key, tape, low, high)
                ranges += [(pivot + 1, high), (low, pivot - 1)]

    orders, places, lengths = rearrange(keys, sort)
    p, r, i, j = (node_at(orders, place) for place in places)
    return _sorted(keys, orders, lengths, p=p, r=r, i=i, j=j)


def partition(key: list[float], tape: Tape, low: int, high: int) -> int:
    """Lomuto's partition around the last node, whose new place it returns.

    Each step marks four places: both ends, the first with a larger key, and the one just read.
    """
    order = tape.state
    pivot, boundary = key[order[high]], low
    for place in range(low, high):
        if key[order[place]] <= pivot:
            order[boundary], order[place] = order[place], order[boundary]
            boundary += 1
        tape.step(low, high, boundary, place)
    order[boundary], order[high] = order[high], order[boundary]
    tape.step(low, high, boundary, high)
    return boundary


def rearrange(
    keys: np.ndarray, algorithm: Callable[[list[float], Tape], None]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Runs `algorithm` on each row, with the node at each place as the tape's state."""
    tape = Tape(keys.shape[1])
    for key in keys.tolist():
        tape.state[:] = array("i", range(len(key)))
        algorithm(key, tape)
        tape.cut()
    return tape.read()


def node_at(orders: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The node at one place of each order."""
    return np.take_along_axis(orders, places[..., None], axis=-1)[..., 0]


def predecessors(orders: np.ndarray) -> np.ndarray:
    """For each node, the one before it in its order. The first points to itself."""
    return _by_node(orders, np.concatenate([orders[..., :1], orders[..., :-1]], axis=-1))


def _by_node(orders: np.ndarray, by_place: np.ndarray) -> np.ndarray:
    """Values that are listed by place, listed by node instead."""
    by_node = np.zeros(orders.size, orders.dtype)
    starts = np.arange(0, orders.size, orders.shape[-1]).reshape(*orders.shape[:-1], 1)
    by_node[orders + starts] = by_place
    return by_node.reshape(orders.shape)


def _sorted(keys: np.ndarray, orders: np.ndarray, lengths: np.ndarray, **hints: object) -> Trace:
    pointers = predecessors(orders)
    probes = {"key": keys, "pred": last(pointers, lengths), "pred_h": pointers, **hints}
    return Trace(keys.shape[1], lengths, probes)
