"""Protocol buffer classes that are wire-compatible with `Example` and `SequenceExample`.

They need no TensorFlow, and they leave nested messages as bytes, so that a whole feature
can be decoded in NumPy with no Python object for each step.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Fields are numbered from 1, in this order. "*" marks a repeated one.
_SCHEMA = {
    "BytesList": {"value": "*bytes"},
    "FloatList": {"value": "*float"},
    "Int64List": {"value": "*int64"},
    "Feature": {"bytes_list": "BytesList", "float_list": "FloatList", "int64_list": "Int64List"},
    "FeatureList": {"feature": "*bytes"},
    "Entry": {"key": "string", "value": "bytes"},
    "Map": {"entry": "*Entry"},
    "Record": {"features": "Map", "feature_lists": "Map"},
    # Repeats of a singular message field merge, which gathers all keys and all values.
    "Entries": {"keys": "*string", "values": "*bytes"},
    "MergedMap": {"entries": "Entries"},
    "MergedRecord": {"features": "MergedMap", "feature_lists": "MergedMap"},
}


def _build() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="records.proto", syntax="proto3")
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for number, (field_name, kind) in enumerate(fields.items(), 1):
            field = message.field.add(name=field_name, number=number)
            field.label = field.LABEL_REPEATED if kind.startswith("*") else field.LABEL_OPTIONAL
            kind = kind.removeprefix("*")
            if kind in _SCHEMA:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())


_CLASSES = _build()
Feature = _CLASSES["Feature"]
FeatureList = _CLASSES["FeatureList"]
Record = _CLASSES["Record"]
_MergedRecord = _CLASSES["MergedRecord"]


def split(record: bytes) -> tuple[dict[str, bytes], dict[str, bytes] | None]:
    """A record's `Feature`s by name, and its `FeatureList`s if it is a `SequenceExample`."""
    merged = _MergedRecord.FromString(record)
    lists = _named(merged, record, "feature_lists") if merged.HasField("feature_lists") else None
    return _named(merged, record, "features"), lists


def _named(merged: Any, record: bytes, field: str) -> dict[str, bytes]:
    entries = getattr(merged, field).entries
    keys, values = entries.keys[:], entries.values[:]
    if len(keys) == len(values):
        return dict(zip(keys, values, strict=True))
    # Some writers leave an empty value out, and then keys and values do not line up.
    return {entry.key: entry.value for entry in getattr(Record.FromString(record), field).entry}
