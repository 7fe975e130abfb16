"""Lowers the planned nodes of an ONNX graph to kernels."""

from __future__ import annotations

import functools
from collections import ChainMap, Counter
from collections.abc import Container, Iterable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import onnx

from ringlet.errors import MisfitError, VaryingSizeError, blaming
from ringlet.frontend.decisions import blame_data
from ringlet.frontend.onnx import standard
from ringlet.frontend.onnx.node import OPERATORS, Node, Value, unstacked
from ringlet.frontend.onnx.planning import TOO_DEEP, full_name, functions_of, plan_nodes
from ringlet.frontend.onnx.precision import in_single_precision
from ringlet.frontend.onnx.reading import OnnxFile, operations_of, opsets_of
from ringlet.frontend.onnx.validity import check_node
from ringlet.frontend.work import Work
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.expression import Tensor
from ringlet.limits import MAXIMUM_NESTING
from ringlet.model.operation import Operation
from ringlet.operators.checks import require
from ringlet.plan.planner import plan


@dataclass
class _Scope:
    """The values that the nodes of one graph or function can see."""

    file: OnnxFile
    opsets: dict[str, int]
    functions: dict[str, onnx.FunctionProto]
    values: MutableMapping[str, Any]  # an initializer stays a TensorProto until it is read
    references: Mapping[str, onnx.AttributeProto] = field(default_factory=dict)  # the calling node's attributes
    depth: int = 0
    work: Work = field(default_factory=Work)

    def value(self, name: str) -> Value:
        if isinstance(self.values[name], onnx.TensorProto):
            self.values[name] = constant(self.file.array(self.values[name]), name=name)
        return self.values[name]

    def run(self, operations: Sequence[Operation], builder: Builder, given: Container[str] = ()) -> None:
        """A given value stands, even if a node that is needed for another output computes it too."""
        require(self.depth <= MAXIMUM_NESTING, TOO_DEEP)
        for operation in operations:
            node = operation.code
            builder.origin, builder.name = operation.name, next(iter(operation.outputs), "")
            with blaming(operation.name):
                results = self._node(node, builder)
                require(not any(node.output[len(results) :]), f"only its first {len(results)} outputs are supported")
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
        if isinstance(value, onnx.SparseTensorProto):
            return self.file.dense_array(value)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def _node(self, node: onnx.NodeProto, builder: Builder) -> Sequence[Value]:
        inputs = [self.value(name) if name else None for name in node.input]
        name = full_name(node)
        if name in self.functions:
            return self._call(self.functions[name], node, inputs, builder)
        opset, given = self.opsets.get("", onnx.defs.onnx_opset_version()), dict(self._attributes(node))
        check_node(name, opset, given, inputs)
        if name not in OPERATORS:
            schema = standard.schema_with_body(name, opset)
            require(schema, "this operator is not supported; replace it in the model")
            inputs = [unstacked(builder, value) for value in inputs]
            body = standard.body_of(schema, opset, node, given, inputs)
            return self._call(body, node, inputs, builder)
        attributes = {key: self._decoded(onnx.helper.get_attribute_value(each)) for key, each in given.items()}
        lowering = functools.partial(in_single_precision, OPERATORS[name])
        try:
            results = lowering(Node(node.op_type, opset, inputs, attributes, len(node.output), builder, self))
        except VaryingSizeError as refusal:
            raise blame_data(builder, refusal) from None
        self.work.count_node(inputs, results, self.file.size)
        return results

    def _call(
        self, function: onnx.FunctionProto, node: onnx.NodeProto, inputs: list[Any], builder: Builder
    ) -> list[Value]:
        values = dict.fromkeys(function.input) | dict(zip(function.input, inputs))
        references = {attribute.name: attribute for attribute in function.attribute_proto} | dict(
            self._attributes(node)
        )
        opsets = self.opsets | opsets_of(function)
        scope = replace(self, opsets=opsets, values=values, references=references, depth=self.depth + 1)
        wanted = [name for name, outer in zip(function.output, node.output) if outer]
        results = dict(zip(wanted, scope._body(list(function.node), function.input, wanted, builder)))
        return [results.get(name) for name in function.output]

    def subgraph(
        self, graph: onnx.GraphProto, arguments: Sequence[Value], builder: Builder, wanted: Sequence[str] | None = None
    ) -> list[Value]:
        values: dict[str, Any] = {tensor.name: tensor for tensor in graph.initializer}
        values.update(zip((value.name for value in graph.input), arguments))
        scope = replace(self, values=ChainMap(values, self.values), depth=self.depth + 1)
        outputs = [value.name for value in graph.output] if wanted is None else list(wanted)
        return scope._body(list(graph.node), list(values), outputs, builder)

    def _body(
        self, nodes: list[onnx.NodeProto], own: Iterable[str], outputs: list[str], builder: Builder
    ) -> list[Value]:
        """`own` are its inputs and constants. What its nodes define hides any outer value of the same name."""
        operations = operations_of(nodes)
        defined = [name for each in operations for name in each.outputs]
        for name, count in Counter(filter(None, [*own, *defined])).items():
            require(count == 1, f"{name!r} is defined twice in its body; export the model again")
        read = {*outputs, *(name for each in operations for name in each.inputs)}.difference(defined)
        needed = plan(operations, sorted(name for name in read if name in self.values), outputs).operations
        with builder.keeping_labels():
            self.run(needed, builder)
        return [self.value(name) for name in outputs]


def lower(file: OnnxFile, builder: Builder, given: Mapping[str, Tensor], wanted: Sequence[str]) -> dict[str, Tensor]:
    """Adds the kernels between some tensors and others. Given tensors that have a value are constants."""
    scope = _Scope(file, file.opsets, functions_of(file), {**file.weights, **given})
    scope.run(plan_nodes(file, list(given), wanted).operations, builder, given)
    outputs = {name: value for name in wanted if isinstance(value := scope.value(name), Tensor)}
    if sequences := [name for name in wanted if name not in outputs]:
        raise MisfitError(f"the output {sequences[0]!r} is a sequence or is empty; ask for tensors with `outputs`")
    return outputs
