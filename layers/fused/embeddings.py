"""The second step of an encoding: from a position to a row that is one-hot or learned."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.encodings import Encoding, Rows
from tfops.encodings.evaluation import plan
from tfops.encodings.evaluation.arrays import Array
from tfops.layers.backend import tensors
from tfops.layers.backend.framework import BACKEND, NOT_TENSORFLOW, keras
from tfops.layers.fused.graph import Block

# Each feature's rows are multiplied by 1 + this * its gate. A gate starts at 0, and lets training
# turn a whole feature up or down far faster than its many weights could.
_GATE_PACE = 30.0


class EmbeddingTable:
    """The rows of several features. They share two weights, so an optimizer has few to update."""

    def __init__(self, rows_of: dict[Encoding, Rows]) -> None:
        self.weights: Sequence[Any] = ()
        self._places = {encoding: at for at, encoding in enumerate(rows_of)}
        self._rows = rows = list(rows_of.values())
        self._counts = np.array([each.count for each in rows])
        self._basis = None
        self.shape: tuple[int, ...] = (int(self._counts.sum()), len(rows[0].names))
        if rows[0].basis is not None:
            self._counts[:] = count = self._counts.max() + 1  # The last row has a next one too.
            bases = [np.asarray(each.basis, np.float32) for each in rows]
            self._basis = np.stack([np.pad(b, [(0, count - len(b)), (0, 0)]) for b in bases])
            self.shape = (len(rows), self._basis.shape[2], self.shape[1])
        elif rows[0].spread is None:
            self.shape = ()

    def build(self, layer: keras.layers.Layer, name: str) -> None:
        def initial(shape: Any, dtype: Any = None) -> Any:
            noise = keras.initializers.RandomUniform(-1.0, 1.0)(shape, dtype)
            spreads = np.concatenate([each.spread for each in self._rows], dtype=np.float32)
            return noise * tensors.native(spreads.reshape(*self.shape[:-1], 1))

        if self.shape:
            self.weights = (
                layer.add_weight(name=f"rows_{name}", shape=self.shape, initializer=initial),
                layer.add_weight(
                    name=f"gates_{name}",
                    shape=(len(self._rows), self._rows[0].members),
                    initializer="zeros",
                ),
            )

    def __call__(self, positions: Array, encodings: Sequence[Encoding]) -> Array:
        """From [rows, len(encodings)] to all their columns."""
        ops, places = tensors.ops_of(positions), [self._places[each] for each in encodings]
        if not self.shape:
            counts = self._counts[places]
            spread = ops.select(
                positions, ops.constant(np.arange(len(places)).repeat(counts), ops.index)
            )
            wanted = ops.constant([np.concatenate([*map(np.arange, counts)])], np.float32)
            return ops.cast(abs(spread - wanted) < 0.5, np.float32)
        if NOT_TENSORFLOW and isinstance(positions, tf.Tensor):
            raise ValueError(
                f"A layer with weights cannot run in tf.data on {BACKEND}, where it would "
                "not be trained. Make it a part of the model."
            )
        convert = keras.ops.convert_to_tensor if NOT_TENSORFLOW else tf.convert_to_tensor
        table, gates = (ops.cast(convert(each), np.float32) for each in self.weights)
        gates = gates * _GATE_PACE + 1
        if (members := self._rows[0].members) > 1:
            member_of_column = np.arange(members).repeat(self.shape[-1] // members)
            gates = ops.select(gates, ops.constant(member_of_column, ops.index))
        starts = ops.constant([(self._counts.cumsum() - self._counts)[places]], ops.index)
        index = (whole := ops.cast(positions, ops.index)) + starts
        if self._basis is None:
            is_part = places != list(range(len(self._rows)))
            gates = ops.take(gates, ops.constant(places, ops.index)) if is_part else gates
            found = ops.take(table, index) * (gates * self._rows[0].pace)
        else:
            table = ops.constant(self._basis) @ (
                table * ops.xp.reshape(gates, (len(self._rows), 1, -1))
            )
            table = ops.xp.reshape(table, (-1, self.shape[-1]))
            part = ops.xp.reshape(positions - ops.cast(whole, np.float32), (-1, len(places), 1))
            below = ops.take(table, index)
            found = below + part * (ops.take(table, index + 1) - below)
        return ops.xp.reshape(found, (-1, len(places) * self.shape[-1]))


class Embeddings:
    """One layer's tables. Keras does not look into this object."""

    def __init__(self) -> None:
        self.of: dict[Encoding, EmbeddingTable] = {}
        self._embeddings: list[EmbeddingTable] = []
        self._built = False

    @property
    def have_weights(self) -> bool:
        return any(table.shape for table in self._embeddings)

    def hold(self, encodings: Iterable[Encoding], name: str) -> None:
        """Takes the encodings of layer `name`. Any weights stay, so their shapes must too."""
        groups: dict[Hashable, dict[Encoding, Rows]] = {}
        for each in encodings:
            if rows := each.rows:
                parameters = None if rows.basis is None else rows.basis.shape[1]
                key = None if rows.spread is None else (len(rows.names), rows.members, parameters)
                groups.setdefault(key, {})[each] = rows
        tables = [EmbeddingTable(rows_of) for rows_of in groups.values()]
        old, new = ([table for table in each if table.shape] for each in (self._embeddings, tables))
        if self._built and (had := [b.shape for b in old]) != (needs := [b.shape for b in new]):
            raise ValueError(
                f"Layer {name!r} was built with weights of shapes {had}, and this data needs "
                f"{needs}. Adapt a new layer, and build the model from that."
            )
        for before, after in zip(old, new, strict=False):
            after.weights = before.weights
        self._embeddings = tables
        self.of = {
            e: table for table, group in zip(tables, groups.values(), strict=True) for e in group
        }

    def build(self, layer: keras.layers.Layer) -> None:
        """Gives `layer` the weights, once."""
        for at, table in enumerate([] if self._built else self._embeddings):
            table.build(layer, str(at))
        self._built = True


def encode(
    blocks: Sequence[Block],
    tables: Sequence[EmbeddingTable | None],
    fuse: Callable[[Sequence[Block]], Array],
) -> Array:
    """All columns of the blocks. A block with an embedding table reads its rows from that."""
    if not any(tables):
        return fuse(blocks)
    groups: dict[EmbeddingTable | None, list[int]] = {}
    for at, table in enumerate(tables):
        if any(each.names for each in blocks[at].encodings):
            groups.setdefault(table, []).append(at)
    encoded = fuse([blocks[at] for members in groups.values() for at in members])
    ops = tensors.ops_of(encoded)
    held = [[d for at in members for d in blocks[at].encodings] for members in groups.values()]
    widths = [sum(len(each.names) for each in encodings) for encodings in held]
    parts = ops.split(encoded, widths) if len(widths) > 1 else [encoded]
    results = [
        table(part, encodings) if table else part
        for table, part, encodings in zip(groups, parts, held, strict=True)
    ]
    outputs = [sum(len(each.outputs) for each in block.encodings) for block in blocks]
    return plan.merger(ops, groups.values(), outputs)(results)
