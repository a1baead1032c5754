"""The runtime's file: a line that identifies it, a line of JSON, then raw arrays.

    tfops-runtime VERSION SIZE CRC32
    {"inputs": [...], "nodes": [...], "parameters": {"dtype": ..., "offset": ..., "shape": ...}}
    <little-endian arrays>

SIZE and CRC32 cover all that follows the first line. An array's offset counts from the
end of the second line, and equal arrays are stored once. An array of text is
{"shape": ..., "words": [...]}. A reader needs only a JSON parser.
"""

import functools
import json
import math
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from tfops.formats import versions

FILE_NAME = "policy.tfops"
VERSION = 3

# The inputs, nodes and outputs of a policy, as JSON values and arrays.
Description = dict[str, Any]

_FIRST_LINE = re.compile(rb"tfops-runtime (\d{1,9})(?: (\d{1,18}) (\d{1,10})\n)?")
_ARRAY_KEYS = {"dtype", "offset", "shape"}


def is_ours(path: Path) -> bool:
    """Whether a file starts as the runtime's does."""
    with path.open("rb") as file:
        return bool(_FIRST_LINE.match(file.read(64)))


def dumps(description: Description) -> bytes:
    """Serializes a description made of JSON values and arrays."""
    arrays = bytearray()
    offsets: dict[bytes, int] = {}

    def reference(array: np.ndarray) -> dict[str, Any]:
        if array.dtype == object:
            return {"shape": array.shape, "words": array.ravel().tolist()}
        content = array.astype(array.dtype.newbyteorder("<")).tobytes()
        if content not in offsets:
            offsets[content] = len(arrays)
            arrays.extend(content + bytes(-len(content) % 8))
        return {"dtype": array.dtype.name, "offset": offsets[content], "shape": array.shape}

    text = json.dumps(description, default=reference, separators=(",", ":"), allow_nan=False)
    body = text.encode() + b"\n" + arrays
    return b"tfops-runtime %d %d %d\n" % (VERSION, len(body), zlib.crc32(body)) + body


def loads(content: bytes, source: str) -> tuple[Description, int]:
    """Reverses `dumps`, and gives the format's version. `source` names the content in errors."""
    first = _FIRST_LINE.match(content)
    if first:
        versions.check(int(first[1]), VERSION, source)
    if not first or not first[2]:
        raise ValueError(f"{source} is not a tfops runtime file, or is cut off at its start.")
    body, size = content[first.end() :], int(first[2])
    if len(body) < size:
        raise ValueError(f"{source} is cut off: it holds {len(body):,} of {size:,} bytes.")
    if zlib.crc32(body) != int(first[3]):
        raise ValueError(f"{source} is damaged: its checksum does not match.")
    text, _, arrays = body.partition(b"\n")

    @functools.cache
    def array(dtype: np.dtype, offset: int, *shape: int) -> np.ndarray:
        stored = np.frombuffer(arrays, dtype.newbyteorder("<"), math.prod(shape), offset)
        return stored.astype(dtype).reshape(shape)

    def resolve(entry: dict[str, Any]) -> Any:
        if entry.keys() == {"shape", "words"} and isinstance(entry["words"], list):
            return np.array(entry["words"], object).reshape(entry["shape"])
        if entry.keys() != _ARRAY_KEYS:
            return entry
        return array(np.dtype(entry["dtype"]), entry["offset"], *entry["shape"])

    try:
        description: Description = json.loads(text, object_hook=resolve)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{source} is damaged: {error}") from error
    return description, int(first[1])
