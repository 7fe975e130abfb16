"""The part of Core ML's protobuf schema that an ML program uses. A map is read as the list of its entries."""

from __future__ import annotations

import functools
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {name: _Field.Type.Value(f"TYPE_{name.upper()}") for name in ("bool", "bytes", "double", "float", "string")}
_SCALARS["int"] = _Field.TYPE_INT64

# For each message, the number and the type of each field. A type in a list is repeated.
_MESSAGES: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "Model": {
        "description": (2, "Description"),
        "pipeline_classifier": (200, "Unread"),
        "pipeline_regressor": (201, "Unread"),
        "pipeline": (202, "Unread"),
        "network_regressor": (303, "Unread"),
        "network_classifier": (403, "Unread"),
        "network": (500, "Unread"),
        "program": (502, "Program"),
    },
    "Unread": {},
    "Description": {
        "inputs": (1, ["Feature"]),
        "functions": (20, ["FunctionDescription"]),
        "default_function": (21, "string"),
    },
    "FunctionDescription": {"name": (1, "string"), "inputs": (2, ["Feature"])},
    "Feature": {"name": (1, "string"), "type": (3, "FeatureType")},
    "FeatureType": {"image": (4, "Image"), "array": (5, "Array")},
    "Array": {"shape": (1, ["int"]), "choices": (21, "Shapes"), "ranges": (31, "Ranges")},
    "Shapes": {"shapes": (1, ["Shape"])},
    "Shape": {"sizes": (1, ["int"])},
    "Ranges": {"ranges": (1, ["Range"])},
    "Range": {"low": (1, "int"), "high": (2, "int")},
    "Image": {"width": (1, "int"), "height": (2, "int"), "choices": (21, "ImageSizes"), "ranges": (31, "ImageRanges")},
    "ImageSizes": {"sizes": (1, ["ImageSize"])},
    "ImageSize": {"width": (1, "int"), "height": (2, "int")},
    "ImageRanges": {"width": (1, "Range"), "height": (2, "Range")},
    "Program": {"functions": (2, ["FunctionEntry"])},
    "FunctionEntry": {"key": (1, "string"), "value": (2, "Function")},
    "Function": {
        "inputs": (1, ["Variable"]),
        "opset": (2, "string"),
        "blocks": (3, ["BlockEntry"]),
        "attributes": (4, ["ValueEntry"]),
    },
    "BlockEntry": {"key": (1, "string"), "value": (2, "Block")},
    "Block": {"inputs": (1, ["Variable"]), "outputs": (2, ["string"]), "operations": (3, ["Operation"])},
    "Operation": {
        "type": (1, "string"),
        "inputs": (2, ["ArgumentEntry"]),
        "outputs": (3, ["Variable"]),
        "blocks": (4, ["Block"]),
        "attributes": (5, ["ValueEntry"]),
    },
    "ArgumentEntry": {"key": (1, "string"), "value": (2, "Argument")},
    "Argument": {"bindings": (1, ["Binding"])},
    "Binding": {"name": (1, "string"), "value": (2, "Value")},
    "Variable": {"name": (1, "string"), "type": (2, "Type")},
    "Type": {
        "tensor": (1, "TensorType"),
        "list": (2, "Wrapper"),
        "tuple": (3, "Unread"),
        "dict": (4, "Unread"),
        "state": (5, "Wrapper"),
    },
    "Wrapper": {"type": (1, "Type")},
    "TensorType": {"element": (1, "int"), "rank": (2, "int"), "dimensions": (3, ["Dimension"])},
    "Dimension": {"constant": (1, "Size")},
    "Size": {"size": (1, "int")},
    "ValueEntry": {"key": (1, "string"), "value": (2, "Value")},
    "Value": {"type": (2, "Type"), "immediate": (3, "Immediate"), "blob": (5, "Blob")},
    "Blob": {"path": (1, "string"), "offset": (2, "int")},
    "Immediate": {"tensor": (1, "Elements"), "tuple": (2, "Values"), "list": (3, "Values"), "dict": (4, "Pairs")},
    "Values": {"values": (1, ["Value"])},
    "Pairs": {"values": (1, ["Pair"])},
    "Pair": {"key": (1, "Value"), "value": (2, "Value")},
    "Elements": {
        "floats": (1, "Floats"),
        "ints": (2, "Ints"),
        "bools": (3, "Bools"),
        "strings": (4, "Strings"),
        "long_ints": (5, "Ints"),
        "doubles": (6, "Doubles"),
        "bytes": (7, "Bytes"),
    },
    "Floats": {"values": (1, ["float"])},
    "Ints": {"values": (1, ["int"])},
    "Bools": {"values": (1, ["bool"])},
    "Strings": {"values": (1, ["string"])},
    "Doubles": {"values": (1, ["double"])},
    "Bytes": {"values": (1, "bytes")},
}


@functools.cache
def model_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="coreml.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, (number, declared) in fields.items():
            field = message.field.add(name=field_name, number=number)
            field.label = _Field.LABEL_REPEATED if isinstance(declared, list) else _Field.LABEL_OPTIONAL
            element = declared[0] if isinstance(declared, list) else declared
            field.type = _SCALARS.get(element, _Field.TYPE_MESSAGE)
            if element not in _SCALARS:
                field.type_name = f".{element}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Model"))
