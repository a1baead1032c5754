"""Encodes a table once, into a temporary file, and deals its rows out in random batches."""

import tempfile
from collections.abc import Iterator

import numpy as np

from tfops import layers
from tfops.tabular.table import Table

# The file is read in runs of rows, from random places. This many bytes of them are mixed at a time.
_ROWS_A_RUN, _BYTES_MIXED = 256, 2**28


def encode(table: Table, encoder: layers.TableEncoder) -> np.ndarray:
    """`encoder.positions` of every row, mapped from a file."""
    with tempfile.TemporaryFile() as file:
        for inputs, _ in encoder.blocks(table.source, notice=table.notice):
            positions = np.asarray(encoder.positions(inputs))
            file.write(positions.tobytes())
        file.flush()
        return np.asarray(np.memmap(file, np.float32, "r")).reshape(-1, positions.shape[1])


def batches(
    positions: np.ndarray, used: np.ndarray, size: int, random: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Endless batches of the `used` rows, as their numbers and their positions."""
    starts = np.arange(0, len(used), _ROWS_A_RUN)
    parts = -(-len(used) * positions[0].nbytes // _BYTES_MIXED)
    waiting, kept = used[:0], positions[:0]
    while True:  # Pass after pass over the rows, in parts that fit in memory.
        for chosen in np.array_split(random.permutation(starts), min(parts, len(starts))):
            part = np.concatenate([used[at : at + _ROWS_A_RUN] for at in np.sort(chosen)])
            waiting = np.concatenate([waiting, part])
            kept = np.concatenate([kept, positions[part]])
            order = random.permutation(len(waiting))
            whole = len(order) - len(order) % size
            for batch in order[:whole].reshape(-1, size):
                yield waiting[batch], kept[batch]
            waiting, kept = waiting[order[whole:]], kept[order[whole:]]
