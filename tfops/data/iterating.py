"""Makes a Python loop over a dataset of many dense tensors cheap.

TensorFlow's iterator checks each tensor's shape again in Python. For a batch of 41 tensors, that
takes longer than reading it, and `tf.function` then describes each tensor once more. This module
alone uses `tf.data`'s private names, which setup.py pins and tests/data/test_datasets.py watches.
"""

from collections.abc import Iterable, Iterator, Sequence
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
        self._batch_type = _BatchType(spec)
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

    def get_next_as_optional(self) -> tf.experimental.Optional:
        """Keras 3 fetches each batch of `fit` and `evaluate` in this way."""
        if not tf.executing_eagerly() or type(self.element_spec) is not tuple:
            return super().get_next_as_optional()
        element = next(self, None)
        if element is None:
            return tf.experimental.Optional.empty(self.element_spec)
        batch = tuple.__new__(_Batch, element)
        batch.trace_type = self._batch_type
        return _Fetched(batch)


class _Batch(tuple[Any, ...]):
    """An element that tells `tf.function` its type at once."""

    trace_type: "_BatchType"

    def __new__(cls, parts: Iterable[Any]) -> Any:
        return tuple(parts)  # `tf.nest` makes these from other tensors, which may have other types.

    def __tf_tracing_type__(self, context: object) -> "_BatchType":
        return self.trace_type


class _Fetched(tf.experimental.Optional):
    def __init__(self, batch: _Batch) -> None:
        self._batch = batch

    @property
    def element_spec(self) -> Any:
        return self._batch.trace_type.spec

    @property
    def _type_spec(self) -> tf.OptionalSpec:
        return tf.OptionalSpec(self.element_spec)

    @property
    def _variant_tensor(self) -> tf.Tensor:
        """Needed only if the optional itself is passed to a graph."""
        return tf.experimental.Optional.from_value(tuple(self._batch))._variant_tensor

    def has_value(self, name: str | None = None) -> tf.Tensor:
        return tf.constant(True)

    def get_value(self, name: str | None = None) -> _Batch:
        return self._batch


class _BatchType(tf.types.experimental.TraceType):
    """The type of all of a dataset's elements, whatever their number of rows."""

    def __init__(self, spec: Any) -> None:
        self.spec, self._key = spec, repr(spec)
        self._specs = tf.nest.flatten(spec)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _BatchType) and self._key == other._key

    def is_subtype_of(self, other: object) -> bool:
        return self == other

    def most_specific_common_supertype(self, others: Sequence[object]) -> "_BatchType | None":
        return self if all(self == each for each in others) else None

    def placeholder_value(self, context: object) -> Any:
        return tf.nest.map_structure(lambda each: each.placeholder_value(context), self.spec)

    def flatten(self) -> list[tf.TensorSpec]:
        return self._specs

    def to_tensors(self, value: Any) -> list[tf.Tensor]:
        return tf.nest.flatten(value)

    def from_tensors(self, tensors: Iterator[tf.Tensor]) -> Any:
        return tf.nest.map_structure(lambda _: next(tensors), self.spec)

    def cast(self, value: Any, context: object) -> Any:
        return value


def _pack(places: Any, tensors: list[tf.Tensor]) -> Any:
    if type(places) is dict:
        return {k: tensors[i] if type(i) is int else _pack(i, tensors) for k, i in places.items()}
    if type(places) is tuple:
        return tuple(_pack(part, tensors) for part in places)
    if type(places) is int:
        return tensors[places]
    return tf.nest.map_structure(tensors.__getitem__, places)
