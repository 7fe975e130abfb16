"""Operators that read or write at indices given as tensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from ringlet.frontend.onnx.node import Node, operator, require
from ringlet.kernels import arrays
from ringlet.kernels.arrays import replaced
from ringlet.kernels.builder import constant
from ringlet.kernels.expression import Expression, Tensor, apply, choose, lookup, position, reduce_over
from ringlet.kernels.functions import REDUCTIONS, neutral_value
from ringlet.kernels.index import Index, as_index, flatten, unflatten, within
from ringlet.kernels.length import Size, fixed

_SCATTER_REDUCTIONS = {"add": "sum", "mul": "product", "max": "max", "min": "min"}


@operator("Gather")
def gather(node: Node) -> Tensor:
    return arrays.gather(node.builder, node[0], node[1], node.axis(node[0].rank, 0))


def _require_fit(data: Tensor, indices: Tensor, axis: int) -> None:
    others = zip(replaced(indices.shape, axis), replaced(data.shape, axis), strict=True)
    require(all(mine <= theirs for mine, theirs in others), "its indices are larger than its data along another axis")


@operator("GatherElements")
def gather_elements(node: Node) -> Tensor:
    data, axis = node[0], node.axis(node[0].rank, 0)
    _require_fit(data, node[1], axis)
    read = arrays.index_reader(node[1], data.shape[axis])
    return node.compute(node[1].shape, lambda *at: data[replaced(at, axis, read(at))])


def _coordinates(node: Node, sizes: Sequence[Size]) -> list[Callable[[Sequence[Index]], Index]]:
    """A reader for each entry along the last axis of the indices."""
    indices = node[1]
    parts = [arrays.pick(node.builder, indices, indices.rank - 1, each) for each in range(fixed(indices.shape[-1]))]
    return [arrays.index_reader(part, sizes[axis]) for axis, part in enumerate(parts)]


@operator("GatherND")
def gather_slices(node: Node) -> Tensor:
    data, batch, count = node[0], node.attribute("batch_dims", 0), node[1].rank - 1
    require(data.shape[:batch] == node[1].shape[:batch], "its data and indices differ along the batch axes")
    readers = _coordinates(node, data.shape[batch:])
    return node.compute(
        node[1].shape[:-1] + data.shape[batch + len(readers) :],
        lambda *at: data[(*at[:batch], *(read(at[:count]) for read in readers), *at[count:])],
    )


def _scattered(
    node: Node, old: Expression, count: Size, hits: Callable[[Index], Expression], update: Callable[[Index], Expression]
) -> Expression:
    """An element after those of `count` updates that hit it."""
    if count == 0:
        return old
    kind = _SCATTER_REDUCTIONS.get(node.attribute("reduction", "none"))
    if kind is None:
        last = reduce_over("max", [count], lambda each: apply("where", hits(each), position(each), -1))
        return apply("where", apply("less", last, 0), old, update(lookup(last, count)))
    neutral = neutral_value(kind, old.dtype)
    joined = reduce_over(kind, [count], lambda each: apply("where", hits(each), update(each), neutral))
    return apply(REDUCTIONS[kind], old, joined)


@operator("ScatterElements", "Scatter")
def scatter_elements(node: Node) -> Tensor:
    data, indices, updates, axis = node[0], node[1], node[2], node.axis(node[0].rank, 0)
    _require_fit(data, indices, axis)
    require(indices.shape == updates.shape, "its indices and updates differ in shape")
    read = arrays.index_reader(indices, data.shape[axis])

    def element(*at: Index) -> Expression:
        def hits(each: Index) -> Expression:
            return apply("equal", position(read(replaced(at, axis, each))), position(at[axis]))

        new = _scattered(node, data[at], indices.shape[axis], hits, lambda each: updates[replaced(at, axis, each)])
        return choose(replaced([-index + (size - 1) for index, size in zip(at, indices.shape)], axis), new, data[at])

    return node.compute(data.shape, element)


@operator("ScatterND")
def scatter_slices(node: Node) -> Tensor:
    data, indices, updates = node[0], node[1], node[2]
    depth, listed = fixed(indices.shape[-1]), indices.shape[:-1]
    require(updates.shape == listed + data.shape[depth:], f"its updates have the wrong shape, {list(updates.shape)}")
    readers, count = _coordinates(node, data.shape), math.prod(map(fixed, listed))
    if indices.value is not None and count and node.attribute("reduction", "none") == "none":
        return _scatter_known(node, indices.value.reshape(count, depth) % data.shape[:depth])

    def element(*at: Index) -> Expression:
        def hits(each: Index) -> Expression:
            target = flatten([read(unflatten(each, listed)) for read in readers], data.shape)
            return apply("equal", position(target), position(flatten(at[:depth], data.shape)))

        return _scattered(node, data[at], count, hits, lambda each: updates[(*unflatten(each, listed), *at[depth:])])

    return node.compute(data.shape, element)


def _scatter_known(node: Node, targets: np.ndarray) -> Tensor:
    """Turns known targets around into where each element comes from. Assigning to a slice gives plain arithmetic."""
    data, updates, depth = node[0], node[2], targets.shape[1]
    low, high = targets.min(0), targets.max(0) + 1
    sources = np.full(high - low, -1)
    sources[tuple((targets - low).T)] = np.arange(len(targets))
    fit, table = arrays.affine_fit(sources) if sources.min() >= 0 else None, constant(sources)

    def element(*at: Index) -> Expression:
        local = [index - start for index, start in zip(at, low)]

        def update(source: Index) -> Expression:
            return updates[(*unflatten(source, node[1].shape[:-1]), *at[depth:])]

        if fit:
            new = update(sum((index * stride for index, stride in zip(local, fit[1])), as_index(fit[0])))
        else:
            new = apply("where", apply("less", table[local], 0), data[at], update(lookup(table[local], len(targets))))
        return choose(
            [each for bounds in zip(at, low.tolist(), high.tolist()) for each in within(*bounds)], new, data[at]
        )

    return node.compute(data.shape, element)
