"""Plane geometry. The hulls take it that no three points lie on one line."""

import math
from array import array
from typing import Any

import numpy as np

from tfops.clrs.recording import Tape, last, since
from tfops.clrs.trace import Trace, one_of

_EMPTY, _ANCHOR, _ANGLES, _POP, _PUSH = range(5)


def turn(x: Any, y: Any, a: Any, b: Any, c: Any) -> Any:
    """Positive where the path through points a, b and c bends left, and 0 where it is straight."""
    return (x[b] - x[a]) * (y[c] - y[a]) - (y[b] - y[a]) * (x[c] - x[a])


def segments_intersect(x: np.ndarray, y: np.ndarray) -> Trace:
    """Do segments 0-1 and 2-3 meet? A step places one end `k` against the other segment."""
    i, j, k = np.array([[2, 2, 0, 0], [3, 3, 1, 1], [0, 1, 2, 3]])
    side = turn(x.T, y.T, i, k, j).T
    in_box = np.ones(x.shape, bool)
    for axis in (x, y):
        ends = axis[:, i], axis[:, j]
        in_box &= (np.minimum(*ends) <= axis) & (axis <= np.maximum(*ends))
    sign = np.sign(side)
    cross = (sign[:, ::2] * sign[:, 1::2] < 0).all(axis=1)
    touch = (in_box & (side == 0)).any(axis=1)
    placed = since(k + 1, 5)[:, None]
    probes = {
        "x": x,
        "y": y,
        "intersect": cross | touch,
        **{name: np.append(0, end)[:, None] for name, end in zip("ijk", (i, j, k), strict=True)},
        "dir": np.where(placed, side, 0),
        "on_seg": in_box & placed,
    }
    return Trace(4, np.full(len(x), 5), probes)


def graham_scan(x: np.ndarray, y: np.ndarray) -> Trace:
    """After the lowest point and the angles around it, one step for each push or pop."""
    n = x.shape[1]
    tape, all_angles = Tape(2 * n), []
    below = memoryview(tape.state)[:n]
    on_stack = memoryview(tape.state)[n:]
    empty = array("i", [*range(n), *[0] * n])
    for xs, ys, anchor in zip(x.tolist(), y.tolist(), _lowest(x, y), strict=True):
        tape.state[:] = empty
        tape.step(0, 0, 0, _EMPTY)
        top, on_stack[anchor] = anchor, 1
        tape.step(anchor, top, top, _ANCHOR)
        # np.arctan2 may differ in the last bit from one processor to another.
        angles = [math.atan2(ys[p] - ys[anchor], xs[p] - xs[anchor]) for p in range(n)]
        tape.step(anchor, top, top, _ANGLES)
        for point in sorted((p for p in range(n) if p != anchor), key=angles.__getitem__):
            while top != anchor and turn(xs, ys, below[top], top, point) <= 0:
                popped, top = top, below[top]
                below[popped], on_stack[popped] = popped, 0
                tape.step(anchor, top, point, _POP)
            below[point], on_stack[point], top = top, 1, point
            tape.step(anchor, top, point, _PUSH)
        tape.cut()
        all_angles.append(angles)
    states, (best, tops, i, phase), lengths = tape.read()
    probes = {
        "x": x,
        "y": y,
        "in_hull": last(states[..., n:], lengths),
        "best": best,
        "atans": np.array(all_angles) * (phase >= _ANGLES)[..., None],
        "in_hull_h": states[..., n:],
        "stack_prev": states[..., :n],
        "last_stack": tops,
        "i": i,
        "phase": one_of(5, phase),
    }
    return Trace(n, lengths, probes)


def jarvis_march(x: np.ndarray, y: np.ndarray) -> Trace:
    """From each corner, one step for each point `i` that might be the next, `endpoint`."""
    n = x.shape[1]
    tape = Tape(n)
    on_hull = tape.state
    for xs, ys, anchor in zip(x.tolist(), y.tolist(), _lowest(x, y), strict=True):
        on_hull[:] = array("i", [0]) * n
        tape.step(0, 0, 0, 0, 0)
        following = anchor
        while not on_hull[following]:
            corner, following = following, 0
            on_hull[corner] = 1
            tape.step(anchor, corner, following, 0, 1)
            for point in range(n):
                if following == corner or turn(xs, ys, corner, following, point) < 0:
                    following = point
                tape.step(anchor, corner, following, point, 1)
        tape.cut()
    hulls, (best, corners, endpoint, i, phase), lengths = tape.read()
    probes = {
        "x": x,
        "y": y,
        "in_hull": last(hulls, lengths),
        "in_hull_h": hulls,
        "best": best,
        "last_point": corners,
        "endpoint": endpoint,
        "i": i,
        "phase": one_of(2, phase),
    }
    return Trace(n, lengths, probes)


def _lowest(x: np.ndarray, y: np.ndarray) -> list[int]:
    """Each sample's lowest point, and of several the leftmost."""
    return np.lexsort((x, y))[:, 0].tolist()
