"""Computes each frame of overlapping windows once, as far into the graph as that is exact.

With a window of 8 frames and a hop of 2, four calls compute each value of

    y[t, j] = tanh(x[2*t + j]) for t < calls, j < 8

It becomes a kernel over single frames and a view of that, through which the next kernel may slide in its turn:

    frames[t] = tanh(x[t]) for t < 2*calls + 6
    y[t, j] = frames[2*t + j] for t < calls, j < 8
"""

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
    kernels = tuple(kernels)
    protected = Graph({}, {}, kernels).protected
    sliding = set(signals)  # the tensors over single frames
    views: dict[Tensor, Kernel] = {}  # the windows onto those

    def through_view(load: Load, place: Place) -> Expression:
        return views[load.tensor].at(load.indices, place) if load.tensor in views else load

    for kernel in kernels:
        if any(tensor in views for tensor in kernel.inputs):
            kernel = kernel.with_body(rewrite(kernel.body, replace=through_view))
        if kernel.output in protected:
            yield kernel
            continue
        may_slide = kernel.time is not None and not isinstance(kernel.body, Load)
        if may_slide and (pair := _slide(kernel, sliding)):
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
    frame = loads[0].indices[loads[0].tensor.streamed_axis]
    for axis, variable in enumerate(variables):
        if frame.rate(variable) <= 0:
            continue
        ratio = frame.rate(call) / frame.rate(variable)  # how far the window moves along this axis in a call
        windows_overlap = ratio.denominator == 1 and 0 < ratio < fixed(variable.extent)
        if not windows_overlap:
            continue
        shift = int(ratio)

        def element(*at: Index) -> Expression:
            return kernel.at((call.index, *replaced(at, axis, at[axis] - call.index * shift)))

        shape = replaced(kernel.output.shape[1:], axis, (call.extent - 1) * shift + variable.extent)
        frames = define(kernel.output.name, shape, element, kernel.origin)
        is_same_in_every_call = call not in frames.body.variables
        if is_same_in_every_call:
            indices = replaced(kernel.indices[1:], axis, variable.index + call.index * shift)
            return frames, kernel.with_body(frames.output[indices])
    return None
