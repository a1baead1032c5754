"""The manifest: the names, statistics, words and dates that `.buckets` files have no room for."""

import hashlib
import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tfops.formats import versions
from tfops.schema import WORD, Rule
from tfops.vocab import limits
from tfops.vocab.dates import Dates
from tfops.vocab.feature import Crowd, Feature, Landmark, statistics
from tfops.vocab.rules import Entry
from tfops.vocab.words import Words, fields

# A part of the document, before it has been checked.
Json: TypeAlias = Any

FILE_NAME = "tfops_vocabulary.json"
VERSION = 3
_FORMAT = "tfops-vocabulary"
# The sections of the document. Version 2 also added two statistics.
_SINCE_VERSION = {"features": 1, "words": 2, "dates": 2, "rules": 3}
# JSON has no infinity.
_INFINITIES = {"inf": math.inf, "-inf": -math.inf}


class Record(NamedTuple):
    """What the manifest says about one `.buckets` file."""

    name: str
    num_edges: int
    checksum: str
    statistics: Mapping[str, Json]


_Contents = tuple[dict[str, Record], dict[str, Entry], dict[str, Rule]]


def checksum(edges: np.ndarray) -> str:
    """Of the numbers and not of the file, whose line ends a checkout may change."""
    return hashlib.sha256(edges.astype(edges.dtype.newbyteorder("<")).tobytes()).hexdigest()[:16]


def to_text(entries: Mapping[str, Entry], files: dict[str, str], rules: Mapping[str, Rule]) -> str:
    """JSON with one column a line, so that it reads well in a diff."""
    sections: dict[str, list[Json]] = {key: [] for key in _SINCE_VERSION}
    for name, entry in entries.items():
        if isinstance(entry, Words):
            sections["words"].append({"name": name, **fields(entry)})
        elif isinstance(entry, Dates):
            stored = {"name": name, "resolution": entry.resolution, "day_first": entry.day_first}
            edges = entry.seconds.edges.tolist()
            sections["dates"].append({**stored, **_statistics(entry.seconds), "edges": edges})
        else:
            stored = {"name": name, "file": files[name], "num_edges": entry.edges.size}
            stored["checksum"] = checksum(entry.edges)
            sections["features"].append(stored | _statistics(entry))
    for name, rule in sorted(rules.items()):
        stored = {"name": name, **rule.to_json()}
        entry = entries[name]
        if isinstance(entry, Words) and rule.kind == WORD and rule.words == entry.values:
            del stored["words"]  # They are listed once, with their counts.
        sections["rules"].append(stored)
    text = f'{{"format": "{_FORMAT}", "version": {VERSION}'
    for key, section in sections.items():
        lines = ",".join("\n" + json.dumps(stored, allow_nan=False) for stored in section)
        text += f', "{key}": [{lines}\n]'
    limits.check(len(text) + 2, limits.MAX_MANIFEST_BYTES, "bytes a manifest", "the vocabulary")
    return text + "}\n"


def _statistics(feature: Feature) -> dict[str, Json]:
    return {key: _plain(value) for key, value in statistics(feature).items()}


def _plain(value: Json) -> Json:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def read(path: Path) -> _Contents:
    """The records by file name, the words and dates, and the rules. No named file is opened."""
    limits.check(path.stat().st_size, limits.MAX_MANIFEST_BYTES, "bytes a manifest", str(path))
    try:
        document = json.loads(path.read_bytes())
        _field(document, "format", _expect(lambda value: value == _FORMAT))
        versions.check(_field(document, "version", _positive), VERSION, path)
        return _contents(*(_section(document, key) for key in _SINCE_VERSION))
    except versions.NewerFormatError:
        raise
    except (ValueError, RecursionError) as error:
        fault = f"{path} is damaged: {str(error).rstrip('.')}."
        raise ValueError(f"{fault} Fit again, or delete it to load the edges alone.") from None


