"""The FeatureEncoder layer."""

import dataclasses
import math
import os
import types
from collections.abc import Mapping, Sequence
from typing import Any, Self

import tensorflow as tf

from tfops import vocab as vocabularies
from tfops.data import frames
from tfops.encodings import Encoding
from tfops.encodings.evaluation.arrays import Array
from tfops.layers.backend import eager, tensors
from tfops.layers.backend.framework import NOT_TENSORFLOW, keras
from tfops.layers.backend.tracing import is_eager, is_inferring_shapes, plain_python
from tfops.layers.base.column import ColumnLayer
from tfops.layers.base.exact import ExactLayer
from tfops.layers.base.fitted import FittedLayer
from tfops.layers.discard import Discard
from tfops.layers.fitting import encoder_fit
from tfops.layers.fused import embeddings, graph, keras_layers
from tfops.layers.hooks import model_hooks
from tfops.layers.inputs import features, host
from tfops.layers.quantile_normalize import QuantileNormalize
from tfops.layers.saving import nested


@dataclasses.dataclass
class _Features:
    """Kept in one object, which Keras does not scan or wrap as it does a layer's dicts.

    Attributes:
        ops, default: As given, so that a second `adapt` starts from the same templates.
        layers: Each feature's own layer, in name order, and `ours` those that are fused.
        needed: The features that give columns.
        plain: Whether the tables are all there is, with no lookup, weight or layer of Keras.
        sizes: Each feature's elements; for one of Keras' layers, its columns.
    """

    ops: dict[str, keras.layers.Layer]
    default: ColumnLayer
    layers: dict[str, keras.layers.Layer] = dataclasses.field(default_factory=dict)
    ours: Sequence[ColumnLayer] = ()
    needed: Sequence[str] = ()
    sizes: dict[str, int] = dataclasses.field(default_factory=dict)
    ready: bool = False
    plain: bool = True


