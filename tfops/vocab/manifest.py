"""The manifest: the names, statistics, words and dates that `.buckets` files have no room for.

Version 1 had "features" alone. Version 2 adds "words" and "dates", and two statistics. Version 3
adds "rules", by which the columns were read.
"""

import dataclasses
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
from tfops.vocab.words import Words, fields

# A part of the document, before it has been checked.
Json: TypeAlias = Any

FILE_NAME = "tfops_vocabulary.json"
VERSION = 3
_FORMAT = "tfops-vocabulary"
# JSON has no infinity.
_INFINITIES = {"inf": math.inf, "-inf": -math.inf}


@dataclasses.dataclass(frozen=True)
class Record:
    """What the manifest says about one `.buckets` file."""

    name: str
    num_edges: int
    checksum: str
    statistics: Mapping[str, Json]


class Manifest(NamedTuple):
    """The records by file name, and the other columns by their own."""

    records: dict[str, Record]
    words: dict[str, Words]
    dates: dict[str, Dates]
    rules: dict[str, Rule]


def checksum(edges: np.ndarray) -> str:
    """Of the numbers and not of the file, whose line ends a checkout may change."""
    return hashlib.sha256(edges.astype(edges.dtype.newbyteorder("<")).tobytes()).hexdigest()[:16]


def to_text(
    features: Mapping[str, Feature],
    files: Mapping[str, str],
    words: Mapping[str, Words],
    dates: Mapping[str, Dates],
    rules: Mapping[str, Rule],
) -> str:
    """JSON with one column a line, so that it reads well in a diff."""
    sections = {
        "features": [
            {
                "name": name,
                "file": files[name],
                "num_edges": feature.edges.size,
                "checksum": checksum(feature.edges),
                **_statistics(feature),
            }
            for name, feature in features.items()
        ],
        "words": [{"name": name, **fields(each)} for name, each in words.items()],
        "dates": [
            {
                "name": name,
                "resolution": each.resolution,
                "day_first": each.day_first,
                **_statistics(each.seconds),
                "edges": each.seconds.edges.tolist(),
            }
            for name, each in dates.items()
        ],
        "rules": [_rule_as_json(name, rules[name], words.get(name)) for name in sorted(rules)],
    }
    text = f'{{"format": "{_FORMAT}", "version": {VERSION}'
    for key, entries in sections.items():
        lines = ",".join("\n" + json.dumps(entry, allow_nan=False) for entry in entries)
        text += f', "{key}": [{lines}\n]'
    limits.check(len(text) + 2, limits.MAX_MANIFEST_BYTES, "bytes a manifest", "the vocabulary")
    return text + "}\n"


def _rule_as_json(name: str, rule: Rule, words: Words | None) -> dict[str, Json]:
    entry = {"name": name, **rule.to_json()}
    if words and rule.kind == WORD and rule.words == words.values:
        del entry["words"]  # They are listed once, with their counts.
    return entry


def _rule(entry: dict[str, Json], words: Mapping[str, Words]) -> Rule:
    stored = {key: value for key, value in entry.items() if key != "name"}
    if stored.get("kind") == WORD and entry["name"] in words:
        stored.setdefault("words", words[entry["name"]].values)
    return Rule.from_json(stored)


def _upgraded(document: dict[str, Json]) -> dict[str, Json]:
    """An earlier version lacks some sections, and is otherwise the same."""
    added = {"words": 2, "dates": 2, "rules": 3}
    return document | {key: [] for key, version in added.items() if document["version"] < version}


def _statistics(feature: Feature) -> dict[str, Json]:
    return {key: _plain(value) for key, value in statistics(feature).items()}


def _plain(value: Json) -> Json:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def read(path: Path) -> Manifest:
    """What a manifest says. The file names in it are only looked up, and never opened."""
    limits.check(path.stat().st_size, limits.MAX_MANIFEST_BYTES, "bytes a manifest", str(path))
    try:
        document = json.loads(path.read_bytes())
        _field(document, "format", _expect(lambda value: value == _FORMAT))
        versions.check(_field(document, "version", _positive), VERSION, path)
        document = _upgraded(document)
        words, dates = _named(document, "words", _words), _named(document, "dates", _dates)
        rules = _named(document, "rules", lambda entry: _rule(entry, words))
        found = Manifest(_records(document), words, dates, rules)
        names = [record.name for record in found.records.values()]
        limits.check_columns({"numbers": names, "words": found.words, "dates": found.dates})
        return found
    except versions.NewerFormatError:
        raise
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{path} is damaged: {str(error).rstrip('.')}. "
            "Fit again, or delete it to load the edges alone."
        ) from None


def _records(document: Json) -> dict[str, Record]:
    entries = _field(document, "features", _list)
    limits.check(len(entries), limits.MAX_FEATURES, "features", "it")
    records = {}
    for entry in entries:
        name, file = _field(entry, "name", _text), _field(entry, "file", _text)
        limits.check_name(name)
        if file in records:
            raise ValueError(f"{file!r} is listed twice")
        num_edges = _field(entry, "num_edges", _positive)
        records[file] = Record(name, num_edges, _field(entry, "checksum", _text), _known(entry))
    return records


def _known(entry: dict[str, Json]) -> dict[str, Json]:
    return {
        key: _field(entry, key, parse)
        for key, parse in _STATISTICS.items()
        if entry.get(key) is not None
    }


def _named(document: Json, key: str, parse: Callable[[Json], Json]) -> dict[str, Json]:
    entries = _field(document, key, _list)
    found = {_field(entry, "name", _text): parse(entry) for entry in entries}
    if len(found) < len(entries):
        raise ValueError(f"a name is listed twice in `{key}`")
    return found


def _words(entry: Json) -> Words:
    return Words(**{key: _field(entry, key, parse) for key, parse in _WORDS.items()})


def _dates(entry: Json) -> Dates:
    return Dates(
        Feature(_field(entry, "edges", lambda row: [*map(_finite, _list(row))]), **_known(entry)),
        _field(entry, "resolution", _count),
        _field(entry, "day_first", lambda value: None if value is None else _flag(value)),
    )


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
_count = _expect(lambda value: type(value) is int and 0 <= value < 2**63)
_positive = _expect(lambda value: _count(value) > 0)
_finite = _expect(
    lambda value: (
        (type(value) is int and -(2**63) <= value < 2**63)
        or (type(value) is float and math.isfinite(value))
    )
)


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