def _section(document: Json, key: str) -> dict[str, Json]:
    """A section's entries by name."""
    entries = _field(document, key, _list) if document["version"] >= _SINCE_VERSION[key] else []
    found = {_field(entry, "name", _text): entry for entry in entries}
    if len(found) < len(entries):
        raise ValueError(f"a name is listed twice in `{key}`")
    return found


def _contents(features: Json, words: Json, dates: Json, rules: Json) -> _Contents:
    limits.check_columns({"numbers": features, "words": words, "dates": dates})
    records = {}
    others: dict[str, Entry] = {}
    for name, entry in features.items():
        if (file := _field(entry, "file", _text)) in records:
            raise ValueError(f"{file!r} is listed twice")
        num_edges = _field(entry, "num_edges", _positive)
        records[file] = Record(name, num_edges, _field(entry, "checksum", _text), _known(entry))
    for name, entry in words.items():
        others[name] = Words(**{key: _field(entry, key, parse) for key, parse in _WORDS.items()})
    for name, entry in dates.items():
        edges = _field(entry, "edges", lambda row: [*map(_finite, _list(row))])
        day_first = _field(entry, "day_first", _expect(lambda x: isinstance(x, bool | None)))
        resolution = _field(entry, "resolution", _count)
        others[name] = Dates(Feature(edges, **_known(entry)), resolution, day_first)
    for name, entry in rules.items():
        del entry["name"]
        if entry.get("kind") == WORD and name in words:
            entry.setdefault("words", words[name]["values"])
    return records, others, {name: Rule.from_json(entry) for name, entry in rules.items()}


def _known(entry: Json) -> dict[str, Json]:
    known = [key for key in _STATISTICS if entry.get(key) is not None]
    return {key: _field(entry, key, _STATISTICS[key]) for key in known}


def _field(holder: Json, key: str, parse: Callable[[Json], Json]) -> Json:
    if not isinstance(holder, dict) or key not in holder:
        raise ValueError(f"`{key}` is absent")
    try:
        return parse(holder[key])
    except (TypeError, ValueError):
        raise ValueError(f"`{key}` cannot be {holder[key]!r:.40}") from None


def _expect(holds: Callable[[Json], bool]) -> Callable[[Json], Json]:
    def parse(value: Json) -> Json:
        if not holds(value):
            raise ValueError
        return value

    return parse


_text = _expect(lambda value: isinstance(value, str))
_list = _expect(lambda value: isinstance(value, list))
_flag = _expect(lambda value: isinstance(value, bool))
_int64 = _expect(lambda value: type(value) is int and -(2**63) <= value < 2**63)
_count = _expect(lambda value: _int64(value) >= 0)
_positive = _expect(lambda value: _count(value) > 0)


def _finite(value: Json) -> float:
    return value if type(value) is float and math.isfinite(value) else _int64(value)


def _number(value: Json) -> float:
    return _INFINITIES[value] if value in _INFINITIES else _finite(value)


def _landmarks(rows: Json) -> tuple[Landmark, ...]:
    marks = tuple(Landmark(_number(v), _count(b), _positive(t)) for v, b, t in _list(rows))
    ranks = [rank for mark in marks for rank in mark[1:]]
    if not marks or list(marks) != sorted(marks) or ranks != sorted(ranks):
        raise ValueError
    return marks


_STATISTICS: dict[str, Callable[[Json], Json]] = {
    "count": _count,
    "missing": _count,
    "min": _number,
    "max": _number,
    "mean": _number,
    "std": _number,
    "exact": _flag,
    "landmarks": _landmarks,
    "crowd": lambda row: Crowd(*map(_finite, _list(row))),
    "integer": _flag,
    "distinct": _count,
}
_WORDS: dict[str, Callable[[Json], Json]] = {
    "values": _list,
    "counts": lambda row: [*map(_count, _list(row))],
    "count": _count,
    "missing": _count,
    "distinct": _count,
    "exact": _flag,
    "mean_length": _finite,
    "error": _count,
}
