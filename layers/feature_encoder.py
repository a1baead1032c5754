"""The FeatureEncoder layer."""

import dataclasses
import math
import os
import types
from collections.abc import Mapping, Sequence
from typing import Any, Self

import tensorflow as tf

from tfops import vocab as vocabularies
from tfops.encodings import Definition
from tfops.layers import adapting, encoder_fit, features, keras_ops
from tfops.layers.base import ColumnLayer, ExactLayer, is_inferring_shapes, plain_python
from tfops.layers.discard import Discard
from tfops.layers.fused import eager, graph
from tfops.layers.quantile_normalize import QuantileNormalize


@dataclasses.dataclass
class _Features:
    """Kept in one object, which Keras does not scan or wrap as it does a layer's dicts.

    Attributes:
        ops, default: As given, so that a second `adapt` starts from the same templates.
        layers: Each feature's own layer, in name order, and `ours` those that are fused.
        needed: The features that give columns.
        sizes: Each feature's elements; for one of Keras' layers, its columns.
    """

    ops: dict[str, tf.keras.layers.Layer]
    default: ColumnLayer
    layers: dict[str, tf.keras.layers.Layer] = dataclasses.field(default_factory=dict)
    ours: Sequence[ColumnLayer] = ()
    needed: Sequence[str] = ()
    sizes: dict[str, int] = dataclasses.field(default_factory=dict)
    ready: bool = False


