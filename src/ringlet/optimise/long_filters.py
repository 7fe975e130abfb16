"""Takes the middle of a long filter through the FFT, in partitions of B taps. It adds no latency.

Before:
    y[t] = sum(k < K, x[t + k] * w[k])
After, where spectra[m] is that of the 2B samples from x[first + m*B] on:
    middle[j] = inverse FFT of sum(p < P, spectra[j + p] * spectrum of partition p of w)
    y[t] = sum(k < first, x[t + k] * w[k]) + middle[t // B, t % B] + sum(k < B, x[t + K - B + k] * w[K - B + k])

Both ends stay direct. So a result is made only of the inputs under its own taps, and silence stays zero.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ringlet.kernels import fourier
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.evaluate import tabulate
from ringlet.kernels.expression import FLOAT32, Expression, Load, Reduce, Tensor, choose, reduction
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import Index, Variable, point_count
from ringlet.kernels.length import Length, fixed, slope
from ringlet.optimise.context import PassContext

_BLOCKS = [size for size in range(16, 513, 8) if fourier.is_fast(2 * size)]
_FEWEST_TAPS = 1024
_TRANSFORM_COST = 400  # for each result, in the multiply-adds of a direct filter
_MOST_COST = 0.7  # of the direct filter's


@dataclass(frozen=True)
class _Filter:
    """`sum(over, data[..., place + tap, ...] * weights[..., tap, ...])`"""

    over: tuple[Variable, ...]
    data: Load
    weights: Load
    place: Variable
    tap: Variable


def partition_long_filters(graph: Graph, context: PassContext) -> Graph:
    def parts(kernel: Kernel) -> list[Kernel]:
        found = _as_filter(kernel) if context.is_on_cpu(kernel) and kernel.output not in graph.recurrences else None
        block = found and _best_block(found, context.hop)
        return _partitioned(kernel, found, block) if found and block else [kernel]

    return graph.with_parts(parts)


def _as_filter(kernel: Kernel) -> _Filter | None:
    body = kernel.body
    if not isinstance(body, Reduce) or body.kind != "dot" or body.dtype != FLOAT32:
        return None
    data, weights = body.operands
    tap = max(body.over, key=lambda variable: fixed(variable.extent))
    if not isinstance(data, Load) or not isinstance(weights, Load) or data.lookups or weights.lookups:
        return None
    table = weights.tensor.value
    if tap.extent < _FEWEST_TAPS or table is None or tap not in weights.variables or kernel.time in weights.variables:
        return None
    for place in (variable for variable in kernel.variables if variable not in weights.variables):
        moving = [index for index in data.indices if not index.variables.isdisjoint((place, tap))]
        if len(moving) == 1 and (moving[0] - place.index - tap.index).is_number:
            is_usable = point_count(weights.variables) <= table.size and np.isfinite(table).all()
            return _Filter(body.over, data, weights, place, tap) if is_usable else None
    return None


def _best_block(found: _Filter, hop: int | None) -> int | None:
    """A step must take whole blocks."""
    taps, results = fixed(found.tap.extent), found.place.extent
    if isinstance(results, Length):
        blocks = [size for size in _BLOCKS if slope(results) * (hop or 1) % size == 0]
    else:
        blocks = [size for size in _BLOCKS if size * 8 <= results and taps <= 2 * results]

    def cost(size: int) -> float:
        """A product of spectra has four real ones, and waits for its loads."""
        return 2.5 * size + 8 * taps / size + _TRANSFORM_COST

    return min((size for size in blocks if cost(size) <= _MOST_COST * taps), key=cost, default=None)


def _partitioned(kernel: Kernel, found: _Filter, block: int) -> list[Kernel]:
    builder = Builder()
    builder.name, builder.origin = kernel.output.name, kernel.origin
    taps = fixed(found.tap.extent)
    partitions = (taps - block + 1) // block - 1
    first = taps - (partitions + 1) * block
    others = [variable for variable in kernel.variables if variable is not found.place]
    middle = _middle(builder, found, others, block, first, partitions)

    def direct(start: int, count: int) -> Expression:
        tap = Variable(count)
        factors = (factor.substitute({found.tap: tap.index + start}) for factor in (found.data, found.weights))
        return reduction("dot", [tap if variable is found.tap else variable for variable in found.over], *factors)

    def stored(value: Expression) -> Expression:
        tensor = builder.compute(kernel.output.shape, lambda *at: value.substitute(dict(zip(kernel.variables, at))))
        return tensor[kernel.indices]

    place = found.place.index
    through_spectra = middle[(*(variable.index for variable in others), place // block, place % block, 0)]
    body = stored(stored(direct(0, first)) + stored(direct(taps - block, block))) + through_spectra
    return [*builder.kernels.values(), kernel.with_body(body)]


def _middle(
    builder: Builder, found: _Filter, others: list[Variable], block: int, first: int, partitions: int
) -> Tensor:
    """[others..., block number, place in the block, 1]"""
    everything = [variable for variable in (*others, *found.over) if variable is not found.tap]
    of_data, of_weights = (
        [variable for variable in everything if variable in load.variables] for load in (found.data, found.weights)
    )
    blocks = -(-found.place.extent // block)

    def sample(*at: Index) -> Expression:
        *channels, frame, offset, _ = at
        return found.data.substitute(
            {**dict(zip(of_data, channels)), found.place: frame * block, found.tap: offset + first}
        )

    frames = builder.compute(
        (*(variable.extent for variable in of_data), blocks + partitions - 1, 2 * block, 1), sample
    )
    spectra = fourier.transform(builder, frames, block + 1)

    taps = tabulate(found.weights, (*of_weights, found.tap))[..., first : first + partitions * block]
    responses = np.fft.rfft(taps.reshape(*taps.shape[:-1], partitions, block).astype(np.float64), 2 * block)
    table = constant(np.stack([responses.real, responses.imag], -1), FLOAT32, found.weights.tensor.name)

    def product(*at: Index) -> Expression:
        *outer, number, data_part, weight_part, bin_ = at
        partition = Variable(partitions)
        left = spectra[(*(variable.index for variable in of_data), number + partition.index, bin_, data_part)]
        right = table[(*(variable.index for variable in of_weights), partition.index, bin_, weight_part)]
        over = [partition if variable is found.tap else variable for variable in found.over]
        return reduction("dot", over, left, right).substitute(dict(zip(others, outer)))

    def times_conjugate(*at: Index) -> Expression:
        *outer, bin_, part = at

        def of(data_part: int, weight_part: int) -> Expression:
            return products[(*outer, data_part, weight_part, bin_)]

        return choose([-part], of(0, 0) + of(1, 1), of(1, 0) - of(0, 1))

    outer_shape = (*(variable.extent for variable in others), blocks)
    products = builder.compute((*outer_shape, 2, 2, block + 1), product)
    return fourier.real_inverse(builder, builder.compute((*outer_shape, block + 1, 2), times_conjugate), 2 * block)
