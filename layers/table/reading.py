"""Reads a table as the arrays that a TableEncoder's model takes, with labels and weights."""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfops import data
from tfops.data import blocks, frames, sources
from tfops.data.options import DATE, NUMBER, WORD, Options
from tfops.formats.arguments import nearest
from tfops.layers.backend import precision
from tfops.layers.table import labels
from tfops.layers.table.choices import Column
from tfops.vocab.files import once, sketch_files

# A dataset keeps a table in memory if its arrays take no more than this.
_BYTES_KEPT = 2**26
_FOR_FILES = ("format", "separator", "decimal", "header_line", "encoding", "sheet")


class Source:
    """Files or data in memory, which can be read again and again. `names` are its columns."""

    def __init__(self, source: Any, options: Mapping[str, Any]) -> None:
        self.options = Options(**options)
        self.options = dataclasses.replace(self.options, notice=once(self.options.notice))
        self.parts = sources.resolve(source, self.options)
        if any(getattr(part, "once", False) for part in self.parts):
            raise ValueError(
                "TableEncoder reads its source more than once, so it cannot be an iterator. Pass a "
                "path, a frame, a list of dicts or a dataset."
            )
        self.names = sources.names(self.parts, self.options)
        self._folded = {name.casefold() for name in self.names}

    @classmethod
    def like(cls, source: Any, earlier: Mapping[str, Any], options: Mapping[str, Any]) -> "Source":
        """With the options that `adapt` had, as far as they apply."""
        in_memory = frames.has_names(source)
        kept = {key: each for key, each in earlier.items() if not (in_memory and key in _FOR_FILES)}
        return cls(source, {**kept, **options})

    def __contains__(self, name: str) -> bool:
        return name.casefold() in self._folded

    def __str__(self) -> str:
        return str(self.parts[0])

    def require(self, names: Collection[str], role: str) -> None:
        """Refuses the lack of a column. `role` says who wants it."""
        for name in names:
            if not self.names:
                raise ValueError(f"{self} has no rows.")
            if name not in self:
                hint = nearest(name, set(self.names) - set(names))
                raise ValueError(f"{self} has no column {name!r}, which {role}.{hint}")

    def only(self, kinds: Mapping[str, Any]) -> Options:
        """The options that read these columns. A kind of None is found from the data."""
        known = {name: kind for name, kind in kinds.items() if kind}
        return dataclasses.replace(self.options, columns=list(kinds), kinds=known or "all")

    def read(self, kinds: Mapping[str, Any]) -> Iterator[sources.Chunk]:
        return sources.chunks(self.parts, self.only(kinds))


def as_inputs(
    chunk: sources.Chunk, columns: Mapping[str, Column], layers: Mapping[str, Any]
) -> blocks.Batch:
    """A chunk's columns in the types of the model's inputs."""
    arrays = {}
    for name, column in columns.items():
        values, kind = chunk.batch[name], column.found["kind"]
        if values.shape[1:] != column.shape:
            if values[:1].size != np.prod(column.shape):
                raise ValueError(
                    f"Column {name!r} of {chunk.source} must have shape {list(column.shape)} in "
                    f"each row. Received {list(values.shape[1:])}."
                )
            values = values.reshape(-1, *column.shape)
        if kind == WORD:
            arrays[name] = values if column.dtype == "string" else layers[name].positions(values)
        elif column.dtype.startswith("float"):
            with np.errstate(over="ignore"):
                arrays[name] = np.ma.filled(values.astype(column.dtype, copy=False), np.nan)
        else:
            arrays[name] = _whole(values, column, f"Column {name!r} of {chunk.source}")
    return arrays


def _whole(values: np.ndarray, column: Column, label: str) -> np.ndarray:
    given = values
    if column.found["kind"] == DATE:
        values = np.where(np.isnat(values), np.iinfo(column.dtype).min, values.view(np.int64))
    with np.errstate(invalid="ignore"):
        whole = np.ma.getdata(values).astype(column.dtype)
    for value in given[np.ma.filled(whole != values, True)][:1]:
        remedy = f" {precision.X64_REMEDY}" if column.dtype == "int32" else ""
        shown = "a missing value" if value is np.ma.masked else value
        raise ValueError(f"{label} must fit {column.dtype}. Received {shown}.{remedy}")
    return whole


