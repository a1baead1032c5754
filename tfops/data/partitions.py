"""Completes a file's blocks: with the columns in its folders' names, and a trace's kinds."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from tfops.data import blocks, kinds, paths
from tfops.data.options import WORD, Selection


def complete(
    stream: Iterable[blocks.Block], file: paths.File, selection: Selection, is_trace: bool
) -> Iterator[blocks.Block]:
    """The blocks with those columns. A column that the file holds itself comes first."""
    # One partition may be read alone, by a caller who needs all the columns of the whole.
    above = paths.partitions(file.path.parent.parts)
    named = {key: (value, [value]) for key, value in above.items() if selection.is_named(key)}
    keyed = named | file.partitions
    converter, keys = kinds.Converter(selection, str(file)), list(keyed)
    for block in stream:
        columns = block.columns
        if is_trace and selection.all_kinds and block.rows:
            arrays = {name: c for name, c in columns.items() if isinstance(c, np.ndarray)}
            columns = columns | converter.convert(arrays, lambda row: str(file))
        for position, name in selection.choose(keys, str(file)).items():
            if name not in columns:
                value, values = keyed[keys[position]]
                is_word = selection.found.get(name, {}).get("kind") == WORD
                typed = _typed(values, is_word or name in selection.text)
                column = converter.convert({name: typed}, lambda row: str(file))[name]
                if isinstance(column, np.ndarray):
                    column = column[np.full(block.rows, values.index(value))]
                columns = columns | {name: column}
        yield dataclasses.replace(block, columns=columns)


def _typed(values: Sequence[str | None], as_text: bool) -> pa.Array:
    """A key's values in all the files, as numbers if they all are."""
    text = pa.array(values, pa.string())
    for kind in () if as_text else (pa.int64(), pa.float64()):
        with contextlib.suppress(pa.ArrowInvalid):
            return text.cast(kind)
    return text
