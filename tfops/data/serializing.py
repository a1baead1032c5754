"""Serializes an episode as a `SequenceExample`."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from tfops.data import records_pb2


def sequence_example(episode: Mapping[str, ArrayLike]) -> bytes:
    """One feature list for each of the episode's arrays, in name order."""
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
        return bytes(records_pb2.Feature(**{kind: {"value": values}}).SerializeToString())

    # Integer features repeat few values. A cache of floats would confuse 0.0 with -0.0.
    encode = functools.cache(feature) if kind == "int64_list" else feature
    steps = map(encode, map(tuple, rows.tolist()))
    return bytes(records_pb2.FeatureList(feature=steps).SerializeToString())
