"""Chooses each column's layer and input type from what the data holds, and says why."""

import dataclasses
import re
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfops import vocab
from tfops.data.options import DATE, NUMBER, WORD
from tfops.layers.backend import precision
from tfops.layers.backend.framework import keras
from tfops.layers.base.column import ColumnLayer
from tfops.layers.calendar import Calendar
from tfops.layers.category import Category
from tfops.layers.learned_bins import LearnedBins
from tfops.vocab.dates import spell, spell_resolution

# With fewer rows than this, any column may happen to have no repeats.
_ROWS_TO_JUDGE = 20
_NAMED_AS_ID = re.compile(r"(?i:(^|[\W_])(id|key|uuid|index|rownames)$)|[a-z]I[Dd]$")


@dataclasses.dataclass(frozen=True)
class Column:
    """One input.

    Attributes:
        found: Its kind and spelling, as `data.read(kinds=)` takes them.
        dtype, shape: Those of one row of the model's input.
        why: What it holds, in words.
    """

    found: dict[str, Any]
    dtype: str
    shape: tuple[int, ...]
    why: str


def for_numbers() -> ColumnLayer:
    """The default layer for numbers."""
    return LearnedBins(num_quantiles=48)


def choose(name: str, entry: Any, numbers: ColumnLayer) -> ColumnLayer:
    """The template for a column that has none in `ops`. Warns if it is unlikely to help."""
    if doubt := _doubt(name, entry):
        warnings.warn(
            f"Column {name!r} looks like {doubt}: it has {entry.distinct:,} different values in "
            f"{entry.count:,} rows. Leave it out with `exclude`, or give it a layer in `ops`.",
            stacklevel=4,
        )
    if isinstance(entry, vocab.Words):
        # Words that occur once teach the row for other words, which unseen ones will use.
        return Category(dim=4, min_count=5 if doubt else 2 if entry.count >= 1000 else 1)
    return Calendar(bins=16) if isinstance(entry, vocab.Dates) else numbers


def for_members(template: ColumnLayer, members: int) -> ColumnLayer:
    """`template`, with weights for each of `members` if it has any."""
    if members == 1 or not isinstance(template, Category | LearnedBins) or not template.dim:
        return template
    return type(template).from_config({**template.get_config(), "members": members})


def kind_for(layer: keras.layers.Layer) -> str | None:
    """The kind as which a column must be read for `layer`, or None if the data decides."""
    if isinstance(layer, Category) and layer.is_fitted:
        return WORD if layer.takes_words else NUMBER
    if isinstance(layer, ColumnLayer):
        return getattr(layer, "reads", NUMBER)
    takes_text = keras.layers.StringLookup | keras.layers.TextVectorization
    return WORD if isinstance(layer, takes_text) else None


def describe(
    name: str, layer: Any, entry: Any, found: Mapping[str, Any], shape: tuple[int, ...]
) -> Column:
    """The input for a fitted layer. `entry` is the column's in the vocabulary."""
    gaps = getattr(getattr(entry, "seconds", entry), "missing", 0)
    if found["kind"] == WORD:
        dtype = "int32" if getattr(layer, "indexed", False) else "string"
        why = f"{entry.distinct:,} different"
        if isinstance(layer, Category) and (kept := len(layer.values or ())) < entry.distinct:
            why += f", of which {kept:,} have a row of their own"
    elif found["kind"] == DATE:
        dtype = "int32" if precision.is_narrow() else "int64"
        why = f"{spell(entry.seconds.min)} to {spell(entry.seconds.max)}"
        why += f" in steps of {spell_resolution(entry.resolution)}" * bool(entry.resolution)
        why += "".join(f", {cycle} cycle" for cycle in getattr(layer, "cycles", ()))
    else:
        dtype = _number_type(layer, entry)
        low, high = entry.edges[[0, -1]] if entry.min is None else (entry.min, entry.max)
        why = f"{entry.distinct:,} different, " if entry.distinct else ""
        digits = 6 if f"{low:g}" != f"{high:g}" else 15
        why += f"{low:.{digits}g} to {high:.{digits}g}"
    why += f", {gaps:,} missing" if gaps else ""
    why += f"; looks like {doubt}" if (doubt := _doubt(name, entry)) else ""
    return Column(dict(found), dtype, shape, why)


def report(columns: Mapping[str, Column], layers: Mapping[str, Any], ops: Mapping[str, Any]) -> str:
    """A line for each column: its kind, its layer, and what it holds."""
    rows = [("column", "kind", "encoding", "why")]
    for name, column in columns.items():
        layer, kind = layers[name], column.found["kind"]
        width = (
            f", {len(layer.encodings()[0].outputs)} wide" if isinstance(layer, ColumnLayer) else ""
        )
        why = f"set in `ops`; {column.why}" if name in ops else column.why
        rows.append(
            (name if name.isprintable() else repr(name), kind, type(layer).__name__ + width, why)
        )
    widths = [max(len(row[at]) for row in rows) for at in range(3)]
    return "\n".join("  ".join(map(str.ljust, row, [*widths, 0])) for row in rows)


def _doubt(name: str, entry: Any) -> str | None:
    if isinstance(entry, vocab.Dates) or not entry.distinct or entry.count < _ROWS_TO_JUDGE:
        return None
    share = entry.distinct / entry.count
    if isinstance(entry, vocab.Words):
        spaces = np.mean([word.count(" ") for word in entry.values[:100]] or 0)
        if spaces >= 3 and share > 0.2:
            return "free text"
        return "an ID" if share > 0.9 else None
    counts_rows = entry.integer and entry.max - entry.min < 2 * entry.count
    is_named = entry.integer and _NAMED_AS_ID.search(name)
    return "an ID" if share > 0.95 and (counts_rows or is_named) else None


def _number_type(layer: Any, entry: vocab.Feature) -> str:
    """float32, which every back end and `fit` keep, unless it would merge different values."""
    if not isinstance(layer, ColumnLayer) and entry.integer and not entry.missing:
        return "int64"
    edges = np.unique(entry.edges)
    with np.errstate(over="ignore"):
        narrow = edges.astype(np.float32)
    exact = layer.encodings()[0].whole_cuts if isinstance(layer, ColumnLayer) else edges[:0]
    is_coarse = not np.isfinite(narrow).all() or len(np.unique(narrow)) < 0.9 * len(edges)
    return "float64" if is_coarse or (exact.astype(np.float32) != exact).any() else "float32"
