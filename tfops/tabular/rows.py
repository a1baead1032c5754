"""Encodes a table once, into a temporary file, and deals its rows out in random batches."""

import dataclasses
import itertools
import tempfile
from collections.abc import Iterator

import numpy as np

from tfops import layers
from tfops.data import blocks
from tfops.tabular.table import Table

# The file is read in runs of rows, from random places. This many bytes of them are mixed at a time.
_ROWS_A_RUN, _BYTES_MIXED = 256, 2**28


@dataclasses.dataclass(frozen=True)
class Rows:
    """Every row of a table, as far as an encoder gets with no weights.

    Attributes:
        positions: The result of `TableEncoder.positions`, mapped from a file.
        roles: The values of each of the table's roles.
    """

    positions: np.ndarray
    roles: dict[str, np.ndarray]

    @classmethod
    def read(cls, table: Table, encoder: layers.TableEncoder) -> "Rows":
        roles, count = [], 0
        with tempfile.TemporaryFile() as file:
            for inputs, values in table.blocks(encoder):
                file.write(np.asarray(encoder.positions(inputs)).tobytes())
                roles.append(values)
                count += blocks.size(inputs)
            file.flush()
            mapped = np.memmap(file, np.float32, "r").reshape(count, -1)
        return cls(np.asarray(mapped), blocks.join(roles))

    def batches(
        self, used: np.ndarray, size: int, random: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Endless batches of the `used` rows, as their numbers and their positions."""
        waiting, kept = used[:0], self.positions[:0]
        for part in self._parts(used, random):
            waiting = np.concatenate([waiting, part])
            kept = np.concatenate([kept, self.positions[part]])
            order = random.permutation(len(waiting))
            whole = len(order) - len(order) % size
            for batch in order[:whole].reshape(-1, size):
                yield waiting[batch], kept[batch]
            waiting, kept = waiting[order[whole:]], kept[order[whole:]]

    def _parts(self, used: np.ndarray, random: np.random.Generator) -> Iterator[np.ndarray]:
        """Pass after pass over the rows, in parts that fit in memory."""
        starts = np.arange(0, len(used), _ROWS_A_RUN)
        parts = -(-len(used) * self.positions[0].nbytes // _BYTES_MIXED)
        for _ in itertools.count():
            for chosen in np.array_split(random.permutation(starts), min(parts, len(starts))):
                yield np.concatenate([used[at : at + _ROWS_A_RUN] for at in np.sort(chosen)])
