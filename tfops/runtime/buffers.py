"""The layout of one observation in a buffer, as a compiler hands it over."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tfops.runtime import observations
from tfops.runtime.observations import Input

Buffer = bytes | bytearray | memoryview | np.ndarray | list[float] | tuple[float, ...]
Layout = Iterable[str | tuple[str, DTypeLike, Sequence[int]]]


class Field(NamedTuple):
    """One feature in a buffer."""

    name: str
    dtype: np.dtype
    size: int
    offset: int

    @property
    def end(self) -> int:
        return self.offset + self.size * self.dtype.itemsize


def fields(
    layout: Layout,
    inputs: Mapping[str, Input],
    needed: Mapping[str, Input],
) -> list[Field]:
    """Places each entry of `layout` in the buffer, and checks it against the policy."""
    placed: dict[str, Field] = {}
    offset = 0
    for entry in layout:
        if isinstance(entry, str):
            spec = inputs.get(entry, Input((), np.dtype(np.int64)))
            entry = entry, spec.dtype, spec.shape
        name, dtype, shape = entry
        if name in placed:
            raise ValueError(f"A buffer holds each feature once. Received {name!r} twice.")
        field = placed[name] = Field(name, np.dtype(dtype), int(np.prod(shape)), offset)
        offset = field.end
        if name in needed and field.size != math.prod(needed[name].shape):
            raise ValueError(
                f"Feature {name!r} must have shape {list(needed[name].shape)}. Received {shape}."
            )
    for name in needed:
        if name not in placed:
            raise observations.missing_feature(name, placed.keys() - inputs.keys())
    return list(placed.values())


def as_bytes(buffer: Buffer, layout: Sequence[Field]) -> bytes:
    """Checks a buffer. An array's values are converted if all fields have one type."""
    dtypes, size = {field.dtype for field in layout}, layout[-1].end if layout else 0
    if isinstance(buffer, np.ndarray | list | tuple) and len(dtypes) == 1:
        buffer = observations.exactly(buffer, layout[0].dtype, "of the buffer")
    content = memoryview(buffer).tobytes()  # type: ignore[arg-type]
    if len(content) != size:
        raise ValueError(
            f"The {len(layout)} bound features take {size} bytes. Received {len(content)}."
        )
    return content


def split(
    content: bytes, layout: Sequence[Field], needed: Mapping[str, Input]
) -> dict[str, np.ndarray]:
    """The needed features in a buffer."""
    return {
        name: np.frombuffer(content, dtype, size, offset).reshape(needed[name].shape)
        for name, dtype, size, offset in layout
        if name in needed
    }


def struct_code(dtype: np.dtype) -> str:
    """The letter for a type of number in Python's `struct`, whose "l" has 4 bytes."""
    return {"int64": "q", "uint64": "Q"}.get(dtype.name, dtype.char)
