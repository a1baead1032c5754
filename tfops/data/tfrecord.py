"""TFRecord framing: a length, its checksum, the record and its checksum."""

import struct
from collections.abc import Iterator

import google_crc32c

from tfops.data import paths

MAX_RECORD_BYTES = 512 << 20
_HEADER = struct.Struct("<QI")
_CHECKSUM = struct.Struct("<I")


def _checksum(content: bytes) -> int:
    crc = google_crc32c.value(content)
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


def _is_header(header: bytes) -> bool:
    return len(header) == _HEADER.size and _HEADER.unpack(header)[1] == _checksum(header[:8])


def _compression(start: bytes) -> str | None:
    """TensorFlow writes GZIP and ZLIB under any name, and a plain file may start like either."""
    if _is_header(start[: _HEADER.size]):
        return ""
    is_zlib = len(start) > 2 and start[0] == 0x78 and int.from_bytes(start[:2]) % 31 == 0
    return "zlib" if is_zlib else None


def frame(record: bytes) -> bytes:
    """A record as it stands in a file."""
    if len(record) > MAX_RECORD_BYTES:
        raise ValueError(f"A record has {len(record):,} bytes; the limit is {MAX_RECORD_BYTES:,}.")
    length = struct.pack("<Q", len(record))
    return length + _CHECKSUM.pack(_checksum(length)) + record + _CHECKSUM.pack(_checksum(record))


def records(path: paths.File) -> Iterator[bytes]:
    """The records of a plain or compressed file, each checked against its checksum."""
    with path.open(_compression) as stream:
        number = 0
        while header := stream.read(_HEADER.size):
            number += 1
            if len(header) < _HEADER.size:
                raise ValueError(f"{path} is cut off in record {number}.")
            if not _is_header(header):
                fault = "is not a TFRecord file" if number == 1 else "is corrupt"
                raise ValueError(f"{path} {fault}: the length of record {number} fails its check.")
            length = _HEADER.unpack(header)[0]
            if length > MAX_RECORD_BYTES:
                raise ValueError(
                    f"Record {number} of {path} has {length:,} bytes; "
                    f"the limit is {MAX_RECORD_BYTES:,}."
                )
            record = stream.read(length)
            checksum = stream.read(_CHECKSUM.size)
            if len(checksum) < _CHECKSUM.size:
                raise ValueError(f"{path} is cut off in record {number}.")
            if _CHECKSUM.unpack(checksum)[0] != _checksum(record):
                raise ValueError(f"{path} is corrupt: record {number} fails its checksum.")
            yield record
