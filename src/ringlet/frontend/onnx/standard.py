"""The bodies that the ONNX standard gives for operators which are made of others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import onnx

from ringlet.errors import MisfitError
from ringlet.kernels.length import Symbolic


@cache
def schema_of(name: str, opset: int) -> onnx.defs.OpSchema | None:
    """`opset` is that of the standard domain. An operator of `ai.onnx.ml` is held to its latest version."""
    domain, _, kind = name.rpartition(".")
    try:
        return onnx.defs.get_schema(kind, domain) if domain == "ai.onnx.ml" else onnx.defs.get_schema(name, opset, "")
    except onnx.defs.SchemaError:
        return None


def _body_versions(schema: Any) -> list[int]:
    return sorted([*schema.function_opset_versions, *schema.context_dependent_function_opset_versions])


@cache
def schema_with_body(name: str, opset: int) -> onnx.defs.OpSchema | None:
    """An operator that gained its body in a later version takes that one."""
    if schema_of(name, opset) is None:
        return None
    schemas = (schema_of(name, version) for version in range(opset, onnx.defs.onnx_opset_version() + 1))
    return next((schema for schema in schemas if schema and _body_versions(schema)), None)


def _type_of(value: Any) -> onnx.TypeProto:
    if value is None:
        return onnx.TypeProto()
    if isinstance(value, tuple):
        return onnx.helper.make_sequence_type_proto(_type_of(value[0] if value else None))
    sizes = [None if isinstance(size, Symbolic) else size for size in value.shape]
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(value.dtype), sizes)


def body_of(
    schema: Any, opset: int, node: onnx.NodeProto, attributes: Mapping[str, onnx.AttributeProto], inputs: Sequence[Any]
) -> onnx.FunctionProto:
    """The body for one node, with the defaults of its attributes."""
    versions = _body_versions(schema)
    version = max((each for each in versions if each <= opset), default=versions[0])
    if version in schema.function_opset_versions:
        data = schema.get_function_with_opset_version(version)
    else:
        resolved = onnx.helper.make_node(node.op_type, node.input, node.output)
        for name, attribute in attributes.items():
            resolved.attribute.append(attribute)
            resolved.attribute[-1].name = name
        types = [_type_of(value).SerializeToString() for value in inputs]
        try:
            data = schema.get_context_dependent_function_with_opset_version(
                version, resolved.SerializeToString(), types
            )
        except (RuntimeError, onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as failure:
            raise MisfitError(f"its attributes do not fit its inputs ({failure}); check the input shapes") from None
    function = onnx.FunctionProto.FromString(data)
    if not function.output:
        raise MisfitError("the standard does not define it for these attributes and inputs; check them")
    function.attribute_proto.extend(
        each.default_value for each in schema.attributes.values() if each.default_value.name
    )
    return function
