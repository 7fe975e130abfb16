"""Evaluates kernels with NumPy: to fold constants, and to check that a pass kept a graph's meaning."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ringlet.errors import MisfitError
from ringlet.kernels import symbolic
from ringlet.kernels.expression import (
    Apply,
    Call,
    Choice,
    Expression,
    Literal,
    Load,
    Position,
    Reduce,
    Tensor,
    leaves,
    position,
)
from ringlet.kernels.functions import DIVISIONS, FUNCTIONS, REDUCTIONS, convert, neutral_value
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import Index, Lookup, Quantity, Quotient, Variable, as_index
from ringlet.kernels.length import Size, fixed, size_at
from ringlet.kernels.loop_routine import LoopBody, loop_in
from ringlet.kernels.native_calls import run_routine
from ringlet.kernels.seeds import SEED

_JUNK = 113  # fills an input past its counts


class _Evaluation:
    """Gives every variable an axis of its own, so that one broadcast array holds all values of an expression."""

    def __init__(self, kernel: Kernel, values: Mapping[Tensor, np.ndarray], length: int) -> None:
        reduced = (variable for node in kernel.body.walk() if isinstance(node, Reduce) for variable in node.over)
        self.axes = {variable: axis for axis, variable in enumerate(dict.fromkeys((*kernel.variables, *reduced)))}
        self.values, self.length = values, length
        self.active: Any = True  # where the present branch is taken

    def number(self, size: Size) -> int:
        return size_at(size, self.length)

    def spanning(self, variables: Any) -> list[int]:
        return [self.number(variable.extent) if variable in variables else 1 for variable in self.axes]

    def index(self, index: Index) -> np.ndarray:
        total = np.full([1] * len(self.axes), self.number(index.constant))
        for atom, factor in index.terms:
            if isinstance(atom, Variable):
                part = np.arange(self.number(atom.extent)).reshape(self.spanning([atom]))
            elif isinstance(atom, Quantity):
                part = self.expression(atom.value).astype(np.int64).clip(0, self.number(atom.extent) - 1)
            elif isinstance(atom, Lookup):
                part, extent = self.expression(atom.value).astype(np.int64), self.number(atom.extent)
                if (((part < -extent) | (part >= extent)) & self.active).any():
                    raise MisfitError(f"an index is outside an axis of size {extent}")
                part = part % max(extent, 1)
            else:
                inner = self.index(atom.inner)
                part = inner // atom.divisor if isinstance(atom, Quotient) else inner % atom.divisor
            total = total + factor * part
        return total

    def load(self, load: Load) -> np.ndarray:
        array = _array(load.tensor, self.values)
        bounds = [tuple(map(self.number, index.bounds())) for index in load.indices]
        inside = all(0 <= low <= high < size for (low, high), size in zip(bounds, array.shape))
        if inside and all(index.is_affine for index in load.indices):
            corner: Any = (*(slice(self.number(index.constant), None) for index in load.indices), ...)
            start = array[corner]
            strides = [
                sum(index.constant_stride(variable) * stride for index, stride in zip(load.indices, array.strides))
                for variable in self.axes
            ]
            return np.lib.stride_tricks.as_strided(start, self.spanning(load.variables), strides, writeable=False)
        positions = []
        for index, size in zip(load.indices, array.shape):
            position = self.index(index)
            is_outside = (position < 0) | (position >= size)
            if (is_outside & self.active).any():
                raise IndexError(f"a kernel reads outside {load.tensor.name!r}, whose shape is {list(array.shape)}")
            positions.append(np.where(is_outside, 0, position))  # only in a branch that is not taken
        if not array.size:
            return np.zeros(self.spanning(()), array.dtype)
        return np.asarray(array[tuple(positions)], array.dtype)

    def choice(self, choice: Choice) -> np.ndarray:
        holds: Any = True
        for condition in choice.conditions:
            holds = holds & (self.index(condition) >= 0)
        outer = self.active
        self.active = outer & holds
        inside = self.expression(choice.inside)
        self.active = outer & ~holds
        outside = self.expression(choice.outside)
        self.active = outer
        return np.where(holds, inside, outside)

    def reduce(self, reduce: Reduce) -> np.ndarray:
        terms = [self.expression(operand) for operand in reduce.operands]
        summed = [self.axes[variable] for variable in reduce.over]
        terms[0] = np.broadcast_to(terms[0], np.broadcast_shapes(terms[0].shape, tuple(self.spanning(reduce.over))))
        if terms[0].dtype == object:
            join = symbolic.function(REDUCTIONS[reduce.kind], 2, reduce.dtype)
            for axis in summed:
                terms[0] = join.reduce(terms[0], axis, keepdims=True)
            return terms[0]
        if reduce.kind != "dot":
            join, start = FUNCTIONS[REDUCTIONS[reduce.kind]], neutral_value(reduce.kind, reduce.dtype)
            return join.reduce(terms[0], tuple(summed), reduce.dtype, keepdims=True, initial=start)  # type: ignore[attr-defined]
        shape = [1 if axis in summed else size for axis, size in enumerate(np.broadcast(*terms).shape)]
        labelled = [part for term in terms for part in (term.squeeze(), _long_axes(term.shape))]
        return np.asarray(np.einsum(*labelled, _long_axes(shape), optimize=True)).reshape(shape)

    def apply(self, node: Apply) -> np.ndarray:
        arguments = [self.expression(argument) for argument in node.arguments]
        if any(argument.dtype == object for argument in arguments):
            function = symbolic.function(node.function, len(arguments), node.dtype)
            return np.asarray(function(*(argument.astype(object) for argument in arguments)), object)
        divides = node.function in DIVISIONS and node.dtype.kind != "f"
        if divides and ((arguments[1] == 0) & self.active).any():
            raise MisfitError("an integer is divided by zero")
        return convert(np.asarray(FUNCTIONS[node.function](*arguments)), node.dtype)

    def expression(self, node: Expression) -> np.ndarray:
        if isinstance(node, Literal):
            return np.full(self.spanning(()), node.value)
        if isinstance(node, Position):
            return self.index(node.index)
        if isinstance(node, Load):
            return self.load(node)
        if isinstance(node, Choice):
            return self.choice(node)
        if isinstance(node, Reduce):
            return self.reduce(node)
        assert isinstance(node, Apply)
        return self.apply(node)


def _long_axes(shape: Any) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size != 1]


def _evaluate_calls(kernel: Kernel, values: Mapping[Tensor, np.ndarray], length: int) -> np.ndarray:
    """Calls the routine once for each index of the axes that it does not write itself."""
    result = np.zeros([size_at(size, length) for size in kernel.output.shape], kernel.output.dtype)
    rank = next(leaf.rank for leaf in leaves(kernel.body) if isinstance(leaf, Call))
    for batch in np.ndindex(result.shape[: result.ndim - rank]):
        point = dict(zip(kernel.variables, batch))
        call = kernel.body
        while isinstance(call, Choice):
            holds = all(_at_point(condition, point, values, length) >= 0 for condition in call.conditions)
            call = call.inside if holds else call.outside
        if isinstance(call, Call):
            over = {variable: size_at(variable.extent, length) for variable in call.over}
            point |= dict(zip(over, np.indices(tuple(over.values()), sparse=True)))
            operands = [
                _array(load.tensor, values)[tuple(index.values(point, length) for index in load.indices)]
                for load in call.loads
            ]
            if loop := loop_in(call):
                _run_loop(loop, operands, result[(*batch, ...)])
            else:
                run_routine(call, operands, result[(*batch, ...)])
    return result


def _at_point(index: Index, point: Mapping[Variable, int], values: Mapping[Tensor, np.ndarray], length: int) -> int:
    value = position(index.substitute({variable: as_index(at) for variable, at in point.items()}))
    return int(evaluate_kernel(Kernel(Tensor("index", value.dtype, ()), (), value, ""), values, length))


def _run_loop(loop: LoopBody, operands: Sequence[np.ndarray], packed: np.ndarray) -> None:
    trips = operands[0].item()
    shapes = [tuple(map(fixed, tensor.shape)) for tensor in loop.graph.inputs.values()]
    given = list(map(np.reshape, operands[1:], shapes))
    states, outside = given[: loop.state_count], given[loop.state_count :]
    graph = replace(loop.graph, counts={})
    rows: list[list[np.ndarray]] = []
    goes_on: Any = True
    while goes_on and len(rows) < trips:
        inputs = dict(zip(graph.inputs, [*states, *outside, np.array(len(rows), np.int64)]))
        goes_on, fits, *results = evaluate(graph, inputs).values()
        if not fits or len(rows) == loop.most_iterations:
            raise MisfitError("a loop has gone past its capacity")
        states = results[: loop.state_count]
        rows.append(results[loop.state_count :])
    parts = [np.int64(len(rows)), *states, *map(np.stack, zip(*rows))]
    for offset, part in zip([0, *loop.offsets], parts):
        packed[offset : offset + part.nbytes] = np.frombuffer(part.tobytes(), np.uint8)


def _array(tensor: Tensor, values: Mapping[Tensor, np.ndarray]) -> np.ndarray:
    return values[tensor] if tensor.value is None else tensor.value


def evaluate_kernel(kernel: Kernel, values: Mapping[Tensor, np.ndarray], length: int = 0) -> np.ndarray:
    """The result may be a read-only view of what the kernel reads."""
    if any(isinstance(leaf, Call) for leaf in leaves(kernel.body)):
        return _evaluate_calls(kernel, values, length)
    evaluation = _Evaluation(kernel, values, length)
    shape = evaluation.spanning(kernel.variables)
    with np.errstate(all="ignore"):
        result = np.broadcast_to(evaluation.expression(kernel.body), shape)
    return result.reshape(shape[: len(kernel.variables)])


def tabulate(value: Expression, variables: tuple[Variable, ...]) -> np.ndarray:
    """An expression over constants, with an axis for each variable."""
    tensor = Tensor("table", value.dtype, tuple(variable.extent for variable in variables))
    return evaluate_kernel(Kernel(tensor, variables, value, ""), {})


def evaluate(graph: Graph, inputs: Mapping[str, np.ndarray], length: int = 0) -> dict[str, np.ndarray]:
    """The outputs for a signal of some length. A recurrence is repeated until it settles, which is slow but plain."""
    values = {tensor: inputs[name] for name, tensor in graph.inputs.items()}
    values[SEED] = np.zeros((), SEED.dtype)
    for size in graph.sizes:
        name, axis = size.axes[0]
        values[size.tensor] = np.array(inputs[name].shape[axis], np.int64)
    for tensor in (graph.inputs[name] for name in {name for size in graph.sizes for name, _ in size.axes}):
        room = [(0, size_at(size, length) - given) for size, given in zip(tensor.shape, values[tensor].shape)]
        values[tensor] = np.pad(values[tensor], room, constant_values=_JUNK)
    for component in graph.components:
        for kernel in component:
            shape = [size_at(size, length) for size in kernel.output.shape]
            values[kernel.output] = np.zeros(shape, kernel.output.dtype)
        changed = True
        while changed:
            before = [values[kernel.output].tobytes() for kernel in component]
            for kernel in component:
                values[kernel.output] = evaluate_kernel(kernel, values, length)
            after = [values[kernel.output].tobytes() for kernel in component]
            changed = component[0].output in graph.recurrences and before != after
    for holds, message in graph.checks:
        if not values[holds]:
            raise MisfitError(message)
    results = {name: values[tensor] for name, tensor in graph.outputs.items()}
    for name, counts in graph.counts.items():
        for axis, count in counts.items():
            results[name] = results[name].take(range(values[count]), axis)
    return results
