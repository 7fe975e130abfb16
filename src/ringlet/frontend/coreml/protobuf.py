"""Reads the program in a model.mlmodel."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from google.protobuf.message import DecodeError

from ringlet.errors import RingletError
from ringlet.frontend.coreml import mil
from ringlet.frontend.coreml.schema import model_class

_ELEMENTS = {
    **{1: "bool", 2: "string", 10: "fp16", 11: "fp32", 12: "fp64", 13: "bf16"},
    **{21: "int8", 22: "int16", 23: "int32", 24: "int64", 25: "int4"},
    **{31: "uint8", 32: "uint16", 33: "uint32", 34: "uint64"},
    **{35: "uint4", 36: "uint2", 37: "uint1", 38: "uint6", 39: "uint3"},
}
_IOS_AFTER_CORE_ML = 10  # the opset "CoreML5" is that of iOS 15


def parse(data: bytes) -> mil.Program:
    """Raises ValueError if it is damaged."""
    try:
        model = model_class().FromString(data)
    except DecodeError:
        raise ValueError("it is not a protobuf, or is cut short") from None
    _require_program(model)
    description = model.description
    features = {function.name: function.inputs for function in description.functions}
    functions = {
        entry.key: _function(entry.value, features.get(entry.key, description.inputs))
        for entry in sorted(model.program.functions, key=lambda entry: entry.key)
    }
    return mil.Program(functions, description.default_function or "main")


def _require_program(model: Any) -> None:
    kinds = " ".join(field.name for field, _ in model.ListFields())
    if "network" in kinds:
        raise RingletError(
            "it is a neural network, Core ML's older form, and Ringlet reads ML programs; convert the original model "
            'again with coremltools.convert(..., convert_to="mlprogram")'
        )
    if "pipeline" in kinds:
        raise RingletError(
            "it is a pipeline, and Ringlet reads ML programs; save each of its programs as a package, and join them "
            "in a ringlet.Model"
        )
    if "program" not in kinds:
        raise ValueError("it holds no ML program")


def _function(function: Any, features: Iterable[Any]) -> mil.Function:
    blocks = {entry.key: entry.value for entry in function.blocks}
    if function.opset not in blocks:
        raise ValueError(f"a function has no code for its opset {function.opset!r:.100}")
    block = _block(blocks[function.opset])
    body = mil.Block(_variables(function.inputs), block.statements, block.outputs)
    shapes = {variable.name: variable.type.shape or () for variable in body.inputs}
    flexibility = {
        feature.name: found
        for feature in features
        if (found := _flexibility(feature.type, shapes.get(feature.name, ())))
    }
    attributes = {entry.key: _constant(entry.value) for entry in function.attributes}
    return mil.Function(int(function.opset.removeprefix("CoreML")) + _IOS_AFTER_CORE_ML, body, attributes, flexibility)


def _flexibility(feature: Any, declared: mil.Shape) -> mil.Flexibility | None:
    array, image = feature.array, feature.image
    if array.ranges.ranges:
        return mil.Flexibility.of_ranges(array.shape, [(axis.low, axis.high) for axis in array.ranges.ranges])
    if array.choices.shapes:
        return mil.Flexibility.of_choices(array.shape, [shape.sizes for shape in array.choices.shapes])
    planes = [size or 1 for size in declared[:-2]]
    usual = [*planes, image.height, image.width]
    if image.HasField("ranges"):
        ranges = [(axis.low, axis.high) for axis in (image.ranges.height, image.ranges.width)]
        return mil.Flexibility.of_ranges(usual, [*zip(planes, planes), *ranges])
    if image.choices.sizes:
        return mil.Flexibility.of_choices(usual, [[*planes, size.height, size.width] for size in image.choices.sizes])
    return None


def _block(block: Any) -> mil.Block:
    return mil.Block(_variables(block.inputs), list(map(_statement, block.operations)), list(block.outputs))


def _statement(operation: Any) -> mil.Statement:
    arguments: dict[str, list[mil.Binding]] = {
        entry.key: [_constant(entry.value)] for entry in operation.attributes if entry.key != "name"
    }
    for entry in operation.inputs:
        arguments[entry.key] = [binding.name or _constant(binding.value) for binding in entry.value.bindings]
    blocks = list(map(_block, operation.blocks))
    return mil.Statement(operation.type, dict(sorted(arguments.items())), _variables(operation.outputs), blocks)


def _variables(variables: Iterable[Any]) -> list[mil.Variable]:
    return [mil.Variable(variable.name, _type(variable.type)) for variable in variables]


def _only_field(message: Any, role: str) -> tuple[str, Any]:
    fields = message.ListFields()
    if len(fields) != 1:
        raise ValueError(f"{role} is missing, or is of an unknown kind")
    return fields[0][0].name, fields[0][1]


def _type(message: Any) -> mil.Type:
    kind, inner = _only_field(message, "a type")
    if kind in ("state", "list"):
        held = _type(inner.type)
        return mil.Type(kind, held.element, held.shape)
    if kind != "tensor":
        return mil.Type(kind)
    shape = tuple(size.constant.size if size.HasField("constant") else None for size in inner.dimensions)
    element = _ELEMENTS.get(inner.element, f"number {inner.element}")
    return mil.Type(kind, element, shape if inner.rank == len(shape) else None)


def _constant(value: Any) -> mil.Constant:
    declared = _type(value.type)
    if value.HasField("blob"):
        return mil.Constant(declared, mil.Blob(value.blob.path, value.blob.offset))
    kind, inner = _only_field(value.immediate, "a value")
    if kind == "dict":
        pairs = [[_constant(pair.key).content, _constant(pair.value).content] for pair in inner.values]
        return mil.Constant(declared, pairs)
    if kind != "tensor":
        return mil.Constant(declared, [_constant(item).content for item in inner.values])
    elements = _only_field(inner, "a value")[1].values if inner.ListFields() else []
    if isinstance(elements, bytes):
        return mil.Constant(declared, elements)
    return mil.Constant(declared, elements[0] if declared.shape == () and len(elements) == 1 else list(elements))
