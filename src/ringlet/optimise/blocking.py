"""Arranges large matrix products so that what they read again stays in the processor's nearest caches.

Before:
    y[i, j] = sum(k < 768, a[i, k] * w[k, j])
After:
    part[i, j] = sum(k < 384, a[i, k] * w[k, j])
    y[i, j] = part[i, j] + sum(k < 384, a[i, k + 384] * w[k + 384, j])

A factor that is known only at run time is also copied into narrow panels. Like `split_reductions` this may change the
order of a sum, so it runs once, before any code is specialised.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from ringlet.kernels.builder import define
from ringlet.kernels.expression import Expression, Load, Place, Reduce, Tensor, choose, reduction, rewrite
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import Index, Variable, point_count
from ringlet.kernels.length import fixed
from ringlet.optimise.context import PassContext

_WIDTH = 16  # of a panel: a cache line of float32, and a whole number of vectors on every target
_MOST_SUMS = 16  # in one chain
_MOST_CHAINED_TERMS = 1 << 16  # a longer sum is left to `split_reductions`
_FEWEST_USES = 48  # of each element of a factor, to pay for the extra passes over memory
_FEWEST_CHAINED = 1 << 16  # elements of the smaller factor; fewer stay in the second-level cache as they are
_FEWEST_COPIED = 1 << 14  # elements of one matrix

# Gives what replaces a product in a kernel, and adds the kernels which that reads to the list.
_Change = Callable[[Reduce, Kernel, list[Kernel]], Expression]


def block_products(graph: Graph, context: PassContext) -> Graph:
    # A short sum reads a cache line for each term, and must leave room for the other factor.
    short_terms = context.target.first_cache_bytes * 3 // 4 // (4 * _WIDTH)
    chained = _changed(graph, context, functools.partial(_as_chain, short_terms))
    # Where sizes vary, a matrix is mostly far smaller than its capacity says.
    return chained if graph.sizes or graph.counts else _changed(chained, context, _through_panels)


def _changed(graph: Graph, context: PassContext, change: _Change) -> Graph:
    def parts(kernel: Kernel) -> list[Kernel]:
        def changed(product: Reduce, place: Place) -> Expression:
            is_plain = product.kind == "dot" and not place.conditions and not place.reduced
            return change(product, kernel, added) if is_plain else product

        added: list[Kernel] = []
        is_streamed = any(tensor.time_axis is not None for tensor in (kernel.output, *kernel.inputs))
        is_candidate = kernel.body.has_reduction and context.is_on_cpu(kernel)
        if is_streamed or not is_candidate or kernel.output in graph.recurrences:
            return [kernel]
        body = rewrite(kernel.body, replace=changed, kind=Reduce)
        return [*added, kernel.with_body(body)] if added else [kernel]

    return graph.with_parts(parts)


def _as_chain(short_terms: int, product: Reduce, kernel: Kernel, added: list[Kernel]) -> Expression:
    """A long sum as short ones, each added to the total of those before."""
    left, right = (factor.variables for factor in product.operands)
    uses, terms = min(point_count(left - right), point_count(right - left)), point_count(product.over)
    if not 2 * short_terms <= terms <= _MOST_CHAINED_TERMS or uses < _FEWEST_USES or uses * terms < _FEWEST_CHAINED:
        return product
    longest = max(product.over, key=lambda variable: fixed(variable.extent))
    extent = fixed(longest.extent)
    size = math.ceil(extent / min(round(terms / short_terms), _MOST_SUMS) / _WIDTH) * _WIDTH

    def short(start: int) -> Expression:
        part = Variable(min(size, extent - start))
        factors = (factor.substitute({longest: part.index + start}) for factor in product.operands)
        return reduction("dot", [part if variable is longest else variable for variable in product.over], *factors)

    total = short(0)
    for start in range(size, extent, size):
        tensor = Tensor(kernel.output.name, total.dtype, kernel.output.shape)
        added.append(Kernel(tensor, kernel.variables, total, kernel.origin))
        total = tensor[kernel.indices] + short(start)
    return total


def _is_direct(factor: Expression) -> bool:
    """Whether it is read straight from a tensor known only at run time. Constants are packed while compiling."""
    return isinstance(factor, Load) and factor.tensor.value is None and all(index.is_affine for index in factor.indices)


def _through_panels(product: Reduce, kernel: Kernel, added: list[Kernel]) -> Expression:
    """Copies one factor into narrow panels, where it would be read a little from each of many far-apart rows."""
    left, right = product.operands
    column = next(
        (variable for variable in reversed(kernel.variables) if variable in left.variables ^ right.variables), None
    )
    factor, other = (left, right) if column in left.variables else (right, left)
    terms = [variable for variable in product.over if variable in factor.variables]
    if (
        column is None
        or not all(map(_is_direct, product.operands))
        or fixed(column.extent) < 2 * _WIDTH
        or point_count([column, *terms]) < _FEWEST_COPIED
        or point_count(other.variables - factor.variables) < _FEWEST_USES
        or point_count(factor.variables) > factor.loads[0].tensor.elements  # a sliding window would blow up
    ):
        return product
    batch = [variable for variable in kernel.variables if variable in factor.variables and variable is not column]
    whole, rest = divmod(fixed(column.extent), _WIDTH)

    def element(panel: Index, *at: Index) -> Expression:
        def of_panel(number: Index | int) -> Expression:
            return factor.substitute({**dict(zip((*batch, *terms), at)), column: at[-1] + number * _WIDTH})

        return choose([whole - 1 - panel], of_panel(panel), choose([rest - 1 - at[-1]], of_panel(whole), 0))

    shape = (whole + (rest > 0), *(variable.extent for variable in (*batch, *terms)), _WIDTH)
    added.append(panels := define(factor.loads[0].tensor.name, shape, element, kernel.origin))
    indices = (column.index // _WIDTH, *(variable.index for variable in (*batch, *terms)), column.index % _WIDTH)
    return reduction("dot", product.over, panels.output[indices], other)
