"""The manifest: the names and statistics that `.buckets` files have no room for."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tfops.formats import versions
from tfops.vocab import limits
from tfops.vocab.feature import Crowd, Feature, Landmark, statistics

FILE_NAME = "tfops_vocabulary.json"
VERSION = 1
_FORMAT = "tfops-vocabulary"
# JSON has no infinity.
_INFINITIES = {"inf": math.inf, "-inf": -math.inf}


@dataclasses.dataclass(frozen=True)
class Record:
    """What the manifest says about one `.buckets` file."""

    name: str
    num_edges: int
    checksum: str
    statistics: Mapping[str, Any]


def checksum(edges: np.ndarray) -> str:
    """Of the numbers and not of the file, whose line ends a checkout may change."""
    return hashlib.sha256(edges.astype(edges.dtype.newbyteorder("<")).tobytes()).hexdigest()[:16]


def to_text(features: Mapping[str, Feature], files: Mapping[str, str]) -> str:
    """JSON with one feature a line, so that it reads well in a diff."""
    lines = []
    for name, feature in features.items():
        record = {
            "name": name,
            "file": files[name],
            "num_edges": feature.edges.size,
            "checksum": checksum(feature.edges),
            **{key: _plain(value) for key, value in statistics(feature).items()},
        }
        lines.append(json.dumps(record, allow_nan=False))
    body = ",\n".join(lines)
    text = f'{{"format": "{_FORMAT}", "version": {VERSION}, "features": [\n{body}\n]}}\n'
    limits.check(len(text), limits.MAX_MANIFEST_BYTES, "bytes a manifest", "the vocabulary")
    return text


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def read(path: Path) -> dict[str, Record]:
    """The records by file name. The names are only looked up, and never opened."""
    limits.check(path.stat().st_size, limits.MAX_MANIFEST_BYTES, "bytes a manifest", str(path))
    try:
        document = json.loads(path.read_bytes())
        _field(document, "format", _expect(lambda value: value == _FORMAT))
        versions.check(_field(document, "version", _positive), VERSION, path)
        return _records(document)
    except versions.NewerFormatError:
        raise
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{path} is damaged: {error}. Fit again, or delete it to load the edges alone."
        ) from None


def _records(document: Any) -> dict[str, Record]:
    entries = _field(document, "features", _list)
    limits.check(len(entries), limits.MAX_FEATURES, "features", "it")
    records = {}
    for entry in entries:
        name, file = _field(entry, "name", _text), _field(entry, "file", _text)
        limits.check_name(name)
        if file in records:
            raise ValueError(f"{file!r} is listed twice")
        known = {
            key: _field(entry, key, parse)
            for key, parse in _STATISTICS.items()
            if entry.get(key) is not None
        }
        num_edges = _field(entry, "num_edges", _positive)
        records[file] = Record(name, num_edges, _field(entry, "checksum", _text), known)
    return records


def _field(holder: Any, key: str, parse: Callable[[Any], Any]) -> Any:
    if not isinstance(holder, dict) or key not in holder:
        raise ValueError(f"`{key}` is absent")
    try:
        return parse(holder[key])
    except (TypeError, ValueError):
        raise ValueError(f"`{key}` cannot be {holder[key]!r:.40}") from None


def _expect(holds: Callable[[Any], bool]) -> Callable[[Any], Any]:
    def parse(value: Any) -> Any:
        if not holds(value):
            raise ValueError
        return value

    return parse


_text = _expect(lambda value: isinstance(value, str))
_list = _expect(lambda value: isinstance(value, list))
_count = _expect(lambda value: type(value) is int and 0 <= value < 2**63)
_positive = _expect(lambda value: _count(value) > 0)
_finite = _expect(
    lambda value: (
        (type(value) is int and -(2**63) <= value < 2**63)
        or (type(value) is float and math.isfinite(value))
    )
)


def _number(value: Any) -> float:
    return _INFINITIES[value] if value in _INFINITIES else _finite(value)


def _landmarks(rows: Any) -> tuple[Landmark, ...]:
    marks = tuple(Landmark(_number(v), _count(b), _positive(t)) for v, b, t in _list(rows))
    ranks = [rank for mark in marks for rank in mark[1:]]
    if not marks or list(marks) != sorted(marks) or ranks != sorted(ranks):
        raise ValueError
    return marks


_STATISTICS: dict[str, Callable[[Any], Any]] = {
    "count": _count,
    "missing": _count,
    "min": _number,
    "max": _number,
    "mean": _number,
    "std": _number,
    "exact": _expect(lambda value: isinstance(value, bool)),
    "landmarks": _landmarks,
    "crowd": lambda row: Crowd(*map(_finite, _list(row))),
}
