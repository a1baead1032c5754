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
    # A value may come in parts, which protobuf merges as if they were joined.
    "Entry": {"key": "string", "value": "*bytes"},
    "Map": {"entry": "*Entry"},
    "Record": {"features": "Map", "feature_lists": "Map"},
}


def _build() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="records.proto", syntax="proto3")
    for name, fields in _SCHEMA.items():
        oneofs = [{"name": "kind"}] * (name == "Feature")
        message = file.message_type.add(name=name, oneof_decl=oneofs)
        for number, (field_name, kind) in enumerate(fields.items(), 1):
            field = message.field.add(name=field_name, number=number)
            field.label = field.LABEL_REPEATED if kind.startswith("*") else field.LABEL_OPTIONAL
            if name == "Feature":
                field.oneof_index = 0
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


def split(record: bytes) -> tuple[dict[str, bytes], dict[str, bytes] | None]:
    """A record's `Feature`s by name, and its `FeatureList`s if it is a `SequenceExample`."""
    parsed = Record.FromString(record)
    lists = _named(parsed.feature_lists) if parsed.HasField("feature_lists") else None
    return _named(parsed.features), lists


def _named(parsed: Any) -> dict[str, bytes]:
    return {entry.key: b"".join(entry.value[:]) for entry in parsed.entry}
