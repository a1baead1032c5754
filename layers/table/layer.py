"""The part of a TableEncoder that Keras calls and saves."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from tfops import schema as schemas
from tfops.layers.backend import precision, tensors
from tfops.layers.backend.framework import Array, Layers, name_scope, tf
from tfops.layers.backend.tracing import plain_python
from tfops.layers.bag import Bag
from tfops.layers.base.column import ColumnLayer
from tfops.layers.base.exact import Config, Inputs, optional_count, without_version
from tfops.layers.base.stateful import State
from tfops.layers.category import Category
from tfops.layers.feature_encoder import FeatureEncoder
from tfops.layers.fused import embeddings
from tfops.layers.inputs import features
from tfops.layers.saving import version2
from tfops.layers.table import choices
from tfops.layers.table import members as ensembles
from tfops.layers.table.columns import Column, Respelling
from tfops.layers.table.known import Table

# The key of the schema and the labels among the features' saved fits. No column has this name.
_TABLE = ""
# The parts of a seed below this are those of the encoder's other weights.
_FIRST_BAG_SEED = 2**20
_ORDER_OF_KINDS = (schemas.NUMBER, schemas.WORD, schemas.DATE)


class TableLayer(FeatureEncoder):
    """Encodes the columns that it is given through `_set_columns`. It reads no table itself."""

    setting_names = ("seed", "members")

    def __init__(self, table: Table, ops: Layers, members: int | None, **kwargs: Any) -> None:
        super().__init__(None, ops, **{"batch_dims": 1, **kwargs})
        self._table = table
        self.members = optional_count("members", members)

    @property
    def schema(self) -> schemas.Schema:
        """The rule by which each input's cells are read. `adapt` settles it."""
        return schemas.Schema({name: each.rule for name, each in self._table.columns.items()})

    @property
    def input_types(self) -> dict[str, str]:
        """The type of each column's input, such as "float32" or "string"."""
        return {name: column.dtype for name, column in self._table.columns.items()}

    @property
    def input_names(self) -> Sequence[str]:
        return tuple(sorted(self._table.columns))

    @property
    def column_names(self) -> list[str]:
        """The output's columns, such as "area/learned0". Each member has the same names."""
        names = super().column_names
        return ensembles.of_first(names, self._spans(), self.members) if self.members else names

    def word_lookups(self) -> dict[str, Callable[[Array], Array]]:
        """For each input that takes positions, what makes them from TensorFlow's strings."""

        def lookup(layer: Category) -> Callable[[Array], Array]:
            return lambda words: tf.cast(layer._prepare(words), "int32")

        indexed = [name for name, column in self._columns().items() if column.takes_positions]
        return {name: lookup(self.feature_layers[name]) for name in indexed}

    def learned_rows(self) -> tuple[list[Array], list[Array]]:
        """The weights behind the numbers' curves, and those with a row for each word, tag or ID.

        The encoder's other weights are gates, or belong to layers in `ops`.
        """
        tables = self._embeddings.learned
        curves = [table.weights[0] for table in tables if table.basis is not None]
        words = [table.weights[0] for table in tables if table.basis is None]
        return curves, words + [bag.rows for bag in getattr(self, "bags", ())]

    def build(self, input_shape: Any) -> None:
        for at, layer in enumerate(self.feature_layers.values()):
            if isinstance(layer, Bag) and not layer.built:
                if layer.seed is None:
                    layer.seed = embeddings.part_of_seed(self.seed, _FIRST_BAG_SEED + at)
                # Legacy Keras' HDF5 files need a different name for each weight.
                with name_scope(layer.name):
                    layer.build(None)
        super().build(input_shape)

    @plain_python
    def call(self, inputs: Inputs) -> Array:
        by_name = inputs if isinstance(inputs, Mapping) else self._unstacked(inputs)
        encoded = super().call(self._as_features(by_name))
        self._note_inputs(inputs)
        return self._by_member(encoded)

    @plain_python
    def from_positions(self, positions: Array) -> Array:
        return self._by_member(super().from_positions(positions))

    def compute_output_spec(self, inputs: Inputs) -> Array:
        for name, column in self._columns().items():
            is_wide_date = column.rule.kind == schemas.DATE and column.dtype == "int64"
            if is_wide_date and precision.is_narrow():
                raise ValueError(f"Column {name!r} holds int64 dates. {precision.X64_REMEDY}")
        return super().compute_output_spec(inputs)

    def get_config(self) -> Config:
        table = self._table
        return {
            **super().get_config(),
            "exclude": table.left_out,
            "trend": table.trend,
            # Lists, since Keras gives meaning to some keys of a dict in a config.
            "columns": [{"column": n, **each.to_json()} for n, each in table.columns.items()],
            "options": [list(option) for option in table.options.items()],
            "schema": self.schema.to_json(),
            "labels": table.saved_labels(),
        }

    @classmethod
    def from_config(cls, config: Config) -> Self:
        without_version(config)  # A later release's config is refused before it is read.
        config = dict(config) if "schema" in config else version2.upgrade_config(config)
        rules = schemas.Schema.from_json(config.pop("schema"))
        columns = {
            each["column"]: Column.from_json(rules[each["column"]], each)
            for each in config.pop("columns")
        }
        options = config.pop("options")
        labels = config.pop("labels")
        encoder = super().from_config(config)
        encoder._table.options = dict(options)
        encoder._table.labels = encoder._table.labels_with(labels)
        if columns:
            encoder._set_columns(columns, encoder.feature_layers)
        return encoder

    def restore_state(self, saved: State) -> None:
        table, stored = self._table, saved.get(_TABLE, {})
        if not isinstance(stored, list):
            stored = version2.upgrade_state(stored, saved, self.schema, table.options)
        rules, labels = stored[0], table.labels_with(stored[1])
        # Labels are no part of a graph, so that they differ is no reason to refuse a traced layer.
        super().restore_state({**saved, _TABLE: [rules, table.saved_labels()]})
        table.labels = labels

    def _state(self) -> State:
        return {**super()._state(), _TABLE: [self.schema.to_json(), self._table.saved_labels()]}

    def _restore(self, state: State) -> None:
        rules = schemas.Schema.from_json(state[_TABLE][0])
        columns = self._columns()
        if unshared := rules.keys() ^ columns.keys():
            raise ValueError(f"Only one of the two has the column {min(unshared)!r}.")
        for name, column in columns.items():
            if choices.form_of(rules[name]) != choices.form_of(column.rule):
                raise ValueError(f"Column {name!r} had another kind, length or number of tags.")
        super()._restore({name: each for name, each in state.items() if name != _TABLE})
        self._table.fitted = None  # It describes other rows than these weights were trained on.
        self._set_columns(
            {name: dataclasses.replace(each, rule=rules[name]) for name, each in columns.items()},
            self.feature_layers,
        )

    def _set_columns(self, columns: Mapping[str, Column], layers: Layers) -> None:
        self._table.columns = dict(columns)
        for name, column in columns.items():
            if isinstance(layer := layers[name], Category) and layer.takes_words:
                layer.know_spellings(column.rule.lookup())
            for feature in name, *column.extras:
                if isinstance(layers[feature], ColumnLayer):
                    self._features.sizes[feature] = int(np.prod(column.shape))
        self._set_layers(layers)
        self._table.columns = {n: columns[n] for n in self.feature_layers if n in columns}
        self._calls.inputs = {n: ((None, *each.shape), each.dtype) for n, each in columns.items()}
        # Keras finds the weights of a layer only through an attribute. `ops` have one already.
        chosen = [layers[name] for name in self._table.columns if name not in self._features.ops]
        bags = [layer for layer in chosen if isinstance(layer, Bag)]
        if not self.built and (bags or hasattr(self, "bags")):
            self.bags = bags
        self._features.plain &= not bags
        self._respell_for_keras_layers()

    def _respell_for_keras_layers(self) -> None:
        """A Category knows each spelling by itself."""
        respellings = self._table.respellings = {}
        for name, column in self._table.columns.items():
            layer = self.feature_layers[name]
            if column.dtype != "string" or isinstance(layer, ColumnLayer):
                continue
            if respelling := Respelling.of(column.rule, layer):
                respellings[name] = respelling
        if respellings:  # A SavedModel must find each lookup among the attributes.
            self.respelling_lookups = [each.lookup for each in respellings.values()]
            self.supports_jit = False

    def _order(self, layers: Layers) -> list[str]:
        def place(name: str) -> int:
            if isinstance(layers[name], Bag):
                return len(_ORDER_OF_KINDS)
            return _ORDER_OF_KINDS.index(getattr(layers[name], "reads", schemas.NUMBER))

        return sorted(layers, key=lambda name: (place(name), name))

    def _as_inputs(self, columns: dict[str, Any]) -> dict[str, Array]:
        features.check_names(columns, self._columns(), self._columns())
        return {name: tensors.as_tensor(x, f"Input {name!r}") for name, x in columns.items()}

    def _as_features(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Each feature's values, with no marks for missing and no other spellings left."""
        columns = self._columns()
        values: dict[str, Array] = {}
        features.check_names(inputs, columns, columns)
        for name, column in columns.items():
            clean = self._table.respellings.get(name, column.without_marks)
            values |= dict.fromkeys([name, *column.extras], clean(inputs[name]))
        return values

    def _unstacked(self, matrix: Array) -> dict[str, Array]:
        names, shape = self.input_names, tensors.shape_of(matrix)
        if len(shape) != 2 or shape[-1] != len(names):
            raise ValueError(
                f"The input must be a dict, or a matrix with the {len(names)} columns in name "
                f"order. Received shape {shape}."
            )
        return {name: matrix[:, at] for at, name in enumerate(names)}

    def _by_member(self, encoded: Array) -> Array:
        members = self.members
        return ensembles.by_member(encoded, self._spans(), members) if members else encoded

    def _spans(self) -> list[ensembles.Span]:
        return ensembles.spans(self.feature_layers, self._features.sizes, self.members or 1)

    def _columns(self) -> dict[str, Column]:
        if not self._table.columns:
            raise ValueError(f"Layer {self.name!r} has no columns yet. Call `adapt(source)` first.")
        return self._table.columns
