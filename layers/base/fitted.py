"""The base of the layers that learn from data."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from tfops.data import frames
from tfops.encodings import Encoding
from tfops.encodings.edges import as_edges
from tfops.layers.backend import tensors
from tfops.layers.backend.framework import Array, Shape
from tfops.layers.base.column import ColumnLayer
from tfops.layers.base.exact import Config
from tfops.layers.base.stateful import State
from tfops.layers.fitting import adapting
from tfops.layers.fused import graph
from tfops.layers.hooks import model_hooks
from tfops.layers.inputs import host
from tfops.schema import DATE, NUMBER
from tfops.vocab.limits import check_num_quantiles

# What a layer defines one column's encoding from: edges, words or tables.
Part = Any
# A vocabulary's entry for one column, or a plain list of edges.
Entry = Any


@dataclasses.dataclass
class _Fit:
    """Kept in one object, which Keras does not scan or wrap as it does a layer's tuples.

    Attributes:
        encodings: One for all values, or one for each column. `names` are the columns' names.
        running: A fit in progress, with the number and the names of its columns.
    """

    encodings: tuple[Any, ...] = ()
    names: tuple[str, ...] = ()
    running: tuple[adapting.Fit, int, tuple[str, ...]] | None = None


class FittedLayer(ColumnLayer):
    """Has one encoding, or one for each column, and fits them with `adapt`.

    A part is a list of edges unless a subclass overrides `_part_of`, `_parse` and `_spell`.

    Attributes:
        reads: The kind of column that the layer is fitted to.
        fitted_argument: The constructor's argument that takes the parts.
    """

    reads: ClassVar[str] = NUMBER
    fitted_argument: ClassVar[str] = "edges"
    setting_names: ClassVar[Sequence[str]] = ("num_quantiles", "distinct", "axis", "flatten")

    def __init__(
        self,
        num_quantiles: int = 1000,
        *,
        distinct: bool = False,
        axis: int | None = -1,
        flatten: bool = False,
        columns: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_num_quantiles(num_quantiles)
        if axis not in (-1, None):
            raise ValueError(f"`axis` must be -1 or None. Received {axis!r}.")
        self.num_quantiles = int(num_quantiles)
        self.distinct = bool(distinct)
        self.axis = axis
        self.flatten = bool(flatten)
        self._fit = _Fit(names=tuple(columns))
        model_hooks.install()

    @property
    def is_fitted(self) -> bool:  # type: ignore[override]
        """Whether the layer has been adapted, or was given what `adapt` would find."""
        return bool(self._fit.encodings)

    @property
    def edges(self) -> np.ndarray | list[np.ndarray] | None:
        """None, one array, or a row for each column (a list, if their lengths or types differ)."""
        lists = [each.knots for each in self._fit.encodings]
        if len(lists) <= 1:
            return lists[0] if lists else None
        alike = len({(each.shape, each.dtype) for each in lists}) == 1
        return np.stack(lists) if alike else lists

    @property
    def input_names(self) -> Sequence[str]:
        return self._fit.names

    @property
    def needs_float64(self) -> bool:
        return self.reads != DATE and not all(each.suits_float32 for each in self._fit.encodings)

    def encodings(self) -> tuple[Encoding, ...]:
        if not self._fit.encodings:
            raise ValueError(
                f"Layer {self.name!r} has no {self.fitted_argument}. Call `adapt(data)` first, or "
                f"pass `{self.fitted_argument}`."
            )
        return self._fit.encodings

    def adapt(self, data: adapting.Data) -> None:
        """Fits the layer in one pass, in place of any earlier fit.

        A trained Category or LearnedBins keeps its rows, and gains those for new words and ranges.

        Args:
            data: An array, a frame (pandas, Polars or Arrow), a `tf.data.Dataset` or an iterator
                of batches. With two or more axes, each slot of the last gets its own fit, unless
                `axis` is None. NaN is skipped. A frame's columns are from then on matched by name.
        """
        self.reset_state()
        try:
            for batch in adapting.batches(data):
                self._update(batch, exact=adapting.is_one_batch(data))
            if self._fit.running is None:
                raise ValueError("`adapt` needs at least one row. Received no rows.")
            self.finalize_state()
        finally:
            self.reset_state()

    def reset_state(self) -> None:
        """Forgets the batches given to `update_state`. The last finished fit stays."""
        self._fit.running = None

    def update_state(self, batch: adapting.Data) -> None:
        """Adds one batch to the fit that `finalize_state` completes."""
        self._update(batch, exact=False)

    def finalize_state(self) -> None:
        """Fits the layer to all batches since `reset_state`."""
        if self._fit.running is None:  # Legacy Keras calls this whenever it sets a model's weights.
            return
        fit, columns, names = self._fit.running
        entries = fit.finish()
        found = [entries[name] for name in names or _numbered(columns)]
        self.reset_state()
        from tfops.layers.fitting import warming  # It imports subclasses of this class.

        if warming.must_keep(self, owner=self):
            return warming.extend_layer(self, found)
        self._learn(found)
        self._fit.names = names
        self.is_from_data = True
        self._warn_if_traced()

    def fitted_to(self, feature: Entry, *, adapted: bool = False) -> Self:
        """A copy of this layer, fitted to a vocabulary's entry, or to one from a fit of its own."""
        layer = type(self)(**self._settings(), trainable=self.trainable)
        if adapted:
            layer._learn([feature])
        else:
            layer._set_parts([layer._part_of(feature)])
        layer.is_from_data = adapted or hasattr(feature, "edges")
        return layer

    def get_config(self) -> Config:
        return super().get_config() | self._state()

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        shape = tuple(input_shape)
        widths = self._widths(shape)
        if not self.flatten or len(shape) < 2:
            return (*shape, max(widths))
        if len(widths) > 1:
            return (*shape[:-1], sum(widths))
        return (*shape[:-1], None if shape[-1] is None else shape[-1] * widths[0])

    def _define(self, parts: Sequence[Part]) -> Sequence[Encoding]:
        raise NotImplementedError

    def _part_of(self, feature: Entry) -> Part:
        """The part for a vocabulary's entry."""
        return as_edges(getattr(feature, "edges", feature))

    def _parse(self, given: Entry | Sequence[Entry]) -> list[Part]:
        """The parts in the constructor's argument."""
        given = getattr(given, "edges", given)
        given = given.numpy() if hasattr(given, "numpy") else given
        is_list = isinstance(given, Sequence | np.ndarray) and np.iterable(given) and len(given)
        if is_list and np.ndim(given[0]):
            return [as_edges(row, f"`edges[{at}]`") for at, row in enumerate(given)]
        return [as_edges(given)]

    def _spell(self, encoding: Any) -> State:
        """The part that defines `encoding`, in JSON's types."""
        return encoding.edges.tolist()

    def _state(self) -> State:
        parts = [self._spell(each) for each in self._fit.encodings]
        state = {self.fitted_argument: parts if len(parts) > 1 else (parts[0] if parts else None)}
        return {**state, "columns": list(self._fit.names)} if self._fit.names else state

    def _restore(self, state: State) -> None:
        self._set_parts(self._restorable(state))
        self._fit.names = tuple(state.get("columns", ()))

    def _restorable(self, state: State) -> list[Part]:
        """The parts in `state`, if they give as many columns and rows as this layer has."""
        if state.get(self.fitted_argument) is None:
            raise ValueError(f"The saved layer has no {self.fitted_argument}.")
        parts = self._parse(state[self.fitted_argument])
        own = self._fit.encodings
        if own and [*map(_size, self._define(parts))] != [*map(_size, own)]:
            raise ValueError(f"It has another number of {self.fitted_argument}.")
        return parts

    def _update(self, batch: adapting.Data, exact: bool) -> None:
        if isinstance(batch, Mapping):
            raise ValueError(
                "This layer adapts to arrays; FeatureEncoder adapts to dicts. "
                f"Received a dict of {list(batch)!r:.60}."
            )
        names = host.names_of(batch) if self.axis is not None else ()
        names = self._fit.running[2] if self._fit.running else names
        values = host.as_matrix(batch, names) if frames.is_table(batch) else adapting.as_read(batch)
        columns = values.shape[-1] if self.axis is not None and values.ndim > 1 else 1
        self._fit.running = self._fit.running or (adapting.Fit(exact), columns, names)
        fit, first, _ = self._fit.running
        if columns != first:
            raise ValueError(
                f"Every batch must have {first} columns, as the first did. Received "
                f"shape {values.shape}. Pass `axis=None` to fit all values together."
            )
        self._note_inputs(values)
        by_column = list(values.reshape(-1, columns).T) if columns else []
        fit.add({n: (self, x) for n, x in zip(names or _numbered(columns), by_column, strict=True)})

    def _learn(self, features: Sequence[Entry]) -> None:
        self._set_parts([self._part_of(feature) for feature in features])

    def _accept(self, given: Entry | Sequence[Entry]) -> None:
        if given is not None:
            self._set_parts(self._parse(given))

    def _set_parts(self, parts: Sequence[Part]) -> None:
        encodings = tuple(self._define(parts))
        self._embeddings.hold(encodings, self.name)
        self._fit.encodings = encodings

    def _as_tensor(self, value: host.Values, label: str) -> Array:
        value = host.as_matrix(value, self._fit.names) if frames.is_table(value) else value
        return super()._as_tensor(value, label)

    def _shaped(self, encoded: Array, x: Array, encodings: Sequence[Encoding]) -> Array:
        if not self.flatten or not tensors.has_known_rank(x) or len(x.shape) < 2:
            return super()._shaped(encoded, x, encodings)
        shape = tensors.shape_of(x)
        width = self.compute_output_shape(shape)[-1]
        if width is None:
            raise ValueError(f"`flatten` needs a last axis of known size. Received {shape}.")
        return graph.restore_axes(encoded, x, -1, width)


def _size(encoding: Encoding) -> tuple[int, int | None]:
    """The number of columns, and of rows if each of those is a weight or a column itself."""
    rows = encoding.rows
    return len(encoding.outputs), rows.count if rows and rows.basis is None else None


def _numbered(columns: int) -> list[str]:
    return [f"column {at}" for at in range(columns)]
