"""Repeats kernels along a new first axis, feeding results back. This makes RNNs, Scan and per-call streams."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from ringlet.errors import MisfitError
from ringlet.kernels.builder import Builder, check_shape
from ringlet.kernels.capacity import AtCapacity
from ringlet.kernels.expression import Expression, Load, Place, Tensor, choose, rewrite
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import Index, Variable
from ringlet.kernels.length import Size
from ringlet.kernels.seeds import SEED, random_bits

Reader: TypeAlias = Callable[..., Expression]  # from an iteration and indices to that iteration's element
Body: TypeAlias = Callable[[Builder, list[Tensor], list[Tensor]], tuple[Sequence[Tensor], Sequence[Tensor]]]


class Repetition:
    """Gives a first axis to every kernel that depends on a tensor which differs between iterations."""

    def __init__(
        self, kernels: Iterable[Kernel], count: Size, readers: dict[Tensor, Reader], number: Variable | None = None
    ) -> None:
        """The kernels may use `number` as the number of the iteration."""
        graph = Graph({}, {}, tuple(kernels))
        self._readers = readers
        self._number = number
        numbered = [kernel.output for kernel in graph.kernels if number in kernel.body.variables]
        varying = graph.downstream([*readers, *numbered]) - set(readers)
        self.stacked = {tensor: Tensor(tensor.name, tensor.dtype, (count, *tensor.shape)) for tensor in varying}
        self.kernels = [self._repeated(kernel) if kernel.output in varying else kernel for kernel in graph.kernels]

    def read(self, tensor: Tensor, iteration: Index, indices: Sequence[Index]) -> Expression:
        if tensor in self._readers:
            return self._readers[tensor](iteration, *indices)
        return self.stacked[tensor][(iteration, *indices)] if tensor in self.stacked else tensor[indices]

    def _repeated(self, kernel: Kernel) -> Kernel:
        output = self.stacked[kernel.output]
        check_shape(output.shape)
        iteration = Variable(output.shape[0])

        def read(load: Load, _: Place) -> Expression:
            return self.read(load.tensor, iteration.index, load.indices)

        body = rewrite(kernel.body, {self._number: iteration.index} if self._number else {}, replace=read)
        return Kernel(output, (iteration, *kernel.variables), body, kernel.origin)


def scan(
    builder: Builder,
    count: Size,
    initial: Sequence[Tensor],
    sequences: Sequence[Tensor],
    body: Body,
    number: Variable | None = None,
) -> tuple[list[Tensor], list[Tensor]]:
    """Runs `body(builder, carried, slices) -> (carried, results)` along the first axis of the sequences.

    Gives the last carried values, and the results stacked on a new first axis. The body's kernels may use `number`, a
    variable over the count, as the number of the iteration.
    """
    if count == 1:
        slices = [builder.compute(sequence.shape[1:], lambda *rest: sequence[(0, *rest)]) for sequence in sequences]
        last, results = body(builder, list(initial), slices)
        return list(last), [builder.compute((1, *result.shape), lambda _, *rest: result[rest]) for result in results]

    inner = Builder(builder)
    carried = [inner.declare(first.shape, first.dtype) for first in initial]
    slices = [inner.declare(sequence.shape[1:], sequence.dtype) for sequence in sequences]
    updated, results = body(inner, carried, slices)
    histories = [builder.declare((count + 1, *first.shape), first.dtype) for first in initial]
    readers = {own: tensor_reader(whole) for own, whole in zip(carried + slices, [*histories, *sequences])}
    readers[SEED] = seed_reader(builder)
    repeated = Repetition(_without_own_counts(inner, [*updated, *results]), count, readers, number)
    builder.kernels.update((kernel.output, kernel) for kernel in repeated.kernels)
    for history, first, update in zip(histories, initial, updated, strict=True):
        if (update.shape, update.dtype) != (first.shape, first.dtype):
            raise MisfitError(
                f"a carried value changes from {first.dtype}{list(first.shape)} to {update.dtype}{list(update.shape)}"
            )
        builder.fill(history, lambda at, *rest: choose([at - 1], repeated.read(update, at - 1, rest), first[rest]))
    return (
        [builder.compute(history.shape[1:], lambda *rest: history[(count, *rest)]) for history in histories],
        [
            builder.compute((count, *result.shape), lambda at, *rest: repeated.read(result, at, rest))
            for result in results
        ],
    )


def _without_own_counts(body: Builder, results: Sequence[Tensor]) -> Iterable[Kernel]:
    """A size that a body computes from data differs between iterations, so its tensors are stacked at capacity."""
    if not body.unknowns:
        return body.kernels.values()
    own = set(body.unknowns.values())
    conversion = AtCapacity(lambda count: not own.isdisjoint(count.unknowns))
    for kernel in body.kernels.values():
        conversion.add(kernel)
    conversion.add_assumptions()
    if conversion.checks or any(conversion.tensor(result) is not result for result in results):
        raise MisfitError("the results of its iterations, and the sizes that meet in them, must be of fixed size")
    return conversion.ordered_kernels()


def seed_reader(builder: Builder) -> Reader:
    """Gives each iteration random numbers of its own."""
    purpose = builder.new_draw(builder.name)
    return lambda iteration: random_bits(SEED[()], purpose, [iteration])


def tensor_reader(tensor: Tensor) -> Reader:
    """Reads a tensor whose first axis counts the iterations."""
    return lambda *indices: tensor[indices]
