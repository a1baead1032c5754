"""The base of the layers that turn each value of one tensor into columns."""

from collections.abc import Sequence
from typing import Any

from tfops.encodings import Encoding
from tfops.layers.backend import tensors
from tfops.layers.backend.framework import Array, Shape, keras, tf
from tfops.layers.backend.tracing import is_eager, is_inferring_shapes, plain_python
from tfops.layers.base.exact import ExactLayer
from tfops.layers.fused import graph
from tfops.layers.inputs.host import Values


class ColumnLayer(ExactLayer):
    """Turns each value of one tensor into columns, on a new last axis.

    Attributes:
        is_from_data: Whether the layer's edges were fitted, and not typed in by its caller.
    """

    is_fitted = True
    is_from_data = False
    flatten = False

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
    def __call__(self, inputs: Values, *args: Any, **kwargs: Any) -> Array:
        inputs = self._as_tensor(inputs, "The input")
        return self._call(inputs, [inputs], *args, **kwargs)

    @plain_python
    def call(self, inputs: Array) -> Array:
        self._note_inputs(inputs)
        shape = tensors.shape_of(inputs) if tensors.has_known_rank(inputs) else None
        if is_inferring_shapes() and shape is not None:
            return tf.compat.v1.placeholder(tf.float32, self.compute_output_shape(shape))
        self._calls.note(inputs)
        encodings = self._encodings_for(shape)
        x = self._prepare(inputs)
        if self._embeddings.of or not is_eager(x):
            return self._encode(x, encodings, may_compile=True)

        def encode(traced: Sequence[Array], may_compile: bool) -> Array:
            return self._encode(traced[0], encodings, may_compile)

        fixed_axes = 1 if self.flatten or len(encodings) > 1 else 0
        return graph.run_traced(self._calls.eager, encodings, encode, [x], x.ndim - fixed_axes)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape, max(self._widths(input_shape)))

    def compute_output_spec(self, inputs: Array) -> Array:
        self._check_declared(inputs, self.encodings() if self.is_fitted else ())
        return keras.KerasTensor(self.compute_output_shape(inputs.shape), "float32")

    def _as_tensor(self, value: Values, label: str) -> Array:
        return tensors.as_tensor(value, label)

    def _prepare(self, x: Array) -> Array:
        """The numbers that the tables take, in the shape of `x`."""
        return x

    def _encodings_for(self, shape: Shape | None) -> tuple[Encoding, ...]:
        encodings = self.encodings()
        may_fit = shape is None or tuple(shape[-1:]) in [(None,), (len(encodings),)]
        if len(encodings) > 1 and not may_fit:
            raise ValueError(
                f"Layer {self.name!r} has edges for {len(encodings)} columns, so the input's "
                f"last axis must have that size. Received shape {shape}."
            )
        return encodings

    def _widths(self, shape: Shape) -> list[int]:
        return [len(each.outputs) for each in self._encodings_for(shape)]

    def _encode(self, x: Array, encodings: Sequence[Encoding], may_compile: bool) -> Array:
        names = self.input_names if len(encodings) > 1 else ()
        rows = tensors.reshape(x, [-1, len(encodings)])
        is_guarded = self._calls.in_model or self.is_from_data
        block = graph.Block(rows, encodings, names or [self.name], guarded=is_guarded)
        encoded = self._fuse([block], may_compile)
        table = self._embeddings.of.get(encodings[0])
        return self._shaped(table(encoded, encodings) if table else encoded, x, encodings)

    def _shaped(self, encoded: Array, x: Array, encodings: Sequence[Encoding]) -> Array:
        """The output for `x`, from a row for each run of `len(encodings)` of its values."""
        return graph.restore_axes(encoded, x, None, len(encodings[0].outputs))
