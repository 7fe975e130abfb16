"""Operators that read or write at indices given as tensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from ringlet.frontend.onnx.node import Node, operator, require
from ringlet.frontend.onnx.operators.elementwise import clamp, where_less
from ringlet.frontend.onnx.precision import converted
from ringlet.kernels import arrays, routines
from ringlet.kernels.arrays import replaced
from ringlet.kernels.builder import check_shape, constant
from ringlet.kernels.expression import (
    FLOAT64,
    INT64,
    Expression,
    Operand,
    Routine,
    Tensor,
    apply,
    cast,
    choose,
    literal,
    lookup,
    position,
    reduce_over,
)
from ringlet.kernels.functions import REDUCTIONS, neutral_value
from ringlet.kernels.index import Index, IndexLike, as_index, flatten, unflatten, within
from ringlet.kernels.length import Size, fixed
from ringlet.kernels.tables import as_formula

_SCATTER_REDUCTIONS = {"none": None, "add": "sum", "mul": "product", "max": "max", "min": "min"}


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


def _scatter(
    node: Node, depth: int, listed: Sequence[Size], target: Callable[[Sequence[Index]], Sequence[Index]]
) -> Tensor:
    """Each listed update replaces, or joins, the slice of the data whose first `depth` indices are its target."""
    data, updates, count = node[0], node[2], math.prod(map(fixed, listed))
    reduction, sizes = node.attribute("reduction", "none"), [fixed(each) for each in data.shape[:depth]]
    if reduction == "mean":
        return _scatter_mean(node)
    require(reduction in _SCATTER_REDUCTIONS, f"its reduction {reduction!r} is not supported")
    kind = _SCATTER_REDUCTIONS[reduction]
    if not count or not data.elements:
        return data
    targets = node.compute([count], lambda each: position(flatten(target(unflatten(each, listed)), sizes)))
    low, high = [0] * depth, sizes
    if targets.value is not None:
        low, high, sources = _known_sources(targets.value, sizes, keeps_all=kind is not None)
    elif kind is None:
        last = routines.call(
            node.builder, Routine("last_writers"), [], [(targets, 1)], [(INT64, [*sizes, 1])], [count, math.prod(sizes)]
        )
        sources = last[0]
    else:
        sources = node.compute(
            [*sizes, count],
            lambda *at: apply(
                "where", apply("equal", targets[at[-1]], position(flatten(at[:-1], sizes))), position(at[-1]), -1
            ),
        )
    formula = as_formula(sources.value) if sources.value is not None and sources.value.min() >= 0 else None

    def element(*at: Index) -> Expression:
        local = [index - start for index, start in zip(at, low)]

        def update(number: IndexLike, absent: Operand) -> Expression:
            source = sources[(*local, number)]
            chosen = formula((*local, as_index(number))) if formula else lookup(source, count)
            value = updates[(*unflatten(chosen, listed), *at[depth:])]
            return value if formula else apply("where", apply("less", source, 0), absent, value)

        new = update(0, data[at])
        if kind:
            joined = reduce_over(
                kind, sources.shape[-1:], lambda number: update(number, neutral_value(kind, data.dtype))
            )
            new = apply(REDUCTIONS[kind], data[at], joined)
        return choose([each for bounds in zip(at, low, high) for each in within(*bounds)], new, data[at])

    return node.compute(data.shape, element)


def _scatter_mean(node: Node) -> Tensor:
    """The data's own element counts as one of those averaged."""
    require(node[0].dtype.kind == "f", "it can average only floating-point numbers; cast its data and updates")
    settings, parts = node.attributes | {"reduction": "add"}, (node[0], node[2])
    values = [converted(node.builder, each, FLOAT64) for each in parts]
    ones = [node.compute(each.shape, lambda *_: literal(1, FLOAT64)) for each in parts]
    total, count = (node.call(node.kind, data, node[1], updates, **settings) for data, updates in (values, ones))
    return converted(node.builder, node.call("Div", total, count), node[0].dtype)


def _known_sources(targets: np.ndarray, sizes: list[int], keeps_all: bool) -> tuple[list[int], list[int], Tensor]:
    """The box that the targets lie in, and for each place in it the updates that go there, padded with -1.

    Assigning to a slice gives a table that is plain arithmetic, through which states are followed.
    """
    places = np.stack(np.unravel_index(targets, sizes), 1)
    low, high, order = places.min(0), places.max(0) + 1, np.argsort(targets, kind="stable")
    ranks = (np.arange(len(targets)) - np.searchsorted(targets[order], targets[order])) * keeps_all
    check_shape(shape := [*(high - low).tolist(), int(ranks.max()) + 1])
    sources = np.full(shape, -1)
    np.maximum.at(sources, (*(places[order] - low).T, ranks), order)
    return low.tolist(), high.tolist(), constant(sources)


