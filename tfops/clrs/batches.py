"""Joining samples into batches, and rewriting the probes of a stream of batches."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from tfops.clrs.probing import DataPoint, Feedback
from tfops.clrs.recording import stack_steps
from tfops.clrs.specs import Spec, Type

_Samples = Sequence[Sequence[DataPoint]]


def batch_io(samples: _Samples) -> list[DataPoint]:
    """Joins the inputs or the outputs of several samples along the batch axis."""
    return [
        dataclasses.replace(first, data=np.concatenate(arrays))
        for first, arrays in _by_probe(samples, batch_axis=0)
    ]


def batch_hints(samples: _Samples, min_steps: int = 0) -> tuple[list[DataPoint], np.ndarray]:
    """Joins `[T, 1, ...]` hints, and returns them with each sample's true number of steps.

    They are padded with zeros to the longest sample or to `min_steps`, whichever is longer.
    """
    hints, all_lengths = [], []
    for first, arrays in _by_probe(samples, batch_axis=1):
        columns = [column for array in arrays for column in array.swapaxes(0, 1)]
        padded, lengths = stack_steps(columns, min_steps)
        hints.append(dataclasses.replace(first, data=padded))
        all_lengths.append(lengths)
        if not np.array_equal(lengths, all_lengths[0]):
            raise ValueError(
                f"A sample's hints must all have one length. Received {all_lengths[0].tolist()} "
                f"steps of {hints[0].name!r} and {lengths.tolist()} of {first.name!r}."
            )
    return hints, all_lengths[0]


def _by_probe(samples: _Samples, batch_axis: int) -> Iterator[tuple[DataPoint, list[np.ndarray]]]:
    """Each probe of the first sample, with its data in every sample."""
    if not samples or not samples[0]:
        raise ValueError("`samples` must hold at least one sample, with at least one probe.")
    names = [point.name for point in samples[0]]
    for number, sample in enumerate(samples):
        if (found := [point.name for point in sample]) != names:
            raise ValueError(
                f"Every sample must have the probes {names}. Received {found} in sample {number}."
            )
    for points in zip(*samples, strict=True):
        arrays = [np.asarray(point.data) for point in points]
        shapes = {array.shape[batch_axis + 1 :] for array in arrays}
        if len(shapes) > 1 or min(array.ndim for array in arrays) <= batch_axis:
            raise ValueError(
                f"{points[0].name!r} must have its batch on axis {batch_axis} and one shape after "
                f"it. Received {sorted({array.shape for array in arrays})}."
            )
        yield points[0], arrays


def process_random_pos(
    iterator: Iterable[Feedback], rng: np.random.RandomState | np.random.Generator
) -> Iterator[Feedback]:
    """Replaces `pos` with sorted uniform values, which start afresh at a second string."""

    def randomized(pos: DataPoint) -> DataPoint:
        values = rng.uniform(size=pos.data.shape)
        string = (np.diff(pos.data, prepend=np.inf) <= 0).cumsum(axis=1)
        order = np.lexsort((values, string))
        return dataclasses.replace(pos, data=np.take_along_axis(values, order, axis=1))

    for features, outputs in iterator:
        inputs = [randomized(point) if point.name == "pos" else point for point in features.inputs]
        yield Feedback(features._replace(inputs=inputs), outputs)


def process_permutations(
    spec: Spec, iterator: Iterable[Feedback], enforce_permutations: bool
) -> tuple[Spec, Iterator[Feedback]]:
    """Settles the type of the sorts' output, and returns the new spec and batches.

    With `enforce_permutations`, `pred` becomes a `[B, n, n]` permutation matrix in which the
    first node points to the last, and `pred_mask` marks the first. Without, it is a POINTER.
    """
    settled = Type.PERMUTATION_POINTER if enforce_permutations else Type.POINTER
    new_spec: Spec = {}
    for name, (stage, location, type_) in spec.items():
        is_order = type_ == Type.SHOULD_BE_PERMUTATION
        new_spec[name] = stage, location, settled if is_order else type_
        if is_order and enforce_permutations:
            new_spec[f"{name}_mask"] = stage, location, Type.MASK_ONE

    def rewritten(point: DataPoint) -> list[DataPoint]:
        if point.type_ != Type.SHOULD_BE_PERMUTATION:
            return [point]
        if not enforce_permutations:
            return [dataclasses.replace(point, type_=settled)]
        nodes = np.arange(point.data.shape[-1])
        first = point.data == nodes
        links = (point.data[..., None] == nodes) & ~first[..., None]
        cycle = links | (first[..., None] & ~links.any(axis=-2, keepdims=True))
        return [
            DataPoint(point.name, point.location, settled, cycle.astype(float)),
            DataPoint(f"{point.name}_mask", point.location, Type.MASK_ONE, first.astype(float)),
        ]

    return new_spec, (
        Feedback(features, [new for point in outputs for new in rewritten(point)])
        for features, outputs in iterator
    )
