"""Eliminates common subexpressions: equal kernels, such as the same padding for two convolutions, are computed once.

Before:
    a[i] = exp(x[i])
    b[i] = exp(x[i])
    y[i] = a[i] * b[i]
After:
    a[i] = exp(x[i])
    y[i] = a[i] * a[i]
"""

from __future__ import annotations

from collections.abc import Hashable

from ringlet.kernels.expression import Expression, Load, Place, Tensor, rewrite
from ringlet.kernels.graph import Graph
from ringlet.kernels.index import Variable
from ringlet.kernels.length import Size


def eliminate_common_kernels(graph: Graph) -> Graph:
    """Reductions are left alone: their variables make them differ, and exporters rarely repeat them."""
    variables: dict[tuple[Size, ...], list[Variable]] = {}
    earliest: dict[Hashable, Tensor] = {}
    twins: dict[Tensor, Tensor] = {}

    def redirected(load: Load, _: Place) -> Expression:
        return twins[load.tensor][load.indices] if load.tensor in twins else load

    kernels = []
    for kernel in graph.kernels:
        if any(tensor in twins for tensor in kernel.inputs):
            kernel = kernel.with_body(rewrite(kernel.body, replace=redirected))
        kernels.append(kernel)
        output = kernel.output
        has_rival = any(len(graph.readers.get(tensor, ())) > 1 or tensor in twins.values() for tensor in kernel.inputs)
        if (
            has_rival
            and not kernel.body.has_reduction
            and output not in graph.protected
            and output not in graph.recurrences
        ):
            common = variables.setdefault(output.shape, [Variable(size) for size in output.shape])
            if (
                twin := earliest.setdefault((output.shape, kernel.at([variable.index for variable in common])), output)
            ) is not output:
                twins[output] = twin
    extents = graph.real_extents
    widened = [first for twin, first in twins.items() if extents.get(twin) != extents.get(first)]
    return graph.with_kernels(kernels).without_real_extents(widened) if twins else graph