def label_in(source: Source, name: str) -> labels.Label:
    """What the column `name` holds, as a label."""
    fitted = sketch_files(source.parts, source.only({name: None})).finish(2)
    values = (chunk.batch[name] for chunk in source.read({name: NUMBER}))
    return labels.describe(name, fitted, values, is_declared=False)


def classes_in(source: Source, label: str) -> list[str] | None:
    """The sorted words in a column, or None if it holds numbers."""
    fitted = sketch_files(source.parts, source.only({label: None})).finish(2)
    if label in fitted.dates:
        raise ValueError(f"The label {label!r} of {source} must hold numbers or words, not dates.")
    words = fitted.words.get(label)
    if words and not words.exact:
        raise ValueError(
            f"The label {label!r} of {source} must have at most {len(words.values):,} classes. "
            f"Received about {words.distinct:,}."
        )
    return sorted(words.values) if words else None


@dataclasses.dataclass(frozen=True)
class Targets:
    """The columns beside the inputs. `classes` has each label's words, or None for numbers."""

    classes: Mapping[str, Sequence[str] | None]
    weight: str | None
    is_single: bool

    @property
    def kinds(self) -> dict[str, str]:
        labels = {name: WORD if words else NUMBER for name, words in self.classes.items()}
        return labels | ({self.weight: NUMBER} if self.weight else {})

    def of(self, chunk: sources.Chunk) -> tuple[list[Any], np.ndarray]:
        """The labels and any weights, and which rows have all their labels."""
        labels, known = {}, np.ones(blocks.size(chunk.batch), bool)
        for name, words in self.classes.items():
            values = chunk.batch[name]
            if words:
                labels[name] = _indices(values, words, f"The label {name!r} of {chunk.source}")
                gaps = labels[name] < 0
            else:
                labels[name] = np.ma.filled(values.astype(np.float32), np.nan)
                gaps = np.isnan(labels[name])
                for value in values[np.isinf(labels[name])][:1]:
                    raise ValueError(
                        f"The label {name!r} of {chunk.source} must be finite in float32. "
                        f"Received {value}."
                    )
            known &= ~gaps.reshape(len(known), -1).any(axis=1)
        found: list[Any] = [*labels.values()] if self.is_single else [labels] * bool(labels)
        if self.weight:
            found.append(weights := np.ma.filled(chunk.batch[self.weight].astype("f4"), np.nan))
            for value in weights[known & ~((weights >= 0) & (weights < np.inf))][:1]:
                raise ValueError(
                    f"The weight {self.weight!r} of {chunk.source} must be a number, zero or more. "
                    f"Received {value}."
                )
        return found, known


def _indices(values: np.ndarray, classes: Sequence[str], label: str) -> np.ndarray:
    places = {"": -1, **{word: at for at, word in enumerate(classes)}}
    try:
        found = np.fromiter(map(places.__getitem__, values.ravel().tolist()), np.int32, values.size)
    except KeyError as error:
        raise ValueError(
            f"{label} must be one of the classes {list(classes)!r:.200}. Received {error}."
        ) from None
    return found.reshape(values.shape)


def dataset(
    source: Source,
    inputs: Callable[[sources.Chunk], blocks.Batch],
    kinds: Mapping[str, Any],
    targets: Targets,
    **batching: Any,
) -> Any:
    """Checks and counts the labels now, so that Keras knows the length of an epoch."""
    rows = skipped = 0
    for chunk in source.read(targets.kinds or dict([next(iter(kinds.items()))])):
        known = targets.of(chunk)[1]
        rows, skipped = rows + int(known.sum()), skipped + int((~known).sum())
    if not rows:
        raise ValueError(f"{source} has no row with a label.")
    if skipped:
        source.options.notice(
            f"Skipped {skipped:,} row{'s' * (skipped > 1)} of {source} with no label."
        )
    kept: list[Any] = []

    def read() -> Iterator[Any]:
        for chunk in source.read({**targets.kinds, **kinds}):
            others, known = targets.of(chunk)
            batch = (inputs(chunk), *others) if others else inputs(chunk)
            yield batch if known.all() else tf.nest.map_structure(lambda x: x[known], batch)  # noqa: B023

    first = next(passing := read())
    # A word takes far more than its pointer.
    row_bytes = sum(x[:1].nbytes * (8 if x.dtype == object else 1) for x in tf.nest.flatten(first))
    if rows * row_bytes <= _BYTES_KEPT:
        kept += [first, *passing]
    return data.from_batches(kept or read, rows=rows, like=first, **batching)
