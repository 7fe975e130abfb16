"""Turns reads of a signal's first or last few frames, as reflect padding makes, into reads of small held copies."""

from __future__ import annotations

from dataclasses import dataclass

from ringlet.kernels.arrays import replaced
from ringlet.kernels.builder import define
from ringlet.kernels.expression import Expression, Load, Place, Tensor, rewrite
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.length import Size, largest, slope
from ringlet.stream.reads import refusal


@dataclass(frozen=True)
class Capture:
    """Frames [start, start + count) of a streamed tensor, copied as they pass."""

    source: Tensor
    start: Size
    count: int

    @property
    def is_tail(self) -> bool:
        return slope(self.start) > 0

    @property
    def last(self) -> Size:
        return self.start + self.count - 1


def extract_captures(graph: Graph) -> tuple[Graph, dict[Tensor, Capture]]:
    copies: dict[Capture, Kernel] = {}

    def through_copy(kernel: Kernel) -> Kernel:
        def read(load: Load, place: Place) -> Expression:
            source, axis = load.tensor, load.tensor.time_axis
            if axis is None:
                return load
            length, (low, high) = source.shape[axis], load.indices[axis].bounds(place.ranges)
            if slope(high) == 0:
                capture = Capture(source, 0, max(largest(high), 0) + 1)
            elif slope(low) == slope(length):
                behind, short = max(largest(length - low), 1), max(-largest(high + 1 - length), 0)
                capture = Capture(source, length - behind, max(behind - short, 1))
            elif kernel.time is None:
                raise refusal(kernel, "it reads frames from anywhere in the signal, which a stream does not keep")
            else:
                return load
            if capture not in copies:
                copies[capture] = define(
                    source.name,
                    replaced(source.shape, axis, capture.count),
                    lambda *at: source[replaced(at, axis, at[axis] + capture.start)],
                    kernel.origin,
                )
            return copies[capture].output[replaced(load.indices, axis, load.indices[axis] - capture.start)]

        return kernel.with_body(rewrite(kernel.body, replace=read))

    kernels = [through_copy(kernel) for kernel in graph.kernels]
    return graph.with_kernels([*kernels, *copies.values()]), {copy.output: capture for capture, copy in copies.items()}
