"""Values past the exact limit, kept as a regular sample of their sorted order.

This is Munro and Paterson's summary. It needs no random numbers, so a fit repeats exactly. The
libraries' sketches either toss coins that cannot be seeded, or do not give their values back.
"""

import numpy as np

from tfops.vocab import counts
from tfops.vocab.counts import Counts, Sorted

# One value in STRIDE, in sorted order, is kept. That moves a rank by STRIDE / 2 at most, out of
# the 60,000 or more values that were sorted together: under 0.03%.
STRIDE = 32
# A level with _ROOM points passes one in _FACTOR on to the next. That moves a rank by 0.006% of
# them at most, and a trillion values fill eleven levels.
_ROOM = 32_768
_FACTOR = 4


class Sample:
    """Points in levels. One of level k stands for STRIDE * _FACTOR**k values."""

    def __init__(self) -> None:
        self._levels: list[list[np.ndarray]] = []

    def __bool__(self) -> bool:
        return bool(self._levels)

    def add(self, added: Counts | Sorted) -> None:
        """Takes finite values."""
        self._put(0, added.at(np.arange(STRIDE // 2, added.total, STRIDE)))

    def merge(self, other: "Sample") -> None:
        """Takes all that `other` holds, and leaves it as it was."""
        for level, points in enumerate([np.concatenate(parts) for parts in other._levels]):
            self._put(level, points)

    def copy(self) -> "Sample":
        """A sample that can grow apart from this one. Arrays are never changed, so are shared."""
        twin = Sample()
        twin._levels = [list(parts) for parts in self._levels]
        return twin

    def _put(self, level: int, points: np.ndarray) -> None:
        if level == len(self._levels):
            self._levels.append([])
        parts = self._levels[level]
        parts.append(points)
        if sum(part.size for part in parts) >= _ROOM:
            ordered = np.sort(np.concatenate(parts))
            whole = ordered.size - ordered.size % _FACTOR
            parts[:] = [ordered[whole:].copy()]
            # Four points have no middle one, so the levels lean left and right in turn.
            self._put(level + 1, ordered[1 + level % 2 : whole : _FACTOR].copy())

    def points(self) -> Counts:
        """Weighted values whose ranks are close to those of the values added."""
        found = []
        for level, parts in enumerate(self._levels):
            values, repeats = counts.count_sorted(np.sort(np.concatenate(parts)))
            found.append(Counts(values, repeats * (STRIDE * _FACTOR**level)))
        return counts.combine(*found)
