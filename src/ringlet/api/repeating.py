"""Makes code that repeats other code."""

from __future__ import annotations

from numbers import Integral

from ringlet.api.model import Model
from ringlet.compiler.repeated_code import RepeatedCode
from ringlet.errors import NoPlanError, RingletError
from ringlet.limits import MAXIMUM_REPEATS
from ringlet.model.code import NATIVE_REMEDY, Code, NativeCode, calls_python
from ringlet.model.operation import Operation, loose_ends
from ringlet.options import checked_options
from ringlet.plan.planner import plan


def repeat(code: Code | Model, most: int | None = None) -> Code:
    """Runs code until its last output is true, feeding the others back into its first inputs. See docs/models.md."""
    if most is not None and not (isinstance(most, Integral) and 0 < most <= MAXIMUM_REPEATS):
        raise RingletError(f"`most` must be a number from 1 to {MAXIMUM_REPEATS}, not {most!r:.80}")
    if isinstance(code, Model):
        operations = list(code._operations.values())
        own_inputs, own_outputs = loose_ends(operations)
        options = checked_options(**code._options)
        inputs, outputs = list(options.inputs or own_inputs), list(options.outputs or own_outputs)
    elif isinstance(code, NativeCode):
        inputs = [f"input {number}" for number in range(len(code.parameters))]
        outputs = [f"output {number}" for number in range(code.result_count)]
        operations = [Operation(code.name, tuple(inputs), tuple(outputs), code.cost, {"cpu": code})]
    else:
        raise RingletError(
            f"repeat takes a fragment, a C function or a `ringlet.Model`, not {type(code).__name__}; "
            "to repeat a network, add it to a model"
        )
    native = [operation for operation in operations if not calls_python(operation, ())]
    try:
        plan(native, inputs, outputs)
    except NoPlanError:
        in_python = next(
            operation for operation in plan(operations, inputs, outputs).operations if operation not in native
        )
        raise RingletError(f"{in_python.name!r} calls Python, and so cannot be repeated; {NATIVE_REMEDY}") from None
    return RepeatedCode(native, inputs, outputs, most and int(most))
