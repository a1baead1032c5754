"""Reads what `adapt` is given as a stream of batches, and fits many layers in that one pass."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from tfops import vocab
from tfops.data import frames
from tfops.layers.backend.framework import Layer, is_tf_dataset, tf
from tfops.layers.inputs import host
from tfops.schema import DATE, WORD
from tfops.vocab import sketch as sketches

_VALUES_A_BATCH = 2**16
# An array, a dict of arrays or a frame; or a dataset or an iterable of these.
Data = Any


class Integers(NamedTuple):
    """Whole numbers that were counted as words are: the commonest first."""

    values: list[int]
    counts: np.ndarray


class Fit:
    """Summarises columns, each as its layer needs. `exact` suits data that is all in memory."""

    def __init__(self, exact: bool = False) -> None:
        self._exact = exact
        self._sketches: dict[tuple[int, bool], vocab.Sketch] = {}
        self._integers: set[str] = set()
        self._day_first: dict[str, bool | None] = {}

    def add(self, columns: Mapping[str, tuple[Layer, np.ndarray]]) -> None:
        """Takes one batch: for each name, the layer to be fitted and its values."""
        batches: dict[tuple[int, bool], dict[str, np.ndarray]] = {}
        for name, (layer, values) in columns.items():
            batch = batches.setdefault((layer.num_quantiles, layer.distinct), {})
            batch[name] = self._as_kind(name, layer, values)
        for settings, batch in batches.items():
            blank = vocab.Sketch(kinds="all", exact=self._exact)
            sketches.add(self._sketches.setdefault(settings, blank), batch, borrow=self._exact)

    def finish(self) -> dict[str, Any]:
        """Each column's entry."""
        entries: dict[str, Any] = {}
        for (num_quantiles, distinct), sketch in self._sketches.items():
            fitted = sketch.finish(num_quantiles, distinct=distinct)
            entries |= {**fitted, **fitted.words, **fitted.dates}
        for name in self._integers:
            entries[name] = Integers([*map(int, entries[name].values)], entries[name].counts)
        for name, order in self._day_first.items():
            entries[name] = dataclasses.replace(entries[name], day_first=order)
        return entries

    def _as_kind(self, name: str, layer: Layer, values: np.ndarray) -> np.ndarray:
        if layer.reads == DATE:
            seconds, self._day_first[name] = layer._read(values, name, self._day_first.get(name))
            return seconds.astype(np.int64).view("datetime64[s]")
        if values.dtype.kind not in "biufM":
            values = host.as_array(values)
        if layer.reads == WORD and values.dtype.kind in "biuf":
            values = np.ma.compressed(values)
            values = values[~np.isnan(values)]
            odd = values[np.isinf(values) | (values != np.floor(values))]
            if odd.size:
                raise ValueError(
                    f"Feature {name!r} must hold words or whole numbers. Received {odd[0]}."
                )
            if values.size:
                self._integers.add(name)
            return np.array([*map(str, map(int, values.tolist()))], object)
        if layer.reads != WORD and values.dtype.kind not in "biuf":
            raise ValueError(
                f"Feature {name!r} must hold real numbers. Received {values.flat[:1][0]!r:.60}. "
                "Give it a layer such as `Category`, `StringLookup`, `Calendar` or `Discard` in "
                "FeatureEncoder's `ops`."
            )
        return values


def batches(data: Data) -> Iterator[Data]:
    """The batches of a dataset or an iterator, less any labels. Anything else is one batch."""
    if is_tf_dataset(data):
        data = _batched(data)
    elif is_one_batch(data):
        yield data
        return
    elif isinstance(data, str | bytes) or not isinstance(data, Iterable):
        raise ValueError(f"`adapt` needs arrays or a dataset. Received {data!r:.60}.")
    for batch in data:
        yield batch[0] if isinstance(batch, tuple) else batch


def as_read(values: host.Values) -> np.ndarray:
    """One array or column. Unlike `host.as_array`, this keeps masked integers and dates exact."""
    array = frames.as_array(values)
    return host.as_array(array) if array.dtype == object else array


def is_one_batch(data: Data) -> bool:
    """Whether `data` is an array, a dict or a frame, and not a stream of them."""
    if isinstance(data, list | tuple):
        return not (data and frames.has_names(data[0]))
    return frames.has_names(data) or hasattr(data, "__array__")


def _batched(data: "tf.data.Dataset") -> "tf.data.Dataset":
    """Batches a dataset whose elements are single rows."""
    count = data.cardinality()
    if count == tf.data.INFINITE_CARDINALITY:
        raise ValueError("The dataset must end. Received one that repeats; use `.take(n)`.")
    sizes = [spec.shape.num_elements() for spec in tf.nest.flatten(data.element_spec)]
    if None in sizes or count == 1 or _was_batched(data):
        return data
    return data.batch(1 + _VALUES_A_BATCH // max(*sizes, 1))


def _was_batched(data: "tf.data.Dataset") -> bool:
    """Shapes cannot tell rows from batches made with `drop_remainder`; the pipeline can."""
    step = type(data).__name__.lower()
    return "unbatch" not in step and ("batch" in step or any(map(_was_batched, data._inputs())))
