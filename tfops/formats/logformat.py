"""Parses LLVM's stream of tensors: a training log on disk, or a live compiler's channel.

The compiler wrapper loads this module for every compile, so it imports next to nothing.
"""

from __future__ import annotations

import math
import struct

from tfops.formats import quickjson

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

__all__ = ["Header", "Reader"]

HEADER = "features"
CONTEXT = "context"
OBSERVATION = "observation"
OUTCOME = "outcome"

MAX_LINE_BYTES = 4 << 20
MAX_RECORD_BYTES = 64 << 20
MAX_FEATURES = 10_000
MAX_RANK = 16

_CHUNK_BYTES = 1 << 16
_OBSERVATION_START = b'{"observation":'
_TYPES = {
    "float": ("f", "float32"),
    "double": ("d", "float64"),
    "int8_t": ("b", "int8"),
    "uint8_t": ("B", "uint8"),
    "int16_t": ("h", "int16"),
    "uint16_t": ("H", "uint16"),
    "int32_t": ("i", "int32"),
    "uint32_t": ("I", "uint32"),
    "int64_t": ("q", "int64"),
    "uint64_t": ("Q", "uint64"),
}


class TensorSpec:
    """One tensor of a header.

    `type` is LLVM's name for its elements' type, such as "int64_t". `code` is the same for
    `struct`, and `dtype` for NumPy.
    """

    def __init__(self, name: str, type: str, shape: tuple[int, ...]) -> None:
        self.name, self.type, self.shape = name, type, shape
        self.code, self.dtype = _TYPES[type]
        self.size = math.prod(shape)
        self.nbytes = self.size * struct.calcsize(f"={self.code}")

    def __repr__(self) -> str:
        return f"TensorSpec({self.name!r}, {self.type!r}, {self.shape})"


class Header:
    """The layout of the records that follow.

    `features` maps names to specs in the order of their bytes, and `offsets` to where each
    starts in an observation. A log's observations end with the advice; a channel's do not.

    >>> Header([TensorSpec("x", "int8_t", (2,))]).unpack(bytes([3, 4]))
    {'x': (3, 4)}

    Args:
        features: The tensors of an observation, in order.
        advice: The decision's tensor, if the stream has one.
        score: The outcome's tensor, if the stream has one.
    """

    def __init__(
        self,
        features: list[TensorSpec],
        advice: TensorSpec | None = None,
        score: TensorSpec | None = None,
    ) -> None:
        self.features = {spec.name: spec for spec in features}
        self.advice, self.score = advice, score
        self.offsets: dict[str, int] = {}
        self.nbytes = 0
        for spec in features:
            if spec.name in self.offsets:
                raise ValueError(f"the header has two features named {spec.name!r}")
            self.offsets[spec.name] = self.nbytes
            self.nbytes += spec.nbytes
        largest = max(spec.nbytes for spec in (*features, advice, score) if spec)
        if max(self.nbytes, largest) > MAX_RECORD_BYTES:
            raise ValueError(f"a record is over the limit of {MAX_RECORD_BYTES:,} bytes")

    def unpack(self, observation: bytes) -> dict[str, tuple[float, ...]]:
        """Each feature's values, flattened."""
        return {
            name: struct.unpack_from(f"={spec.size}{spec.code}", observation, self.offsets[name])
            for name, spec in self.features.items()
        }


def _tensor_spec(entry: object) -> TensorSpec:
    if not isinstance(entry, dict) or not isinstance(entry.get("name"), str):
        raise ValueError(f"a tensor must have a name. Received {entry!r:.80}")
    name = entry["name"]
    type_ = entry.get("type")
    shape = entry.get("shape")
    if not isinstance(type_, str) or type_ not in _TYPES:
        raise ValueError(f"{name!r:.80} has the unknown type {type_!r:.80}")
    if (
        not isinstance(shape, list)
        or len(shape) > MAX_RANK
        or any(type(length) is not int or not 0 < length <= MAX_RECORD_BYTES for length in shape)
    ):
        raise ValueError(
            f"the shape of {name!r:.80} must be at most {MAX_RANK} positive integers, within "
            f"the limit of {MAX_RECORD_BYTES:,} bytes. Received {shape!r:.80}"
        )
    return TensorSpec(name, type_, tuple(shape))


