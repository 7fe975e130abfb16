"""Repeats kernels until a condition on data fails, keeping only the latest of the values that are fed back.

Unlike a scan, this gives the kernels no axis for the iterations. They become a graph of their own, which one call runs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from ringlet.errors import MisfitError
from ringlet.kernels.builder import Builder, define
from ringlet.kernels.capacity import AtCapacity
from ringlet.kernels.count import Count, Unknown, most_of
from ringlet.kernels.expression import (
    BOOL,
    INT64,
    Expression,
    Routine,
    Tensor,
    apply,
    choose,
    literal,
    position,
    rewrite,
)
from ringlet.kernels.graph import Graph
from ringlet.kernels.index import Index, Variable, quantity
from ringlet.kernels.length import Length, Size, fixed
from ringlet.kernels.loop_routine import LoopBody, LoopRoutine
from ringlet.kernels.routines import call_kernel
from ringlet.kernels.seeds import SEED, random_bits, seeded
from ringlet.kernels.unknowns import DEFAULT_CAPACITY, first_entries
from ringlet.limits import MAXIMUM_REPEATS

ENDLESS = 2**63 - 1  # as a trip count
_BYTE = np.dtype(np.uint8)
_USUAL_ROOM = 1 << 26  # bytes for the stacked results of a loop with a bound, where no capacity is given


@dataclass(frozen=True)
class Iteration:
    goes_on: Tensor  # a bool scalar
    updates: Sequence[Tensor]
    rows: Sequence[Tensor] = ()


@dataclass(frozen=True)
class Repeated:
    states: list[Tensor]
    stacked: list[Tensor]  # the rows along a new first axis, whose size is a count
    iterations: Tensor  # an int64 scalar


Body: TypeAlias = Callable[[Builder, Index, list[Tensor]], Iteration]  # from the iteration's number and the states
_Axes: TypeAlias = list[tuple[int, int]]  # states and their axes, which change their size alike


def repeat(
    builder: Builder, trips: Expression, bound: int | None, initial: Sequence[Tensor], body: Body, may_grow: bool = True
) -> Repeated:
    """Runs at most `trips` iterations, which is an int64 that never exceeds the bound."""
    for state in initial:
        _refuse_time(state)
    number = Variable(max(min(bound or MAXIMUM_REPEATS, MAXIMUM_REPEATS), 2))
    capacity = builder.capacity or DEFAULT_CAPACITY
    lowered = _Lowered(builder, number, initial, [], capacity, body)
    if growing := lowered.changing_axes():
        if not may_grow:
            raise MisfitError("the shape of a carried value changes")
        sizes = [initial[state].shape[axis] for axes in growing for state, axis in axes]
        lowered = _Lowered(builder, number, initial, growing, max(capacity, *map(most_of, sizes)), body)
    graph, outside = lowered.graph()
    loop = LoopBody(graph, len(lowered.states) + len(growing), MAXIMUM_REPEATS)
    if loop.rows:
        room = max(capacity, _USUAL_ROOM // max(sum(tensor.dense_bytes for tensor in loop.rows), 1))
        loop = replace(
            loop, most_iterations=min(fixed(number.extent), room if bound and not builder.capacity else capacity)
        )

    first_sizes = [position(initial[state].shape[axis]) for (state, axis), *_ in growing]
    values = [*initial, *(_stored(builder, (), lambda: size) for size in first_sizes), *outside]
    operands = [_stored(builder, (), lambda: trips)]
    operands += [_operand(builder, value, inner.shape) for value, inner in zip(values, graph.inputs.values())]
    routine = LoopRoutine("loop", body=loop)
    packed = call_kernel(
        builder, routine, [], (), [(operand, operand.rank) for operand in operands], _BYTE, loop.offsets[-1:]
    )
    return _unpacked(builder, packed, loop, lowered)


def _refuse_time(tensor: Tensor) -> None:
    elements = tensor.value.flat if tensor.value is not None and tensor.value.dtype == object else ()
    if any(isinstance(size, Length) for size in (*tensor.shape, *elements)):
        raise MisfitError("data can end it, so it cannot take a whole signal; stream the model per call with `window`")


def _stored(builder: Builder, shape: Sequence[Size], element: Callable[..., Expression]) -> Tensor:
    """Never folded, and never shared."""
    kernel = define(builder.name, shape, element, builder.origin)
    builder.kernels[kernel.output] = kernel
    return kernel.output


def _operand(builder: Builder, value: Tensor, shape: Sequence[Size]) -> Tensor:
    """A copy with room for a shape, since passes must leave an operand's layout alone."""

    def element(*at: Index) -> Expression:
        inside = [-index + (size - 1) for index, size, room in zip(at, value.shape, shape) if size != room]
        return choose(inside, value[at], 0)

    return _stored(builder, shape, element)


