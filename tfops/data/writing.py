"""Writes episodes as a TFRecord file of `SequenceExample`."""

import gzip
import os
from collections.abc import Iterable, Mapping
from contextlib import nullcontext

from numpy.typing import ArrayLike

from tfops.outputs import atomic


def write_episodes(path: atomic.StrPath, episodes: Iterable[Mapping[str, ArrayLike]]) -> int:
    """Writes one record for each episode, and returns how many it wrote.

    The same episodes always give the same bytes.

    >>> write_episodes("runs.tfrecord", [{"size": [1, 2], "reward": [0.0, 0.5]}])
    1

    Args:
        path: The file. It is gzipped if its name ends in `.gz`; MLGO reads only the other kind.
        episodes: Dicts of `[steps, ...]` arrays. Integers and booleans are stored as int64, and
            floats as float32. A step's values are flattened.
    """
    from tfops.data import serializing, tfrecord

    written = 0
    gzipped = os.fspath(path).lower().endswith(".gz")
    with (
        atomic.new_file(path) as staged,
        staged.open("wb") as file,
        gzip.GzipFile("", "wb", fileobj=file, mtime=0) if gzipped else nullcontext(file) as stream,
    ):
        for written, episode in enumerate(episodes, 1):
            try:
                stream.write(tfrecord.frame(serializing.sequence_example(episode)))
            except ValueError as error:
                raise ValueError(f"Cannot write episode {written} to {path}. {error}") from error
    return written
