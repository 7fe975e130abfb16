"""Lowers the planned nodes of an ONNX graph to kernels."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import onnx

from ringlet.errors import RingletError, blaming
from ringlet.frontend.onnx import operators  # noqa: F401 (registers them)
from ringlet.frontend.onnx.node import OPERATORS, Node, Value
from ringlet.frontend.onnx.reading import OnnxFile, describe, operations_of, opsets_of, subgraphs
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.expression import Tensor
from ringlet.limits import MAXIMUM_NESTING
from ringlet.model.operation import Operation
from ringlet.plan.planner import Plan, plan

# What lowering raises when a node's attributes or shapes break the standard in a way that no check names.
_MALFORMED = (ValueError, IndexError, KeyError, TypeError, ZeroDivisionError, OverflowError, AttributeError)


def _full_name(node: onnx.NodeProto) -> str:
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def _functions(file: OnnxFile) -> dict[str, onnx.FunctionProto]:
    return {f"{function.domain}.{function.name}".lstrip("."): function for function in file.proto.functions}


@dataclass
class _Scope:
    """The values that the nodes of one graph or function can see."""

    file: OnnxFile
    opsets: dict[str, int]
    functions: dict[str, onnx.FunctionProto]
    values: MutableMapping[str, Any]  # an initializer stays a TensorProto until it is read
    references: Mapping[str, onnx.AttributeProto] = field(default_factory=dict)  # the calling node's attributes
    depth: int = 0

    def value(self, name: str) -> Value:
        if isinstance(self.values[name], onnx.TensorProto):
            self.values[name] = constant(self.file.array(self.values[name]), name=name)
        return self.values[name]

    def run(self, operations: Sequence[Operation], builder: Builder) -> None:
        if self.depth > MAXIMUM_NESTING:
            raise RingletError(f"graphs and functions are nested more than {MAXIMUM_NESTING} deep, which is the limit")
        given = set(self.values)
        for operation in operations:
            node = operation.code
            builder.origin, builder.name = operation.name, next(iter(operation.outputs), "")
            try:
                with blaming(operation.name):
                    results = self._node(node, builder)
                    if any(node.output[len(results) :]):
                        raise RingletError(f"only its first {len(results)} outputs are supported")
            except _MALFORMED as failure:
                raise RingletError(
                    f"{operation.name}: its attributes do not fit its inputs ({failure}); check the input shapes"
                ) from failure
            self.values.update((name, each) for name, each in zip(node.output, results) if name and name not in given)

    def _attributes(self, node: onnx.NodeProto) -> Iterator[tuple[str, onnx.AttributeProto]]:
        for attribute in node.attribute:
            if not attribute.ref_attr_name:
                yield attribute.name, attribute
            elif attribute.ref_attr_name in self.references:
                yield attribute.name, self.references[attribute.ref_attr_name]

    def _decoded(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._decoded(each) for each in value]
        if isinstance(value, onnx.TensorProto):
            return self.file.array(value)
        return value.decode() if isinstance(value, bytes) else value

    def _node(self, node: onnx.NodeProto, builder: Builder) -> Sequence[Value]:
        inputs = [self.value(name) if name else None for name in node.input]
        name = _full_name(node)
        if name in self.functions:
            return self._call(self.functions[name], node, inputs, builder)
        if name not in OPERATORS:
            raise RingletError("this operator is not supported")
        attributes = {key: self._decoded(onnx.helper.get_attribute_value(each)) for key, each in self._attributes(node)}
        opset = self.opsets.get("", onnx.defs.onnx_opset_version())
        results = OPERATORS[name](Node(node.op_type, opset, inputs, attributes, len(node.output), builder, self))
        return [results] if isinstance(results, Tensor) else results

    def _call(
        self, function: onnx.FunctionProto, node: onnx.NodeProto, inputs: list[Any], builder: Builder
    ) -> list[Value]:
        values = dict.fromkeys(function.input) | dict(zip(function.input, inputs))
        references = {attribute.name: attribute for attribute in function.attribute_proto} | dict(
            self._attributes(node)
        )
        scope = _Scope(self.file, self.opsets | opsets_of(function), self.functions, values, references, self.depth + 1)
        return scope._body(list(function.node), list(function.output), builder)

    def subgraph(self, graph: onnx.GraphProto, arguments: Sequence[Value], builder: Builder) -> list[Value]:
        values: dict[str, Any] = {tensor.name: tensor for tensor in graph.initializer}
        values.update(zip((value.name for value in graph.input), arguments))
        scope = replace(self, values=ChainMap(values, self.values), depth=self.depth + 1)
        return scope._body(list(graph.node), [value.name for value in graph.output], builder)

    def _body(self, nodes: list[onnx.NodeProto], outputs: list[str], builder: Builder) -> list[Value]:
        stamp = builder.origin, builder.name
        self.run(plan(operations_of(nodes), self.values, outputs).operations, builder)
        builder.origin, builder.name = stamp
        return [self.value(name) for name in outputs]


def _refuse_unsupported(file: OnnxFile, operations: Sequence[Operation]) -> None:
    """Names all unsupported operators at once. Branches are left to lowering, since they may never be taken."""
    functions = _functions(file)
    pending, expanded, unsupported = [operation.code for operation in operations], set(), dict[str, str]()
    for node in pending:
        name = _full_name(node)
        if name in functions and name not in expanded:
            expanded.add(name)
            pending += functions[name].node
        elif name not in functions and name not in OPERATORS:
            unsupported.setdefault(name, describe(node))
        elif name != "If":
            pending += [inner for graph in subgraphs(node) for inner in graph.node]
    if unsupported:
        listed = ", ".join(f"{name} (first at {where})" for name, where in sorted(unsupported.items()))
        raise RingletError(
            f"these operators are not supported: {listed}. Replace them in the model, or compile the parts "
            "around them with `inputs` and `outputs`"
        )


def plan_nodes(file: OnnxFile, given: Sequence[str], wanted: Sequence[str]) -> Plan:
    found = plan(file.operations, [*given, *file.initializers], wanted)
    _refuse_unsupported(file, found.operations)
    return found


def lower(file: OnnxFile, builder: Builder, given: Mapping[str, Tensor], wanted: Sequence[str]) -> dict[str, Tensor]:
    """Adds the kernels between some tensors and others. Given tensors that have a value are constants."""
    scope = _Scope(file, file.opsets, _functions(file), {**file.initializers, **given})
    scope.run(plan_nodes(file, list(given), wanted).operations, builder)
    outputs = {name: value for name in wanted if isinstance(value := scope.value(name), Tensor)}
    if sequences := [name for name in wanted if name not in outputs]:
        raise RingletError(f"the output {sequences[0]!r} is a sequence; ask for tensors with `outputs`")
    return outputs