class _Lowered:
    """The kernels of one iteration. The size along each group of `growing` axes is one more state."""

    def __init__(
        self,
        outer: Builder,
        number: Variable,
        initial: Sequence[Tensor],
        growing: Sequence[_Axes],
        capacity: int,
        body: Body,
    ) -> None:
        self.growing = growing
        self._number = number
        self._capacity = capacity
        self._inner = Builder(outer)
        self._sizes = [self._inner.declare((), INT64) for _ in growing]
        shapes = self._shapes(initial, [self._count(size[()], "") for size in self._sizes])
        self.states = [self._inner.declare(shape, state.dtype) for shape, state in zip(shapes, initial)]
        self.iteration = body(self._inner, number.index, list(self.states))
        self._inner.origin = outer.origin
        for state, update in zip(self.states, self.iteration.updates, strict=True):
            if (state.rank, state.dtype) != (update.rank, update.dtype):
                raise _changed(state, update)

    def _count(self, value: Expression, overflow: str) -> Size:
        unknown = Unknown(f"size in {self._inner.name!r}", 0, self._capacity, value, overflow)
        self._inner.unknowns[value] = unknown
        return Count.of(unknown)

    def _shapes(self, states: Sequence[Tensor], sizes: Sequence[Size]) -> list[list[Size]]:
        shapes = [list(state.shape) for state in states]
        for axes, size in zip(self.growing, sizes):
            for state, axis in axes:
                shapes[state][axis] = size
        return shapes

    def changing_axes(self) -> list[_Axes]:
        groups: dict[tuple[Size, Size], _Axes] = {}
        for number, (state, update) in enumerate(zip(self.states, self.iteration.updates)):
            for axis, sizes in enumerate(zip(state.shape, update.shape)):
                if sizes[0] != sizes[1]:
                    groups.setdefault(sizes, []).append((number, axis))
        return list(groups.values())

    def _results(self) -> list[Tensor]:
        """Each is the result of a kernel of its own."""
        inner, updates, rows = self._inner, self.iteration.updates, self.iteration.rows
        sizes = [updates[state].shape[axis] for (state, axis), *_ in self.growing]
        for state, update, shape in zip(self.states, updates, self._shapes(self.states, sizes)):
            if list(update.shape) != shape:
                raise _changed(state, update)
        own = set(inner.unknowns.values())
        if any(isinstance(size, Count) and own & size.unknowns for row in rows for size in row.shape):
            raise MisfitError("the results of its iterations must be of fixed size")
        counts = [self._count(position(size), "it is past the capacity") for size in sizes]
        return [
            _stored(inner, (), lambda: self.iteration.goes_on[()]),
            *(
                _stored(inner, shape, lambda *at: update[at])
                for update, shape in zip(updates, self._shapes(self.states, counts))
            ),
            *(_stored(inner, (), lambda: position(count)) for count in counts),
            *(_stored(inner, row.shape, lambda *at: row[at]) for row in rows),
        ]

    def graph(self) -> tuple[Graph, list[Tensor]]:
        """Also the tensors that it reads from outside, in the order of its inputs."""
        results = self._results()
        conversion = AtCapacity()
        for kernel in self._inner.kernels.values():
            for tensor in (kernel.output, *kernel.inputs):
                _refuse_time(tensor)
            conversion.add(kernel)
        counts = {
            str(number): {axis: conversion.stored(size) for axis, size in sizes}
            for number, result in enumerate(results)
            if (sizes := [(axis, size) for axis, size in enumerate(result.shape) if isinstance(size, Count)])
        }
        conversion.add_assumptions()
        holds: Expression = literal(True, BOOL)
        for check, _ in conversion.checks:
            holds = apply("and", holds, check[()])
        fits = define("fits", (), lambda: holds, self._inner.origin)
        goes_on, *others = ((str(number), conversion.tensor(result)) for number, result in enumerate(results))
        outputs = dict([goes_on, ("fits", fits.output), *others])

        number = Tensor("iteration", INT64, ())
        index = quantity(number[()], fixed(self._number.extent) - 1)
        kernels = [each.with_body(rewrite(each.body, {self._number: index})) for each in conversion.ordered_kernels()]
        graph = Graph({}, outputs, (), frozenset(conversion.scalars), counts, conversion.real_extents)
        graph = graph.with_kernels([*kernels, fits])
        if any(not kernel.body.variables <= set(kernel.variables) for kernel in graph.kernels):
            raise MisfitError("it picks elements by the counter of a loop around it")
        outer_seed = Tensor(SEED.name, SEED.dtype, ())
        graph = seeded(graph, random_bits(outer_seed[()], self._inner.new_draw(self._inner.name), [index]))

        states = [*map(conversion.tensor, self.states), *self._sizes]
        known = {*states, number, *graph.producers}
        outside = [tensor for tensor in graph.readers if tensor.value is None and tensor not in known]
        inputs = {str(place): tensor for place, tensor in enumerate([*states, *outside, number])}
        originals = [SEED if tensor is outer_seed else conversion.original(tensor) for tensor in outside]
        return replace(graph, inputs=inputs), originals


