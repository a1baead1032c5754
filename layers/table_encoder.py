"""The TableEncoder layer."""

import dataclasses
import functools
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

from tfops import vocab as vocabularies
from tfops.arguments import require_count
from tfops.data import blocks, frames
from tfops.data.options import DATE, KINDS, NUMBER, WORD
from tfops.encodings.evaluation.arrays import Array
from tfops.layers.backend import precision
from tfops.layers.backend.framework import IS_LEGACY_KERAS, keras
from tfops.layers.backend.tracing import plain_python
from tfops.layers.base.column import ColumnLayer
from tfops.layers.discard import Discard
from tfops.layers.feature_encoder import FeatureEncoder
from tfops.layers.fitting import encoder_fit
from tfops.layers.fused import keras_layers
from tfops.layers.heads.base import Head
from tfops.layers.inputs import host
from tfops.layers.learned_bins import LearnedBins
from tfops.layers.table import choices, labels, reading
from tfops.layers.table.members import Span, by_member

_CLASSES = ""  # Their key among the features' saved fits: no column has this name.
_BARRED_IN_A_NAME = "/" if not IS_LEGACY_KERAS else "^[^A-Za-z0-9]|[^A-Za-z0-9_.-]"


@dataclasses.dataclass
class _Table:
    """Kept in one object, which Keras does not scan or wrap.

    Attributes:
        given: The constructor's vocabulary, and `fitted` that with what `adapt` added.
        options: The reading options of `adapt`, and `source` what it read.
        classes: The words of each label so far, the latest last. None stands for numbers.
    """

    exclude: list[str]
    given: vocabularies.Vocabulary
    fitted: vocabularies.Vocabulary | None = None
    columns: dict[str, choices.Column] = dataclasses.field(default_factory=dict)
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    classes: dict[str, list[str] | None] = dataclasses.field(default_factory=dict)
    source: reading.Source | None = None
    labels: dict[str, "labels.Label"] = dataclasses.field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "source": None}


