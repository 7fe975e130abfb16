"""Shrinks every kernel to the region that its readers use."""

from __future__ import annotations

from dataclasses import replace

from ringlet.kernels.expression import Expression, Load, Place, Tensor, placed, rewrite
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import Variable
from ringlet.kernels.length import Length, Size

Box = list[tuple[Size, Size]]  # both ends included


def trim(graph: Graph) -> Graph:
    boxes = _needed_boxes(graph)
    smaller = {
        tensor: Tensor(tensor.name, tensor.dtype, tuple(high - low + 1 for low, high in box))
        for tensor, box in boxes.items()
        if box != _everything(tensor)
    }

    def shifted(load: Load, _: Place) -> Expression:
        if load.tensor not in smaller:
            return load
        return smaller[load.tensor][(index - low for index, (low, _) in zip(load.indices, boxes[load.tensor]))]

    def trimmed(kernel: Kernel) -> Kernel:
        if kernel.output in smaller:
            variables = tuple(Variable(size) for size in smaller[kernel.output].shape)
            body = kernel.at([variable.index + low for variable, (low, _) in zip(variables, boxes[kernel.output])])
            kernel = replace(kernel, output=smaller[kernel.output], variables=variables, body=body)
        is_affected = any(tensor in smaller for tensor in kernel.inputs)
        return kernel.with_body(rewrite(kernel.body, replace=shifted)) if is_affected else kernel

    return graph.with_kernels(map(trimmed, graph.kernels)) if smaller else graph


def _everything(tensor: Tensor) -> Box:
    return [(0, size - 1) for size in tensor.shape]


def _needed_boxes(graph: Graph) -> dict[Tensor, Box]:
    boxes = {tensor: _everything(tensor) for tensor in (*graph.kept, *graph.recurrences)}
    for kernel in reversed(graph.kernels):
        box = boxes.setdefault(kernel.output, _everything(kernel.output))
        for node, place in placed(kernel.body, Place(dict(zip(kernel.variables, box)))):
            if isinstance(node, Load) and node.tensor in graph.producers:
                read = [
                    _clamped(index.bounds(place.ranges), size) for index, size in zip(node.indices, node.tensor.shape)
                ]
                known = boxes.get(node.tensor, read)
                boxes[node.tensor] = [(min(old[0], new[0]), max(old[1], new[1])) for old, new in zip(known, read)]
    return boxes


def _clamped(bounds: tuple[Size, Size], size: Size) -> tuple[Size, Size]:
    if any(isinstance(each, Length) for each in (*bounds, size)):
        return 0, size - 1
    low = min(max(bounds[0], 0), size - 1)
    return low, max(min(bounds[1], size - 1), low)