def _header(entry: dict[str, object]) -> Header:
    features = entry["features"]
    if not isinstance(features, list) or not features:
        raise ValueError(f"`features` must be a list of tensors. Received {features!r:.80}")
    if len(features) > MAX_FEATURES:
        raise ValueError(f"{len(features):,} features are over the limit of {MAX_FEATURES:,}")
    advice, score = (_tensor_spec(entry[k]) if k in entry else None for k in ("advice", "score"))
    return Header([_tensor_spec(feature) for feature in features], advice, score)


class Reader:
    """Yields `(kind, payload)` for each record; only observations and outcomes have a payload.

    `header` and `context` are the latest seen.

    >>> import io
    >>> start = b'{"features": [{"name": "x", "type": "int8_t", "shape": [1]}]}\\n'
    >>> reader = Reader(io.BytesIO(start + b'{"observation":0}\\n\\7\\n').read, "a.log")
    >>> [reader.header.unpack(data) for kind, data in reader if kind == OBSERVATION]
    [{'x': (7,)}]

    Args:
        read: Given n, returns up to n bytes, and none at the end. It is called only when a record
            is incomplete, so a compiler that awaits a reply never blocks the reader.
        source: What to call the stream in the ValueError for a malformed one.
    """

    header: Header

    def __init__(self, read: Callable[[int], bytes], source: str) -> None:
        self.context = ""
        self._read, self._source = read, source
        # With `io.BufferedReader` in place of this buffer, a record took 0.78 µs against 0.54.
        self._buffer = b""
        self._position = 0
        self._discarded = 0

    def __iter__(self) -> Iterator[tuple[str, bytes]]:
        while True:
            start = self._discarded + self._position
            try:
                line = self._line()
                if line is None:
                    return
                record = self._record(line)
            except ValueError as error:
                raise ValueError(f"{self._source}, byte {start:,}: {error}.") from error
            yield record

    def _record(self, line: bytes) -> tuple[str, bytes]:
        started = hasattr(self, "header")
        # Nearly every line is this one, and parsing it as JSON would triple a record's cost.
        if started and line.startswith(_OBSERVATION_START) and line.endswith(b"}"):
            return OBSERVATION, self._payload(self.header.nbytes)
        try:
            entry = quickjson.loads(line.decode())
        except (ValueError, RecursionError):
            entry = None
        if not isinstance(entry, dict):
            raise ValueError(f"expected a JSON line of an LLVM log. Received {line[:60]!r}")
        if HEADER in entry:
            self.header, self.context = _header(entry), ""
            return HEADER, b""
        if not started:
            raise ValueError(f"an LLVM log must start with its features. Received {line[:60]!r}")
        if isinstance(entry.get(CONTEXT), str):
            self.context = entry[CONTEXT]
            return CONTEXT, b""
        if OBSERVATION in entry:
            return OBSERVATION, self._payload(self.header.nbytes)
        if OUTCOME in entry:
            if self.header.score is None:
                raise ValueError("there is an outcome, but the header has no `score`")
            return OUTCOME, self._payload(self.header.score.nbytes)
        raise ValueError(f"expected a context, observation or outcome. Received {line[:60]!r}")

    def _line(self) -> bytes | None:
        while (end := self._buffer.find(b"\n", self._position)) < 0:
            held = len(self._buffer) - self._position
            if held > MAX_LINE_BYTES:
                break
            if not self._fill(held + 1):
                if held:
                    raise ValueError("the stream is cut off inside a line")
                return None
        if end < 0 or end - self._position > MAX_LINE_BYTES:
            raise ValueError(f"a line is over the limit of {MAX_LINE_BYTES:,} bytes")
        line = self._buffer[self._position : end]
        self._position = end + 1
        return line

    def _payload(self, nbytes: int) -> bytes:
        if len(self._buffer) - self._position <= nbytes and not self._fill(nbytes + 1):
            raise ValueError("the stream is cut off inside a record")
        end = self._position + nbytes
        if self._buffer[end] != 10:
            raise ValueError(f"the record is not the {nbytes:,} bytes that the header describes")
        payload = self._buffer[self._position : end]
        self._position = end + 1
        return payload

    def _fill(self, wanted: int) -> bool:
        """Reads until `wanted` bytes are held, and says whether the stream had that many."""
        chunks = [self._buffer[self._position :]]
        held = len(chunks[0])
        while held < wanted and (chunk := self._read(_CHUNK_BYTES)):
            chunks.append(chunk)
            held += len(chunk)
        self._discarded += self._position
        self._buffer, self._position = b"".join(chunks), 0
        return held >= wanted
