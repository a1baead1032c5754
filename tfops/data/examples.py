"""Reads TFRecord files of `Example` or `SequenceExample` into blocks."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from google.protobuf.message import DecodeError

from tfops.data import blocks, feature_lists, paths, records_pb2, tfrecord
from tfops.data.options import Selection
from tfops.schema.errors import Where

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
                yield _block(group, str(path), first, selection)
                first, size, group = number + 1, 0, []
        if group:
            yield _block(group, str(path), first, selection)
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
        entries = getattr(merged, field).entries
        checked = getattr(strict, field)
        keys, values = entries.keys[:], entries.values[:]
        # Writers give each entry one key and one value, and then the two lists line up. Going
        # through the entries one by one makes reading Examples take 1.6 times as long.
        if len(keys) == len(values) == len(checked.entry) and checked.IsInitialized():
            return dict(zip(keys, values, strict=True))
        one_by_one = getattr(records_pb2.Record.FromString(serialized), field).entry
        return {entry.key: b"".join(entry.value) for entry in one_by_one}

    return named("features"), named("feature_lists") if merged.HasField("feature_lists") else None


def _block(records: list[_Parts], source: str, first: int, selection: Selection) -> blocks.Block:
    """The block of some records, of which the first has the number `first`."""

    def where(index: int) -> str:
        return f"record {first + index} of {source}"

    features, lists = zip(*records, strict=True)
    episodes = [each or {} for each in lists]
    per_step = _names(episodes)
    keys = per_step + sorted(set(_names(features)) - set(per_step))
    chosen = selection.choose(keys, source)
    decoded, lengths = _per_step(episodes, [keys[i] for i in chosen if i < len(per_step)], where)
    is_trace = any(each is not None for each in lists)
    columns: dict[str, blocks.Column] = {}
    for position, name in chosen.items():
        if position < len(per_step):
            values = decoded[keys[position]]
        else:
            values = _per_record(features, keys[position], where)
            if is_trace and values is not None:
                values = values.repeat(lengths, axis=0)
        takes_text = selection.options.kinds is not None or name in selection.named
        is_text = values is not None and values.dtype == object
        columns[name] = blocks.Unusable("text") if is_text and not takes_text else values
    if not is_trace:
        return blocks.Block(source, where, columns, len(records), sparse=True)
    steps = lengths[lengths > 0].tolist()
    return blocks.Block(source, lambda at: where(_owner(at, lengths)), columns, sum(steps), steps)


def _owner(step: int, lengths: Sequence[int] | np.ndarray) -> int:
    """The episode that a step is in."""
    return int(np.searchsorted(np.cumsum(lengths), step, "right"))


def _names(records: Sequence[_Named]) -> list[str]:
    return sorted(key.decode() for key in set(itertools.chain.from_iterable(records)))


def _values(records: Sequence[_Named], name: str) -> list[bytes]:
    key = name.encode()
    return [record.get(key, b"") for record in records]


def _count_steps(lists: Sequence[bytes]) -> np.ndarray:
    return np.array([len(records_pb2.FeatureList.FromString(f).feature) if f else 0 for f in lists])


def _per_record(records: Sequence[_Named], key: str, where: Where) -> np.ndarray | None:
    as_list = records_pb2.FeatureList(feature=_values(records, key)).SerializeToString()
    return feature_lists.decode([as_list], lambda index: f"Feature {key!r} in {where(index)}")[0]


def _per_step(
    episodes: Sequence[_Named], keys: Sequence[str], where: Where
) -> tuple[dict[str, np.ndarray | None], np.ndarray]:
    """The features' values, and the steps of each episode, on which they must agree."""

    def decode(key: str) -> tuple[np.ndarray | None, np.ndarray]:
        lists = _values(episodes, key)
        return feature_lists.decode(
            lists, lambda step: f"Feature {key!r} in {where(_owner(step, _count_steps(lists)))}"
        )

    if not keys:
        return {}, _count_steps([next(iter(episode.values()), b"") for episode in episodes])
    decoded = {key: decode(key) for key in keys}
    lengths = decoded[keys[0]][1]
    for key, (_, steps) in decoded.items():
        if (steps != lengths).any():
            index = int(np.argmax(steps != lengths))
            raise ValueError(
                f"Features must have one value for each step. In {where(index)}, "
                f"{keys[0]!r} has {lengths[index]} steps and {key!r} has {steps[index]}. "
                "Leave one out with `exclude` (--exclude)."
            )
    return {key: values for key, (values, _) in decoded.items()}, lengths
