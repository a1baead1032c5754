"""Gives each member of an ensemble its own learned columns, and a copy of all others."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tfops.layers.backend import tensors
from tfops.layers.backend.framework import Array, Layers, ops
from tfops.layers.bag import Bag
from tfops.layers.base.column import ColumnLayer


class Span(NamedTuple):
    """One value's columns: `width` for each member in turn if they are `own`, else for all."""

    width: int
    own: bool


def spans(layers: Layers, sizes: Mapping[str, int], members: int) -> list[Span]:
    """An encoder's spans. `sizes` has each feature's elements, or for Keras' layers its columns."""
    found = []
    for name, layer in layers.items():
        if isinstance(layer, ColumnLayer):
            encodings = layer.encodings() * (sizes[name] // len(layer.encodings()))
            widths = [len(encoding.outputs) for encoding in encodings]
        else:
            widths = [layer.members * layer.dim if isinstance(layer, Bag) else sizes[name]]
        own = getattr(layer, "members", 1) == members
        found += [Span(width // members if own else width, own) for width in widths]
    return found


def of_first(names: Sequence[str], spans: Sequence[Span], members: int) -> list[str]:
    """The names of the first member's columns, from those of all."""
    kept: list[str] = []
    start = 0
    for span in spans:
        kept += names[start : start + span.width]
        start += span.width * members if span.own else span.width
    return kept


def by_member(columns: Array, spans: Sequence[Span], members: int) -> Array:
    """From [rows, all the spans' columns] to [rows, members, the sum of their widths]."""
    # Neighbours that are laid out alike move together, since each op has a cost in every step.
    groups = itertools.groupby(spans, lambda span: span.width if span.own else None)
    runs = [(own_width, sum(span.width for span in run)) for own_width, run in groups]
    sizes = [width * members if own_width else width for own_width, width in runs]
    pieces = tensors.ops_of(columns).split(columns, sizes) if len(sizes) > 1 else [columns]
    parts = []
    for (own_width, width), part in zip(runs, pieces, strict=True):
        if own_width:
            part = ops.reshape(part, (-1, width // own_width, members, own_width))
            part = ops.reshape(ops.transpose(part, (0, 2, 1, 3)), (-1, members, width))
        else:
            part = ops.reshape(ops.concatenate([part] * members, 1), (-1, members, width))
        parts.append(part)
    return ops.concatenate(parts, 2) if len(parts) > 1 else parts[0]
