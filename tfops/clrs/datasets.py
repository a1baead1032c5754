"""Batches as a `tf.data.Dataset`. This is the only module here that imports TensorFlow."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.clrs.probing import DataPoint, Feedback
from tfops.clrs.specs import POINTER_TYPES


def from_batches(
    batches: Callable[[], Iterable[Feedback]],
    count: int | None,
    example: Feedback,
    time_major: bool,
) -> tf.data.Dataset:
    """A dataset of `count` batches shaped like `example`, or an endless one if it is None."""

    def arrays(points: list[DataPoint], swap: bool = False) -> dict[str, np.ndarray]:
        return {
            point.name: (point.data.swapaxes(0, 1) if swap else point.data).astype(
                np.int32 if point.type_ in POINTER_TYPES else np.float32, order="C"
            )
            for point in points
        }

    def element(batch: Feedback) -> dict[str, Any]:
        inputs, hints, lengths = batch.features
        mask = np.arange(len(hints[0].data)) < lengths[:, None]
        return {
            "inputs": arrays(inputs),
            "hints": arrays(hints, swap=not time_major),
            "outputs": arrays(batch.outputs),
            "lengths": lengths.astype(np.int32),
            "mask": mask.T if time_major else mask,
        }

    def signature(group: str, values: Any) -> Any:
        free = 2 if group in ("hints", "mask") else 1
        return tf.nest.map_structure(
            lambda array: tf.TensorSpec((None,) * free + array.shape[free:], array.dtype), values
        )

    dataset = tf.data.Dataset.from_generator(
        lambda: map(element, batches()),
        output_signature={key: signature(key, values) for key, values in element(example).items()},
    )
    cardinality = tf.data.INFINITE_CARDINALITY if count is None else count
    return dataset.apply(tf.data.experimental.assert_cardinality(cardinality))
