"""The second step of an encoding: from a position to a row that is one-hot or learned."""

import contextlib
import functools
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tfops.encodings import Encoding, Rows
from tfops.encodings.evaluation import plan
from tfops.encodings.evaluation.arrays import Ops
from tfops.layers.backend import tensors
from tfops.layers.backend.framework import (
    BACKEND,
    IS_LEGACY_KERAS,
    NOT_TENSORFLOW,
    Array,
    is_tf_tensor,
    keras,
    name_scope,
    tf,
)
from tfops.layers.backend.tracing import outside_graphs
from tfops.layers.fused.graph import Block

# Each feature's rows are multiplied by 1 + this * its gate. A gate starts at 0, and lets training
# turn a whole feature up or down far faster than its many weights could.
_GATE_PACE = 30.0


class Learned(NamedTuple):
    """One feature's part of a table's two weights. Each keeps its first axis."""

    rows: np.ndarray
    gates: np.ndarray


ByEncoding = dict[Encoding, Learned]
Frozen = Collection[Encoding]
# A second step: from positions of [rows, n], and the n encodings that gave them, to columns.
Reader = Callable[[Array, Sequence[Encoding]], Array]
_NOTHING = Learned(np.zeros(0), np.zeros(0))


class EmbeddingTable:
    """The rows of several features. They share two weights, so an optimizer has few to update."""

    def __init__(self, rows_of: dict[Encoding, Rows], trainable: bool) -> None:
        self.weights: Sequence[Array] = ()
        self.encodings = list(rows_of)
        self._trainable = trainable
        self._places = {encoding: at for at, encoding in enumerate(rows_of)}
        self._rows = rows = list(rows_of.values())
        self._counts = np.array([each.count for each in rows])
        self.basis = None
        self.shape: tuple[int, ...] = (int(self._counts.sum()), len(rows[0].names))
        if rows[0].basis is not None:
            self._counts[:] = count = self._counts.max() + 1  # The last row has a next one too.
            bases = [np.asarray(each.basis, np.float32) for each in rows]
            self.basis = np.stack([np.pad(b, [(0, count - len(b)), (0, 0)]) for b in bases])
            self.shape = (len(rows), self.basis.shape[2], self.shape[1])
        elif rows[0].spread is None:
            self.shape = ()

    def build(self, layer: keras.layers.Layer, name: str, seed: int | None) -> None:
        def initial(shape: Sequence[int], dtype: str | None = None) -> Array:
            noise = keras.initializers.RandomUniform(-1.0, 1.0, seed)(shape, dtype)
            spreads = np.concatenate([each.spread for each in self._rows], dtype=np.float32)
            return noise * tensors.native(spreads.reshape(*self.shape[:-1], 1))

        if self.shape:
            add = functools.partial(layer.add_weight, trainable=self._trainable)
            gates = (len(self._rows), self._rows[0].members)
            self.weights = (
                add(name=f"rows_{name}", shape=self.shape, initializer=initial),
                add(name=f"gates_{name}", shape=gates, initializer="zeros"),
            )

    def split(self, rows: np.ndarray, gates: np.ndarray) -> ByEncoding:
        """Each feature's part of two arrays that are shaped like `weights`."""
        cuts = self._counts.cumsum()[:-1] if self.basis is None else len(self._rows)
        parts = map(Learned, np.split(rows, cuts), np.split(gates, len(gates)))
        return dict(zip(self.encodings, parts, strict=True))

    def join(self, learned: ByEncoding) -> list[np.ndarray]:
        """Reverses `split`."""
        parts = [learned[each] for each in self.encodings]
        return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]

    def __call__(self, positions: Array, encodings: Sequence[Encoding]) -> Array:
        """From [rows, len(encodings)] to all their columns."""
        ops = tensors.ops_of(positions)
        places = [self._places[each] for each in encodings]
        if not self.shape:
            return self._one_hot(ops, positions, places)
        if NOT_TENSORFLOW and is_tf_tensor(positions):
            raise ValueError(
                f"A layer with weights cannot run in tf.data on {BACKEND}, where it would "
                "not be trained. Make it a part of the model."
            )
        convert = keras.ops.convert_to_tensor if NOT_TENSORFLOW else tf.convert_to_tensor
        table, gates = (ops.cast(convert(each), np.float32) for each in self.weights)
        starts = ops.constant([(self._counts.cumsum() - self._counts)[places]], ops.index)
        if self.basis is None:
            gates = self._factors(ops, gates)
            if places != list(range(len(self._rows))):
                gates = ops.take(gates, ops.constant(places, ops.index))
            index = ops.cast(positions, ops.index) + starts
            found = ops.take(table, index) * (gates * self._rows[0].pace)
        else:
            gates = ops.xp.reshape(self._factors(ops, gates), (len(self._rows), 1, -1))
            found = ops.between_rows(ops.constant(self.basis), table * gates, positions, starts)
        return ops.xp.reshape(found, (-1, len(places) * self.shape[-1]))

    def _factors(self, ops: Ops, gates: Array) -> Array:
        """What multiplies each feature's rows: one number, or one for each column."""
        factors, members = gates * _GATE_PACE + 1, self._rows[0].members
        if members == 1:
            return factors
        member_of_column = np.arange(members).repeat(self.shape[-1] // members)
        return ops.select(factors, ops.constant(member_of_column, ops.index))

    def _one_hot(self, ops: Ops, positions: Array, places: Sequence[int]) -> Array:
        counts = self._counts[places]
        feature_of_column = ops.constant(np.arange(len(places)).repeat(counts), ops.index)
        row_of_column = ops.constant([np.concatenate([*map(np.arange, counts)])], np.float32)
        distance = abs(ops.select(positions, feature_of_column) - row_of_column)
        return ops.cast(distance < 0.5, np.float32)


class Embeddings:
    """One layer's embedding tables. Keras does not look into this object.

    Attributes:
        of: Each encoding's table.
        learned: The tables that have weights.
        frozen: The encodings whose tables are not trained.
        seed: Fixes the starting weights. With None, Keras' global seed does, if it is set.
        held_by: The encoder that holds this layer's weights in its own tables, if one does.
    """

    def __init__(self) -> None:
        self.held_by: keras.layers.Layer | None = None
        self.seed: int | None = None
        self._built = False
        self._arrange([], frozenset())

    def hold(self, encodings: Iterable[Encoding], name: str, frozen: Frozen = frozenset()) -> None:
        """Takes the encodings of layer `name`. Any weights stay, so their shapes must too."""
        encodings, old = list(encodings), self.learned
        if self._built:
            had = [table.shape for table in old]
            needs = [table.shape for table in _learned(encodings, frozen)]
            if had != needs:
                raise ValueError(
                    f"Layer {name!r} was built with weights of shapes {had}, and this data needs "
                    f"{needs}. Adapt a new layer, and build the model from that."
                )
        self._arrange(encodings, frozen)
        for before, after in zip(old, self.learned, strict=False):
            after.weights = before.weights

    def build(self, layer: keras.layers.Layer) -> None:
        """Gives `layer` the weights, once."""
        if not self._built:
            for at, table in enumerate(dict.fromkeys(self.of.values())):
                table.build(layer, str(at), part_of_seed(self.seed, at))
        self._built = True

    def rebuild(self, layer: keras.layers.Layer, frozen: Frozen, learned: ByEncoding) -> None:
        """Gives `layer` new weights, which start as `learned`. Its keys are the new encodings."""
        old = [weight for table in self.learned for weight in table.weights]
        self._arrange(learned, frozen)
        if self._built:
            self._built = False
            with replacing(layer, old):
                self.build(layer)
            self._write(learned)

    def read(self) -> ByEncoding:
        """What each feature has learned, in the order in which they are held."""
        learned = dict.fromkeys(self._encodings, _NOTHING)
        for table in self.learned:
            if table.weights:
                learned |= table.split(*(weight.numpy() for weight in table.weights))
        return learned

    def as_if_none_were_frozen(self) -> list[np.ndarray]:
        """The weights as a file holds them, so that it loads whichever features are frozen."""
        learned = self.read()
        tables = _learned(self._encodings, ()) if self._built else []
        return [array for table in tables for array in table.join(learned)]

    def load(self, arrays: Sequence[np.ndarray], name: str) -> None:
        """Reverses `as_if_none_were_frozen`."""
        saved = [array.shape for array in arrays]
        if saved != (own := [array.shape for array in self.as_if_none_were_frozen()]):
            raise ValueError(f"Layer {name!r} has weights of shapes {own}. Received {saved}.")
        learned: ByEncoding = {}
        tables = _learned(self._encodings, ())
        for table, rows, gates in zip(tables, arrays[::2], arrays[1::2], strict=False):
            learned |= table.split(rows, gates)
        if learned:
            self._write(learned)

    def _write(self, learned: ByEncoding) -> None:
        for table in self.learned:
            for weight, array in zip(table.weights, table.join(learned), strict=True):
                weight.assign(array)

    def _arrange(self, encodings: Iterable[Encoding], frozen: Frozen) -> None:
        self._encodings, self.frozen = list(encodings), frozen
        tables = _grouped(self._encodings, frozen)
        self.of = {encoding: table for table in tables for encoding in table.encodings}
        self.learned = [table for table in tables if table.shape]


@contextlib.contextmanager
def replacing(layer: keras.layers.Layer, old: Sequence[Array]) -> Iterator[None]:
    """Takes the weights `old` from a built layer, and lets `add_weight` give it others meanwhile.

    Neither Keras has a public way to do so.
    """
    with outside_graphs(), name_scope(layer.name), contextlib.ExitStack() as afterwards:
        if IS_LEGACY_KERAS:
            gone = set(map(id, old))
            for weights in (layer._trainable_weights, layer._non_trainable_weights):
                weights[:] = [each for each in weights if id(each) not in gone]
            for name, child in layer._trackable_children().items():
                if id(child) in gone:
                    layer._delete_tracking(name)
        else:
            for each in old:
                layer._untrack_variable(each)
            layer._tracker.unlock()
            afterwards.callback(layer._tracker.lock)
        yield
    if BACKEND == "torch":
        from tfops.layers.backend import torch

        torch.list_parameters_again(layer)


def part_of_seed(seed: int | None, part: int) -> int | None:
    """A seed of its own for one of several weights."""
    return None if seed is None else int(np.random.default_rng([seed, part]).integers(2**31))


def _grouped(encodings: Iterable[Encoding], frozen: Frozen) -> list[EmbeddingTable]:
    """One table for all one-hot encodings, and one for each set of learned ones that are alike."""
    groups: dict[tuple[Hashable, bool], dict[Encoding, Rows]] = {}
    for each in encodings:
        if rows := each.rows:
            parameters = None if rows.basis is None else rows.basis.shape[1]
            form = None if rows.spread is None else (len(rows.names), rows.members, parameters)
            groups.setdefault((form, each not in frozen), {})[each] = rows
    return [EmbeddingTable(rows_of, trainable) for (_, trainable), rows_of in groups.items()]


def _learned(encodings: Iterable[Encoding], frozen: Frozen) -> list[EmbeddingTable]:
    return [table for table in _grouped(encodings, frozen) if table.shape]


def by_reader(blocks: Sequence[Block], readers: Sequence[Reader | None]) -> Sequence[Block]:
    """The blocks in the order in which `from_positions` takes their tables' results."""
    groups = _groups([block.encodings for block in blocks], readers)
    return [blocks[at] for members in groups.values() for at in members] or blocks


def from_positions(
    positions: Array, encodings: Sequence[Sequence[Encoding]], readers: Sequence[Reader | None]
) -> Array:
    """The second step of each block. With no reader, its table's result is its columns."""
    ops = tensors.ops_of(positions)
    groups = _groups(encodings, readers)
    held = [[each for at in members for each in encodings[at]] for members in groups.values()]
    widths = [sum(len(each.names) for each in group) for group in held]
    parts = ops.split(positions, widths) if len(widths) > 1 else [positions]
    results = [
        reader(part, group) if reader else part
        for reader, part, group in zip(groups, parts, held, strict=False)
    ]
    outputs = [sum(len(each.outputs) for each in block) for block in encodings]
    return plan.merger(ops, groups.values(), outputs)(results) if results else positions


def _groups(
    encodings: Sequence[Sequence[Encoding]], readers: Sequence[Reader | None]
) -> dict[Reader | None, list[int]]:
    """The blocks of each reader, less those that give no columns."""
    groups: dict[Reader | None, list[int]] = {}
    for at, reader in enumerate(readers):
        if any(each.names for each in encodings[at]):
            groups.setdefault(reader, []).append(at)
    return groups