@operator("ScatterElements", "Scatter")
def scatter_elements(node: Node) -> Tensor:
    data, indices, axis = node[0], node[1], node.axis(node[0].rank, 0)
    _require_fit(data, indices, axis)
    require(indices.shape == node[2].shape, "its indices and updates differ in shape")
    read = arrays.index_reader(indices, data.shape[axis])
    if data.time_axis is None:
        return _scatter(node, data.rank, indices.shape, lambda at: replaced(at, axis, read(at)))
    require(
        axis != data.time_axis and indices.shape[data.time_axis] == data.shape[data.time_axis], "it scatters along time"
    )
    require(node.attribute("reduction", "none") == "none", "in a stream it can only replace elements")

    def element(*at: Index) -> Expression:
        def hit(each: Index) -> Expression:
            return apply(
                "where",
                apply("equal", position(read(replaced(at, axis, each))), position(at[axis])),
                position(each),
                -1,
            )

        last = reduce_over("max", [indices.shape[axis]], hit)
        new = apply(
            "where", apply("less", last, 0), data[at], node[2][replaced(at, axis, lookup(last, indices.shape[axis]))]
        )
        return choose(replaced([-index + (size - 1) for index, size in zip(at, indices.shape)], axis), new, data[at])

    return node.compute(data.shape, element)


@operator("ScatterND")
def scatter_slices(node: Node) -> Tensor:
    data, depth, listed = node[0], fixed(node[1].shape[-1]), node[1].shape[:-1]
    require(node[2].shape == listed + data.shape[depth:], f"its updates have the wrong shape, {list(node[2].shape)}")
    readers = _coordinates(node, data.shape)
    return _scatter(node, depth, listed, lambda at: [read(at) for read in readers])


@operator("OneHot")
def one_hot(node: Node) -> Tensor:
    indices, depth, values, axis = node[0], int(node.known(1).item()), node[2], node.axis(node[0].rank + 1, -1)
    require(values.shape == (2,), "its values must be a pair")

    def element(*at: Index) -> Expression:
        index = cast(indices[replaced(at, axis)], INT64)
        is_hot = apply("equal", where_less(index, 0, index + depth, index), position(at[axis]))
        return apply("where", is_hot, values[1], values[0])

    return node.compute((*indices.shape[:axis], depth, *indices.shape[axis:]), element)


@operator("ReverseSequence")
def reverse_sequences(node: Node) -> Tensor:
    data, batch, axis = node[0], node.attribute("batch_axis", 1), node.attribute("time_axis", 0)
    require(node[1].shape == (data.shape[batch],), "it needs one length for each sequence")

    def element(*at: Index) -> Expression:
        here, length = position(at[axis]), node[1][at[batch]]
        return data[replaced(at, axis, lookup(where_less(here, length, length - 1 - here, here), data.shape[axis]))]

    return node.compute(data.shape, element)


@operator("TensorScatter")
def update_cache(node: Node) -> Tensor:
    cache, update, axis = node[0], node[1], node.axis(node[0].rank, -2)
    size, count, is_circular = (
        fixed(cache.shape[axis]),
        fixed(update.shape[axis]),
        node.attribute("mode", "") == "circular",
    )
    require(axis and count <= size and replaced(update.shape, axis, size) == cache.shape, "its update does not fit")
    starts = node.optional(2) or constant(np.zeros(fixed(cache.shape[0]), INT64))
    require(starts.shape == cache.shape[:1], "it needs one index for each sequence")

    def element(*at: Index) -> Expression:
        start, room = starts[at[0]], size - count + 1
        if is_circular:
            offset = apply("modulo", position(at[axis]) - start, size)
        else:  # a write outside the cache fails the run
            offset = position(at[axis]) - position(lookup(where_less(start, 0, room, start), room))
        new = update[replaced(at, axis, lookup(clamp(offset, 0, count - 1), count))]
        return where_less(offset, 0, cache[at], where_less(offset, count, new, cache[at]))

    return node.compute(cache.shape, element) if count else cache
