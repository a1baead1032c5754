"""The documented formulas in exact arithmetic, sharing no code with the layers."""

import decimal
import math
from decimal import Decimal

import numpy as np

EDGES = [2, 2, 2, 3, 4, 5, 8, 16, 51]
P = {None: lambda x: x, "square": lambda x: x * x, "log1p": lambda x: (1 + x).ln()}


def numbers(values):
    """Python's ints and floats, which compare with each other exactly."""
    values = np.asarray(values)
    return (values if values.dtype.kind in "biu" else values.astype(np.float64)).tolist()


def q(edges, values, ties="upper"):
    def share(x):
        upper, lower = sum(e <= x for e in edges), sum(e < x for e in edges)
        return (upper if ties == "upper" else (upper + lower) / 2) / len(edges)

    return np.float32([0.5 if math.isnan(x) else share(x) for x in numbers(values)])


def z(edges, values, p=None, eps=1e-8):
    with decimal.localcontext(prec=80):
        points = [P[p](Decimal(edge)) for edge in edges]
        mean = sum(points) / len(points)
        std = (sum((point - mean) ** 2 for point in points) / len(points)).sqrt()
        divisor = std + Decimal(eps) if len(set(edges)) > 1 else 1
        return np.array([float((P[p](Decimal(x)) - mean) / divisor) for x in numbers(values)])


def around(edges, dtype):
    """Values of `dtype` on each edge and on both sides of it, and the type's extremes."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        near = [int(edge) + step for edge in edges if math.isfinite(edge) for step in (-1, 0, 1)]
        values = [limits.min, limits.max, 0, *near]
        return np.array([v for v in values if limits.min <= v <= limits.max], dtype)
    with np.errstate(all="ignore"):
        on = np.array([*map(float, edges), 0.0, -0.0, np.inf, -np.inf]).astype(dtype)
        sides = [np.nextafter(on, np.array(end, dtype)) for end in (-np.inf, np.inf)]
    return np.concatenate([on, *sides, np.array([np.nan, -np.nan], dtype)])
