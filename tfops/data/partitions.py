"""Gives a file's blocks the columns that its folders' names hold, as in `year=2024`."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from tfops.data import blocks, paths
from tfops.data.options import Selection


def complete(
    stream: Iterable[blocks.Block], file: paths.File, selection: Selection
) -> Iterator[blocks.Block]:
    """The blocks with those columns. A column that the file holds itself comes first."""
    # One partition may be read alone, by a caller who needs all the columns of the whole.
    above = paths.partitions(file.path.parent.parts)
    named = {key: (value, [value]) for key, value in above.items() if selection.is_named(key)}
    keyed = {**named, **file.partitions}
    keys = list(keyed)
    for block in stream:
        columns = dict(block.columns)
        for position, name in selection.choose(keys, str(file)).items():
            if name not in columns:
                value, values = keyed[keys[position]]
                columns[name] = _typed(values).take(np.full(block.rows, values.index(value)))
        yield dataclasses.replace(block, columns=columns)


def _typed(values: Sequence[str | None]) -> pa.Array:
    """A key's values in all the files: as numbers if each spells back as it was, or else text."""
    for kind in (int, float):
        with contextlib.suppress(ValueError, OverflowError):
            numbers = [value and kind(value) for value in values]
            if [number if number is None else str(number) for number in numbers] == list(values):
                return pa.array([None if number == "" else number for number in numbers])
    return pa.array(values, pa.string())
