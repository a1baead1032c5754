"""Makes a Python loop over a dataset of many dense tensors cheap.

TensorFlow's iterator checks each tensor's shape again in Python. For a batch of 41 tensors, that
takes longer than reading it. This module alone uses `tf.data`'s private names, which setup.py
pins and tests/data/test_datasets.py watches.
"""

from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops.iterator_ops import OwnedIterator


class DenseDataset(tf.data.Dataset):
    """The same elements as `dataset`, which must hold only dense tensors."""

    def __init__(self, dataset: tf.data.Dataset) -> None:
        self._dataset = dataset
        super().__init__(tf.data.experimental.to_variant(dataset))

    @property
    def element_spec(self) -> Any:
        return self._dataset.element_spec

    def _inputs(self) -> list[tf.data.Dataset]:
        return [self._dataset]

    def __iter__(self) -> Any:
        if not tf.executing_eagerly():
            return super().__iter__()
        with tf.device(self._variant_tensor.device):
            return _Iterator(self)


class _Iterator(OwnedIterator):
    def __init__(self, dataset: DenseDataset) -> None:
        super().__init__(dataset)
        specs = tf.nest.flatten(spec := dataset.element_spec)
        self._types = [each.dtype.as_datatype_enum for each in specs]
        self._places = tf.nest.pack_sequence_as(spec, range(len(specs)))

    def __next__(self) -> Any:
        if not tf.executing_eagerly() or not tf.config.experimental.get_synchronous_execution():
            return super().__next__()
        try:
            tensors = tf.raw_ops.IteratorGetNext(
                iterator=self._iterator_resource,
                output_types=self._types,
                output_shapes=[None] * len(self._types),
            )
        except tf.errors.OutOfRangeError:
            raise StopIteration from None
        return _pack(self._places, tensors)


def _pack(places: Any, tensors: list[tf.Tensor]) -> Any:
    if type(places) is dict:
        return {k: tensors[i] if type(i) is int else _pack(i, tensors) for k, i in places.items()}
    if type(places) is tuple:
        return tuple(_pack(part, tensors) for part in places)
    if type(places) is int:
        return tensors[places]
    return tf.nest.map_structure(tensors.__getitem__, places)
