"""Finds the random nodes that keep an output from being compared with another runtime's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

import onnx

from ringlet.compiler.interface import Interface
from ringlet.compiler.onnx_source import OnnxSource
from ringlet.frontend.onnx.planning import full_name, functions_of
from ringlet.frontend.onnx.reading import OnnxFile, subgraphs

_RANDOM = {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}


def draws_anywhere(model: onnx.ModelProto) -> bool:
    """A quick test, which is also true of a Dropout that is told not to train."""
    nodes = [node for body in (model.graph, *model.functions) for node in body.node]
    for node in nodes:  # which grows meanwhile
        nodes += [inner for graph in subgraphs(node) for inner in graph.node]
    return any(node.op_type in _RANDOM or (node.op_type == "Dropout" and len(node.input) > 2) for node in nodes)


def random_node(interface: Interface, output: str, states: Mapping[str, str]) -> str | None:
    """The first that the output depends on, in this call or through a state."""
    assert isinstance(interface.source, OnnxSource)
    file = interface.source.network
    wanted = [output]
    for name in wanted:  # which grows meanwhile
        for operation in interface.plan([name]).operations:
            if any(_draws(file, node) for node in _with_inner_nodes(file, [operation.code])):
                return operation.name
            wanted += {states[read] for read in operation.inputs if read in states}.difference(wanted)
    return None


def unrepeatable(output: str, node: str) -> str:
    return (
        f"output {output!r} cannot be compared, since {node} draws random numbers and each runtime has its own; "
        "give inputs that scale the noise to zero, or check the parts before and after it with --output and --input"
    )


def _with_inner_nodes(file: OnnxFile, nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        function = functions_of(file).get(full_name(node))
        for body in [function] if function else subgraphs(node):
            yield from _with_inner_nodes(file, body.node)


def _draws(file: OnnxFile, node: onnx.NodeProto) -> bool:
    if full_name(node) != "Dropout":
        return full_name(node) in _RANDOM
    training_mode = node.input[2] if len(node.input) > 2 else ""
    if training_mode in file.weights:
        return bool(file.array(file.weights[training_mode]).any())
    return bool(training_mode)
