"""Lowers the planned operations of a Core ML function to kernels."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Container, Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace

from ringlet.errors import MisfitError, VaryingSizeError, blaming
from ringlet.frontend.coreml import mil, operators  # noqa: F401 (importing the operators registers them)
from ringlet.frontend.coreml.constants import array_of, inner_type, outer_type
from ringlet.frontend.coreml.node import OPERATORS, Node, Value
from ringlet.frontend.coreml.package import Package
from ringlet.frontend.coreml.reading import CoreMlFunction
from ringlet.frontend.decisions import blame_data
from ringlet.frontend.unsupported import refuse_operators
from ringlet.frontend.work import Work
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.expression import Tensor
from ringlet.operators.arithmetic import converted
from ringlet.operators.checks import require
from ringlet.plan.planner import Plan, plan


def _fits(tensor: Tensor, declared: mil.Shape | None) -> bool:
    """Converters are loose about the rank of a single number."""
    if declared is None or (tensor.shape in ((), (1,)) and declared in ((), (1,), (None,))):
        return True
    pairs = zip(declared, tensor.shape)
    return len(declared) == tensor.rank and all(own in (None, size) or not isinstance(size, int) for own, size in pairs)


def _is_as_declared(given: Tensor, declared: mil.Shape | None) -> bool:
    """Where the file fixes a size, time or a range of sizes is not what it declares."""
    return _fits(given, declared) and all(own in (None, size) for own, size in zip(declared or (), given.shape))


@dataclass
class _Scope:
    """The values that the statements of one block can see."""

    package: Package
    values: MutableMapping[str, Value | mil.Constant]  # a constant is decoded when it is first read
    has_declared_shapes: bool  # whether the inputs do, so that every result must
    work: Work = field(default_factory=Work)

    def value(self, binding: mil.Binding) -> Value:
        if isinstance(binding, mil.Constant):
            return self._decoded(binding, "constant")
        require(binding in self.values, f"it reads {binding!r:.100}, which nothing defines; convert the model again")
        value = self.values[binding]
        if isinstance(value, mil.Constant):
            value = self.values[binding] = self._decoded(value, binding)
        return value

    def _decoded(self, stored: mil.Constant, name: str) -> Value:
        if stored.type.kind == "tensor" and stored.type.element != "string":
            return constant(array_of(stored, self.package), name=name)
        return stored.content

    def run(self, block: mil.Block, given: Mapping[str, Value], builder: Builder) -> list[Value]:
        inner = replace(self, values=ChainMap[str, Value | mil.Constant](dict(given), self.values))
        with builder.keeping_labels():
            inner.lower(block.pruned(given).statements, given, builder)
        return [inner.value(name) for name in block.outputs]

    def lower(self, statements: Iterable[mil.Statement], given: Container[str], builder: Builder) -> None:
        """A given value stands, even if a statement that is needed for another output computes it too."""
        for statement in statements:
            builder.origin, builder.name = statement.label, statement.outputs[0].name
            with blaming(statement.label):
                results = self._results(statement, builder)
            for output, result in zip(statement.outputs, results):
                if output.name not in given:
                    self.values[output.name] = result

    def _results(self, statement: mil.Statement, builder: Builder) -> Sequence[Value]:
        try:
            lowered = OPERATORS[statement.op_type](Node(statement, builder, self))
        except VaryingSizeError as refusal:
            raise blame_data(builder, refusal) from None
        results = lowered if isinstance(lowered, Sequence) else [lowered]
        require(len(results) >= len(statement.outputs), f"it has only {len(results)} outputs")
        self.work.count_node([self.values.get(name) for name in statement.names_read()], results, self.package.size)
        for output, result in zip(statement.outputs, results):
            if self.has_declared_shapes and isinstance(result, Tensor) and output.type.kind == "tensor":
                require(
                    _fits(result, output.type.shape),
                    f"its result has the shape {list(result.shape)}, where the file says {output.type.shape}; "
                    "check the input shapes",
                )
        return results


def plan_operations(function: CoreMlFunction, given: Sequence[str], wanted: Sequence[str]) -> Plan:
    """Names all unsupported operators at once."""
    found = plan(function.operations, [*given, *function.weights], wanted)
    unsupported: dict[str, str] = {}
    for statement in (inner for operation in found.operations for inner in operation.code.walk()):
        if statement.op_type not in OPERATORS:
            unsupported.setdefault(statement.op_type, statement.label)
    refuse_operators(unsupported)
    return found


def lower(
    function: CoreMlFunction, builder: Builder, given: Mapping[str, Tensor], wanted: Sequence[str]
) -> dict[str, Tensor]:
    """Adds the kernels between some tensors and others. Given tensors that have a value are constants."""
    has_declared_shapes = all(_is_as_declared(tensor, function.types[name].shape) for name, tensor in given.items())
    scope = _Scope(function.package, {**function.weights}, has_declared_shapes)
    for name, tensor in given.items():
        builder.origin, builder.name = f"input {name!r}", name
        scope.values[name] = converted(builder, tensor, inner_type(function.types[name].element))
    operations = plan_operations(function, list(given), wanted).operations
    scope.lower((operation.code for operation in operations), given, builder)
    outputs = {}
    for name in wanted:
        value, declared = scope.value(name), function.types[name]
        if not isinstance(value, Tensor):
            raise MisfitError(f"the output {name!r} is not a tensor of numbers; ask for others with `outputs`")
        builder.origin, builder.name = f"output {name!r}", name
        is_label = declared.kind == "dict" or declared.element == "string"  # of a classifier
        outputs[name] = value if is_label else converted(builder, value, outer_type(declared.element))
    return outputs
