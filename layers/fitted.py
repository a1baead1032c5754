"""The base of the layers that learn edges."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

from tfops import vocab
from tfops.encodings import Definition
from tfops.encodings.edges import as_edges
from tfops.layers import adapting
from tfops.layers.base import ColumnLayer
from tfops.layers.fused import graph
from tfops.vocab.limits import check_num_quantiles


@dataclasses.dataclass
class _Fit:
    """Kept in one object, which Keras does not scan or wrap as it does a layer's tuples."""

    edges: tuple[np.ndarray, ...] = ()
    definitions: tuple[Definition, ...] = ()
    sketch: vocab.Sketch | None = None
    columns: int = 0


class FittedLayer(ColumnLayer):
    """Keeps one list of edges, or one for each column, and fits them with `adapt`."""

    def __init__(
        self,
        num_quantiles: int,
        *,
        distinct: bool,
        axis: int | None,
        flatten: bool,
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
        self._fit = _Fit()

    @property
    def edges(self) -> Any:
        """None, one array, or a row for each column (a list, if their lengths or types differ)."""
        lists = self._fit.edges
        if len(lists) <= 1:
            return lists[0] if lists else None
        alike = len({(each.shape, each.dtype) for each in lists}) == 1
        return np.stack(lists) if alike else list(lists)

    @property
    def compute_dtype(self) -> str:
        """Keras 3 casts a Sequential's inputs to this if it has no Input, so it must hold them."""
        lists = self._fit.edges if hasattr(self, "_fit") else ()  # Keras asks during __init__.
        large = (e for e in lists if max(-float(e[0]), float(e[-1])) > 2**24)
        return "float64" if any((e == np.round(e)).all() for e in large) else "float32"

    def compute_output_spec(self, inputs: Any) -> Any:
        return tf.keras.KerasTensor(self.compute_output_shape(inputs.shape), "float32")

    def definitions(self) -> tuple[Definition, ...]:
        if not self._fit.definitions:
            raise ValueError(
                f"Layer {self.name!r} has no edges. Call `adapt(data)` first, or pass `edges`."
            )
        return self._fit.definitions

    def adapt(self, data: Any) -> None:
        """Fits the edges in one pass, in place of any it had.

        Args:
            data: An array, a pandas frame, a `tf.data.Dataset` or an iterator of batches.
                With two or more axes, each slot of the last gets its own edges, unless
                `axis` is None. NaN is skipped.
        """
        self.reset_state()
        try:
            for batch in adapting.batches(data):
                self.update_state(batch)
            if self._fit.sketch is None:
                raise ValueError("`adapt` needs at least one row. Received no rows.")
            self.finalize_state()
        finally:
            self.reset_state()

    def reset_state(self) -> None:
        """Forgets the batches given to `update_state`. The edges stay."""
        self._fit.sketch, self._fit.columns = None, 0

    def update_state(self, batch: Any) -> None:
        """Adds one batch to the fit that `finalize_state` completes."""
        if isinstance(batch, Mapping):
            raise ValueError(
                "This layer adapts to arrays; FeatureEncoder adapts to dicts. "
                f"Received a dict of {list(batch)!r:.60}."
            )
        values = np.asanyarray(batch)
        columns = values.shape[-1] if self.axis is not None and values.ndim > 1 else 1
        if self._fit.sketch is None:
            self._fit.sketch, self._fit.columns = vocab.Sketch(), columns
        if columns != self._fit.columns:
            raise ValueError(
                f"Every batch must have {self._fit.columns} columns, as the first did. Received "
                f"shape {values.shape}. Pass `axis=None` to fit all values together."
            )
        self._note_inputs(values)
        by_column = values.reshape(-1, columns).T if columns else np.zeros(0)
        self._fit.sketch.update({f"column {at}": each for at, each in enumerate(by_column)})

    def finalize_state(self) -> None:
        """Sets the edges from all batches since `reset_state`."""
        if self._fit.sketch is None:  # Legacy Keras calls this whenever it sets a model's weights.
            return
        fitted = self._fit.sketch.finish(self.num_quantiles, distinct=self.distinct)
        self._learn([fitted[f"column {at}"] for at in range(self._fit.columns)])
        self.reset_state()
        self._warn_if_traced()

    def fitted_to(self, feature: vocab.Feature | np.ndarray, *, adapted: bool = False) -> Self:
        """A copy of this layer with edges from a vocabulary's entry, or from a fit of its own."""
        layer = type(self)(**self._settings())
        if adapted:
            layer._learn([feature])
        else:
            layer._set_edges([layer._edges_from(feature)])
        return layer

    def get_config(self) -> dict[str, Any]:
        lists = [each.tolist() for each in self._fit.edges]
        edges = lists if len(lists) > 1 else (lists[0] if lists else None)
        return {**super().get_config(), **self._settings(), "edges": edges}

    def compute_output_shape(self, input_shape: Any) -> Any:
        shape = tuple(input_shape)
        widths = self._widths(shape)
        if not self.flatten or len(shape) < 2:
            return (*shape, max(widths))
        if len(widths) > 1:
            return (*shape[:-1], sum(widths))
        return (*shape[:-1], None if shape[-1] is None else shape[-1] * widths[0])

    def _settings(self) -> dict[str, Any]:
        """The constructor's arguments, less the edges."""
        names = "num_quantiles", "distinct", "axis", "flatten"
        return {name: getattr(self, name) for name in names}

    def _define(self, lists: Sequence[np.ndarray]) -> Sequence[Definition]:
        raise NotImplementedError

    def _edges_from(self, feature: Any) -> np.ndarray:
        return as_edges(getattr(feature, "edges", feature))

    def _learn(self, features: Sequence[Any]) -> None:
        self._set_edges([self._edges_from(feature) for feature in features])

    def _accept(self, edges: Any) -> None:
        if edges is not None:
            self._set_edges(_edge_lists(edges))

    def _set_edges(self, lists: Sequence[np.ndarray]) -> None:
        self._fit.definitions, self._fit.edges = tuple(self._define(lists)), tuple(lists)

    def _widths(self, shape: Any) -> list[int]:
        return [len(each.names) for each in self._definitions_for(shape)]

    def _fixed_axes(self) -> int:
        return int(self.flatten or len(self._fit.edges) > 1)

    def _definitions_for(self, shape: Any) -> tuple[Definition, ...]:
        definitions, shape = self.definitions(), tf.TensorShape(shape)
        if len(definitions) > 1 and not shape[-1:].is_compatible_with([len(definitions)]):
            raise ValueError(
                f"Layer {self.name!r} has edges for {len(definitions)} columns, so the input's "
                f"last axis must have that size. Received shape {shape}."
            )
        return definitions

    def _encode(
        self, x: tf.Tensor, definitions: Sequence[Definition], may_compile: bool
    ) -> tf.Tensor:
        if not self.flatten or (x.shape.rank or 0) < 2:
            return super()._encode(x, definitions, may_compile)
        width = self.compute_output_shape(x.shape)[-1]
        if width is None:
            raise ValueError(f"`flatten` needs a last axis of known size. Received {x.shape}.")
        block = graph.Block(tf.reshape(x, [-1, len(definitions)]), definitions)
        return graph.restore_axes(graph.encode([block], may_compile), x, -1, width)


def _edge_lists(edges: Any) -> list[np.ndarray]:
    edges = getattr(edges, "edges", edges)
    if tf.is_tensor(edges):
        edges = edges.numpy()
    nested = isinstance(edges, Sequence | np.ndarray) and np.iterable(edges) and len(edges)
    if nested and np.ndim(edges[0]):
        return [as_edges(row, f"`edges[{at}]`") for at, row in enumerate(edges)]
    return [as_edges(edges)]
