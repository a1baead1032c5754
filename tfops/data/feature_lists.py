"""Decodes one feature's serialized `FeatureList`s, from many records at once.

Writers give each step the form `0a size kind size 0a size values`. Where that holds, NumPy
decodes all steps together. Anything else goes through the protobuf library, step by step.

protobuf cannot do it all. On the demo's traces its generated classes take 10 times as long, and
3.3 times even when they merge the steps into one list.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfops.data import records_pb2
from tfops.schema.cells import scatter
from tfops.schema.errors import Where

_FIELD_1, _FLOAT_LIST, _INT64_LIST = 0x0A, 0x12, 0x1A
_HEADER_BYTES = 6
_MAX_VARINT_BYTES = 10
_DTYPES = {"int64_list": np.int64, "float_list": np.float32, "bytes_list": object}


def decode(lists: Sequence[bytes], where: Where) -> tuple[np.ndarray | None, np.ndarray]:
    """All steps' values, or None if there are none, and the number of steps in each list.

    `where` names the place of a step, for errors.
    """
    ends = np.cumsum([0, *map(len, lists)])
    # The padding lets the fast paths read a whole word at the last step.
    buffer = np.frombuffer(b"".join([*lists, bytes(16)]), np.uint8)
    decoded = _equal_steps(buffer, int(ends[-1])) or _single_integers(buffer, int(ends[-1]))
    if decoded:
        values, starts = decoded
        firsts = np.searchsorted(starts, ends)
        if (starts[firsts] == ends).all():
            return values, np.diff(firsts)
    steps = [records_pb2.FeatureList.FromString(each).feature for each in lists]
    features = [records_pb2.Feature.FromString(step) for each in steps for step in each]
    return _any_steps(features, where), np.array([len(each) for each in steps])


def _varint(number: int) -> bytes:
    if number < 0x80:
        return bytes([number])
    return bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _header(kind: int, value_bytes: int) -> bytes:
    header = b""
    for tag in (_FIELD_1, kind, _FIELD_1):
        header = bytes([tag]) + _varint(len(header) + value_bytes) + header
    return header


def _equal_steps(buffer: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Steps that all take the same bytes: floats, or integers from 0 to 127."""
    # Tags and sizes are all varints, so the header ends with the sixth.
    last_bytes = np.flatnonzero(buffer[:18] < 0x80)[:6].tolist()
    if not size or len(last_bytes) < 6:
        return None
    kind = int(buffer[last_bytes[2]])
    groups = buffer[last_bytes[4] + 1 : last_bytes[5] + 1].tolist()
    value_bytes = sum((group & 0x7F) << 7 * place for place, group in enumerate(groups))
    header = _header(kind, value_bytes)
    stride = len(header) + value_bytes
    if not value_bytes or size % stride:
        return None
    if kind != _INT64_LIST and (kind != _FLOAT_LIST or value_bytes % 4):
        return None
    # With the values' bits cleared, the steps must be all alike.
    mask = b"\xff" * len(header) + (b"\x80" if kind == _INT64_LIST else b"\0") * value_bytes
    count, content = size // stride, buffer[:size]
    cleared = content & np.frombuffer(mask * count, np.uint8)
    if cleared.tobytes() != header.ljust(stride, b"\0") * count:
        return None
    raw = content.reshape(count, stride)[:, len(header) :]
    values = raw.astype(np.int64) if kind == _INT64_LIST else raw.view("<f4").astype(np.float32)
    return (values[:, 0] if values.shape[1] == 1 else values), np.arange(0, size + 1, stride)


def _single_integers(buffer: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Steps of one integer each, of any size."""
    if not size or buffer[0] != _FIELD_1 or buffer[2] != _INT64_LIST:
        return None
    # No three bytes inside such a step repeat the pattern of its tags.
    is_tag = buffer == _FIELD_1
    is_start = is_tag[: size + 1] & is_tag[4 : size + 5] & (buffer[2 : size + 3] == _INT64_LIST)
    is_start[size] = True
    starts = np.flatnonzero(is_start)
    widths = np.diff(starts) - _HEADER_BYTES
    if starts[0] or widths.min() < 1 or widths.max() > _MAX_VARINT_BYTES:
        return None
    words = np.ndarray(size, "<i8", buffer, 0, 1)[starts[:-1]]
    headers = int.from_bytes(_header(_INT64_LIST, 0), "little") + widths * 0x0100_0100_0100
    if (words & 0xFFFF_FFFF_FFFF != headers).any():
        return None

    values = (words >> 48) & 0x7F
    continues = (words & (0x80 << 48)) != 0
    if (continues != (widths > 1)).any():
        return None
    longer = np.flatnonzero(continues)
    for place in range(1, int(widths.max())):
        groups = buffer[starts[longer] + (_HEADER_BYTES + place)]
        continues = widths[longer] > place + 1
        if (continues != (groups >= 0x80)).any():
            return None
        values[longer] |= (groups & 0x7F).astype(np.int64) << 7 * place
        longer = longer[continues]
    return values, starts


def _any_steps(features: Sequence[records_pb2.Feature], where: Where) -> np.ndarray | None:
    present = np.zeros(len(features), bool)
    rows: list[list[Any]] = []
    first = None
    for step, feature in enumerate(features):
        for field, content in feature.ListFields():
            if not (row := content.value[:]):
                continue
            first = first or (field.name, len(row))
            # Text has no fixed width to keep: most callers skip it.
            if field.name != first[0] or (len(row) != first[1] and field.name != "bytes_list"):
                raise ValueError(
                    f"{where(step)} is {field.name} of length {len(row)}, after {first[0]} of "
                    f"length {first[1]}. A feature must keep its type and length; "
                    "leave this one out with `exclude` (--exclude)."
                )
            present[step] = True
            rows.append(row)
    if first is None:
        return None
    if first[0] == "bytes_list":
        width = max(map(len, rows))
        rows = [
            [word.decode(errors="backslashreplace") for word in row] + [""] * (width - len(row))
            for row in rows
        ]
    values = np.array(rows, _DTYPES[first[0]])
    return scatter(values[:, 0] if values.shape[1] == 1 else values, present)
