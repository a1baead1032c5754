"""Traces as a dataset of TF-Agents trajectories."""

import dataclasses
from typing import Unpack

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import Trajectory

from tfops.arguments import require_count
from tfops.data import blocks, datasets, padding, reading, sources
from tfops.data.options import Options, ReadOptions, nearest

# The values of TF-Agents' StepType.
_FIRST, _MID, _LAST = 0, 1, 2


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
) -> tf.data.Dataset:
    """Traces as a dataset of TF-Agents `Trajectory`, of shape `[batch, window, ...]`.

    No window spans two episodes. The observation is a dict of every column but the action and
    the reward. This function is also `tfops.data.trajectories`.

    >>> from tfops import data
    >>> _ = data.write_episodes("runs.tfrecord", [{"size": [1, 2, 3], "act": [1, 0, 1]}])
    >>> (batch,) = trajectories("runs.tfrecord", "act", window=2, reward=None)
    >>> batch.observation["size"].numpy().tolist()
    [[1, 2], [3, 0]]

    Args:
        paths: TFRecord files or LLVM logs, as for `tfops.data.read`.
        action: The column that holds the action.
        batch_size: The windows in a batch.
        window: The steps in a window.
        reward: The column that holds the reward, or None for rewards of 0.
        pad: Fills an episode's last window with zeros, in steps for which `is_boundary()` is
            true. If false, a window that is not full is left out.
        fill: The value for an integer that is missing.
        shuffle: Mixes windows, at least this many at a time, differently on each pass.
        seed: Fixes the order of every pass.
        drop_remainder: Leaves out a last batch that is not full.
        **options: Those of `tfops.data.read`.
    """
    require_count("batch_size", batch_size)
    require_count("window", window)
    settings = Options(**options)
    roles = [action] if reward is None else [action, reward]
    if settings.columns is not None:
        settings = dataclasses.replace(settings, columns=[*settings.columns, *roles])
    stream = datasets.TypedStream(paths, settings, fill)
    reading.episode_lengths(stream.first)
    for name in roles:
        if name not in stream.examples:
            hint = "Pass reward=None if it has no rewards." if name != action else ""
            raise ValueError(
                f"{stream.first.source} has no column {name!r}. "
                f"{nearest(name, stream.examples)} {hint}".strip()
            )
    names = [name for name in stream.examples if name not in roles]

    def windows(chunk: sources.Chunk) -> Trajectory:
        fields = {f"observation/{name}": chunk.batch[name] for name in names}
        rewards = np.zeros(blocks.size(chunk.batch)) if reward is None else chunk.batch[reward]
        fields |= {"action": chunk.batch[action], "reward": rewards.astype(np.float32)}
        cut = _windows(fields, reading.episode_lengths(chunk), window, pad)
        observation = {name: cut.pop(f"observation/{name}") for name in names}
        return Trajectory(observation=observation, policy_info=(), **cut)

    return datasets.from_batches(
        lambda: map(windows, stream),
        batch_size,
        shuffle=shuffle,
        seed=seed,
        drop_remainder=drop_remainder,
        like=windows(stream.first),
    )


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
    for column in cut.values():
        column[~real] = "" if column.dtype == object else 0
    cut["step_type"][~real] = _LAST
    return cut
