"""The base of the layers that turn each value of one tensor into columns."""

from collections.abc import Sequence
from typing import Any

from tfops.encodings import Encoding
from tfops.encodings.evaluation.arrays import Array
from tfops.layers.backend import tensors
from tfops.layers.backend.framework import (
    keras,
    tf,
)
from tfops.layers.backend.tensors import Shape
from tfops.layers.backend.tracing import is_eager, is_inferring_shapes, plain_python
from tfops.layers.base.exact import ExactLayer
from tfops.layers.fused import embeddings, graph


class ColumnLayer(ExactLayer):
    """Turns each value of one tensor into columns, on a new last axis."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True

    @property
    def trainable(self) -> bool:
        return super().trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        keras.layers.Layer.trainable.fset(self, value)
        if (encoder := self._embeddings.held_by) is not None:
            encoder._note_frozen()

    def encodings(self) -> tuple[Encoding, ...]:
        """The arithmetic: one encoding for all values, or one for each slot of the last axis."""
        raise NotImplementedError

    @plain_python
    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        inputs = self._as_tensor(inputs, "The input")
        return self._call(inputs, [inputs], *args, **kwargs)

    @plain_python
    def call(self, inputs: Array) -> Array:
        self._note_inputs(inputs)
        shape = tensors.shape_of(inputs) if tensors.has_known_rank(inputs) else None
        if is_inferring_shapes() and shape is not None:
            return tf.compat.v1.placeholder(tf.float32, self.compute_output_shape(shape))
        self._traces.note(inputs)
        encodings, x = self._encodings_for(shape), self._prepare(inputs)
        if self._embeddings.of or not is_eager(x):
            return self._encode(x, encodings, True)
        return self._eager.run(
            lambda values, may_compile: self._encode(values[0], encodings, may_compile),
            [x],
            free_axes=len(x.shape) - self._fixed_axes(),
            key=encodings,
        )

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape, max(self._widths(input_shape)))

    def compute_output_spec(self, inputs: Array) -> Array:
        self._check_declared(inputs, self.encodings() if getattr(self, "is_fitted", True) else ())
        return keras.KerasTensor(self.compute_output_shape(inputs.shape), "float32")

    def _as_tensor(self, value: Any, label: str) -> Array:
        """What a caller gave, as a tensor."""
        return tensors.as_tensor(value, label)

    def _prepare(self, x: Array) -> Array:
        """The numbers that the tables take, in the shape of `x`."""
        return x

    def _is_from_data(self) -> bool:
        """Whether the layer's edges were fitted, and not typed in by its caller."""
        return False

    def _fixed_axes(self) -> int:
        """How many of the input's last axes must have a known size."""
        return 0

    def _encodings_for(self, shape: Shape | None) -> tuple[Encoding, ...]:
        return self.encodings()

    def _widths(self, shape: Shape) -> list[int]:
        return [len(each.outputs) for each in self._encodings_for(shape)]

    def _columns(self, x: Array, encodings: Sequence[Encoding], may_compile: bool) -> Array:
        """The columns of `x`, with a row for each run of `len(encodings)` values."""
        names = self.input_names if len(encodings) > 1 else ()
        rows = tensors.reshape(x, [-1, len(encodings)])
        is_guarded = self._calls.in_model or self._is_from_data()
        block = graph.Block(rows, encodings, names or [self.name], guarded=is_guarded)
        table = self._embeddings.of.get(encodings[0])
        return embeddings.encode([block], [table], lambda blocks: self._fuse(blocks, may_compile))

    def _encode(self, x: Array, encodings: Sequence[Encoding], may_compile: bool) -> Array:
        encoded, width = self._columns(x, encodings, may_compile), len(encodings[0].outputs)
        return graph.restore_axes(encoded, x, None, width)
