"""Reads TFRecord files of `Example` or `SequenceExample` into blocks."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from google.protobuf.message import DecodeError

from tfops.data import blocks, feature_lists, paths, records_pb2, tfrecord
from tfops.data.options import Selection

_Named = dict[bytes, bytes]
# `Feature`s by name, and `FeatureList`s by name if the record is a `SequenceExample`.
_Parts = tuple[_Named, _Named | None]
_MAX_BLOCK_RECORDS = 8192


def read(path: paths.File, selection: Selection) -> Iterator[blocks.Block]:
    """One row for each `Example`, and for each step of a `SequenceExample`."""
    first, size, number = 1, 0, 0
    group: list[_Parts] = []
    try:
        for number, record in enumerate(tfrecord.records(path), 1):
            group.append(_split(record))
            size += len(record)
            if size >= blocks.block_bytes(len(group[0][0])) or len(group) == _MAX_BLOCK_RECORDS:
                yield _block(group, _Place(path, first), selection)
                first, size, group = number + 1, 0, []
        if group:
            yield _block(group, _Place(path, first), selection)
    except (DecodeError, UnicodeDecodeError) as error:
        raise ValueError(
            f"{path} holds a record that is neither an Example nor a SequenceExample, "
            f"among records {first} to {number}."
        ) from error


def _split(serialized: bytes) -> _Parts:
    """A record's features, each still serialized."""
    merged = records_pb2.MergedRecord.FromString(serialized)
    strict = records_pb2.StrictRecord.FromString(serialized)

    def named(field: str) -> _Named:
        entries, checked = getattr(merged, field).entries, getattr(strict, field)
        keys, values = entries.keys[:], entries.values[:]
        # Writers give each entry one key and one value, and then the two lists line up. Going
        # through the entries one by one makes reading Examples take 1.6 times as long.
        if len(keys) == len(values) == len(checked.entry) and checked.IsInitialized():
            return dict(zip(keys, values, strict=True))
        one_by_one = getattr(records_pb2.Record.FromString(serialized), field).entry
        return {entry.key: b"".join(entry.value) for entry in one_by_one}

    return named("features"), named("feature_lists") if merged.HasField("feature_lists") else None


class _Place:
    """Names the records of one block in errors."""

    def __init__(self, path: paths.File, first_record: int) -> None:
        self.path, self._first = path, first_record

    def record(self, index: int) -> str:
        return f"record {self._first + index} of {self.path}"

    def steps(self, name: str, lists: Sequence[bytes] | None) -> Callable[[int], str]:
        def where(step: int) -> str:
            if lists is not None:
                counts = [len(records_pb2.FeatureList.FromString(each).feature) for each in lists]
                step = int(np.searchsorted(np.cumsum(counts), step, "right"))
            return f"Feature {name!r} in {self.record(step)}"

        return where


def _block(records: Sequence[_Parts], place: _Place, selection: Selection) -> blocks.Block:
    features, lists = zip(*records, strict=True)
    source = str(place.path)
    per_record = _names(features)
    if all(each is None for each in lists):
        chosen = selection.choose(per_record, source)
        columns = {
            name: _usable(_per_record(features, per_record[i], place), name, selection)
            for i, name in chosen.items()
        }
        return blocks.Block(source, columns, len(records), sparse=True, where=place.record)

    episodes = [each or {} for each in lists]
    per_step = _names(episodes)
    keys = per_step + sorted(set(per_record) - set(per_step))
    chosen = selection.choose(keys, source)
    step_keys = [keys[i] for i in chosen if i < len(per_step)]
    decoded, lengths = _per_step(episodes, step_keys, place)
    for key in (keys[i] for i in chosen if i >= len(per_step)):
        context = _per_record(features, key, place)
        decoded[key] = None if context is None else context.repeat(lengths, axis=0)
    columns = {name: _usable(decoded[keys[i]], name, selection) for i, name in chosen.items()}
    return blocks.Block(
        source,
        columns,
        int(lengths.sum()),
        lengths[lengths > 0].tolist(),
        where=lambda step: place.record(int(np.searchsorted(np.cumsum(lengths), step, "right"))),
    )


def _names(records: Sequence[_Named]) -> list[str]:
    return sorted(key.decode() for key in set(itertools.chain.from_iterable(records)))


def _values(records: Sequence[_Named], name: str) -> list[bytes]:
    key = name.encode()
    return [record.get(key, b"") for record in records]


def _per_record(records: Sequence[_Named], key: str, place: _Place) -> np.ndarray | None:
    as_list = records_pb2.FeatureList(feature=_values(records, key))
    return feature_lists.decode([as_list.SerializeToString()], place.steps(key, None))[0]


def _per_step(
    episodes: Sequence[_Named], keys: Sequence[str], place: _Place
) -> tuple[dict[str, np.ndarray | None], np.ndarray]:
    """The features' values, and the steps of each episode, on which they must agree."""
    decoded, lengths = {}, None
    for key in keys:
        lists = _values(episodes, key)
        decoded[key], steps = feature_lists.decode(lists, place.steps(key, lists))
        if lengths is None:
            lengths = steps
        elif (steps != lengths).any():
            index = int(np.argmax(steps != lengths))
            raise ValueError(
                f"Features must have one value for each step. In {place.record(index)}, "
                f"{keys[0]!r} has {lengths[index]} steps and {key!r} has {steps[index]}. "
                "Leave one out with `exclude` (--exclude)."
            )
    if lengths is None:
        first_lists = (next(iter(episode.values()), b"") for episode in episodes)
        lengths = np.array(
            [len(records_pb2.FeatureList.FromString(f).feature) for f in first_lists]
        )
    return decoded, lengths


def _usable(values: np.ndarray | None, name: str, selection: Selection) -> blocks.Column:
    is_text = values is not None and values.dtype == object
    if is_text and not (selection.all_kinds or selection.is_named(name)):
        return blocks.Unusable("text")
    return values
