"""Gives each loop that data ends its C: the procedure of its body, and a function that repeats that."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ringlet.codegen.block import braced
from ringlet.kernels.expression import Call, Expression, Load, Place, Routine, Tensor, rewrite
from ringlet.kernels.graph import multiply_adds
from ringlet.kernels.index import Variable
from ringlet.kernels.loop_routine import ALIGNMENT, LoopBody, loop_in, offsets_of
from ringlet.kernels.nests import Nest
from ringlet.kernels.procedure import Procedure, plain_procedure

_WORK_BETWEEN_POLLS = 1 << 16  # elements and multiply-adds

# From a procedure and a name to C that defines it under that name, and the bytes of memory that it needs.
Generate = Callable[[Procedure, str], tuple[str, int]]


def with_loop_code(procedure: Procedure, name: str, generate: Generate) -> tuple[Procedure, list[str]]:
    """The procedure with calls of ordinary routines in place of its loops, and the C of those."""
    texts: list[str] = []
    routines: dict[LoopBody, tuple[Routine, int]] = {}  # each with the bytes of its scratch
    nests = []
    for nest in procedure.nests:
        loop = loop_in(nest.body)
        if loop and loop not in routines:
            own_name = f"{name}_loop{len(routines)}"
            body_text, memory_bytes = generate(plain_procedure(loop.graph), f"{own_name}_body")
            spares = offsets_of([memory_bytes, *(tensor.dense_bytes for tensor in loop.updates)], 0)[1:]
            texts += [body_text, _function(own_name, loop, spares)]
            routines[loop] = Routine(own_name), spares[-1] + ALIGNMENT
        nests.append(_calling(nest, *routines[loop]) if loop else nest)
    return replace(procedure, nests=tuple(nests)), texts


def _calling(nest: Nest, routine: Routine, scratch_bytes: int) -> Nest:
    """The scratch is one more operand, so that it gets a place among the other tensors."""
    scratch = Tensor("scratch", np.dtype(np.uint8), (scratch_bytes,))
    byte = Variable(scratch_bytes)

    def changed(call: Call, _: Place) -> Expression:
        operands = (*call.operands, Load(scratch, (byte.index,), scratch.dtype))
        arguments = ("call", "{result}", *(f"{{{number}}}" for number in range(len(operands))))
        return replace(call, over=(*call.over, byte), operands=operands, routine=routine, arguments=arguments)

    return replace(nest, body=rewrite(nest.body, replace=changed, kind=Call))


def _function(name: str, loop: LoopBody, spares: list[int]) -> str:
    graph = loop.graph
    values = [f"value{number}" for number in range(len(graph.inputs) - 1)]
    parameters = ["ringlet_call *call", *(f"void *{name}" for name in ("result", "trips", *values, "scratch"))]
    parts = [
        f"{{{offset}, {spare}, {tensor.dense_bytes}}}"
        for offset, spare, tensor in zip(loop.offsets, spares + [0] * len(loop.rows), [*loop.updates, *loop.rows])
    ]
    plan = loop.state_count, len(values) - loop.state_count, len(loop.rows), loop.most_iterations, _poll_mask(loop)
    lines = [
        f"static const loop_part parts[] = {{{', '.join(parts or ['{0, 0, 0}'])}}};",
        f"const loop_plan plan = {{{', '.join(map(str, plan))}}};",
        f"void *arguments[{len(graph.inputs) + len(graph.outputs)}] = {{{', '.join(values or ['0'])}}};",
        "loop_progress now;",
        f"run_loop(call, {name}_body, plan, parts, *(const i64 *)trips, arguments, &now, result, scratch);",
    ]
    return "\n".join(['#include "loops.h"', *braced(f"static void {name}({', '.join(parameters)})", lines)])


def _poll_mask(loop: LoopBody) -> int:
    kernels = loop.graph.kernels
    if any(isinstance(node, Call) for kernel in kernels for node in kernel.body.walk()):
        return 0
    work = sum(kernel.output.elements + multiply_adds(kernel.variables, kernel.body) for kernel in kernels)
    iterations = max(_WORK_BETWEEN_POLLS // work, 1)
    power_of_two = 1 << (iterations.bit_length() - 1)
    return power_of_two - 1
