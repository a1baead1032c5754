"""Checks edges, and restates them exactly in the type of the values they will meet."""

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


def as_edges(values: Any, name: str = "`edges`") -> np.ndarray:
    """A sorted, read-only copy: float64, or 64-bit integers where float64 would not be exact."""
    edges = np.array(values)
    if edges.dtype.kind not in "biuf":
        raise ValueError(f"{name} must be numbers of at most 64 bits. Received {values!r:.80}.")
    if edges.ndim != 1 or not edges.size:
        raise ValueError(
            f"{name} must be a list of one or more numbers. Received shape {edges.shape}."
        )
    if edges.dtype.kind not in "iu" or max(int(edges.max()), -int(edges.min())) <= 2**53:
        edges = edges.astype(np.float64)
    if np.isnan(edges).any():
        raise ValueError(f"{name} must not be NaN. Received one at {np.isnan(edges).argmax()}.")
    falls = np.flatnonzero(edges[1:] < edges[:-1])
    if falls.size:
        at = falls[0] + 1
        raise ValueError(
            f"{name} must be sorted. Received {edges[at]} after {edges[at - 1]}, at index {at}."
        )
    edges.flags.writeable = False
    return edges


def with_extremes(feature: Any, bins: int | None = None) -> np.ndarray:
    """A vocabulary entry's least value, edges and greatest value, as at most `bins` bins.

    The edges that are kept lie nearest to equal shares. Where an extreme is unknown or infinite,
    as it is for a plain list of edges, the outermost edge stands for it.
    """
    edges = as_edges(getattr(feature, "edges", feature))
    ends = [getattr(feature, end, None) for end in ("min", "max")]
    least, most = (
        edges.dtype.type(end) if isinstance(end, numbers.Real) and math.isfinite(end) else edge
        for end, edge in zip(ends, edges[[0, -1]], strict=True)
    )
    if bins and len(edges) >= bins:
        edges = edges[np.rint(np.arange(1, bins) / bins * (len(edges) + 1)).astype(int) - 1]
    return as_edges(np.sort(np.r_[least, edges, most]))


def has_wide_tie(edges: np.ndarray) -> bool:
    """Whether an edge that float32 cannot hold is repeated."""
    tied = edges[1:][edges[1:] == edges[:-1]]
    with np.errstate(over="ignore"):
        return bool((tied.astype(np.float32) != tied).any())


def comparison_dtype(dtype: DTypeLike) -> np.dtype:
    """The type in which values of `dtype` are compared. It holds each of them exactly."""
    dtype = np.dtype(dtype)
    if dtype.kind in "biu":
        return next(np.dtype(t) for t in ("int32", "int64", "uint64") if np.can_cast(dtype, t))
    return np.dtype(np.float64 if dtype.itemsize == 8 else np.float32)


def thresholds(edges: np.ndarray, dtype: np.dtype, *, strict: bool = False) -> np.ndarray:
    """For each edge, the least value of `dtype` at or above it, or above it if `strict`.

    Edges that no value of `dtype` reaches are left out.
    """
    if dtype.kind == "f":
        with np.errstate(over="ignore", under="ignore"):
            nearest = edges.astype(dtype)
            # Python compares an int with a float exactly, and NumPy does not.
            exact = edges if edges.dtype.kind == "f" else edges.astype(object)
            short = nearest <= exact if strict else nearest < exact
            least = np.where(short, np.nextafter(nearest, dtype.type(np.inf)), nearest)
        return least[edges != np.inf] if strict else least
    limits = np.iinfo(dtype)
    if edges.size and limits.min < edges[0] and edges[-1] < min(limits.max - 1, 2**53):
        return (np.floor(edges).astype(dtype) + 1) if strict else np.ceil(edges).astype(dtype)
    within = [max(edge, limits.min - 1) for edge in edges.tolist() if edge <= limits.max]
    whole = [math.floor(edge) + 1 if strict else math.ceil(edge) for edge in within]
    return np.array([max(each, limits.min) for each in whole if each <= limits.max], dtype)
