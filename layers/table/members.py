"""Gives each member of an ensemble its own learned columns, and a copy of all others."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from tfops.encodings.evaluation.arrays import Array
from tfops.layers.backend import tensors
from tfops.layers.backend.functions import ops


class Span(NamedTuple):
    """One value's columns: `width` for each member in turn if they are `own`, else for all."""

    width: int
    own: bool


def by_member(columns: Array, spans: Sequence[Span], members: int) -> Array:
    """From [rows, all the spans' columns] to [rows, members, the sum of their widths]."""
    # Neighbours that are laid out alike move together, since each op has a cost in every step.
    groups = itertools.groupby(spans, lambda span: span.width if span.own else None)
    runs = [(own_width, sum(span.width for span in run)) for own_width, run in groups]
    sizes = [width * members if own_width else width for own_width, width in runs]
    parts = []
    for (own_width, width), part in zip(runs, _split(columns, sizes), strict=True):
        if own_width:
            part = ops.reshape(part, (-1, width // own_width, members, own_width))
            part = ops.reshape(ops.transpose(part, (0, 2, 1, 3)), (-1, members, width))
        else:
            part = ops.reshape(ops.concatenate([part] * members, 1), (-1, members, width))
        parts.append(part)
    return ops.concatenate(parts, 2) if len(parts) > 1 else parts[0]


def _split(columns: Array, sizes: Sequence[int]) -> Sequence[Array]:
    return tensors.ops_of(columns).split(columns, sizes) if len(sizes) > 1 else [columns]
