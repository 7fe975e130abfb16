"""Groups the operations of a plan into tasks that are worth sending to a worker."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence

from ringlet.compiler.model_source import ModelSource
from ringlet.errors import RefusalError
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import Call, Tensor
from ringlet.kernels.graph import multiply_adds
from ringlet.model.code import PythonCode, code_for
from ringlet.model.operation import Operation

WORTH_SENDING = 2e8  # multiply-adds: a few milliseconds, which is what a task costs
_PER_ELEMENT = 20  # the multiply-adds that take as long as storing a result and reading it again

Groups = list[list[Operation]]


def estimate_work(
    operations: Sequence[Operation], given: Mapping[str, Tensor], accelerators: Sequence[str]
) -> dict[Operation, float]:
    """From the sizes of these inputs. Where sizes are not known before running, as after Python, it is infinite."""
    tensors, work = dict(given), dict.fromkeys(operations, math.inf)
    measured: dict[Hashable, tuple[float, list[Tensor]]] = {}
    for operation in operations:
        code = code_for(operation, accelerators)
        if isinstance(code, PythonCode) or not all(name in tensors for name in operation.inputs):
            continue
        read = {name: tensors[name] for name in operation.inputs}
        forms = (tensors[name] for name in operation.inputs)
        key = code, *((tensor.dtype, tensor.shape) if tensor.value is None else tensor for tensor in forms)
        if key not in measured:
            measured[key] = _measure(operation, read, accelerators)
        work[operation], results = measured[key]
        tensors |= {name: tensor for name, tensor in zip(operation.outputs, results) if isinstance(tensor, Tensor)}
    return work


def _measure(
    operation: Operation, read: Mapping[str, Tensor], accelerators: Sequence[str]
) -> tuple[float, list[Tensor]]:
    builder = Builder()
    given = {
        name: tensor if tensor.value is not None else Tensor(name, tensor.dtype, tensor.shape)
        for name, tensor in read.items()
    }
    try:
        lowered = ModelSource([operation], accelerators).lower(builder, given, operation.outputs)
    except RefusalError:  # compiling reports it, or waits for the values that decide
        return math.inf, []
    kernels = [kernel for kernel in builder.kernels.values() if not kernel.is_view]
    work = sum(
        multiply_adds(kernel.variables, kernel.body) + _PER_ELEMENT * kernel.output.elements for kernel in kernels
    )
    is_opaque = any(isinstance(node, Call) for kernel in kernels for node in kernel.body.walk())
    return max(work, operation.cost) if is_opaque else work, list(lowered.outputs.values())


def group_for_sending(
    operations: Sequence[Operation], work: Mapping[Operation, float], kind_of: Callable[[Operation], Hashable]
) -> Groups:
    """Only operations of one kind share a group. Operations and groups are in an order for running them."""
    groups: Groups = []
    load = math.inf
    for chain in _chains(operations, kind_of):
        own = sum(work[operation] for operation in chain)
        if max(load, own) < WORTH_SENDING and kind_of(chain[0]) == kind_of(groups[-1][0]):
            groups[-1] += chain  # neighbours in a running order can be joined without making a cycle
            load += own
        else:
            groups.append(chain)
            load = own
    return groups


def _chains(operations: Sequence[Operation], kind_of: Callable[[Operation], Hashable]) -> Groups:
    """An operation joins the one chain that feeds it if that feeds nothing else, which costs no parallelism.

    The chains come level by level, so that neighbours seldom wait for each other.
    """
    producers = {name: operation for operation in operations for name in operation.outputs}
    readers = defaultdict(set)
    for operation in operations:
        for name in operation.inputs:
            if name in producers:
                readers[producers[name]].add(operation)
    chains: Groups = []
    levels, number_of = list[int](), dict[Operation, int]()
    for operation in operations:
        feeding = {producers[name] for name in operation.inputs if name in producers}
        only = next(iter(feeding)) if len(feeding) == 1 else None
        if only and len(readers[only]) == 1 and kind_of(only) == kind_of(operation):
            number_of[operation] = number_of[only]
            chains[number_of[only]].append(operation)
        else:
            number_of[operation] = len(chains)
            chains.append([operation])
            levels.append(1 + max((levels[number_of[producer]] for producer in feeding), default=0))
    kinds = {kind: number for number, kind in enumerate(dict.fromkeys(map(kind_of, operations)))}
    return sorted(chains, key=lambda chain: (levels[number_of[chain[0]]], kinds[kind_of(chain[0])]))