@keras.utils.register_keras_serializable(package="tfops")
class FeatureEncoder(ExactLayer):
    """Encodes a dict of [batch, ...] features as one [batch, width] tensor, in name order.

    >>> from tfops.layers import Discard, FeatureEncoder
    >>> encoder = FeatureEncoder({"size": [1, 10, 100]}, ops={"id": Discard()})
    >>> encoder({"size": [5, 50], "id": [7, 8]}).shape, encoder.column_names
    (TensorShape([2, 4]), ['size/q', 'size/q2', 'size/sqrt_q', 'size/z'])

    It also takes one [..., features] tensor, with a slot for each feature in name order.

    Args:
        vocab: A Vocabulary, its folder, or a dict from names to edges. Leave it out to `adapt`.
        ops: A layer for each feature that should not get `default`. A tfops layer that has
            no edges is a template: it is copied, and the copy takes the feature's edges.
            Any other Keras layer is called on the feature, and its result is flattened.
        default: The template for all other features. It is `QuantileNormalize()` if None.
        batch_dims: How many leading axes are kept, such as 2 for [batch, time, ...]. If None,
            it is 1, or as many as it takes to cover every axis of unknown size.
    """

    def __init__(
        self,
        vocab: Any = None,
        ops: Mapping[str, keras.layers.Layer] | None = None,
        *,
        default: ColumnLayer | None = None,
        batch_dims: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if isinstance(vocab, str | os.PathLike):
            vocab = vocabularies.load(vocab)
        if batch_dims is not None and not (isinstance(batch_dims, int) and batch_dims >= 0):
            raise ValueError(f"`batch_dims` must be zero or more. Received {batch_dims!r}.")
        self.batch_dims = batch_dims
        ops = dict(ops or {})
        default = QuantileNormalize() if default is None else default
        encoder_fit.check_settings(vocab, ops, default)
        self._features = _Features(ops, default)
        # In a list, Keras finds their weights, and no feature's name becomes a path in a file.
        self.keras_layers = [
            ops[name] for name in sorted(ops) if not isinstance(ops[name], ColumnLayer)
        ]
        self.learned_layers = [
            layer
            for _, layer in sorted(ops.items())
            if isinstance(layer, ColumnLayer) and layer._embeddings.have_weights
        ]
        self._set_layers(encoder_fit.from_vocabulary(vocab, ops, default))
        model_hooks.install()

    @property
    def feature_layers(self) -> Mapping[str, keras.layers.Layer]:
        """The layer that defines each feature's columns, in name order."""
        return types.MappingProxyType(self._features.layers)

    @property
    def input_names(self) -> Sequence[str]:
        return tuple(sorted(self._features.layers))

    @property
    def column_names(self) -> list[str]:
        """The output's columns, such as "size/q" and, for a vector, "mask[2]/value".

        A feature counts as a scalar until a call or `adapt` has shown its size.
        """
        names = []
        for name, layer in self._ready_layers().items():
            size = self._features.sizes.get(name)
            if not isinstance(layer, ColumnLayer):
                width = size or keras_layers.scalar_width(name, layer)
                names += [f"{name}/{label}" for label in keras_layers.column_labels(layer, width)]
                continue
            encodings = _element_encodings(layer, size or len(layer.encodings()))
            for at, encoding in enumerate(encodings):
                prefix = f"{name}[{at}]" if len(encodings) > 1 else name
                names += [f"{prefix}/{column}" for column in encoding.outputs]
        return names

    def adapt(self, data: Any) -> None:
        """Fits, in one pass, every feature whose layer was not given its edges or vocabulary.

        Args:
            data: A dict of arrays, a frame (pandas, Polars or Arrow), an iterable of these, or a
                `tf.data.Dataset`. Its features become the encoder's.
        """
        state, axes = self._features, 1 if self.batch_dims is None else self.batch_dims
        layers, samples = encoder_fit.from_data(data, state.ops, state.default, axes)
        self._set_layers(layers)
        self._note_inputs(samples)
        state.sizes = {
            name: math.prod(x.shape[axes:])
            for name, x in samples.items()
            if isinstance(layers[name], ColumnLayer)
        }
        self._warn_if_traced()

    @plain_python
    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if frames.has_names(inputs):
            inputs = host.columns_of(inputs)
            layers = self._ready_layers()
            features.check_names(inputs, layers, self._features.needed)
            for name, x in inputs.items():
                if NOT_TENSORFLOW or not isinstance(x, tf.Tensor):
                    convert = getattr(layers[name], "_as_tensor", tensors.as_tensor)
                    inputs[name] = convert(x, f"Input {name!r}")
            arrays = list(inputs.values())
        else:
            arrays = [inputs := tensors.as_tensor(inputs)]
        # Keras' own checks of each input take longer than encoding a small batch does.
        plain = self.built and self._features.plain and tf.executing_eagerly()
        if plain and all(isinstance(x, tf.Tensor) for x in arrays):
            return self.call(inputs)
        return self._call(inputs, arrays, *args, **kwargs)

    def build(self, input_shape: Any) -> None:
        self._ready_layers()
        for at, layer in enumerate(self.learned_layers):
            if not layer.built:
                with tf.name_scope(f"op{at}"):  # Legacy Keras' HDF5 files need different names.
                    layer.build(None)
        super().build(input_shape)

    def compute_output_spec(self, inputs: Any) -> Any:
        for name, layer in self._ready_layers().items() if NOT_TENSORFLOW else ():
            x = inputs.get(name) if isinstance(inputs, Mapping) else inputs
            if x is not None and isinstance(layer, ColumnLayer) and not isinstance(layer, Discard):
                self._check_declared(x, layer.encodings())
        if self.batch_dims is None and isinstance(inputs, Mapping):
            used = {name: inputs[name] for name in self._features.needed}
            self.batch_dims = axes if (axes := features.count_batch_axes(used)) > 1 else None
        return super().compute_output_spec(inputs)

    @plain_python
    def call(self, inputs: Any) -> Array:
        layers, is_dict = self._ready_layers(), isinstance(inputs, Mapping)
        first = next(iter(inputs.values()), None) if is_dict else inputs
        if not is_eager(first):
            for each in (self, *self._features.ours):
                each._note_trace(first)
        if not (self._features.plain and is_eager(first)):
            if is_dict:
                features.check_names(inputs, layers, self._features.needed)
            return (self._encode if is_dict else self._encode_stacked)(inputs, True)
        # Changes whenever a feature's layer is adapted, through this encoder or by itself.
        key = tuple([layer.encodings() for layer in self._features.ours])
        if not is_dict:
            return self._eager.run(
                lambda traced, may_compile: self._encode_stacked(traced[0], may_compile),
                [inputs],
                free_axes=inputs.shape.rank - 1,
                key=key,
            )
        names, arrays = tuple(inputs), list(inputs.values())
        axes = 1 if self.batch_dims is None else self.batch_dims
        if not eager.same_rows(arrays, axes):
            features.check_batches({n: x.shape for n, x in inputs.items() if x.shape.rank}, axes)
        return self._eager.run(
            lambda traced, may_compile: self._encode(
                dict(zip(names, traced, strict=True)), may_compile
            ),
            arrays,
            free_axes=axes,
            key=(names, key),
        )

    def get_config(self) -> dict[str, Any]:
        state = self._features
        return {
            **super().get_config(),
            "batch_dims": self.batch_dims,
            "default": nested.save(state.default),
            "features": [
                {
                    "feature": name,
                    "size": state.sizes.get(name),
                    "op": nested.save(state.ops[name]) if name in state.ops else None,
                    "fitted": None if layer is state.ops.get(name) else nested.save(layer),
                }
                for name, layer in state.layers.items()
            ],
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        cls._check_version(config)
        config = dict(config)
        saved = {each["feature"]: each for each in config.pop("features")}
        ops = {name: nested.load(each["op"]) for name, each in saved.items() if each["op"]}
        encoder = super().from_config(
            {**config, "ops": ops, "default": nested.load(config["default"])}
        )
        fitted = {
            name: nested.load(each["fitted"]) for name, each in saved.items() if each["fitted"]
        }
        encoder._set_layers({**ops, **fitted})
        encoder._features.sizes = {n: each["size"] for n, each in saved.items() if each["size"]}
        return encoder

    def _state(self) -> dict[str, Any]:
        layers = self._features.layers
        return {
            name: each._state() for name, each in layers.items() if isinstance(each, FittedLayer)
        }

    def _restore(self, state: Mapping[str, Any]) -> None:
        layers = self._features.layers
        fitted = {name: each for name, each in layers.items() if isinstance(each, FittedLayer)}
        for name in sorted(fitted.keys() ^ state.keys()):
            raise ValueError(f"Only one of the two has fitted the feature {name!r}.")
        for name, layer in fitted.items():
            try:
                layer._restorable(state[name])
            except ValueError as error:
                raise ValueError(f"Feature {name!r}: {error}") from None
        for name, layer in fitted.items():
            layer._restore(state[name])
        self._set_layers(layers)

    def _order(self, layers: Mapping[str, keras.layers.Layer]) -> list[str]:
        """The features, in the order of their columns."""
        return sorted(layers)

    def _set_layers(self, layers: Mapping[str, keras.layers.Layer]) -> None:
        state, layers = self._features, {name: layers[name] for name in self._order(layers)}
        ours = {name: each for name, each in layers.items() if isinstance(each, ColumnLayer)}
        copies = [each for name, each in ours.items() if each is not state.ops.get(name)]
        self._embeddings.hold([d for each in copies for d in each._embeddings.of], self.name)
        state.layers, state.ours, state.ready = layers, list(ours.values()), False
        state.needed = [
            n for n, each in layers.items() if not isinstance(each, Discard) or each.width
        ]
        # A SavedModel must find each lookup among the attributes.
        lookups = [each.lookup for each in state.ours if getattr(each, "lookup", None) is not None]
        if lookups:
            self.lookups = lookups
            self.supports_jit = all(getattr(each, "supports_jit", True) for each in state.ours)
        state.plain = not (self.keras_layers or any(each._embeddings.of for each in state.ours))

    def _ready_layers(self) -> dict[str, keras.layers.Layer]:
        state = self._features
        if not state.ready:
            unfitted = [name for name, each in state.layers.items() if encoder_fit.is_blank(each)]
            if unfitted or not state.layers:
                which = f" for {unfitted[0]!r}" if unfitted else ""
                raise ValueError(
                    f"Layer {self.name!r} has no edges{which}. Call `adapt(data)` first, or pass "
                    "the edges as `vocab`."
                )
            state.ready = True
        return state.layers

    def _encode(self, inputs: Mapping[str, Array], may_compile: bool) -> Array:
        state = self._features
        self._note_inputs(inputs)
        used = {name: inputs[name] for name in state.needed} or inputs
        axes = features.count_batch_axes(used) if self.batch_dims is None else self.batch_dims
        if axes > 1 and is_inferring_shapes():
            self.batch_dims = axes  # The model's later inputs may have no unknown size.
        used, like = features.align(used, axes)
        blocks, embedded = [], []
        for name, x in used.items():
            layer, table = state.layers[name], None
            if isinstance(layer, ColumnLayer):
                shape = features.element_shape(name, x, axes)
                size = math.prod(shape)
                # Edges may also be given for each element of a matrix, row by row.
                each = len(layer.encodings()) == size
                first = layer._encodings_for((size,) if each else shape or (1,))[0]
                rows = layer._prepare(features.as_rows(x, axes, [size] if shape else []))
                block = graph.Block(
                    rows, _element_encodings(layer, size), [name], f"Input {name!r}"
                )
                table = self._embeddings.of.get(first) or layer._embeddings.of.get(first)
            else:
                block = keras_layers.block(name, layer, x, axes)
            blocks.append(block)
            embedded.append(table)
            state.sizes[name] = len(block.encodings)
        width = sum(len(each.outputs) for block in blocks for each in block.encodings)
        if is_inferring_shapes():
            return tf.compat.v1.placeholder(tf.float32, like.shape[:axes].concatenate([width]))
        encoded = embeddings.encode(blocks, embedded, lambda each: self._fuse(each, may_compile))
        return graph.restore_axes(encoded, like, axes, width)

    def _encode_stacked(self, x: Array, may_compile: bool) -> Array:
        layers, shape = self._features.layers, tensors.shape_of(x)
        if not shape.rank or shape[-1] != len(layers):
            raise ValueError(
                f"The input must be a dict, or a tensor whose last axis holds the "
                f"{len(layers)} features in name order. Received shape {shape}."
            )
        rows, names = features.as_rows(x, shape.rank - 1, [len(layers)]), sorted(layers)
        if not self._features.plain or any(len(e.encodings()) > 1 for e in layers.values()):
            apart = tf.unstack(rows, axis=1) if tf.is_tensor(rows) else rows.T
            encoded = self._encode(dict(zip(names, apart, strict=True)), may_compile)
        else:
            if list(layers) != names:
                ops = tensors.ops_of(rows)
                rows = ops.select(rows, ops.constant([*map(names.index, layers)], ops.index))
            encodings = [layer.encodings()[0] for layer in layers.values()]
            encoded = graph.encode([graph.Block(rows, encodings, list(layers))], may_compile)
        self._note_inputs(x)
        return graph.restore_axes(encoded, x, shape.rank - 1, encoded.shape[-1])


def _element_encodings(layer: ColumnLayer, size: int) -> tuple[Encoding, ...]:
    encodings = layer.encodings()
    return encodings * (size // len(encodings))
