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
        """Whether the frames are counted from the end of the signal."""
        return slope(self.start) > 0

    @property
    def last(self) -> Size:
        return self.start + self.count - 1


def extract_captures(graph: Graph) -> tuple[Graph, dict[Tensor, Capture]]:
    """The graph with a kernel for each capture, and the captures by the results of those kernels."""
    copies: dict[Capture, Kernel] = {}

    def through_copies(kernel: Kernel) -> Kernel:
        def read(load: Load, place: Place) -> Expression:
            axis = load.tensor.time_axis
            if axis is None:
                return load
            capture = _capture_for(load, place)
            if capture is None:
                if kernel.time is None:
                    raise refusal(kernel, "it reads frames from anywhere in the signal, which a stream does not keep")
                return load
            if capture not in copies:
                copies[capture] = _copy_kernel(capture, kernel.origin)
            return copies[capture].output[replaced(load.indices, axis, load.indices[axis] - capture.start)]

        return kernel.with_body(rewrite(kernel.body, replace=read))

    kernels = [through_copies(kernel) for kernel in graph.kernels]
    captures = {copy.output: capture for capture, copy in copies.items()}
    return graph.with_kernels([*kernels, *copies.values()]), captures


def _capture_for(load: Load, place: Place) -> Capture | None:
    """The frames that a load of a streamed tensor reads, if they all lie within a fixed distance of one end."""
    source = load.tensor
    length = source.frame_count
    oldest, newest = load.indices[source.streamed_axis].bounds(place.ranges)
    stays_near_start = slope(newest) == 0
    if stays_near_start:
        return Capture(source, 0, max(largest(newest), 0) + 1)
    stays_near_end = slope(oldest) == slope(length)
    if stays_near_end:
        distance_from_end = max(largest(length - oldest), 1)
        unread_at_end = max(-largest(newest + 1 - length), 0)
        return Capture(source, length - distance_from_end, max(distance_from_end - unread_at_end, 1))
    return None


def _copy_kernel(capture: Capture, origin: str) -> Kernel:
    source = capture.source
    axis = source.streamed_axis
    shape = replaced(source.shape, axis, capture.count)
    return define(source.name, shape, lambda *at: source[replaced(at, axis, at[axis] + capture.start)], origin)
