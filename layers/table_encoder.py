"""The TableEncoder layer."""

import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tfops import schema as schemas
from tfops import vocab as vocabularies
from tfops.data import frames, sources
from tfops.data.blocks import Batch, join
from tfops.layers.backend.framework import IS_LEGACY_KERAS, Array, Layers, keras, tf
from tfops.layers.backend.tracing import plain_python
from tfops.layers.bag import Bag
from tfops.layers.base.column import ColumnLayer
from tfops.layers.base.exact import Inputs
from tfops.layers.discard import Discard
from tfops.layers.fitting import encoder_fit, warming
from tfops.layers.fused import keras_layers
from tfops.layers.heads.base import Head
from tfops.layers.inputs import features, host
from tfops.layers.learned_bins import LearnedBins
from tfops.layers.table import adapting, batches, choices, report
from tfops.layers.table.columns import Column
from tfops.layers.table.known import Table
from tfops.layers.table.layer import TableLayer
from tfops.layers.table.reading import Source
from tfops.outputs.atomic import StrPath

_BARRED_IN_A_NAME = "^[^A-Za-z0-9]|[^A-Za-z0-9_.-]" if IS_LEGACY_KERAS else "/"


@keras.utils.register_keras_serializable(package="tfops")
class TableEncoder(TableLayer):
    """Finds what each column of a table holds, and encodes them all.

    Numbers get `LearnedBins`, words an embedded `Category`, dates a `Calendar`, and free text and
    tags a `Bag`. The output has them in that order, and in name order within each. Print the
    encoder to see what it chose, and why.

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
    >>> tuple(encoder(inputs).shape), np.asarray(labels).tolist()
    ((3, 12), [3.5, 1.5, 4.0])

    Args:
        vocab: A Vocabulary or its folder. Its columns are ready at once, and `adapt` fits only the
            columns that it lacks.
        ops: A layer for each column that should not get the usual one, as in `FeatureEncoder`.
        exclude: The columns that are no inputs, such as the label.
        default: The template for all other columns of numbers.
        members: For an ensemble of so many networks, makes the output [rows, members, width].
            Each member has learned columns of its own.
        trend: Numbers or dates that get a linear column in place of their bins, named as in
            "sold (trend)/trend". It goes on beyond the training range for as far again, and is
            level after that. A layer in `ops` stays beside it.
    """

    def __init__(
        self,
        vocab: Mapping[str, Any] | StrPath | None = None,
        ops: Layers | None = None,
        exclude: Sequence[str] = (),
        *,
        default: ColumnLayer | None = None,
        members: int | None = None,
        trend: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        if isinstance(vocab, str | os.PathLike):
            vocab = vocabularies.load(vocab)
        default = LearnedBins(num_quantiles=48) if default is None else default
        ops = {str(name): layer for name, layer in (ops or {}).items()}  # Columns may be numbered.
        encoder_fit.check_settings(vocab, ops, default)
        discarded = [name for name, layer in ops.items() if isinstance(layer, Discard)]
        ops = {name: layer for name, layer in ops.items() if name not in discarded}
        if not isinstance(vocab, vocabularies.Vocabulary):
            vocab = vocabularies.Vocabulary(vocab or {})
        table = Table(_names(exclude) + discarded, vocab, _names(trend))
        for argument, names in ("ops", ops), ("trend", table.trend):
            if both := [name for name in names if table.leaves_out(name)]:
                raise ValueError(
                    f"Column {both[0]!r} must not be in both `{argument}` and `exclude`."
                )
        super().__init__(table, ops, members, default=default, **kwargs)
        known = self._given_inputs()
        waits = any(map(keras_layers.needs_adapting, self.keras_layers))
        if known.schema and known.schema.keys() >= {*ops, *table.trend} and not waits:
            self._set_columns(*adapting.choose_all(self._chooser(), known, None, {}))
            table.fitted = known

    @property
    def vocabulary(self) -> vocabularies.Vocabulary | None:
        """What the columns hold, to save or to measure drift against. A saved model lacks it."""
        return self._table.fitted

    def adapt(self, source: sources.Sources, **options: Any) -> None:  # type: ignore[override]
        """Settles how each column is read, and fits its layer. Files are read in bounded memory.

        Once a model has been built on the encoder, `adapt` only adds to it. The model then answers
        as before, and can train on with its optimizer to learn the new words, tags and IDs, and the
        numbers beyond the old range. Dates and layers with no weights keep their first fit.
        A `tf.function` or an optimizer that is no part of a compiled model must be made again.

        Args:
            source: A file, folder or glob, a frame (pandas, Polars or Arrow), a dict of arrays, a
                `tf.data.Dataset` of dicts, or a list of these.
            **options: Those of `data.read`, such as `kinds={"zip": "word"}` or `day_first=True`.
        """
        if "exclude" in options or "columns" in options:
            raise ValueError("To leave columns out, pass `exclude` to TableEncoder itself.")
        if self.built:
            self._adapt_again(source, options)
            return
        table, chooser = self._table, self._chooser()
        opened = Source(source, {**options, "kinds": None})
        kinds = adapting.kinds_to_fit(table, chooser, opened, options.get("kinds"))
        fitted = self._given_inputs()
        fitted |= adapting.fit(source, opened, kinds, chooser.default, options)
        if not fitted.schema:
            raise ValueError(f"{opened} has no column left to encode.")
        self._set_columns(*adapting.choose_all(chooser, fitted, opened, kinds))
        table.fitted = fitted
        table.remember(opened, options, keep_labels=False)

    def inputs(self) -> dict[str, Array]:
        """A `keras.Input` for each column, by name, in the type that `arrays` gives it."""
        columns, taken, inputs = self._columns(), set(), {}
        for name, column in columns.items():
            own = re.sub(_BARRED_IN_A_NAME, "x", name)  # The key is what counts.
            while own in taken or (own != name and own in columns):
                own += "_"
            taken.add(own)
            inputs[name] = keras.Input(column.shape, dtype=column.dtype, name=own)
        return inputs

    def head(self, label: str, kind: str | None = None, **settings: Any) -> Head:
        """A layer that ends a model for `label`, and has the `loss` to train it with.

        It is a `ClassHead` for words, for booleans, and for up to ten different whole numbers below
        1,000 that recur. For other numbers it is a `NumberHead`.

        Args:
            label: A column of the table that `adapt` read. It must be in `exclude`.
            kind: "number" or "classes", in place of the choice above.
            **settings: Those of the head, such as `name`.
        """
        return self._table.label(str(label)).head(kind, settings)

    def classes(self, label: str) -> list[str] | None:
        """A label's words in alphabetical order, or None if it holds numbers.

        They come from the table that `adapt` read, so every dataset numbers them alike. Words that
        a later `adapt` adds come last.
        """
        words = self._table.label(str(label)).words
        return None if words is None else list(words)

    def arrays(self, source: sources.Sources, **options: Any) -> dict[str, np.ndarray]:
        """All rows, as the model and every export take them.

        A missing number is NaN and a missing word is "". Dates are int64 seconds since 1970, times
        of day are seconds since midnight, and text and tags are rows of int32. JAX and PyTorch have
        no strings, so there a word is its int32 position, and an int32 array in a dict is taken
        for positions.

        Args:
            source: As for `adapt`. Columns are matched by name.
            **options: Those of `data.read`, where they differ from `adapt`'s.
        """
        columns = self._columns()
        if not options and isinstance(source, Mapping) and source.keys() == columns.keys():
            return self._read_dict(source)
        joined = join([inputs for inputs, _ in self.blocks(source, **options)])
        return {name: np.require(x, requirements=["C", "W", "O"]) for name, x in joined.items()}

    def dataset(
        self,
        source: sources.Sources,
        batch_size: int = 256,
        label: str | Sequence[str] | None = None,
        weight: str | None = None,
        shuffle: int = 0,
        seed: int | None = None,
        **options: Any,
    ) -> "tf.data.Dataset | keras.utils.PyDataset":
        """Batches of `inputs`, `(inputs, labels)` or `(inputs, labels, weights)`, for `model.fit`.

        It is a `tf.data.Dataset` if TensorFlow is installed. A table of more than 128 MiB is
        streamed on each pass. Rows with no label are skipped, with a warning.

        Args:
            source: As for `adapt`. Columns are matched by name.
            batch_size: The rows in a batch.
            label: The column to predict, or a list of them for a dict of labels. Numbers come as
                they are, and words as their index in `classes(label)`.
            weight: A column of sample weights.
            shuffle: Mixes at least this many rows at a time, differently on each pass.
            seed: Fixes the order of every pass. With None, Keras' global seed does, if it is set.
            **options: Those of `data.read`, where they differ from `adapt`'s.
        """
        self._columns()
        table = self._table
        names = _names(() if label is None else label)
        table.require_no_input(names)
        if weight is not None and not names:
            raise ValueError(f"`weight` needs a `label`. Received only the weight {weight!r}.")
        weights = _names(() if weight is None else weight)
        opened = table.open(source, options, names + weights)
        targets = batches.Targets(
            [table.label(name, opened) for name in names],
            {name: table.rule_of(name, opened, schemas.NUMBER) for name in weights},
            is_single=isinstance(label, str | int),
        )
        if seed is None and shuffle:
            seed = int(np.random.randint(2**31))
        # A later `adapt` must not change how a dataset that exists reads its rows.
        inputs = functools.partial(_as_inputs, table.columns, dict(self.feature_layers))
        return batches.dataset(
            opened, self.schema, inputs, targets, batch_size=batch_size, shuffle=shuffle, seed=seed
        )

    def blocks(
        self, source: sources.Sources, also: Sequence[str] = (), **options: Any
    ) -> Iterator[tuple[dict[str, np.ndarray], dict[str, np.ndarray]]]:
        """A few megabytes of rows at a time: the inputs as `arrays` gives them, and other columns.

        Args:
            source: As for `adapt`. Columns are matched by name.
            also: The other columns, which come as `data.read` gives them. Each is read by one
                rule, found from the table that `adapt` read.
            **options: Those of `data.read`, where they differ from `adapt`'s.
        """
        columns = self._columns()
        layers = dict(self.feature_layers)
        opened = self._table.open(source, options, also)
        others = {name: self._table.rule_of(name, opened) for name in also}
        for chunk in opened.read(self.schema | others):
            yield _as_inputs(columns, layers, chunk), {name: chunk.batch[name] for name in also}

    def must_read(self, data: object) -> bool:
        """Whether this frame or dict holds raw values, which must go through `arrays`."""
        if not isinstance(data, Mapping):
            return frames.has_names(data)
        return not any(map(_is_tensor, data.values()))

    def export_description(self) -> dict[str, Any]:
        """What an export needs in order to read a table as this encoder does."""
        labels = {name: label.words for name, label in self._table.labels.items()}
        return {"schema": self.schema.to_json(), "labels": labels}

    def __str__(self) -> str:
        table = getattr(self, "_table", None)
        if table is None or not table.columns:
            return f"<TableEncoder {self.name!r}, not adapted>"
        lines = report.lines(table.columns, self.feature_layers, self._features.ops)
        return f"{lines}\nLeft out: {', '.join(table.left_out)}" if table.left_out else lines

    __repr__ = __str__

    @plain_python
    def __call__(self, inputs: Inputs, *args: Any, **kwargs: Any) -> Array:
        columns = self._columns()
        if IS_LEGACY_KERAS and _is_rebuilding_a_sequential():
            inputs = {
                name: tf.compat.v1.placeholder(column.dtype, [None, *column.shape])
                for name, column in columns.items()
            }
        elif isinstance(inputs, Mapping) and not inputs.keys() <= columns.keys():
            inputs = {name: x for name, x in inputs.items() if not self._table.leaves_out(name)}
        if self.must_read(inputs):
            inputs = self.arrays(inputs)
        return super().__call__(inputs, *args, **kwargs)

    def _adapt_again(self, source: sources.Sources, options: Mapping[str, Any]) -> None:
        table, old = self._table, dict(self.feature_layers)
        adapting.check_kinds(self.schema, options.get("kinds"))
        opened = table.open(source, {**options, "kinds": None})
        options = {**table.options_for(source), **options}
        fitted = adapting.fit(source, opened, self.schema, self._features.default, options)
        columns, new = adapting.extend_all(table.columns, old, fitted, self._features.ops)
        table.remember(opened, options, keep_labels=True)
        growths = warming.grow(self, old, new)
        for name, column in columns.items():
            if isinstance(new[name], Bag):
                growths |= warming.grow_bag(new[name], choices.bag_size(column.rule))
        self._set_columns(columns, new)
        table.fitted = fitted
        warming.update_models(self, growths)

    def _read_dict(self, cells: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """`arrays` of a dict that has exactly the inputs, without the cost of opening a source."""
        columns, layers = self._columns(), self.feature_layers
        arrays = {name: columns[name].read(cells[name], name, layers[name]) for name in columns}
        features.check_batches({name: x.shape for name, x in arrays.items()}, 1)
        return arrays

    def _chooser(self) -> choices.Chooser:
        given = self._features
        return choices.Chooser(given.ops, given.default, self.members or 1, self._table.trend)

    def _given_inputs(self) -> vocabularies.Vocabulary:
        given = self._table.given
        return given.select(name for name in given.schema if not self._table.leaves_out(name))


def _names(names: str | int | Sequence[str]) -> list[str]:
    return [str(names)] if isinstance(names, str | int) else [str(name) for name in names]


def _is_tensor(x: object) -> bool:
    return hasattr(x, "shape") and not isinstance(x, np.generic) and not host.is_on_host(x)


def _is_rebuilding_a_sequential() -> bool:
    """Legacy Keras rebuilds a saved Sequential from shapes alone, with float32 inputs."""
    return getattr(tf.compat.v1.get_default_graph(), "name", "") == "build_graph"


def _as_inputs(columns: Mapping[str, Column], layers: Layers, chunk: sources.Chunk) -> Batch:
    return {
        name: column.as_input(chunk.batch[name], layers[name], f"Column {name!r} of {chunk.source}")
        for name, column in columns.items()
    }
