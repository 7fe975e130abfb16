"""Computes each frame of overlapping windows once, as far into the graph as that is exact."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ringlet.kernels.arrays import replaced
from ringlet.kernels.builder import define
from ringlet.kernels.expression import Expression, Load, Place, Tensor, rewrite
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import Index
from ringlet.kernels.length import fixed


def reuse_overlap(kernels: Iterable[Kernel], signals: Iterable[Tensor]) -> Iterator[Kernel]:
    """A kernel over [call, ..., j, ...] that depends only on `call * shift + j` becomes a view of one over that."""
    sliding, views, kernels = set(signals), dict[Tensor, Kernel](), tuple(kernels)
    kept = Graph({}, {}, kernels).kept

    def through_view(load: Load, place: Place) -> Expression:
        return views[load.tensor].at(load.indices, place) if load.tensor in views else load

    for kernel in kernels:
        if any(tensor in views for tensor in kernel.inputs):
            kernel = kernel.with_body(rewrite(kernel.body, replace=through_view))
        if kernel.output in kept:
            yield kernel
            continue
        if kernel.time and not isinstance(kernel.body, Load) and (pair := _slide(kernel, sliding)):
            frames, kernel = pair
            sliding.add(frames.output)
            yield frames
        if isinstance(kernel.body, Load) and kernel.body.tensor in sliding and not kernel.body.children:
            views[kernel.output] = kernel
        yield kernel


def _slide(kernel: Kernel, sliding: set[Tensor]) -> tuple[Kernel, Kernel] | None:
    """The kernel over single frames, and the view of it that replaces the given one."""
    loads = [load for load in kernel.body.loads if load.tensor.value is None]
    if not loads or any(load.tensor not in sliding for load in loads):
        return None
    call, *variables = kernel.variables
    frame = loads[0].indices[loads[0].tensor.time_axis or 0]
    for axis, variable in enumerate(variables):
        ratio = frame.rate(call) / frame.rate(variable) if frame.rate(variable) > 0 else None
        if ratio is None or ratio.denominator != 1 or not 0 < ratio < fixed(variable.extent):
            continue
        shift = int(ratio)

        def element(*at: Index) -> Expression:
            return kernel.at((call.index, *replaced(at, axis, at[axis] - call.index * shift)))

        shape = replaced(kernel.output.shape[1:], axis, (call.extent - 1) * shift + variable.extent)
        frames = define(kernel.output.name, shape, element, kernel.origin)
        if call not in frames.body.variables:
            place = replaced(kernel.indices[1:], axis, variable.index + call.index * shift)
            return frames, kernel.with_body(frames.output[place])
    return None