@keras.utils.register_keras_serializable(package="tfops")
class TableEncoder(FeatureEncoder):
    """Finds whether each column of a table holds numbers, words or dates, and encodes them all.

    Numbers get `LearnedBins`, words an embedded `Category`, and dates a `Calendar`. The output has
    the numbers, then the words, then the dates, each in name order. Print the encoder to see what
    it chose, and why.

    >>> from tfops.layers import TableEncoder
    >>> homes = {"area": [50, 80, None], "city": ["Oslo", "Lima", "Oslo"], "price": [3.5, 1.5, 4]}
    >>> encoder = TableEncoder(exclude=["price"])
    >>> encoder.adapt(homes)
    >>> print(encoder)
    column  kind    encoding             why
    area    number  LearnedBins, 8 wide  2 different, 50 to 80, 1 missing
    city    word    Category, 4 wide     2 different
    Left out: price
    >>> inputs, labels = next(iter(encoder.dataset(homes, label="price")))
    >>> tuple(encoder(inputs).shape), labels.numpy().tolist()
    ((3, 12), [3.5, 1.5, 4.0])

    Args:
        vocab: A Vocabulary or its folder. Its columns are ready at once, and `adapt` fits only the
            columns that it lacks.
        ops: A layer for each column that should not get the usual one, as in `FeatureEncoder`.
        exclude: The columns that are no inputs, such as the label.
        default: The template for all other columns of numbers.
        members: For an ensemble of so many networks, makes the output [rows, members, width].
            Each member has learned columns of its own.
    """

    def __init__(
        self,
        vocab: Any = None,
        ops: Mapping[str, keras.layers.Layer] | None = None,
        exclude: Sequence[str] = (),
        *,
        default: ColumnLayer | None = None,
        members: int | None = None,
        **kwargs: Any,
    ) -> None:
        if members is not None:
            require_count("members", members)
        default = choices.for_numbers() if default is None else default
        ops = {str(name): layer for name, layer in (ops or {}).items()}  # Columns may be numbered.
        super().__init__(None, ops, default=default, **{"batch_dims": 1, **kwargs})
        self.members = members and int(members)
        if isinstance(vocab, str | os.PathLike):
            vocab = vocabularies.load(vocab)
        encoder_fit.check_settings(vocab, {}, default)
        given = (
            vocab
            if isinstance(vocab, vocabularies.Vocabulary)
            else vocabularies.Vocabulary(vocab or {})
        )
        self._table = _Table([exclude] if isinstance(exclude, str) else [*map(str, exclude)], given)
        for name in sorted(self._features.ops.keys() & self._table.exclude):
            raise ValueError(f"Column {name!r} must not be in both `ops` and `exclude`.")
        known = given.select(name for name in given.kinds if not self._leaves_out(name))
        waits = any(map(keras_layers.needs_adapting, self.keras_layers))
        if known.kinds and known.kinds.keys() >= self._ops().keys() and not waits:
            self._choose(known, {}, {})

    @property
    def vocabulary(self) -> vocabularies.Vocabulary | None:
        """What the columns hold, to save or to measure drift against. A saved model lacks it."""
        return self._table.fitted

    @property
    def input_types(self) -> dict[str, str]:
        """The type of each column's input, such as "float32" or "string"."""
        return {name: column.dtype for name, column in self._table.columns.items()}

    def must_read(self, data: Any) -> bool:
        """Whether a model needs `arrays(data)` in place of this frame or dict."""
        if not isinstance(data, Mapping):
            return True
        types = self.input_types
        return all(host.is_on_host(data.get(name)) for name in types) and not all(
            isinstance(x := data[name], np.ndarray) and x.dtype.kind in kinds
            for name, dtype in types.items()
            for kinds in ["OSUT" if dtype == "string" else "biuf"]
        )

    def adapt(self, source: Any, **options: Any) -> None:  # type: ignore[override]
        """Finds each column's kind and fits its layer. Files are read in bounded memory.

        Args:
            source: A file, folder or glob, a frame (pandas, Polars or Arrow), a dict of arrays, a
                `tf.data.Dataset` of dicts, or a list of these.
            **options: Those of `data.read`, such as `kinds={"zip": "word"}` or `day_first=True`.
                `arrays` and `dataset` then read in the same way.
        """
        table, ops, default = self._table, self._ops(), self._features.default
        if "exclude" in options or "columns" in options:
            raise ValueError("To leave columns out, pass `exclude` to TableEncoder itself.")
        asked = options.pop("kinds", None)
        asked = dict(asked) if isinstance(asked, Mapping) else {}
        opened, given = reading.Source(source, options), table.given.kinds
        opened.require([name for name in table.exclude if name not in given], "is in `exclude`")
        opened.require(ops, "is in `ops`")
        opened.require(asked, "is in `kinds`")
        given = {name: kind for name, kind in given.items() if not self._leaves_out(name)}
        opened.require(given, "is in the vocabulary and not in `exclude`")
        kinds = {name: choices.kind_for(layer) for name, layer in ops.items()} | asked | given
        named = {name.casefold() for name in kinds}
        found = [n for n in opened.names if n.casefold() not in named and not self._leaves_out(n)]
        fitted = table.given.select(given)
        if lacking := found + [name for name in kinds if name not in given]:
            wanted = {name.casefold() for name in lacking}
            # LearnedBins picks its few edges from the usual vocabulary.
            own = self._has_own_settings(default) and not isinstance(default, LearnedBins)
            fitted |= vocabularies.fit_table(
                source,
                default.num_quantiles if own else 1000,
                distinct=getattr(default, "distinct", False),
                exclude=[name for name in opened.names if name.casefold() not in wanted],
                kinds={name: kinds[name] for name in lacking if kinds.get(name)},
                **{**options, "notice": opened.options.notice},
            )
        if not fitted.kinds:
            raise ValueError(f"{opened} has no column left to encode.")
        first = next(opened.read(fitted.kinds))
        # A layer with other settings than the fit's, or one of Keras', needs a pass of its own.
        apart = {
            name: layer
            for name, layer in ops.items()
            if not isinstance(layer, ColumnLayer)
            or (name in lacking and self._has_own_settings(layer))
        }
        if apart:
            chunks = opened.read({name: fitted.kinds[name] for name in apart})
            # A StringLookup that has learnt the missing word "" does not load again.
            batches = (
                {name: x[x != ""] if x.dtype == object else x for name, x in chunk.batch.items()}
                for chunk in chunks
            )
            apart = dict(encoder_fit.from_data(batches, apart, default, 1)[0])
        self._choose(fitted, {name: x.shape[1:] for name, x in first.batch.items()}, apart)
        table.options = {
            k: v for k, v in options.items() if k not in ("notice", "day_first", "text")
        }
        table.source, table.classes, table.labels = opened, {}, {}
        self._warn_if_traced()

    def inputs(self) -> dict[str, Any]:
        """A `keras.Input` for each column, by name, in the type that `arrays` gives it."""
        taken: set[str] = set()
        inputs = {}
        for name, column in self._columns().items():
            own = re.sub(_BARRED_IN_A_NAME, "x", name)  # The key is what counts.
            while own in taken or (own != name and own in self._table.columns):
                own += "_"
            taken.add(own)
            inputs[name] = keras.Input(column.shape, dtype=column.dtype, name=own)
        return inputs

    def arrays(self, source: Any, **options: Any) -> dict[str, np.ndarray]:
        """All rows, as the model and every export take them.

        A missing number is NaN and a missing word is "". Dates are int64 seconds since 1970.

        Args:
            source: As for `adapt`. Columns are matched by name.
            **options: Those of `data.read`, where they differ from `adapt`'s.
        """
        opened = self._open(source, options, ())
        joined = blocks.join([self._inputs_of(chunk) for chunk in opened.read(self._kinds())])
        return {name: np.require(x, requirements=["C", "W", "O"]) for name, x in joined.items()}

    def dataset(
        self,
        source: Any,
        batch_size: int = 256,
        label: str | Sequence[str] | None = None,
        weight: str | None = None,
        shuffle: int = 0,
        seed: int | None = None,
        **options: Any,
    ) -> tf.data.Dataset:
        """Batches of `inputs`, `(inputs, labels)` or `(inputs, labels, weights)`, for `model.fit`.

        A large table is streamed on each pass. Rows with no label are skipped, with a warning.

        Args:
            source: As for `adapt`. Columns are matched by name.
            batch_size: The rows in a batch.
            label: The column to predict, or a list of them for a dict of labels. Numbers come as
                float32, and words as their index in `classes(label)`.
            weight: A column of sample weights.
            shuffle: Mixes at least this many rows at a time, differently on each pass.
            seed: Fixes the order of every pass. With None, Keras' global seed does, if it is set.
            **options: Those of `data.read`, where they differ from `adapt`'s.
        """
        label = str(label) if isinstance(label, int) else label
        labels = [label] if isinstance(label, str) else [*map(str, label or ())]
        for name in labels:
            if name.casefold() in map(str.casefold, self._columns()):
                raise ValueError(
                    f"The label {name!r} is also an input, so the model would only copy it. Pass "
                    f"`exclude=[{name!r}]` to TableEncoder."
                )
        if weight is not None and not labels:
            raise ValueError(f"`weight` needs a `label`. Received only the weight {weight!r}.")
        opened = self._open(source, options, [*labels, *filter(None, [weight])])
        classes = {name: self._classes(name, opened) for name in labels}
        return reading.dataset(
            opened,
            functools.partial(
                reading.as_inputs, columns=self._columns(), layers=self.feature_layers
            ),
            self._kinds(),
            reading.Targets(classes, weight, isinstance(label, str)),
            batch_size=batch_size,
            shuffle=shuffle,
            seed=int(np.random.randint(2**31)) if seed is None and shuffle else seed,
        )

    def head(self, label: str, kind: str | None = None, **settings: Any) -> Head:
        """A layer that ends a model for `label`, and has the `loss` to train it with.

        It is a `ClassHead` for words, for booleans, and for up to ten different whole numbers below
        1,000 that recur. For other numbers it is a `NumberHead`.

        Args:
            label: A column of the table that `adapt` read. It must be in `exclude`.
            kind: "number" or "classes", in place of the choice above.
            **settings: Those of the head, such as `name`.
        """
        table, label = self._table, str(label)
        if label not in table.labels:
            if table.source is None:
                raise ValueError(f"The table that `adapt` read has no label {label!r}.")
            table.source.require([label], "is the label")
            table.labels[label] = reading.label_in(table.source, label)
        return table.labels[label].head(kind, settings)

    def classes(self, label: str) -> list[str] | None:
        """A label's words in alphabetical order, or None if it holds numbers.

        They come from the table that `adapt` read, so every dataset numbers them alike.
        """
        return self._classes(label, None)

    def export_description(self) -> dict[str, Any]:
        """What `tfops predict` needs in order to read a table as this encoder does."""
        columns = {name: dict(column.found) for name, column in self._columns().items()}
        for name, layer in self.feature_layers.items():
            if getattr(layer, "indexed", False) and columns[name]["kind"] == WORD:
                columns[name]["values"] = layer.values
        classes = [None, *self._table.classes.values()][-1]
        return {
            "columns": columns,
            "classes": classes,
            "missing": self._table.options.get("missing"),
        }

    def __str__(self) -> str:
        if not getattr(self, "_table", None) or not self._table.columns:
            return f"<TableEncoder {self.name!r}, not adapted>"
        left_out = [*self._table.exclude, *self._features.ops.keys() - self._ops().keys()]
        report = choices.report(self._table.columns, self.feature_layers, self._features.ops)
        return report + f"\nLeft out: {', '.join(left_out)}" * bool(left_out)

    __repr__ = __str__

    @plain_python
    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        columns = self._columns()
        if frames.is_table(inputs):
            inputs = self.arrays(inputs)
        elif getattr(tf.compat.v1.get_default_graph(), "name", "") == "build_graph":
            # Legacy Keras rebuilds a saved Sequential from shapes alone, with float32 inputs.
            inputs = {
                n: tf.compat.v1.placeholder(c.dtype, [None, *c.shape]) for n, c in columns.items()
            }
        elif isinstance(inputs, Mapping) and not inputs.keys() <= columns.keys():
            inputs = {name: x for name, x in inputs.items() if not self._leaves_out(name)}
        return super().__call__(inputs, *args, **kwargs)

    @plain_python
    def call(self, inputs: Any) -> Array:
        encoded = super().call(inputs)
        return by_member(encoded, self._spans(), self.members) if self.members else encoded

    def _spans(self) -> list[Span]:
        spans = []
        for name, layer in self.feature_layers.items():
            size = self._features.sizes[name]
            if not isinstance(layer, ColumnLayer):
                spans.append(Span(size, own=False))
                continue
            is_own = getattr(layer, "members", 1) == self.members
            for encoding in layer.encodings() * (size // len(layer.encodings())):
                spans.append(Span(len(encoding.outputs) // (self.members if is_own else 1), is_own))
        return spans

    def compute_output_spec(self, inputs: Any) -> Any:
        for name, column in self._columns().items():
            if (column.found["kind"], column.dtype) == (DATE, "int64") and precision.is_narrow():
                raise ValueError(f"Column {name!r} holds int64 dates. {precision.X64_REMEDY}")
        return super().compute_output_spec(inputs)

    def get_config(self) -> dict[str, Any]:
        table, config = self._table, super().get_config()
        del config["batch_dims"]
        return {
            **config,
            "members": self.members,
            "exclude": table.exclude,
            "discarded": sorted(self._features.ops.keys() - self._ops().keys()),
            "columns": [{"column": n, **dataclasses.asdict(c)} for n, c in table.columns.items()],
            "options": [*map(list, table.options.items())],
            "classes": [*map(list, table.classes.items())],
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = dict(config)
        columns, options, classes = map(config.pop, ("columns", "options", "classes"))
        config["exclude"] = list(dict.fromkeys([*config["exclude"], *config.pop("discarded")]))
        config["features"] = [
            f for f in config["features"] if f["feature"] not in config["exclude"]
        ]
        encoder = super().from_config(config)
        encoder._table.options, encoder._table.classes = dict(options), dict(classes)
        encoder._table.columns = {
            each["column"]: choices.Column(
                each["found"], each["dtype"], (*each["shape"],), each["why"]
            )
            for each in columns
        }
        return encoder

    def restore_state(self, saved: Any) -> None:
        own, classes = self._table.classes, saved.get(_CLASSES, {})
        for label, words in classes.items():
            if own.get(label, words) != words:
                raise ValueError(
                    f"These weights were trained on the classes {words!r:.200} of {label!r}. Layer "
                    f"{self.name!r} was adapted on data with the classes {own[label]!r:.200}."
                )
        own.update(classes)
        super().restore_state({**saved, _CLASSES: own})

    def _state(self) -> dict[str, Any]:
        return {**super()._state(), _CLASSES: self._table.classes}

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore({name: each for name, each in state.items() if name != _CLASSES})

    def _ops(self) -> dict[str, keras.layers.Layer]:
        """The layers in `ops`, less those that only leave a column out."""
        return {n: each for n, each in self._features.ops.items() if not isinstance(each, Discard)}

    def _leaves_out(self, name: str) -> bool:
        left_out = [*self._table.exclude, *self._features.ops.keys() - self._ops().keys()]
        return name.casefold() in map(str.casefold, left_out)

    @staticmethod
    def _has_own_settings(layer: Any) -> bool:
        if not encoder_fit.is_blank(layer) or layer.reads != NUMBER:
            return False
        return (layer.num_quantiles, layer.distinct) != (1000, False)

    def _choose(
        self,
        fitted: vocabularies.Vocabulary,
        shapes: Mapping[str, tuple[int, ...]],
        ready: Mapping[str, Any],
    ) -> None:
        """Gives every column of `fitted` its layer, unless that is `ready`."""
        layers, columns, ops = {}, {}, self._ops()
        for name, found in fitted.kinds.items():
            entry = {NUMBER: fitted, WORD: fitted.words, DATE: fitted.dates}[found["kind"]][name]
            layer = ready.get(name, ops.get(name))
            if layer is None:
                layer = choices.choose(name, entry, self._features.default)
            if encoder_fit.is_blank(layer):
                if encoder_fit.entry_for(layer, fitted, name) is None:
                    raise ValueError(
                        f"Column {name!r} holds {found['kind']}s, and {type(layer).__name__} takes "
                        f"{layer.reads}s."
                    )
                layer = choices.for_members(layer, self.members or 1)
                layer = encoder_fit.fitted(name, layer, entry, adapted=True)
            layers[name] = layer
            columns[name] = choices.describe(name, layer, entry, found, shapes.get(name, ()))
        self._set_layers(layers)
        self._table.columns = {name: columns[name] for name in self.feature_layers}
        self._table.fitted = fitted
        self._features.sizes = {
            name: int(np.prod(column.shape))
            for name, column in columns.items()
            if isinstance(layers[name], ColumnLayer)
        }
        self._declare_inputs({name: (c.shape, c.dtype) for name, c in columns.items()})

    def _order(self, layers: Mapping[str, keras.layers.Layer]) -> list[str]:
        return sorted(layers, key=lambda n: (KINDS.index(getattr(layers[n], "reads", NUMBER)), n))

    def _columns(self) -> dict[str, choices.Column]:
        if not self._table.columns:
            raise ValueError(f"Layer {self.name!r} has no columns yet. Call `adapt(source)` first.")
        return self._table.columns

    def _kinds(self) -> dict[str, Any]:
        return {name: column.found for name, column in self._columns().items()}

    def _inputs_of(self, chunk: Any) -> blocks.Batch:
        return reading.as_inputs(chunk, self._columns(), self.feature_layers)

    def _open(self, source: Any, options: Mapping[str, Any], also: Sequence[str]) -> reading.Source:
        """Refuses a table that lacks an input, and names the columns that nothing reads."""
        columns = self._columns()
        opened = reading.Source.like(source, self._table.options, options)
        opened.require(columns, "is an input")
        opened.require(also, "is a label or a weight")
        adapted = self._table.source.names if self._table.source else ()
        known = {name.casefold() for name in (*columns, *also, *adapted)}
        if new := [
            n for n in opened.names if n.casefold() not in known and not self._leaves_out(n)
        ]:
            opened.options.notice(
                f"Skipped the columns {new!r:.200} of {opened}: they are no inputs."
            )
        return opened

    def _classes(self, label: str, source: reading.Source | None) -> list[str] | None:
        table = self._table
        if label not in table.classes:
            source = table.source if table.source and label in table.source else source
            if label in table.given.words:
                table.classes[label] = sorted(table.given.words[label].values)
            elif source is not None:
                table.classes[label] = reading.classes_in(source, label)
            else:
                raise ValueError(f"The table that `adapt` read has no label {label!r}.")
        table.classes[label] = table.classes.pop(label)
        return table.classes[label]
