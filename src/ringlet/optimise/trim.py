"""Shrinks every kernel to the elements that its readers use: a range along each axis, and a stride within it.

Before:
    a[i] = exp(x[i]) for i < 100
    y[i] = a[2*i + 10] for i < 20
After:
    a[i] = exp(x[2*i + 10]) for i < 20
    y[i] = a[i] for i < 20
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from ringlet.kernels.expression import Expression, Load, Place, Tensor, placed, rewrite
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import Index, Ranges, Variable
from ringlet.kernels.length import Length, Size, fixed


@dataclass(frozen=True)
class _Span:
    low: int
    high: Size  # included
    stride: int = 1  # 0 for a single element

    @property
    def size(self) -> Size:
        last = self.high - self.low
        return (last // self.stride if self.stride > 1 else last) + 1  # dividing a length is slow

    def count_before(self, end: Index) -> Index:
        """How many of its elements lie before a position, if it went on for ever."""
        return (end - 1 - self.low) // (self.stride or 1) + 1

    def __or__(self, other: _Span) -> _Span:
        if self == other:  # ordering two lengths is slow
            return self
        stride = math.gcd(self.stride, other.stride, self.low - other.low)
        return _Span(min(self.low, other.low), max(self.high, other.high), stride)


def trim(graph: Graph) -> Graph:
    boxes = _needed_boxes(graph)
    smaller = {
        tensor: Tensor(tensor.name, tensor.dtype, shape)
        for tensor, box in boxes.items()
        if (shape := tuple(span.size for span in box)) != tensor.shape
    }

    def shifted(load: Load, _: Place) -> Expression:
        if load.tensor not in smaller:
            return load
        spans = boxes[load.tensor]
        return smaller[load.tensor][
            ((index - span.low) // (span.stride or 1) for index, span in zip(load.indices, spans))
        ]

    def trimmed(kernel: Kernel) -> Kernel:
        if kernel.output in smaller:
            variables = tuple(Variable(size) for size in smaller[kernel.output].shape)
            body = kernel.at(
                [variable.index * span.stride + span.low for variable, span in zip(variables, boxes[kernel.output])]
            )
            kernel = replace(kernel, output=smaller[kernel.output], variables=variables, body=body)
        is_affected = any(tensor in smaller for tensor in kernel.inputs)
        return kernel.with_body(rewrite(kernel.body, replace=shifted)) if is_affected else kernel

    real_extents = graph.real_extents | {
        smaller[tensor]: {axis: boxes[tensor][axis].count_before(extent) for axis, extent in extents.items()}
        for tensor, extents in graph.real_extents.items()
        if tensor in smaller
    }
    return replace(graph, real_extents=real_extents).with_kernels(map(trimmed, graph.kernels)) if smaller else graph


def _whole(size: Size) -> _Span:
    return _Span(0, size - 1)


def _everything(tensor: Tensor) -> list[_Span]:
    return list(map(_whole, tensor.shape))


def _needed_boxes(graph: Graph) -> dict[Tensor, list[_Span]]:
    boxes = {tensor: _everything(tensor) for tensor in (*graph.protected, *graph.recurrences)}
    for kernel in reversed(graph.kernels):
        if kernel.output not in boxes:
            boxes[kernel.output] = _everything(kernel.output)
        box = boxes[kernel.output]
        ranges = {variable: (span.low, span.high) for variable, span in zip(kernel.variables, box)}
        for node, place in placed(kernel.body, Place(ranges)):
            if isinstance(node, Load) and node.tensor in graph.producers:
                read = [_span(index, place.ranges, size) for index, size in zip(node.indices, node.tensor.shape)]
                boxes[node.tensor] = [old | new for old, new in zip(boxes.get(node.tensor, read), read)]
    return boxes


def _span(index: Index, ranges: Ranges, size: Size) -> _Span:
    if isinstance(size, Length) or index.uses_length:
        return _whole(size)
    bounds = index.bounds(ranges)
    if any(isinstance(bound, Length) for bound in bounds):
        return _whole(size)
    low = min(max(fixed(bounds[0]), 0), fixed(size) - 1)
    high = max(min(fixed(bounds[1]), fixed(size) - 1), low)
    stride = math.gcd(*(factor for _, factor in index.terms)) or 1
    first, last = low + (fixed(index.constant) - low) % stride, high - (high - fixed(index.constant)) % stride
    return _Span(first, last, stride) if first < last else _Span(low, high, int(low < high))
