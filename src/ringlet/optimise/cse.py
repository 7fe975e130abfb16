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
from ringlet.kernels.forms import Forms
from ringlet.kernels.graph import Graph


def eliminate_common_kernels(graph: Graph) -> Graph:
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
        if output in graph.protected or output in graph.recurrences:
            continue
        forms = Forms(kernel.variables)
        definition = output.shape, forms.expression(kernel.body), tuple(forms.tensors)
        if (twin := earliest.setdefault(definition, output)) is not output:
            twins[output] = twin
    extents = graph.real_extents
    widened = [first for twin, first in twins.items() if extents.get(twin) != extents.get(first)]
    return graph.with_kernels(kernels).without_real_extents(widened) if twins else graph
