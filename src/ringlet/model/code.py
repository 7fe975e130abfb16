"""The code fragments that operations carry, one for each device that can run them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from ringlet.errors import RingletError
from ringlet.model.operation import Declaration, Operation

if TYPE_CHECKING:
    from ringlet.kernels.builder import Builder
    from ringlet.kernels.expression import Tensor

NATIVE_REMEDY = "write it with `ringlet.fragment` or `ringlet.c_function`"
CALLS_PYTHON = f"calls Python, so the program can run but cannot be streamed or saved; {NATIVE_REMEDY}"


class Code:
    name = "operation"  # of an operation that is given none
    digest = ""  # of everything that decides what it computes
    cost = 1.0  # of an operation that is given none
    remake: Callable[[], Code] | None = None  # code that cannot be pickled as it is travels as this call

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return (self.remake, ()) if self.remake else super().__reduce_ex__(protocol)

    def check_counts(self, inputs: int, outputs: int) -> None:
        """Refuses an operation with numbers of variables that the code does not have."""

    def parameter(self, position: int) -> Declaration | None:
        """What the code needs of an input, if it says."""
        return None


def code_for(operation: Operation, accelerators: Sequence[str]) -> Code | None:
    """That of the first of the accelerators that has any, else the CPU's."""
    return next((operation.code[name] for name in (*accelerators, "cpu") if name in operation.code), None)


def calls_python(operation: Operation, accelerators: Sequence[str]) -> bool:
    return isinstance(code_for(operation, accelerators), PythonCode)


class NativeCode(Code):
    """Code that becomes kernels."""

    parameters: Sequence[Declaration] = ()
    optional_parameters = 0
    result_count = 1

    def check_counts(self, inputs: int, outputs: int) -> None:
        most = len(self.parameters)
        if not most - self.optional_parameters <= inputs <= most or outputs != self.result_count:
            raise RingletError(
                f"its code has {most} inputs and {self.result_count} outputs, and it names {inputs} and {outputs}"
            )

    def parameter(self, position: int) -> Declaration | None:
        return self.parameters[position]

    def lower(self, builder: Builder, arguments: Sequence[Tensor]) -> Sequence[Tensor]:
        raise NotImplementedError


class PythonCode(Code):
    """Takes its inputs in order as arrays, and returns its output or a tuple of them."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.name = function, getattr(function, "__name__", "function").strip("<>")

    def call(self, arguments: Sequence[np.ndarray], outputs: Sequence[str]) -> list[np.ndarray]:
        try:
            returned = self.function(*arguments)
        except Exception as failure:
            raise RingletError(f"its function raised {type(failure).__name__}: {failure}") from failure
        is_listed = isinstance(returned, tuple) or (len(outputs) > 1 and isinstance(returned, list))
        values = list(returned) if is_listed else [returned]
        if len(values) != len(outputs):
            raise RingletError(f"its function returned {len(values)} values; return one for each of {list(outputs)}")
        return [numbers(name, value) for name, value in zip(outputs, values)]


def numbers(name: str, value: Any) -> np.ndarray:
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        array = np.asarray(None)
    if array.dtype.kind not in "biufc":
        raise RingletError(f"{name!r} must be a number or an array of numbers, not {value!r:.80}")
    return array
