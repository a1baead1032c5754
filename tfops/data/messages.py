"""Protocol buffer classes that are wire-compatible with `Example` and `SequenceExample`.

They need no TensorFlow, and they leave nested messages as bytes, so that a whole feature
can be decoded in NumPy with no Python object for each step.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Fields are numbered from 1, in this order. "*" marks a repeated one, and "!" a required one.
_SCHEMA = {
    "BytesList": {"value": "*bytes"},
    "FloatList": {"value": "*float"},
    "Int64List": {"value": "*int64"},
    "Feature": {"bytes_list": "BytesList", "float_list": "FloatList", "int64_list": "Int64List"},
    "FeatureList": {"feature": "*bytes"},
    # A value may come in parts, which protobuf merges as if they were joined.
    "Entry": {"key": "string", "value": "*bytes"},
    "Map": {"entry": "*Entry"},
    "Record": {"features": "Map", "feature_lists": "Map"},
    # Repeats of a singular message field merge, which gathers all keys and all values.
    "Entries": {"keys": "*string", "values": "*bytes"},
    "MergedMap": {"entries": "Entries"},
    "MergedRecord": {"features": "MergedMap", "feature_lists": "MergedMap"},
}
_STRICT_SCHEMA = {
    "Entry": {"key": "!bytes", "value": "!bytes"},
    "Map": {"entry": "*Entry"},
    "Record": {"features": "Map", "feature_lists": "Map"},
}


def _build(schema: dict[str, dict[str, str]], syntax: str) -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="records.proto", syntax=syntax)
    for name, fields in schema.items():
        oneofs = [{"name": "kind"}] * (name == "Feature")
        message = file.message_type.add(name=name, oneof_decl=oneofs)
        for number, (field_name, kind) in enumerate(fields.items(), 1):
            label = {"*": "LABEL_REPEATED", "!": "LABEL_REQUIRED"}.get(kind[0], "LABEL_OPTIONAL")
            field = message.field.add(name=field_name, number=number, label=label)
            if oneofs:
                field.oneof_index = 0
            if (kind := kind.lstrip("*!")) in schema:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())


_CLASSES = _build(_SCHEMA, "proto3")
Feature = _CLASSES["Feature"]
FeatureList = _CLASSES["FeatureList"]
Record = _CLASSES["Record"]
_MergedRecord = _CLASSES["MergedRecord"]
_StrictRecord = _build(_STRICT_SCHEMA, "proto2")["Record"]

# `Feature`s by name, and `FeatureList`s by name if the record is a `SequenceExample`.
Parts = tuple[dict[str, bytes], dict[str, bytes] | None]


def split(record: bytes) -> Parts:
    """A record's features, each still serialized."""
    merged, strict = _MergedRecord.FromString(record), _StrictRecord.FromString(record)

    def named(field: str) -> dict[str, bytes]:
        entries, stored = getattr(merged, field).entries, getattr(strict, field)
        keys, values = entries.keys[:], entries.values[:]
        # Writers give each entry one key and one value, and then the two lists line up.
        if len(keys) == len(values) == len(stored.entry) and stored.IsInitialized():
            return dict(zip(keys, values, strict=True))
        return {e.key: b"".join(e.value) for e in getattr(Record.FromString(record), field).entry}

    return named("features"), named("feature_lists") if merged.HasField("feature_lists") else None
