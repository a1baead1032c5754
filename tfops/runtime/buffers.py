"""The layout of one observation in a buffer, as a compiler hands it over."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import DTypeLike

from tfops.runtime import observations
from tfops.runtime.observations import Input

Buffer = bytes | bytearray | memoryview | np.ndarray | list[float] | tuple[float, ...]
Layout = Iterable[str | tuple[str, DTypeLike, Sequence[int]]]


def record_type(
    layout: Layout, inputs: Mapping[str, Input], needed: Mapping[str, Input]
) -> np.dtype:
    """The buffer as a record of flat fields, which are checked against the policy."""
    fields = {}
    for entry in layout:
        if isinstance(entry, str):
            spec = inputs.get(entry, Input((), np.dtype(np.int64)))
            entry = entry, spec.dtype, spec.shape
        name, dtype, shape = entry
        if name in fields:
            raise ValueError(f"A buffer holds each feature once. Received {name!r} twice.")
        size = int(np.prod(shape))
        if name in needed and size != math.prod(needed[name].shape):
            raise ValueError(
                f"Feature {name!r} must have shape {list(needed[name].shape)}. Received {shape}."
            )
        fields[name] = np.dtype((dtype, (size,)))
    if absent := [name for name in needed if name not in fields]:
        raise observations.missing_feature(absent[0], fields.keys() - inputs.keys())
    return np.dtype({"names": list(fields), "formats": list(fields.values())})


def as_bytes(buffer: Buffer, record: np.dtype) -> bytes:
    """Checks a buffer. An array's values are converted if all fields have one type."""
    names = record.names or ()
    if isinstance(buffer, np.ndarray | list | tuple):
        dtypes = {record[name].base for name in names}
        if len(dtypes) == 1:
            buffer = observations.exactly(buffer, dtypes.pop(), "of the buffer")
    content = memoryview(buffer).tobytes()  # type: ignore[arg-type]
    if len(content) != record.itemsize:
        raise ValueError(
            f"The {len(names)} bound features take {record.itemsize} bytes. "
            f"Received {len(content)}."
        )
    return content


def struct_code(dtype: np.dtype) -> str:
    """The letter for a type of number in Python's `struct`, whose "l" has 4 bytes."""
    return {"int64": "q", "uint64": "Q"}.get(dtype.name, dtype.char)
