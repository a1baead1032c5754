"""Writes episodes as a TFRecord file of `SequenceExample`."""

import functools
import gzip
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext

import numpy as np
from numpy.typing import ArrayLike

from tfops import atomic
from tfops.data import messages, tfrecord


def write_episodes(path: atomic.StrPath, episodes: Iterable[Mapping[str, ArrayLike]]) -> int:
    """Writes one record for each episode, and returns how many it wrote.

    An episode maps names to `[steps, ...]` arrays. Integers and booleans are stored as int64
    and floats as float32; a step's values are flattened. The file is gzipped if its name ends
    in `.gz`. The same episodes always give the same bytes.
    """
    written = 0
    gzipped = os.fspath(path).lower().endswith(".gz")
    with (
        atomic.new_file(path) as staged,
        staged.open("wb") as file,
        gzip.GzipFile("", "wb", fileobj=file, mtime=0) if gzipped else nullcontext(file) as stream,
    ):
        for written, episode in enumerate(episodes, 1):
            try:
                stream.write(tfrecord.frame(_serialize(episode)))
            except ValueError as error:
                raise ValueError(f"Cannot write episode {written} to {path}. {error}") from error
    return written


def _serialize(episode: Mapping[str, ArrayLike]) -> bytes:
    columns = {name: np.asanyarray(episode[name]) for name in sorted(episode)}
    steps = {name: column.shape[:1] for name, column in columns.items()}
    if len(set(steps.values())) != 1 or () in steps.values():
        shapes = {name: column.shape for name, column in columns.items()}
        raise ValueError(f"Features must share their first axis, the steps. Received {shapes}.")
    record = messages.Record()
    for name, column in columns.items():
        record.feature_lists.entry.add(key=name, value=_feature_list(name, column))
    return bytes(record.SerializeToString())


def _feature_list(name: str, column: np.ndarray) -> bytes:
    if not len(column):
        return b""
    kinds = {"b": "int64_list", "i": "int64_list", "u": "int64_list", "f": "float_list"}
    if column.dtype.kind not in kinds:
        raise ValueError(f"Feature {name!r} must hold numbers. Received {column.dtype}.")
    kind = kinds[column.dtype.kind]
    if column.dtype.kind == "u" and column.max() > np.iinfo(np.int64).max:
        raise ValueError(f"Feature {name!r} must fit in int64. Received {column.max()}.")
    rows = column.reshape(len(column), -1).astype(np.int64 if kind == "int64_list" else np.float32)

    def feature(step: Sequence[float | None]) -> bytes:
        values = () if None in step else step  # A masked cell is None.
        return bytes(messages.Feature(**{kind: {"value": values}}).SerializeToString())

    # Integer features repeat few values. A cache of floats would confuse 0.0 with -0.0.
    encode = functools.cache(feature) if kind == "int64_list" else feature
    steps = map(encode, map(tuple, rows.tolist()))
    return bytes(messages.FeatureList(feature=steps).SerializeToString())