@tf.keras.utils.register_keras_serializable(package="tfops")
class FeatureEncoder(ExactLayer):
    """Encodes a dict of [batch, ...] features as one [batch, width] tensor, in name order.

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
        ops: Mapping[str, tf.keras.layers.Layer] | None = None,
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
        self._set_layers(encoder_fit.from_vocabulary(vocab, ops, default))

    @property
    def feature_layers(self) -> Mapping[str, tf.keras.layers.Layer]:
        """The layer that defines each feature's columns, in name order."""
        return types.MappingProxyType(self._features.layers)

    @property
    def column_names(self) -> list[str]:
        """The output's columns, such as "size/q" and, for a vector, "mask[2]/value".

        A feature counts as a scalar until a call or `adapt` has shown its size.
        """
        names = []
        for name, layer in self._ready_layers().items():
            size = self._features.sizes.get(name)
            if not isinstance(layer, ColumnLayer):
                width = size or keras_ops.scalar_width(name, layer)
                names += [f"{name}/{label}" for label in keras_ops.column_labels(layer, width)]
                continue
            definitions = _element_definitions(layer, size or len(layer.definitions()))
            for at, definition in enumerate(definitions):
                prefix = f"{name}[{at}]" if len(definitions) > 1 else name
                names += [f"{prefix}/{column}" for column in definition.names]
        return names

    def adapt(self, data: Any) -> None:
        """Fits, in one pass, every feature whose layer was not given its edges or vocabulary.

        Args:
            data: A dict of arrays, a pandas frame, an iterable of these, or a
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
        if adapting.has_names(inputs):
            inputs = {
                name: x if isinstance(x, tf.Tensor) else eager.as_tensor(x, f"Input {name!r}")
                for name, x in inputs.items()
            }
            features.check_names(inputs, self._ready_layers(), self._features.needed)
            tensors = inputs.values()
        else:
            inputs = eager.as_tensor(inputs)
            tensors = [inputs]
        # Keras' own checks of each input take longer than encoding a small batch does.
        plain = self.built and not self.keras_layers and tf.executing_eagerly()
        if plain and all(isinstance(x, tf.Tensor) for x in tensors):
            return self.call(inputs)
        return super().__call__(inputs, *args, **kwargs)

    def build(self, input_shape: Any) -> None:
        self.built = True

    @plain_python
    def call(self, inputs: Any) -> tf.Tensor:
        layers = self._ready_layers()
        if not tf.executing_eagerly():
            for each in (self, *self._features.ours):
                each._note_trace()
        if not isinstance(inputs, Mapping):
            return self._call_stacked(inputs, layers)
        if self.keras_layers or not tf.executing_eagerly():
            features.check_names(inputs, layers, self._features.needed)
            return self._encode(inputs, True)
        names, tensors = tuple(inputs), list(inputs.values())
        axes = 1 if self.batch_dims is None else self.batch_dims
        if len({x._shape_tuple()[:axes] for x in tensors}) > 1:
            features.check_batches({n: x.shape for n, x in inputs.items() if x.shape.rank}, axes)
        return self._eager.run(
            lambda traced, may_compile: self._encode(
                dict(zip(names, traced, strict=True)), may_compile
            ),
            tensors,
            free_axes=axes,
            key=(names, self._state_key()),
        )

    def get_config(self) -> dict[str, Any]:
        state = self._features
        return {
            **super().get_config(),
            "batch_dims": self.batch_dims,
            "default": _save(state.default),
            "features": [
                {
                    "feature": name,
                    "size": state.sizes.get(name),
                    "op": _save(state.ops[name]) if name in state.ops else None,
                    "fitted": None if layer is state.ops.get(name) else _save(layer),
                }
                for name, layer in state.layers.items()
            ],
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        cls._check_version(config)
        config = dict(config)
        saved = {each["feature"]: each for each in config.pop("features")}
        ops = {name: _load(each["op"]) for name, each in saved.items() if each["op"]}
        encoder = super().from_config({**config, "ops": ops, "default": _load(config["default"])})
        fitted = {name: _load(each["fitted"]) for name, each in saved.items() if each["fitted"]}
        encoder._set_layers({**ops, **fitted})
        encoder._features.sizes = {n: each["size"] for n, each in saved.items() if each["size"]}
        return encoder

    def _set_layers(self, layers: Mapping[str, tf.keras.layers.Layer]) -> None:
        state = self._features
        state.layers = {name: layers[name] for name in sorted(layers)}
        state.ours = [each for each in state.layers.values() if isinstance(each, ColumnLayer)]
        state.needed = [
            name
            for name, layer in state.layers.items()
            if not isinstance(layer, Discard) or layer.width
        ]
        state.ready = False

    def _ready_layers(self) -> dict[str, tf.keras.layers.Layer]:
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

    def _state_key(self) -> tuple[Any, ...]:
        """Changes whenever a feature's layer is adapted, through this encoder or by itself."""
        return tuple([layer.definitions() for layer in self._features.ours])

    def _encode(self, inputs: Mapping[str, tf.Tensor], may_compile: bool) -> tf.Tensor:
        state = self._features
        self._note_inputs(inputs)
        used = {name: inputs[name] for name in state.needed} or inputs
        axes = features.count_batch_axes(used) if self.batch_dims is None else self.batch_dims
        if axes > 1 and is_inferring_shapes():
            self.batch_dims = axes  # The model's later inputs may have no unknown size.
        used, like = features.align(used, axes)
        blocks = []
        for name, x in used.items():
            layer = state.layers[name]
            if isinstance(layer, ColumnLayer):
                shape = features.element_shape(name, x, axes)
                size = math.prod(shape)
                layer._definitions_for(shape or (1,))
                rows = features.as_rows(x, axes, [size] if shape else [])
                blocks.append(
                    graph.Block(rows, _element_definitions(layer, size), f"Input {name!r}")
                )
            else:
                blocks.append(keras_ops.block(name, layer, x, axes))
            state.sizes[name] = len(blocks[-1].definitions)
        width = sum(len(each.names) for block in blocks for each in block.definitions)
        if is_inferring_shapes():
            return tf.compat.v1.placeholder(tf.float32, like.shape[:axes].concatenate([width]))
        return graph.restore_axes(graph.encode(blocks, may_compile), like, axes, width)

    def _call_stacked(self, x: tf.Tensor, layers: Mapping[str, Any]) -> tf.Tensor:
        def build(tensors: Sequence[tf.Tensor], may_compile: bool) -> tf.Tensor:
            (x,) = tensors
            if not x.shape.rank or x.shape[-1] != len(layers):
                raise ValueError(
                    f"The input must be a dict, or a tensor whose last axis holds the "
                    f"{len(layers)} features in name order. Received shape {x.shape}."
                )
            rows = features.as_rows(x, x.shape.rank - 1, [len(layers)])
            if self.keras_layers or any(len(each.definitions()) > 1 for each in layers.values()):
                encoded = self._encode(
                    dict(zip(layers, tf.unstack(rows, axis=1), strict=True)), may_compile
                )
            else:
                definitions = [layer.definitions()[0] for layer in layers.values()]
                encoded = graph.encode([graph.Block(rows, definitions)], may_compile)
            self._note_inputs(x)
            return graph.restore_axes(encoded, x, x.shape.rank - 1, encoded.shape[-1])

        if self.keras_layers or not tf.executing_eagerly():
            return build([x], True)
        return self._eager.run(build, [x], free_axes=x.shape.rank - 1, key=self._state_key())


def _save(layer: tf.keras.layers.Layer) -> dict[str, Any]:
    """Legacy Keras' HDF5 and SavedModel loaders do not find a nested layer by registered name."""
    if isinstance(layer, ColumnLayer):
        return {"tfops": tf.keras.utils.get_registered_name(type(layer)), **layer.get_config()}
    return tf.keras.layers.serialize(layer)


def _load(saved: Mapping[str, Any]) -> tf.keras.layers.Layer:
    config = dict(saved)
    if "tfops" not in config:
        return tf.keras.layers.deserialize(config)
    name = config.pop("tfops")
    kind = tf.keras.utils.get_registered_object(name)
    if not (isinstance(kind, type) and issubclass(kind, ColumnLayer)):
        raise ValueError(f"A feature's layer must be a registered tfops layer. Received {name!r}.")
    return kind.from_config(config)


def _element_definitions(layer: ColumnLayer, size: int) -> tuple[Definition, ...]:
    definitions = layer.definitions()
    return definitions * (size // len(definitions))
