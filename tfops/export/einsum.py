"""Expresses an Einsum of two operands, as attention has, by moves and one matrix product."""

import math
from collections.abc import Sequence

import numpy as np

from tfops.export.nodes import Nodes

# A letter, or for an axis that "..." stands for, its place among those from the end.
Label = str | int


def lower(equation: str, x: int, y: int, nodes: Nodes) -> int | None:
    """The node of the result. None for a diagonal, a sum within one operand, or a broadcast."""
    operands, _, result = equation.partition("->")
    terms = operands.split(",")
    of_x, of_y = _axes(terms[0], nodes[x]["shape"]), _axes(terms[1], nodes[y]["shape"])
    sizes = of_x | of_y
    dots = sum(isinstance(label, int) for label in sizes)
    out = _labels(result, dots)
    both = [label for label in of_x if label in of_y]
    has_diagonal = (len(of_x), len(of_y)) != (len(nodes[x]["shape"]), len(nodes[y]["shape"]))
    if has_diagonal or sizes != of_y | of_x or sizes.keys() - {*both, *out}:
        return None
    batch = [label for label in both if label in out]
    summed = [label for label in both if label not in out]
    left = [label for label in of_x if label not in both]
    right = [label for label in of_y if label not in both]

    def merged(*groups: Sequence[Label]) -> list[int]:
        return [math.prod(sizes[label] for label in group) for group in groups]

    def arranged(source: int, axes: Sequence[Label], *groups: Sequence[Label]) -> int:
        """`source`, whose elements lie along `axes`, with one axis for each of `groups`."""
        shape = [sizes[label] for label in axes]
        order = [axes.index(label) for group in groups for label in group]
        positions = np.arange(math.prod(shape)).reshape(shape).transpose(order)
        return nodes.take(source, positions.reshape(merged(*groups)))

    factors = [
        arranged(x, [*of_x], batch, left, summed),
        arranged(y, [*of_y], batch, summed, right),
    ]
    plain = {"transpose_x": False, "transpose_y": False}
    shape = merged(batch, left, right)
    product = nodes.add("matmul", factors, shape, nodes[x]["dtype"], settings=plain)
    return arranged(product, [*batch, *left, *right], *([label] for label in out))


def _axes(term: str, shape: Sequence[int]) -> dict[Label, int]:
    """The length of each axis of an operand, in order."""
    dots = len(shape) - len(term.replace("...", ""))
    return dict(zip(_labels(term, dots), shape, strict=True))


def _labels(term: str, dots: int) -> list[Label]:
    before, ellipsis, after = term.partition("...")
    return [*before, *range(-dots if ellipsis else 0, 0), *after]