def _changed(state: Tensor, update: Tensor) -> MisfitError:
    return MisfitError(
        f"a carried value changes from {state.dtype}{list(state.shape)} to {update.dtype}{list(update.shape)}"
    )


def _unpacked(builder: Builder, packed: Tensor, loop: LoopBody, lowered: _Lowered) -> Repeated:
    def part(routine: str, offset: int, numbers: Sequence[object], dtype: np.dtype, shape: Sequence[Size]) -> Tensor:
        arguments = ["{result}", f"(const char *){{0}} + {offset}", *map(str, numbers)]
        return call_kernel(builder, Routine(routine), arguments, (), [(packed, 1)], dtype, shape)

    def limited(count: Tensor, most: Size) -> Tensor:
        """It is junk where the call is left out."""
        return builder.compute((), lambda: apply("minimum", apply("maximum", count[()], 0), position(most)))

    iterations = limited(part("memcpy", 0, [INT64.itemsize], INT64, ()), loop.most_iterations)
    last = [
        part("memcpy", offset, [update.dense_bytes], update.dtype, update.shape)
        for offset, update in zip(loop.offsets, loop.updates)
    ]
    shapes = [list(state.shape) for state in lowered.states]
    for state, axis in (place for axes in lowered.growing for place in axes):
        shapes[state][axis] = last[state].shape[axis]
    states = [builder.compute(shape, lambda *at: state[at]) for state, shape in zip(last, shapes)]
    for axes, size in zip(lowered.growing, last[len(states) :]):
        count = limited(size, shapes[axes[0][0]][axes[0][1]])
        for state, axis in axes:
            states[state] = first_entries(builder, states[state], axis, count)

    stacked = []
    for offset, row, own in zip(loop.offsets[loop.state_count :], loop.rows, lowered.iteration.rows):
        numbers = ["*(const i64 *){0}", loop.most_iterations, row.dense_bytes]
        room = part("copy_rows", offset, numbers, row.dtype, (loop.most_iterations, *row.shape))
        rows = builder.compute((loop.most_iterations, *own.shape), lambda *at: room[at])
        stacked.append(first_entries(builder, rows, 0, iterations))
    return Repeated(states, stacked, iterations)
