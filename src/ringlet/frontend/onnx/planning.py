"""Picks the nodes between some tensors and others, and refuses at once what could not be lowered."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import onnx

from ringlet.errors import NoPlanError
from ringlet.frontend.onnx import operators, standard  # noqa: F401 (importing the operators registers them)
from ringlet.frontend.onnx.labels import refuse_text_labels
from ringlet.frontend.onnx.node import OPERATORS
from ringlet.frontend.onnx.reading import OnnxFile, describe, subgraphs
from ringlet.frontend.unsupported import refuse_operators
from ringlet.limits import MAXIMUM_NESTING, MAXIMUM_NODES
from ringlet.model.operation import Operation
from ringlet.operators.checks import require
from ringlet.plan.planner import Plan, plan

TOO_DEEP = f"graphs and functions are nested more than {MAXIMUM_NESTING} deep, which is the limit"


def _qualified(domain: str, kind: str, overload: str) -> str:
    name = kind if domain in ("", "ai.onnx") else f"{domain}.{kind}"
    return f"{name}:{overload}" if overload else name


def full_name(node: onnx.NodeProto) -> str:
    return _qualified(node.domain, node.op_type, node.overload)


def functions_of(file: OnnxFile) -> dict[str, onnx.FunctionProto]:
    return {_qualified(own.domain, own.name, own.overload): own for own in file.proto.functions}


def _refuse_unsupported(file: OnnxFile, operations: Sequence[Operation]) -> None:
    """Names all unsupported operators at once. Branches are left to lowering, since they may never be taken."""
    functions, opset = functions_of(file), file.opsets.get("", onnx.defs.onnx_opset_version())
    pending = [operation.code for operation in operations]
    expanded: set[str] = set()
    unsupported: dict[str, str] = {}
    for node in pending:  # which grows meanwhile
        name = full_name(node)
        if name in functions and name not in expanded:
            expanded.add(name)
            pending += functions[name].node
        elif name not in functions and name not in OPERATORS and not standard.schema_with_body(name, opset):
            unsupported.setdefault(name, describe(node))
        elif name != "If":
            pending += [inner for graph in subgraphs(node) for inner in graph.node]
    refuse_operators(unsupported)


def _refuse_oversized(file: OnnxFile, operations: Sequence[Operation]) -> None:
    """Counts the nodes that functions expand to, without expanding them."""
    functions, sizes = functions_of(file), dict[str, int]()

    def size(nodes: Iterable[onnx.NodeProto], depth: int) -> int:
        require(depth <= MAXIMUM_NESTING, TOO_DEEP)
        total = 0
        for node in nodes:
            if (name := full_name(node)) in functions and name not in sizes:
                sizes[name] = size(functions[name].node, depth + 1)
            total += sizes.get(name, 1) + sum(size(graph.node, depth + 1) for graph in subgraphs(node))
        return total

    total = size((operation.code for operation in operations), 0)
    require(total <= MAXIMUM_NODES, f"its functions expand to {total} nodes; the limit is {MAXIMUM_NODES}")


def values_read(operation: Operation) -> tuple[str, ...]:
    """A node's inputs, unless it only measures them."""
    return () if full_name(operation.code) in ("Shape", "Size") else operation.inputs


def reached_by(operations: Sequence[Operation], names: Sequence[str]) -> list[Operation]:
    """The operations that the values of these tensors flow into."""
    reached, found = set(names), []
    for operation in operations:
        if not reached.isdisjoint(values_read(operation)):
            reached.update(operation.outputs)
            found.append(operation)
    return found


def plan_nodes(file: OnnxFile, given: Sequence[str], wanted: Sequence[str]) -> Plan:
    """The plan may also read inputs of the file that are not given, if only their shapes matter."""
    known = [*given, *file.weights]
    try:
        found = plan(file.operations, known, wanted)
    except NoPlanError:
        plan([replace(operation, inputs=values_read(operation)) for operation in file.operations], known, wanted)
        found = plan(file.operations, list(dict.fromkeys([*known, *file.inputs])), wanted)
    _refuse_oversized(file, found.operations)
    _refuse_unsupported(file, found.operations)
    refuse_text_labels(found.operations, wanted)
    return found
