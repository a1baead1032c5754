"""The readers as `tf.data` datasets: of batches, and of TF-Agents trajectories."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Unpack

import numpy as np

from tfops.data import blocks, padding, reading, sources
from tfops.data.options import Options, ReadOptions, nearest

if TYPE_CHECKING:
    import tensorflow as tf

_LARGEST_EXACT_FLOAT = 2**53
# The values of TF-Agents' StepType.
_FIRST, _MID, _LAST = 0, 1, 2


def dataset(
    paths: sources.Sources,
    batch_size: int = 256,
    *,
    fill: int | None = None,
    shuffle: int = 0,
    seed: int = 0,
    drop_remainder: bool = False,
    **options: Unpack[ReadOptions],
) -> "tf.data.Dataset":
    """`read` as a dataset of dicts of tensors. `read` describes the other options.

    Tensors have one type and no mask, so a table is read once here to settle its types, and an
    integer column with missing cells becomes float64 with NaN.

    Args:
        fill: keeps such a column as integers instead, with this value in the missing cells.
        shuffle: mixes rows, at least this many at a time, differently on each pass.
        seed: fixes the order of every pass.
        drop_remainder: leaves out a last batch that is not full.
    """
    reading.check_positive("batch_size", batch_size)
    stream = _TypedStream(paths, Options(**options), fill)
    return _batched(
        lambda: (chunk.batch for chunk in stream),
        stream.examples,
        batch_size,
        _Order(shuffle, seed),
        drop_remainder,
    )


def trajectories(
    paths: sources.Sources,
    action: str,
    batch_size: int = 64,
    window: int = 1,
    *,
    reward: str | None = "reward",
    pad: bool = True,
    fill: int | None = None,
    shuffle: int = 0,
    seed: int = 0,
    drop_remainder: bool = False,
    **options: Unpack[ReadOptions],
) -> "tf.data.Dataset":
    """Traces as a dataset of TF-Agents `Trajectory`, of shape `[batch, window, ...]`.

    No window spans two episodes. The observation is a dict of every column but the action and
    the reward. `dataset` and `read` describe the other options; `shuffle` counts windows.

    Args:
        action: the column that holds the action.
        window: the steps in a window.
        reward: the column that holds the reward, or None for rewards of 0.
        pad: fills an episode's last window with zeros, in steps for which `is_boundary()` is
            true. If false, a window that is not full is left out.
    """
    reading.check_positive("batch_size", batch_size)
    reading.check_positive("window", window)
    settings = Options(**options)
    roles = [action] if reward is None else [action, reward]
    if settings.columns is not None:
        settings = dataclasses.replace(settings, columns=[*settings.columns, *roles])
    stream = _TypedStream(paths, settings, fill)
    reading.episode_lengths(stream.first)
    for name in roles:
        if name not in stream.examples:
            hint = "Pass reward=None if it has no rewards." if name != action else ""
            raise ValueError(
                f"{stream.first.source} has no column {name!r}. "
                f"{nearest(name, stream.examples)} {hint}".strip()
            )
    names = [name for name in stream.examples if name not in roles]

    def windows(chunk: sources.Chunk) -> blocks.Batch:
        fields = {f"observation/{name}": chunk.batch[name] for name in names}
        rewards = np.zeros(blocks.size(chunk.batch)) if reward is None else chunk.batch[reward]
        fields |= {"action": chunk.batch[action], "reward": rewards.astype(np.float32)}
        return _windows(fields, reading.episode_lengths(chunk), window, pad)

    # This chooses legacy Keras, which TF-Agents needs, before TensorFlow is imported.
    import tfops.agents  # noqa: F401, I001
    from tf_agents.trajectories import Trajectory

    def as_trajectory(fields: "dict[str, tf.Tensor]") -> Trajectory:
        observation = {name: fields.pop(f"observation/{name}") for name in names}
        return Trajectory(observation=observation, policy_info=(), **fields)

    flat = _batched(
        lambda: map(windows, stream),
        windows(stream.first),
        batch_size,
        _Order(shuffle, seed),
        drop_remainder,
    )
    return flat.map(as_trajectory)


def _windows(fields: blocks.Batch, lengths: np.ndarray, window: int, pad: bool) -> blocks.Batch:
    """Cuts consecutive episodes into `[windows, window, ...]` arrays, and adds step types."""
    ends = np.cumsum(lengths)
    rows = np.arange(ends[-1])
    position = rows - np.repeat(ends - lengths, lengths)
    is_last = position + 1 == np.repeat(lengths, lengths)
    fields = fields | {
        "step_type": np.where(position == 0, _FIRST, _MID).astype(np.int32),
        "next_step_type": np.where(is_last, _LAST, _MID).astype(np.int32),
        "discount": (~is_last).astype(np.float32),
    }
    if window == 1:
        return {name: column[:, None] for name, column in fields.items()}
    index, real = padding.pad_time(np.split(rows, rows[position % window == 0][1:]), window)
    if not pad:
        index, real = index[real[:, -1]], real[real[:, -1]]
    cut = {name: column[index] for name, column in fields.items()}
    for name, column in cut.items():
        column[~real] = "" if column.dtype == object else _LAST if name == "step_type" else 0
    return cut


class _TypedStream:
    """Chunks that can be read again and again, whose columns each keep one unmasked type."""

    def __init__(self, paths: sources.Sources, options: Options, fill: int | None) -> None:
        self._sources, self._fill = sources.resolve(paths, options), fill
        self._options = dataclasses.replace(options, notice=lambda message: None)
        chunks = sources.chunks(self._sources, options)
        first = next(chunks)
        self.examples = {name: np.ma.getdata(c)[:0].copy() for name, c in first.batch.items()}
        # A trace's first records show its types; a table's first rows need not.
        is_table = first.episode_lengths is None
        largest = dict.fromkeys(self.examples, 0)
        incomplete: dict[str, str] = {}
        for chunk in itertools.chain([first], chunks if is_table else ()):
            for name, column in chunk.batch.items():
                self.examples[name] = self.examples[name].astype(column.dtype, copy=False)
                if column.dtype.kind in "iu":
                    values = np.ma.filled(column, 0)
                    largest[name] = max(largest[name], int(values.max()), -int(values.min()))
                if np.ma.is_masked(column) and fill is None:
                    incomplete.setdefault(name, chunk.source)
        for name, source in incomplete.items():
            if largest[name] > _LARGEST_EXACT_FLOAT:
                raise ValueError(
                    f"Column {name!r} of {source} has missing cells, and integers as large as "
                    f"{largest[name]}, which float64 would round. Pass `fill` to keep it as "
                    "integers, with that value in the missing cells."
                )
            self.examples[name] = self.examples[name].astype(np.float64)
        self.first = self._typed(first)

    def __iter__(self) -> Iterator[sources.Chunk]:
        return map(self._typed, sources.chunks(self._sources, self._options))

    def _typed(self, chunk: sources.Chunk) -> sources.Chunk:
        batch = {}
        for name, column in chunk.batch.items():
            dtype = self.examples[name].dtype
            if not np.can_cast(column.dtype, dtype):
                raise ValueError(
                    f"Column {name!r} holds {column.dtype} in {chunk.source}, after {dtype}."
                )
            column = blocks.convert(column, dtype)
            if np.ma.is_masked(column) and self._fill is None:
                raise ValueError(
                    f"Column {name!r} of {chunk.source} has missing integers. "
                    "Pass `fill`, the value to put in their place."
                )
            batch[name] = np.ma.filled(column, self._fill)
        return dataclasses.replace(chunk, batch=batch)


class _Order:
    """Shuffles each pass over the data with the next seed of a fixed sequence."""

    def __init__(self, buffer: int, seed: int) -> None:
        if buffer is True:
            raise ValueError("`shuffle` must be the number of rows to mix at a time, not True.")
        if buffer:
            reading.check_positive("shuffle", buffer)
        self._buffer, self._random = buffer, np.random.default_rng(seed)

    def __call__(self, parts: Iterable[blocks.Batch]) -> Iterable[blocks.Batch]:
        if not self._buffer:
            return parts
        return blocks.shuffled(parts, self._buffer, self._random.spawn(1)[0])


def _batched(
    parts: Callable[[], Iterable[blocks.Batch]],
    examples: blocks.Batch,
    batch_size: int,
    order: _Order,
    drop_remainder: bool,
) -> "tf.data.Dataset":
    from tfops.data import feeding

    # Crossing from Python costs far more than slicing, so whole blocks cross.
    whole = feeding.dataset(lambda: blocks.regroup(order(parts()), batch_size), examples)
    return whole.prefetch(2).rebatch(batch_size, drop_remainder).prefetch(4)
