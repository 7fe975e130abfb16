"""How values pass through a Core ML function, as far as that tells which of them are states."""

from __future__ import annotations

import functools

from ringlet.frontend.coreml import mil
from ringlet.frontend.coreml.reading import CoreMlFunction
from ringlet.frontend.pairing import Effect, Flow, Link

_EFFECTS = {
    **dict.fromkeys(("identity", "reshape", "squeeze", "expand_dims", "transpose", "cast"), Effect.RESHAPES),
    **dict.fromkeys(("slice_by_index", "slice_by_size"), Effect.SLICES),
    **dict.fromkeys(("gather", "split"), Effect.SELECTS),
    **dict.fromkeys(("concat", "stack"), Effect.CONCATENATES),
    **dict.fromkeys(("scatter_nd", "slice_update"), Effect.SCATTERS),
    "while_loop": Effect.SLICES,  # a GRU from PyTorch puts its state in front of a table, and a loop moves along that
}


def _link(statement: mil.Statement) -> Link:
    outputs = [output.name for output in statement.outputs]
    initial = statement.variable("initial_h"), statement.variable("initial_c")
    carried = {first: last for first, last in zip(initial, outputs[1:]) if first}
    return Link(_EFFECTS.get(statement.op_type, Effect.COMPUTES), statement.names_read(), outputs, carried)


def _may_have_same_shape(function: CoreMlFunction, source: str, update: str) -> bool:
    before, after = function.types[source].shape, function.types[update].shape
    if before is None or after is None:
        return True
    return len(before) == len(after) and all(None in sizes or sizes[0] == sizes[1] for sizes in zip(before, after))


def _has_same_type(function: CoreMlFunction, source: str, update: str) -> bool:
    """Converters often leave a state's input in float32 and its output in float16."""
    before, after = (function.types[name].element.replace("fp16", "fp32") for name in (source, update))
    return before == after


def flow_of(function: CoreMlFunction) -> Flow:
    links = [_link(operation.code) for operation in function.operations if operation.code.op_type != "shape"]
    outputs = [name for name in function.outputs if name not in function.states.values()]
    same_shape = functools.partial(_may_have_same_shape, function)
    return Flow(function.label, links, outputs, same_shape, functools.partial(_has_same_type, function))
