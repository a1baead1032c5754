"""Encodes one observation of int64 features by looking up all their columns at once."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from tfops.runtime import features

_FLOATS_FOR_A_FEATURE = 1 << 17
_MARGIN = 128
_REMEMBERED_MISSES = 1 << 14
# Keeps a window and its offset clear of overflow.
_REACH = 1 << 62


class Windows:
    """The columns of every integer near a feature's edges, as the encoder computes them.

    A value outside its feature's window goes to the encoder, and the answer is remembered.
    """

    def __init__(self, encoder: features.Encoder) -> None:
        self._features = encoder.features
        live = [feature for feature in self._features if feature.operand is not None]
        self._width = max(feature.width for feature in live)
        windows = [_window(feature.edges, self._width) for feature in live]
        self._rows = np.zeros((sum(map(len, windows)), self._width), np.float32)
        self._windows: dict[features.Feature, tuple[int, int, int]] = {}
        start = 0
        for feature, window in zip(live, windows, strict=True):
            values = np.arange(window.start, window.stop)
            self._rows[start : start + len(window), : feature.width] = feature.definition(values)
            self._windows[feature] = window[0], window[-1], start - window[0]
            start += len(window)

    def bind(
        self, values: np.ndarray, places: Sequence[range]
    ) -> tuple[Callable[[], None], np.ndarray]:
        """Returns a call that encodes `values`, and the array that it fills.

        `places` gives each operand's positions in `values`. The array ends in an extra 1.
        """
        slots = [
            (f, at)
            for f in self._features
            if f.operand is not None
            for at in places[f.operand][f.elements]
        ]
        positions = np.array([at for _, at in slots])
        low, high, offset = np.array([self._windows[f] for f, _ in slots]).T.copy()
        scratch, order = self._arrange(places, len(slots))
        rows = scratch[: len(slots) * self._width].reshape(len(slots), self._width)
        in_order = np.array_equal(order, np.arange(len(scratch)))
        columns = scratch if in_order else np.empty(len(order), np.float32)
        # Byte arrays compare much faster than NumPy's do.
        x_bytes, clamped_bytes = bytearray(8 * len(slots)), bytearray(8 * len(slots))
        x, clamped = np.frombuffer(x_bytes, np.int64), np.frombuffer(clamped_bytes, np.int64)
        index = np.empty_like(x)
        pick, look_up, maximum, minimum, add = (
            values.take,
            self._rows.take,
            np.maximum,
            np.minimum,
            np.add,
        )

        @functools.lru_cache(_REMEMBERED_MISSES)
        def computed(slot: int, value: int) -> np.ndarray:
            feature = slots[slot][0]
            row = np.zeros(self._width, np.float32)
            row[: feature.width] = feature.definition(np.array([value]))[0]
            return row

        def encode() -> None:
            # Indices are in range. In its default mode, `take` would copy its output.
            pick(positions, None, x, "clip")
            minimum(maximum(x, low, out=index), high, out=clamped)
            look_up(add(clamped, offset, index), 0, rows, "clip")
            if x_bytes != clamped_bytes:
                for slot in (x != clamped).nonzero()[0].tolist():
                    rows[slot] = computed(slot, x.item(slot))
            if not in_order:
                scratch.take(order, None, columns, "clip")

        return encode, columns

    def _arrange(self, places: Sequence[range], slots: int) -> tuple[np.ndarray, np.ndarray]:
        """Room for the rows looked up, then the constants; and each column's place in it."""
        size = slots * self._width
        constants: list[float] = []
        order: list[int] = []
        row = 0
        for feature in self._features:
            if feature.operand is None:
                start = size + len(constants)
                constants += feature.constant.tolist()
                order += range(start, size + len(constants))
                continue
            for _ in places[feature.operand][feature.elements]:
                order += range(row, row + feature.width)
                row += self._width
        scratch = np.array([*[0.0] * size, *constants, 1.0], np.float32)
        return scratch, np.array([*order, len(scratch) - 1])


def _window(edges: np.ndarray, width: int) -> range:
    """The integers to tabulate: the longest allowed run that holds most edges, with margins."""
    longest = max(_FLOATS_FOR_A_FEATURE // max(width, 1), 4 * _MARGIN)
    points = np.clip(edges if len(edges) else np.zeros(1), -_REACH, _REACH).astype(np.int64) // 2
    ends = points.searchsorted(points + longest // 2 - _MARGIN, "right")
    best = int((ends - np.arange(len(points))).argmax())
    low, high = 2 * int(points[best]), 2 * int(points[ends[best] - 1])
    return range(low - _MARGIN, min(high + (high - low) // 2 + _MARGIN, low - _MARGIN + longest))
