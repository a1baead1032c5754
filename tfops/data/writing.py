"""Writes episodes as a TFRecord file of `SequenceExample`."""

import functools
import gzip
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext

import numpy as np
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
    from tfops.data import tfrecord

    written = 0
    gzipped = os.fspath(path).lower().endswith(".gz")
    with (
        atomic.new_file(path) as staged,
        staged.open("wb") as file,
        gzip.GzipFile("", "wb", fileobj=file, mtime=0) if gzipped else nullcontext(file) as stream,
    ):
        for written, episode in enumerate(episodes, 1):
            try:
                stream.write(tfrecord.frame(_sequence_example(episode)))
            except ValueError as error:
                raise ValueError(f"Cannot write episode {written} to {path}. {error}") from error
    return written


def _sequence_example(episode: Mapping[str, ArrayLike]) -> bytes:
    """One feature list for each of the episode's arrays, in name order."""
    from tfops.data import records_pb2

    columns = {name: np.asanyarray(episode[name]) for name in sorted(episode)}
    steps = {name: column.shape[:1] for name, column in columns.items()}
    if len(set(steps.values())) != 1 or () in steps.values():
        shapes = {name: column.shape for name, column in columns.items()}
        raise ValueError(f"Features must share their first axis, the steps. Received {shapes}.")
    record = records_pb2.Record()
    for name, column in columns.items():
        record.feature_lists.entry.add(key=name.encode(), value=[_feature_list(name, column)])
    return bytes(record.SerializeToString())


def _feature_list(name: str, column: np.ndarray) -> bytes:
    from tfops.data import records_pb2

    if not len(column):
        return b""
    if column.dtype.kind not in "biuf":
        raise ValueError(f"Feature {name!r} must hold numbers. Received {column.dtype}.")
    kind = "float_list" if column.dtype.kind == "f" else "int64_list"
    if column.dtype.kind == "u" and column.max() > np.iinfo(np.int64).max:
        raise ValueError(f"Feature {name!r} must fit in int64. Received {column.max()}.")
    rows = column.reshape(len(column), -1).astype(np.int64 if kind == "int64_list" else np.float32)

    def feature(step: Sequence[float | None]) -> bytes:
        values = () if None in step else step  # A masked cell is None.
        return bytes(records_pb2.Feature(**{kind: {"value": values}}).SerializeToString())

    # Integer features repeat few values. A cache of floats would confuse 0.0 with -0.0.
    encode = functools.cache(feature) if kind == "int64_list" else feature
    steps = map(encode, map(tuple, rows.tolist()))
    return bytes(records_pb2.FeatureList(feature=steps).SerializeToString())
