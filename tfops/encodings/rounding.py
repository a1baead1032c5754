"""Judges what is lost when values are rounded to a narrow type before they meet their edges."""

import numpy as np

# Fractions that are this close, for their size, differ only by the error of float64 arithmetic.
_NOISE = 2.0**-46
# Among many fractional edges, a few neighbours round to one value by chance.
_SHARE_BY_CHANCE = 0.1
# An error of less than this share of the edges' range changes no column noticeably.
_SLIGHT = 1e-4


def confused(edges: np.ndarray, dtype: np.dtype, exact: bool) -> tuple[float, float] | None:
    """Two edges that become one in `dtype`, if that loses what the edges stand for.

    With `exact`, each edge must also stay apart from the numbers beside it.
    """
    edges = np.unique(edges[np.isfinite(edges)])
    if dtype.kind == "b" or (dtype.kind in "iu" and dtype.itemsize == 8):
        return None
    rounded = _rounded(edges, dtype)
    if exact and dtype.kind not in "iu" and (moved := rounded != edges).any():
        return edges[moved][0], rounded[moved][0]
    merges = rounded[1:] == rounded[:-1]
    by_chance = 0.0
    if not _are_whole(edges):
        is_real = edges[1:] / 2 - edges[:-1] / 2 > _NOISE * np.abs(edges[1:] / 2)
        merges &= is_real
        by_chance = _SHARE_BY_CHANCE * is_real.sum()
    if merges.sum() <= by_chance:
        return None
    at = merges.argmax()
    return edges[at], edges[at + 1]


def is_slight(edges: np.ndarray) -> bool:
    """Whether float32 moves values among these edges too little to matter."""
    edges = edges[np.isfinite(edges)].astype(np.float64)
    if not edges.size:
        return True
    largest = np.abs(edges).max()
    if _are_whole(edges) and largest > 2**24:
        return False
    spread = edges.max() / 2 - edges.min() / 2
    return bool(spread == 0 or largest * 2.0**-25 < _SLIGHT * spread)


def _are_whole(edges: np.ndarray) -> bool:
    """Past 2**64, every float64 is whole, and none stands for an integer."""
    return bool(((edges == np.round(edges)) & (np.abs(edges) <= 2.0**64)).all())


def _rounded(edges: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.kind in "iu":
        return edges.astype(np.float64).clip(np.iinfo(dtype).min - 1, np.iinfo(dtype).max + 1)
    with np.errstate(all="ignore"):
        return edges.astype(dtype).astype(np.float64)
