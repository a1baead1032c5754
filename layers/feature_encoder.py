"""The FeatureEncoder layer."""

import dataclasses
import math
import os
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from tfops import vocab as vocabularies
from tfops.data import frames
from tfops.encodings import Encoding
from tfops.layers.backend import tensors, tracing
from tfops.layers.backend.framework import (
    NOT_TENSORFLOW,
    Array,
    Layer,
    Layers,
    is_tf_tensor,
    keras,
    name_scope,
    tf,
)
from tfops.layers.backend.tracing import plain_python
from tfops.layers.base.column import ColumnLayer
from tfops.layers.base.exact import Config, ExactLayer, Inputs, optional_count, without_version
from tfops.layers.base.fitted import Entry, FittedLayer
from tfops.layers.base.stateful import State
from tfops.layers.discard import Discard
from tfops.layers.fitting import adapting, encoder_fit, warming
from tfops.layers.fused import embeddings, graph, keras_layers
from tfops.layers.hooks import model_hooks
from tfops.layers.inputs import features, host
from tfops.layers.quantile_normalize import QuantileNormalize
from tfops.layers.saving import nested, version2
from tfops.outputs.atomic import StrPath


@dataclasses.dataclass
class _Features:
    """Kept in one object, which Keras does not scan or wrap as it does a layer's dicts.

    Attributes:
        ops, default: As given, so that a second `adapt` starts from the same templates.
        layers: Each feature's own layer, in name order, and `ours` those that are fused.
        learned: The copies of templates whose weights the encoder holds.
        needed: The features that give columns.
        plain: Whether the tables are all there is, with no lookup, weight or layer of Keras.
        frame_order: The columns of the frame that `adapt` read, unless they were in name order.
        positions: The encodings behind each feature's columns in the latest `positions`.
        sizes: Each feature's elements; for one of Keras' layers, its columns.
    """

    ops: dict[str, Layer]
    default: ColumnLayer
    layers: dict[str, Layer] = dataclasses.field(default_factory=dict)
    ours: Sequence[ColumnLayer] = ()
    learned: dict[str, ColumnLayer] = dataclasses.field(default_factory=dict)
    needed: Sequence[str] = ()
    sizes: dict[str, int] = dataclasses.field(default_factory=dict)
    positions: dict[str, Sequence[Encoding]] = dataclasses.field(default_factory=dict)
    frame_order: Sequence[str] = ()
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
            Any other Keras layer is called on the feature, with a scalar as [rows, 1], and its
            result is flattened. It keeps its own limits: `StringLookup` does not run under XLA.
        default: The template for all other features. It is `QuantileNormalize()` if None.
        batch_dims: How many leading axes are kept, such as 2 for [batch, time, ...]. If None,
            it is 1, or as many as it takes to cover every axis of unknown size.
        seed: Fixes the starting weights of the tfops layers that learn.
    """

    setting_names: ClassVar[Sequence[str]] = ("batch_dims", "seed")

    def __init__(
        self,
        vocab: Mapping[str, Entry] | StrPath | None = None,
        ops: Layers | None = None,
        *,
        default: ColumnLayer | None = None,
        batch_dims: int | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if isinstance(vocab, str | os.PathLike):
            vocab = vocabularies.load(vocab)
        self.batch_dims = optional_count("batch_dims", batch_dims, least=0)
        self.seed = self._embeddings.seed = optional_count("seed", seed, least=0)
        ops = dict(ops or {})
        default = QuantileNormalize() if default is None else default
        encoder_fit.check_settings(vocab, ops, default)
        self._features = _Features(ops, default)
        # In a list, Keras finds their weights, and no feature's name becomes a path in a file.
        given = list({id(ops[name]): ops[name] for name in sorted(ops)}.values())
        self.keras_layers = [each for each in given if not isinstance(each, ColumnLayer)]
        ours = [each for each in given if isinstance(each, ColumnLayer)]
        self.learned_layers = [each for each in ours if each._embeddings.learned]
        self._set_layers(encoder_fit.from_vocabulary(vocab, ops, default))
        model_hooks.install()

    @property
    def feature_layers(self) -> Layers:
        """The layer that defines each feature's columns, in name order."""
        return types.MappingProxyType(self._features.layers)

    @property
    def input_names(self) -> Sequence[str]:
        return tuple(sorted(self._features.layers))

    @property
    def needs_float64(self) -> bool:
        return any(layer.needs_float64 for layer in self._features.ours)

    @property
    def column_names(self) -> list[str]:
        """The output's columns, such as "size/q" and, for a vector, "mask[2]/value".

        A feature counts as a scalar until a call or `adapt` has shown its size.
        """
        return [column for name in self._ready_layers() for column in self._columns_of(name)]

    def _columns_of(self, name: str) -> list[str]:
        layer, size = self._features.layers[name], self._features.sizes.get(name)
        if not isinstance(layer, ColumnLayer):
            width = size or keras_layers.scalar_width(name, layer)
            return [f"{name}/{label}" for label in keras_layers.column_labels(layer, width)]
        names = []
        encodings = _element_encodings(layer, size or len(layer.encodings()))
        for at, encoding in enumerate(encodings):
            prefix = f"{name}[{at}]" if len(encodings) > 1 else name
            names += [f"{prefix}/{column}" for column in encoding.outputs]
        return names

    def adapt(self, data: adapting.Data) -> None:
        """Fits, in one pass, every feature whose layer was not given its edges or vocabulary.

        Once an encoder with a Category or LearnedBins has been trained, every column keeps its
        meaning, and only rows for new words and ranges are added.

        Args:
            data: A dict of arrays, a frame (pandas, Polars or Arrow), an iterable of these, or a
                `tf.data.Dataset`. Its features become the encoder's.
        """
        state, axes = self._features, self._given_axes()
        layers, samples = encoder_fit.from_data(data, state.ops, state.default, axes)
        copies = [each for name, each in state.layers.items() if each is not state.ops.get(name)]
        if any(warming.must_keep(each, owner=self) for each in copies):
            return self._extend(layers)
        self._set_layers(layers)
        self._note_inputs(samples)
        names = host.names_of(data)
        state.frame_order = () if list(names) == sorted(names) else names
        state.sizes = {
            name: math.prod(x.shape[axes:])
            for name, x in samples.items()
            if isinstance(layers[name], ColumnLayer)
        }
        self._warn_if_traced()

    def check_matrix(self, x: object) -> None:
        """Refuses a bare array that may as well be the adapted frame without its names."""
        order = list(self._features.frame_order)
        if order and type(x) is np.ndarray:
            raise ValueError(
                f"Layer {self.name!r} takes an array's columns in name order, and was adapted on a "
                f"frame in the order {order!r:.200}, so this array could be in either. Pass a "
                "frame or a dict, or sort the frame's columns by name before `adapt`."
            )

    @plain_python
    def __call__(self, inputs: Inputs, *args: Any, **kwargs: Any) -> Array:
        if frames.has_names(inputs):
            inputs = self._as_inputs(host.columns_of(inputs))
            arrays = list(inputs.values())
        else:
            self.check_matrix(inputs)
            inputs = tensors.as_tensor(inputs)
            arrays = [inputs]
        # Keras' own checks of each input take longer than encoding a small batch does.
        is_plain = self.built and self._features.plain and all(map(is_tf_tensor, arrays))
        if is_plain and not tracing.is_building_tf_graph():
            return self.call(inputs)
        return self._call(inputs, arrays, *args, **kwargs)

    def build(self, input_shape: object) -> None:
        self._ready_layers()
        for at, layer in enumerate(self.learned_layers):
            if not layer.built:
                layer._embeddings.seed = embeddings.part_of_seed(self.seed, at)
                # Legacy Keras' HDF5 files need a different name for each weight.
                with name_scope(f"op{at}"):
                    layer.build(None)
        super().build(input_shape)

    def compute_output_spec(self, inputs: Inputs) -> Array:
        for name, layer in self._ready_layers().items():
            x = inputs.get(name) if isinstance(inputs, Mapping) else inputs
            if x is not None and isinstance(layer, ColumnLayer) and not isinstance(layer, Discard):
                self._check_declared(x, layer.encodings())
        if self.batch_dims is None and isinstance(inputs, Mapping):
            used = {name: inputs[name] for name in self._features.needed}
            self.batch_dims = axes if (axes := features.count_batch_axes(used)) > 1 else None
        return super().compute_output_spec(inputs)

    @plain_python
    def call(self, inputs: Inputs) -> Array:
        self._ready_layers()
        is_dict = isinstance(inputs, Mapping)
        names = tuple(inputs) if is_dict else ()
        arrays = list(inputs.values()) if is_dict else [inputs]
        if not (arrays and tracing.is_eager(arrays[0])):
            for each in (self, *self._features.ours):
                each._calls.note(next(iter(arrays), None))
            return self._encode(inputs)
        if not self._features.plain:
            return self._encode(inputs)
        axes = self._given_axes() if is_dict else inputs.shape.rank - 1
        if not graph.same_rows(arrays, axes):
            features.check_batches({n: tuple(x.shape) for n, x in inputs.items() if x.ndim}, axes)

        def encode(traced: Sequence[Array], may_compile: bool) -> Array:
            given = dict(zip(names, traced, strict=True)) if is_dict else traced[0]
            return self._encode(given, may_compile)

        # Changes whenever a feature's layer is adapted, through this encoder or by itself.
        encodings = tuple([layer.encodings() for layer in self._features.ours])
        return graph.run_traced(self._calls.eager, (names, encodings), encode, arrays, axes)

    def positions(self, inputs: Mapping[str, host.Values]) -> Array:
        """The part of the encoding that needs no weight, as one float32 [rows, n] matrix.

        A training loop can work this out once, and give each batch of it to `from_positions`.
        """
        if not self.built:
            self.build(None)
        values = self._as_features(self._as_inputs(dict(inputs)))
        blocks, _, _ = self._blocks(values, keras_layers.first_step)
        self._features.positions = {name: block.encodings for name, block in blocks.items()}
        readers = [self._second_step(name) for name in blocks]
        return self._fuse(embeddings.by_reader([*blocks.values()], readers))

    @plain_python
    def from_positions(self, positions: Array) -> Array:
        """The encoder's [rows, width] output, from rows of the matrix that `positions` gave."""
        encodings = self._features.positions
        if not encodings:
            raise ValueError(
                f"Layer {self.name!r} needs a call of `positions` with its present fit."
            )
        readers = [self._second_step(name) for name in encodings]
        return embeddings.from_positions(tensors.native(positions), [*encodings.values()], readers)

    def get_config(self) -> Config:
        state = self._features
        ops = nested.save_each(self._features.ops)
        return {
            **super().get_config(),
            "frame_order": list(state.frame_order),
            "default": nested.save(state.default),
            "features": [
                {
                    "feature": name,
                    "size": state.sizes.get(name),
                    "op": ops.get(name),
                    "fitted": None if layer is state.ops.get(name) else nested.save(layer),
                }
                for name, layer in state.layers.items()
            ],
        }

    @classmethod
    def from_config(cls, config: Config) -> Self:
        is_old = config.get("version", 1) < 3
        config = without_version(config)
        frame_order = config.pop("frame_order", ())
        saved = {each["feature"]: each for each in config.pop("features")}
        ops = nested.load_each({name: each["op"] for name, each in saved.items() if each["op"]})
        encoder = cls(ops=ops, default=nested.load(config.pop("default")), **config)
        fitted = {n: nested.load(each["fitted"]) for n, each in saved.items() if each["fitted"]}
        if is_old:
            version2.thaw_if_mixed(fitted.values())
        encoder._set_layers(ops | fitted)
        encoder._features.sizes = {n: each["size"] for n, each in saved.items() if each["size"]}
        encoder._features.frame_order = tuple(frame_order)
        return encoder

    def carried_state(self) -> State:
        frozen = self._frozen_apart()
        return [self._state(), frozen] if frozen else self._state()

    def take_carried_state(self, carried: State) -> None:
        state, frozen = carried if isinstance(carried, list) else (carried, [])
        if frozen != self._frozen_apart():
            raise ValueError(
                f"These weights had the features {frozen} frozen, and layer {self.name!r} has "
                f"{self._frozen_apart()}. Freeze the same ones first, or use a `.weights.h5` file."
            )
        super().take_carried_state(state)

    def _state(self) -> State:
        return {name: layer._state() for name, layer in self._fitted_layers().items()}

    def _restore(self, state: State) -> None:
        fitted = self._fitted_layers()
        if unshared := fitted.keys() ^ state.keys():
            raise ValueError(f"Only one of the two has fitted the feature {min(unshared)!r}.")
        for name, layer in fitted.items():
            try:
                layer._restorable(state[name])
            except ValueError as error:
                raise ValueError(f"Feature {name!r}: {error}") from None
        for name, layer in fitted.items():
            layer._restore(state[name])
        self._set_layers(self._features.layers)

    def _fitted_layers(self) -> dict[str, FittedLayer]:
        return {n: each for n, each in self.feature_layers.items() if isinstance(each, FittedLayer)}

    def _extend(self, fresh: Layers) -> None:
        """Adds rows for what is new in `fresh`, and keeps all that has been learned."""
        old = self._features.layers
        if unshared := old.keys() ^ fresh.keys():
            raise ValueError(
                f"Layer {self.name!r} has been trained, so its features must stay the same. Only "
                f"one of the old and the new data has {min(unshared)!r}. Adapt a new layer."
            )
        new = warming.extended(old, {n: each for n, each in fresh.items() if each is not old[n]})
        growths = warming.grow(self, old, new)
        self._set_layers(new)
        warming.update_models(self, growths)

    def _given_axes(self) -> int:
        return 1 if self.batch_dims is None else self.batch_dims

    def _as_inputs(self, columns: dict[str, host.Values]) -> dict[str, Array]:
        """Checks the names of a caller's columns, and makes each a tensor."""
        layers = self._ready_layers()
        features.check_names(columns, layers, self._features.needed)
        for name, x in columns.items():
            if NOT_TENSORFLOW or not is_tf_tensor(x):
                convert = getattr(layers[name], "_as_tensor", tensors.as_tensor)
                columns[name] = convert(x, f"Input {name!r}")
        return columns

    def _as_features(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Each feature's values. Here each input is one feature."""
        return dict(inputs)

    def _order(self, layers: Layers) -> list[str]:
        """The features, in the order of their columns."""
        return sorted(layers)

    def _set_layers(self, layers: Layers) -> None:
        state = self._features
        layers = {name: layers[name] for name in self._order(layers)}
        ours = {name: each for name, each in layers.items() if isinstance(each, ColumnLayer)}
        copies = {name: each for name, each in ours.items() if each is not state.ops.get(name)}
        for name, each in copies.items():
            if name in state.learned and not state.learned[name].trainable:
                each._trainable = False  # A frozen feature stays so when it is adapted again.
        learned = {name: each for name, each in copies.items() if each._embeddings.learned}
        encodings = [encoding for each in copies.values() for encoding in each._embeddings.of]
        self._embeddings.hold(encodings, self.name, _frozen_encodings(learned))
        state.learned, state.positions = learned, {}
        for each in learned.values():
            each._embeddings.held_by = self
        state.layers = layers
        state.ours = list(ours.values())
        state.ready = False
        state.needed = [
            n for n, each in layers.items() if not isinstance(each, Discard) or each.width
        ]
        # A SavedModel must find each lookup among the attributes.
        lookups = [each.lookup for each in state.ours if getattr(each, "lookup", None) is not None]
        if lookups:
            self.lookups = lookups
            self.supports_jit = all(getattr(each, "supports_jit", True) for each in state.ours)
        state.plain = not (self.keras_layers or any(each._embeddings.of for each in state.ours))

    def _note_frozen(self) -> None:
        """Follows a change of `trainable` in one of `feature_layers`."""
        frozen = _frozen_encodings(self._features.learned)
        if frozen != self._embeddings.frozen:
            self._embeddings.rebuild(self, frozen, self._embeddings.read())
            for model in self._calls.models:
                tracing.retrace(model)

    def _frozen_apart(self) -> list[str]:
        """The features whose weights lie in variables of their own, because they are frozen."""
        learned = self._features.learned
        frozen = [name for name, layer in learned.items() if not layer.trainable]
        return frozen if len(frozen) < len(learned) else []

    def _ready_layers(self) -> dict[str, Layer]:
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

    def _encode(self, inputs: Inputs, may_compile: bool = True) -> Array:
        if not isinstance(inputs, Mapping):
            return self._encode_stacked(inputs, may_compile)
        features.check_names(inputs, self._features.layers, self._features.needed)
        blocks, like, axes = self._blocks(inputs, keras_layers.block)
        self._features.sizes |= {name: len(block.encodings) for name, block in blocks.items()}
        encodings = [block.encodings for block in blocks.values()]
        width = sum(len(each.outputs) for own in encodings for each in own)
        if tracing.is_inferring_shapes():
            return tf.compat.v1.placeholder(tf.float32, like.shape[:axes].concatenate([width]))
        tables = [self._embedding_table(name) for name in blocks]
        positions = self._fuse(embeddings.by_reader([*blocks.values()], tables), may_compile)
        encoded = embeddings.from_positions(positions, encodings, tables)
        return graph.restore_axes(encoded, like, axes, width)

    def _blocks(
        self, inputs: Mapping[str, Array], keras_block: Callable[..., graph.Block]
    ) -> tuple[dict[str, graph.Block], Array, int]:
        """Each feature as rows; an input that has all the rows; and its number of batch axes."""
        state = self._features
        self._note_inputs(inputs)
        used = {name: inputs[name] for name in state.needed} or inputs
        axes = features.count_batch_axes(used) if self.batch_dims is None else self.batch_dims
        if axes > 1 and tracing.is_inferring_shapes():
            self.batch_dims = axes  # The model's later inputs may have no unknown size.
        used, like = features.align(used, axes)
        blocks = {}
        for name, x in used.items():
            layer = state.layers[name]
            if not isinstance(layer, ColumnLayer):
                blocks[name] = keras_block(name, layer, x, axes)
                continue
            shape = features.element_shape(name, x, axes)
            size = math.prod(shape)
            if len(layer.encodings()) != size:  # Else it has edges for each element, row by row.
                layer._encodings_for(shape or (1,))  # Refuses a last axis of another size.
            rows = layer._prepare(features.as_rows(x, axes, [size] if shape else []))
            is_guarded = self._calls.in_model or layer.is_from_data
            encodings = _element_encodings(layer, size)
            blocks[name] = graph.Block(rows, encodings, [name], f"Input {name!r}", is_guarded)
        return blocks, like, axes

    def _embedding_table(self, name: str) -> embeddings.EmbeddingTable | None:
        layer = self._features.layers[name]
        if not isinstance(layer, ColumnLayer):
            return None
        first = layer.encodings()[0]
        return self._embeddings.of.get(first) or layer._embeddings.of.get(first)

    def _second_step(self, name: str) -> embeddings.Reader | None:
        return self._embedding_table(name) or keras_layers.second_step(self._features.layers[name])

    def _encode_stacked(self, x: Array, may_compile: bool) -> Array:
        layers, shape = self._features.layers, tensors.shape_of(x)
        if not shape or shape[-1] != len(layers):
            raise ValueError(
                f"The input must be a dict, or a tensor whose last axis holds the "
                f"{len(layers)} features in name order. Received shape {shape}."
            )
        rows = features.as_rows(x, len(shape) - 1, [len(layers)])
        if not self._features.plain or any(len(e.encodings()) > 1 for e in layers.values()):
            apart = tf.unstack(rows, axis=1) if is_tf_tensor(rows) else rows.T
            encoded = self._encode(dict(zip(layers, apart, strict=True)), may_compile)
        else:
            encodings = [layer.encodings()[0] for layer in layers.values()]
            is_guarded = self._calls.in_model or any(e.is_from_data for e in layers.values())
            block = graph.Block(rows, encodings, list(layers), guarded=is_guarded)
            encoded = graph.encode([block], may_compile)
        self._note_inputs(x)
        return graph.restore_axes(encoded, x, len(shape) - 1, encoded.shape[-1])


def _frozen_encodings(layers: Mapping[str, ColumnLayer]) -> set[Encoding]:
    return {each for layer in layers.values() if not layer.trainable for each in layer.encodings()}


def _element_encodings(layer: ColumnLayer, size: int) -> tuple[Encoding, ...]:
    encodings = layer.encodings()
    return encodings * (size // len(encodings))
