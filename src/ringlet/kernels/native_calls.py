"""Runs the C routine of a call on NumPy arrays, for the evaluator."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ringlet.errors import MisfitError
from ringlet.kernels.expression import Call
from ringlet.native import systems, targets, toolchain
from ringlet.native.libraries import Library


@functools.cache
def headers() -> dict[str, str]:
    """Ringlet's own routines are in routines.h."""
    return toolchain.sources_in(Path(__file__).with_name("c"))


def call_text(call: Call, operands: Sequence[str], result: str) -> tuple[str, str]:
    """C that declares the routine where that is needed, and C that calls it with these addresses."""
    routine = call.routine
    arguments = ", ".join(call.arguments).format(*operands, result=result)
    if not routine.prototype:
        return "", f"{routine.name}({arguments})"
    declaration = f'extern int routine_{routine.name}({routine.prototype}) __asm__("{routine.name}");'
    return declaration, f"routine_{routine.name}({arguments})"


def run_routine(call: Call, operands: Sequence[np.ndarray], result: np.ndarray) -> None:
    """The result is dense, and is filled in."""
    routine = call.routine
    if routine.device != "cpu":
        raise MisfitError(f"`{routine.name}` has code only for the device {routine.device!r}; run it there")
    declaration, invocation = call_text(call, [f"at[{number + 1}]" for number in range(len(operands))], "at[0]")
    status = invocation if routine.prototype else f"{invocation}, 0"
    caller = f'{declaration}\n__attribute__((visibility("default"))) int run(void **at) {{ return {status}; }}\n'
    sources = {"caller.c": f'#include "evaluation.h"\n{caller}', "routine.c": routine.source, **headers()}
    flags = [routine.library, f"-Wl,-rpath,{Path(routine.library).parent}"] if routine.library else []
    path = Library("routine", sources, ["run"], [*flags, "-lm"]).path(targets.native(), systems.native())
    library = ctypes.CDLL(str(path))
    arrays = [result, *map(np.ascontiguousarray, operands)]
    if library.run((ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))):
        raise MisfitError(f"the C function `{routine.name}` reported a failure")
